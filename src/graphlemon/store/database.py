"""The hub's one connection to its store.

Calls are synchronous and made from the event loop, so a transaction, which never awaits, is also a
critical section.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any, TypeVar, cast

import sqlalchemy as sql
from sqlalchemy import URL, ColumnElement, CursorResult, Executable

from graphlemon.domain.errors import NotFound
from graphlemon.domain.values import Json
from graphlemon.store.backend import open_backend
from graphlemon.store.known import Known
from graphlemon.store.prepared import Prepared
from graphlemon.store.schema import migrate
from graphlemon.store.tables.base import Record
from graphlemon.store.tables.events import Event

R = TypeVar("R", bound=Record)
Where = ColumnElement[bool]
Subscriber = Callable[[Sequence[Event]], None]

log = logging.getLogger(__name__)


class Database:
    def __init__(self, url: str | URL, now: Callable[[], datetime], *, exclusive: bool = False) -> None:
        """`exclusive` keeps other hubs off a server's database. A file is guarded by its home's lock."""
        self.now = now
        self.subscribers: list[Subscriber] = []
        self._events: list[Event] | None = None  # A list while a transaction is open.
        self._known = Known(trusted=exclusive)
        self._backend = open_backend(url, exclusive=exclusive)
        self._backend.on_loss = self._known.forget
        self.is_sqlite = self._backend.connection.dialect.name == "sqlite"
        try:
            with self.transaction():
                migrate(self._backend.connection)
            self._backend.migrated()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._backend.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. An inner one joins the outer. Subscribers hear of its events after the commit."""
        if self._events is not None:
            yield
            return
        self._backend.begin()
        events = self._events = []
        try:
            yield
            self._backend.commit()
        except BaseException:
            self._known.forget()
            self._backend.rollback()
            raise
        finally:
            self._events = None
        for subscriber in list(self.subscribers) if events else ():
            try:
                subscriber(events)
            except Exception:
                log.exception("A subscriber failed; the change itself is committed")

    def emit(
        self,
        event_type: str,
        payload: Json,
        *,
        project_id: str | None = None,
        task_id: str | None = None,
        run_id: str | None = None,
        node_exec_id: str | None = None,
    ) -> None:
        assert self._events is not None, "an event belongs in the transaction of its change"
        event = self.insert(
            Event,
            event_type=event_type,
            payload=payload,
            project_id=project_id,
            task_id=task_id,
            run_id=run_id,
            node_exec_id=node_exec_id,
            created_at=self.now(),
        )
        self._events.append(event)

    def execute(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        self._known.before(statement)
        return self._execute(statement, parameters)

    def rows(self, statement: Executable | Prepared, parameters: Json | None = None) -> Sequence[Any]:
        self._known.before(statement.statement if isinstance(statement, Prepared) else statement)
        return self._rows(statement, parameters or {})

    def row(self, statement: Executable | Prepared, parameters: Json | None = None) -> Any | None:
        return next(iter(self.rows(statement, parameters)), None)

    def scalars(self, statement: Executable | Prepared, parameters: Json | None = None) -> list[Any]:
        return [row[0] for row in self.rows(statement, parameters)]

    def scalar(self, statement: Executable | Prepared, parameters: Json | None = None) -> Any:
        return next(iter(self.scalars(statement, parameters)), None)

    def get(self, kind: type[R], key: object) -> R | None:
        known = self._known.rows(kind.__table__)
        if key not in known:
            known[key] = next(iter(self._rows(_select_one(kind), {"key_": key})), None)
        return cast(R | None, known[key])

    def need(self, kind: type[R], key: object, missing: str | None = None) -> R:
        if (row := self.get(kind, key)) is None:
            raise NotFound(missing or f"No {kind.__name__.lower()} has the id {key}.")
        return row

    def all(
        self, kind: type[R], *where: Where, order: Any = (), limit: int | None = None, offset: int = 0
    ) -> list[R]:
        """`order` is one column or a tuple of them."""
        order = order if isinstance(order, tuple) else (order,)
        if not self.is_sqlite:
            order = (
                *order,
                *kind.__table__.primary_key,
            )  # There, an updated row would move among its equals.
        statement = sql.select(kind.__table__).where(*where).order_by(*order)
        if limit is not None:
            statement = statement.limit(limit).offset(sql.literal(offset, sql.BigInteger))
        return cast(list[R], self.rows(statement))

    def first(self, kind: type[R], *where: Where, order: Any = ()) -> R | None:
        return next(iter(self.all(kind, *where, order=order, limit=1)), None)

    def count(self, kind: type[R], *where: Where) -> int:
        totals = {} if where else self._known.totals()
        if (table := kind.__table__) not in totals:
            totals[table] = self.scalar(sql.select(sql.func.count()).select_from(table).where(*where))
        return totals[table]

    def insert(self, kind: type[R], /, **values: Any) -> R:
        [row] = self._rows(_insert_one(kind), values)
        self._known.inserted(kind.__table__, getattr(row, _key(kind).name), row)
        return cast(R, row)

    def update(self, kind: type[R], key: object, /, expect: Json | None = None, **values: Any) -> R | None:
        """Change one row, if its columns still hold what `expect` says. None if they do not."""
        expect = expect or {}
        parameters = {"key_": key, **{f"expect_{name}": value for name, value in expect.items()}, **values}
        known = self._known.rows(kind.__table__)
        known.pop(key, None)
        for row in self._rows(_update_one(kind, *expect), parameters):
            known[key] = row
        return cast(R | None, known.get(key))

    def update_all(self, kind: type[R], /, *where: Where, **values: Any) -> int:
        return self.execute(sql.update(kind.__table__).where(*where).values(**values)).rowcount

    def put(self, kind: type[R], key: object, /, **values: Any) -> R:
        return self.update(kind, key, **values) or self.insert(kind, **{_key(kind).name: key}, **values)

    def add(self, kind: type[R], keys: Json, /, **amounts: float) -> None:
        """Add to the counters of the row with these keys, starting it if need be."""
        parameters = {f"{name}_": value for name, value in {**keys, **amounts}.items()}
        if not self.rows(_add_to(kind, tuple(keys), tuple(amounts)), parameters):
            self.insert(kind, **keys, **amounts)

    def delete(self, kind: type[R], *where: Where) -> int:
        return self.execute(sql.delete(kind.__table__).where(*where)).rowcount

    def _execute(self, statement: Executable, parameters: Any) -> CursorResult[Any]:
        if self._events is None:
            return self._backend.execute_alone(statement, parameters)
        return self._backend.connection.execute(statement, parameters)

    def _rows(self, statement: Executable | Prepared, parameters: Json) -> Sequence[Any]:
        if isinstance(statement, Prepared):
            if (rows := self._backend.run_directly(statement, parameters)) is not None:
                return rows
            return self._rows(statement.statement, parameters)
        result = self._execute(statement, parameters)
        return result.all() if result.returns_rows else []


@cache
def _key(kind: type[Record]) -> sql.Column[Any]:
    return next(iter(kind.__table__.primary_key))


@cache
def _select_one(kind: type[Record]) -> Prepared:
    return Prepared(sql.select(kind.__table__).where(_key(kind) == sql.bindparam("key_")))


@cache
def _insert_one(kind: type[Record]) -> Prepared:
    return Prepared(sql.insert(kind.__table__).returning(*kind.__table__.c))


@cache
def _update_one(kind: type[Record], *expected: str) -> Prepared:
    table = kind.__table__
    unchanged = [table.c[name].is_not_distinct_from(sql.bindparam(f"expect_{name}")) for name in expected]
    return Prepared(
        sql.update(table).where(_key(kind) == sql.bindparam("key_"), *unchanged).returning(*table.c)
    )


@cache
def _add_to(kind: type[Record], keys: tuple[str, ...], counters: tuple[str, ...]) -> Prepared:
    table = kind.__table__
    return Prepared(
        sql.update(table)
        .where(*[table.c[name] == sql.bindparam(f"{name}_") for name in keys])
        .values({name: table.c[name] + sql.bindparam(f"{name}_") for name in counters})
        .returning(_key(kind))
    )
