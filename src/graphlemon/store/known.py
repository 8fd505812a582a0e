"""What a store's only writer has read. It stands until that writer changes it."""

from collections import defaultdict
from functools import cache
from typing import Any

from sqlalchemy import Table

_MOST_ROWS = 256  # Of one table.


class Known:
    def __init__(self, *, trusted: bool) -> None:
        """Unless `trusted`, others may write too, and nothing is kept."""
        self._trusted = trusted
        self._rows: defaultdict[Table, dict[object, Any]] = defaultdict(dict)
        self._totals: dict[Table, int] = {}

    def rows(self, table: Table) -> dict[object, Any]:
        """By key, with None for a key that no row has."""
        if not self._trusted or len(self._rows[table]) > _MOST_ROWS:
            self._rows[table] = {}
        return self._rows[table]

    def totals(self) -> dict[Table, int]:
        return self._totals if self._trusted else {}

    def inserted(self, table: Table, key: object, row: Any) -> None:
        self.rows(table)[key] = row
        if table in self._totals:
            self._totals[table] += 1

    def before(self, statement: Any) -> None:
        """Forget what a statement may write."""
        if statement.is_select:
            return
        if not statement.is_dml:
            self.forget()
            return
        # A deletion takes with it the rows that point at it.
        for table in _with_dependents(statement.table) if statement.is_delete else (statement.table,):
            self._rows.pop(table, None)
            if not statement.is_update:
                self._totals.pop(table, None)

    def forget(self) -> None:
        self._rows.clear()
        self._totals.clear()


@cache
def _with_dependents(table: Table) -> set[Table]:
    found = {table}
    for other in table.metadata.sorted_tables:
        if any(key.column.table in found for key in other.foreign_keys):
            found.add(other)
    return found
