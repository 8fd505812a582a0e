"""SQLite's index of the trigrams in each goal, by which a search need not read every goal.

A trigger keeps it, so it stays right under the release before too. It holds no text and no positions: it
names the tasks that may hold a keyword, and `LIKE` decides. PostgreSQL would need an extension.
"""

from typing import Any

import sqlalchemy as sql

from graphlemon.store.tables.tasks import Task
from graphlemon.store.tables.types import Words

TABLE = "task_search"
_MOST_TRIGRAMS = 40
_INDEX = sql.table(TABLE, sql.column("rowid"), sql.column(TABLE, Words))
_HITS = (
    sql.select(_INDEX.c.rowid)
    .where(_INDEX.c[TABLE].match(sql.bindparam("query")))
    .limit(sql.bindparam("most"))
    .subquery()
)
# How many tasks match the `query`, up to `most`, and their rowids as a JSON array.
CANDIDATES = sql.select(
    sql.func.count().label("found"), sql.func.json_group_array(_HITS.c.rowid).label("rowids")
)


@sql.event.listens_for(Task.__table__, "after_create")
def _create(_: sql.Table, connection: sql.Connection, **__: Any) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(
            f"CREATE VIRTUAL TABLE {TABLE} "
            "USING fts5(goal_text, content=task, detail=none, columnsize=0, tokenize=trigram)"
        )
        # No goal changes and no task is deleted. So rowids have no gaps, and a VACUUM leaves them alone.
        connection.exec_driver_sql(
            f"CREATE TRIGGER {TABLE}_insert AFTER INSERT ON task BEGIN "
            f"INSERT INTO {TABLE} (rowid, goal_text) VALUES (new.rowid, new.goal_text); END"
        )


def query_for(keyword: str) -> str:
    """Asks for the tasks that may hold the keyword. Empty if it is too short to have a trigram."""
    trigrams = list(dict.fromkeys(keyword[at : at + 3] for at in range(len(keyword) - 2)))
    return " ".join('"' + each.replace('"', '""') + '"' for each in trigrams[:_MOST_TRIGRAMS])


def is_among(rowids: str) -> sql.ColumnElement[bool]:
    return sql.column("rowid").in_(sql.select(sql.func.json_each(rowids).table_valued("value")))
