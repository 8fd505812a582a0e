"""Searching goals, which on SQLite goes through an index of trigrams."""

import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from alembic import command
from sqlalchemy import insert

from graphlemon.engine.clock import Clock
from graphlemon.engine.views import tasks
from graphlemon.store import schema
from graphlemon.store.backend import open_backend
from graphlemon.store.database import Database
from graphlemon.store.tables.tasks import Project, Task, TaskCount

now = Clock().now
WORDS = [
    "Fix",
    "the",
    "PARSER",
    "100%",
    "a_b",
    'say "hi"',
    "NEAR(",
    "x*",
    "日本語",
    "café",
    "🍋🍋",
    "\\",
    "\n",
]


def add_tasks(execute, goals, first=0):
    rows = [
        {
            "task_id": f"{number:04}",
            "short_id": str(number),
            "goal_text": goal,
            "project_id": "pq"[number % 2],
        }
        for number, goal in enumerate(goals, first)
    ]
    execute(insert(Task).values(status="done", branch="main", created_at=now(), updated_at=now()), rows)


@pytest.mark.parametrize("database", ["sqlite", "postgres"], indirect=True)
def test_a_search_finds_what_reading_every_goal_would_in_a_store_that_was_upgraded(tmp_path, database):
    url, draw = database or f"sqlite:///{tmp_path}/store.db", random.Random(1)
    goals = [" ".join(draw.choices(WORDS, k=5)) + f" #{number}" for number in range(600)]
    with closing(open_backend(url)) as before:
        before.begin()
        command.upgrade(schema.alembic_config(before.connection), "0001")
        execute = before.connection.execute
        for name in "pq":
            execute(
                insert(Project).values(project_id=name, name=name, target_folder_path=name, created_at=now())
            )
        execute(
            insert(TaskCount).values(project_id="p", status="done", assigned_org_node="planner", tasks=300)
        )
        add_tasks(execute, goals[:300])
        before.commit()

    with closing(Database(url, now)) as db:
        add_tasks(db.execute, goals[300:], 300)
        if db.is_sqlite:
            with closing(sqlite3.connect(tmp_path / "store.db")) as by_hand:
                by_hand.execute("VACUUM")
        parts = [goal[(at := draw.randrange(len(goal))) : at + draw.randint(1, 60)] for goal in goals[::20]]
        for keyword in (*WORDS, *parts, "parser fix", "#598", "nowhere", '"""', "a\0b", "   "):
            ids = [
                f"{number:04}" for number in range(598, -1, -2) if keyword.lower() in goals[number].lower()
            ]
            for options, expected in [
                ({}, ids[:50]),
                ({"status": "done", "org_node": "planner", "limit": 2, "offset": 1}, ids[1:3]),
                ({"before": "0100"}, [each for each in ids if each < "0100"]),
            ]:
                page = tasks.listing(SimpleNamespace(db=db), "p", keyword=keyword, **options)
                assert ([task["task_id"] for task in page["items"]], page["total"]) == (expected, len(ids)), (
                    keyword
                )


def test_a_new_store_has_the_same_index_and_trigger_as_an_upgraded_one():
    query, made = "SELECT sql FROM sqlite_master WHERE name LIKE 'task_search%' ORDER BY name", []
    for make in (schema.migrate, schema.upgrade):
        with closing(open_backend("sqlite://")) as backend:
            make(backend.connection)
            made.append(backend.connection.exec_driver_sql(query).scalars().all())
    assert made[0] == made[1] and "CREATE TRIGGER" in made[0][-1]
