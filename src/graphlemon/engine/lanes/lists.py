"""Which lanes and plans a list holds, and reading a long one without holding up the hub."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

import sqlalchemy as sql

from graphlemon.domain.states import TASK_ENDED, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.lanes import Lane, Plan
from graphlemon.store.tables.tasks import Task

ENDED_GOALS = 100
PAGE = 100

Reader = Callable[[Hub, Sequence[str]], list[Json]]


def current(hub: Hub, kind: type[Lane | Plan]) -> list[str]:
    """The ids of those that are hand-written, or belong to an unfinished goal or one of the newest ended."""
    goals = sql.select(Task.task_id)
    unfinished = goals.where(Task.status.in_(set(TaskStatus) - TASK_ENDED))
    ended = goals.where(Task.status.in_(TASK_ENDED)).order_by(Task.task_id.desc()).limit(ENDED_GOALS)
    ids = sql.select(*kind.__table__.primary_key)
    owners = (kind.task_id.is_(None), kind.task_id.in_(unfinished), kind.task_id.in_(ended))
    return sorted(hub.db.scalars(sql.union_all(*map(ids.where, owners))))


async def pages(hub: Hub, read: Reader, ids: Sequence[str]) -> AsyncIterator[list[Json]]:
    """The hub does its other work between two pages."""
    for at in range(0, len(ids), PAGE):
        if at:
            await asyncio.sleep(0)
        yield read(hub, ids[at : at + PAGE])
