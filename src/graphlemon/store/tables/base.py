"""How a table is declared: as a class, whose annotations give its columns and the types of its rows.

`Database` runs Core statements and hands back immutable rows, which have the same attributes. SQLAlchemy's
ORM reads the same form, but it would add 8 MB to a hub, and slow every statement that names a column.
"""

from abc import ABC
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from functools import cache
from types import NoneType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    TypeVar,
    get_args,
    get_origin,
    get_type_hints,
    overload,
)

from sqlalchemy import Boolean, Column, Double, Enum, ForeignKey, MetaData, Table

from graphlemon.domain.values import Json
from graphlemon.store.tables.types import JsonText, UtcTime, WholeNumber, Words

T = TypeVar("T")

_STORED_AS: dict[Any, Any] = {
    str: Words(),
    bool: Boolean(),
    int: WholeNumber,
    float: Double(),
    datetime: UtcTime(),
    **dict.fromkeys((Json, list[str], list[Json], Any), JsonText),
}


@dataclass
class Col(Generic[T]):
    """On the class, a column for statements. On a row, its value."""

    keys: tuple[ForeignKey, ...] = ()
    options: Json = field(default_factory=dict)

    if TYPE_CHECKING:

        @overload
        def __get__(self, row: None, owner: Any) -> Column[T]: ...
        @overload
        def __get__(self, row: object, owner: Any) -> T: ...
        def __get__(self, row: object, owner: Any) -> Column[T] | T: ...


def column(*keys: ForeignKey, **options: Any) -> Col[Any]:
    """Takes what `Column` does. The annotation says the rest: the type, and whether it may be null."""
    return Col(keys, options)


class Record(ABC):
    """A subclass with no `__tablename__` only lends its columns to its own subclasses."""

    metadata: ClassVar = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    __tablename__: ClassVar[str]
    __table__: ClassVar[Table]
    __table_args__: ClassVar[tuple[Any, ...]] = ()  # Its indexes and constraints.

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "__tablename__"):
            columns = [_column(cls, name, kind) for name, kind in value_types(cls).items()]
            cls.__table__ = Table(cls.__tablename__, cls.metadata, *columns, *cls.__table_args__)
            for each in columns:
                setattr(cls, each.name, each)

    @classmethod
    def __clause_element__(cls) -> Table:
        """SQLAlchemy then takes the class wherever it takes a table."""
        return cls.__table__


def value_types(table: type[Record]) -> Json:
    """The type of each column's values, by name."""
    hints = get_type_hints(table)
    return {name: get_args(hint)[0] for name, hint in hints.items() if get_origin(hint) is Col}


def _column(table: type[Record], name: str, kind: Any) -> Column[Any]:
    declared: Col[Any] = getattr(table, name, Col())
    if nullable := NoneType in get_args(kind):
        kind = get_args(kind)[0]
    options = {"type_": _stored_as(kind), "nullable": nullable, **declared.options}
    return Column(name, *declared.keys, **options)


def _stored_as(kind: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, StrEnum):
        return Enum(kind, native_enum=False, length=40, values_callable=lambda _: list(map(str, kind)))
    return _STORED_AS[kind]


def as_dict(row: Any, *only: str) -> Json:
    """A row's columns: all of them, or those named."""
    return {name: getattr(row, name) for name in only} if only else as_dicts([row])[0]


def as_dicts(rows: Sequence[Any]) -> list[Json]:
    """The rows of one statement."""
    names = _plain(rows[0]._fields) if rows else ()
    return [dict(zip(names, row, strict=True)) for row in rows]


@cache
def _plain(names: tuple[str, ...]) -> tuple[str, ...]:
    """A column's name is a subclass of `str`, which is many times slower to encode as a key of JSON."""
    return tuple(map(str.__str__, names))
