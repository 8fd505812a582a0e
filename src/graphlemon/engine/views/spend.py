"""What has been spent: in all, and by day, task and node."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sql

from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.limits import Spend
from graphlemon.store.tables.tasks import Task

NOTHING: Json = {"calls": 0, "tokens": 0, "cost_usd": 0.0}
_BY_NODE = (
    sql.select(
        Attempt.node_exec_id, sql.func.count(), sql.func.sum(Attempt.tokens), sql.func.sum(Attempt.cost_usd)
    )
    .where(Attempt.task_id == sql.bindparam("task_id"), Attempt.kind == "agent")
    .group_by(Attempt.node_exec_id)
)


def of_account(hub: Hub, account: str) -> Json:
    row = hub.db.get(Spend, account)
    return as_dict(row, *NOTHING) if row else dict(NOTHING)


def of_tasks(hub: Hub, task_ids: list[str]) -> dict[str, Json]:
    rows = hub.db.all(Spend, Spend.account.in_([f"task:{task_id}" for task_id in task_ids]))
    found = {row.account.removeprefix("task:"): as_dict(row, *NOTHING) for row in rows}
    return {task_id: found.get(task_id, NOTHING) for task_id in task_ids}


def by_node(hub: Hub, task_id: str) -> dict[str, Json]:
    """By `node_exec_id`. A node that called no agent is left out."""
    rows: Sequence[Any] = hub.db.rows(_BY_NODE, {"task_id": task_id})
    return {
        node: {"calls": calls, "tokens": int(tokens), "cost_usd": cost} for node, calls, tokens, cost in rows
    }


def overview(hub: Hub, days: int = 30, tasks: int = 20) -> Json:
    """The total, the last days with any spending, and the newest tasks."""
    is_day = Spend.account.between("day:0000", "day:9999")
    newest = hub.db.rows(
        sql.select(Task.task_id, Task.short_id, sql.func.substr(Task.goal_text, 1, 200).label("goal_text"))
        .order_by(Task.task_id.desc())
        .limit(tasks)
    )
    spent = of_tasks(hub, [task.task_id for task in newest])
    return {
        "total": of_account(hub, "global"),
        "days": [
            {"day": row.account.removeprefix("day:"), **as_dict(row, *NOTHING)}
            for row in hub.db.all(Spend, is_day, order=Spend.account.desc(), limit=days)
        ],
        "tasks": [{**as_dict(task), **spent[task.task_id]} for task in newest],
    }
