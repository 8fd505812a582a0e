"""Statements that run for every lane and node.

SQLite answers one in a third of the time that SQLAlchemy takes to pass it on. So SQLAlchemy only writes its
text and lends its converters, once, and the driver is then called directly.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Dialect

from graphlemon.domain.values import Json

Convert = Callable[[Any], Any] | None


class Prepared:
    """Build it once. No parameter may be a list for `IN`, since the text would depend on its length."""

    def __init__(self, statement: Any) -> None:
        self.statement = statement
        self._by_names: dict[tuple[str, ...], _Compiled] = {}

    def run(self, driver: sqlite3.Connection, dialect: Dialect, parameters: Json) -> list[Any]:
        if (names := tuple(parameters)) not in self._by_names:
            self._by_names[names] = _Compiled(self.statement, dialect, names)
        return self._by_names[names].run(driver, parameters)


class _Compiled:
    def __init__(self, statement: Any, dialect: Dialect, names: Sequence[str]) -> None:
        compiled = statement.compile(dialect=dialect, column_keys=list(names))
        expanded = compiled.construct_expanded_state(dict.fromkeys(names))
        self._text, self._fixed = expanded.statement, dict(expanded.parameters)
        for column in compiled.insert_prefetch:
            default = column.default
            self._fixed[column.key] = default.arg(None) if default.is_callable else default.arg
        writers: dict[str, Convert] = {
            name: bind.type.dialect_impl(dialect).bind_processor(dialect)
            for name, bind in compiled.binds.items()
        }
        self._binds = [(name, (writers | expanded.processors).get(name)) for name in expanded.positiontup]
        columns = list(statement.exported_columns)
        readers = (column.type.dialect_impl(dialect).result_processor(dialect, None) for column in columns)
        self._readers = [(place, read) for place, read in enumerate(readers) if read]
        fields = [str.__str__(column.key or "") for column in columns]
        self._row = namedtuple("Row", fields, rename=True)._make  # type: ignore[attr-defined]

    def run(self, driver: sqlite3.Connection, parameters: Json) -> list[Any]:
        given = self._fixed | parameters
        values = [write(given[name]) if write else given[name] for name, write in self._binds]
        rows = list(map(list, driver.execute(self._text, values).fetchall()))
        for row in rows:
            for place, read in self._readers:
                row[place] = read(row[place])
        return list(map(self._row, rows))
