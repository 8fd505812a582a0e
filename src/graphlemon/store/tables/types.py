"""How values are kept in columns, alike on SQLite and PostgreSQL."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import JSON, BigInteger, DateTime, Dialect, Integer, Text, TypeDecorator

from graphlemon.domain.values import Json
from graphlemon.store.backend import read_json


class UtcTime(TypeDecorator[datetime]):
    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def result_processor(self, dialect: Dialect, coltype: Any) -> Any:
        # SQLite holds text with no zone. A list has hundreds of times, and this reads them 5 times quicker.
        if dialect.name == "sqlite":
            return lambda text: text and datetime.fromisoformat(text + "Z")
        return super().result_processor(dialect, coltype)


class Words(TypeDecorator[str]):
    """Text from anywhere. PostgreSQL cannot hold a NUL, and neither database a lone surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "\ufffd").encode(errors="replace").decode()


class Frozen(TypeDecorator[Json]):
    """Large JSON that is read far more often than it is written. Rows share one parse, so never change it."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Json | None, dialect: Dialect) -> str:
        return json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Json | None:
        return None if value is None else _parsed(value)


class AnyJson(TypeDecorator[Any]):
    """Kept as text: in a JSON column SQLite would round a bare number."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


_parsed: Callable[[str], Json] = lru_cache(maxsize=64)(read_json)

# SQLite numbers rows by itself only for a key declared INTEGER.
WholeNumber = BigInteger().with_variant(Integer, "sqlite")
JsonText = JSON(none_as_null=True)
