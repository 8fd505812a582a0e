"""Attempts as rows. Work is named by a key, so whoever asks again gets the attempt that exists:
the stored result if it ended, the running process if not."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlalchemy import bindparam, select

from graphlemon.domain.ids import new_id
from graphlemon.domain.jobs import Call, Job, Place, Result, RunCheck, Work
from graphlemon.engine import budgets, quota
from graphlemon.engine.hub import Hub
from graphlemon.engine.owner import Owner
from graphlemon.store.database import Where
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.attempts import Attempt

PREFIX = "attempt:"
_BY_KEY = Prepared(select(Attempt.__table__).where(Attempt.key == bindparam("key")))


@dataclass(frozen=True)
class Finished:
    attempt_id: str
    result: Result


async def run(hub: Hub, owner: Owner, key: str, place: Place, work: Work) -> Finished:
    return await finished(hub, find(hub, key) or begin(hub, owner, key, place, work))


def find(hub: Hub, key: str) -> Attempt | None:
    return hub.db.row(_BY_KEY, {"key": key})


def begin(hub: Hub, owner: Owner, key: str, place: Place, work: Work, **columns: Any) -> Attempt:
    name = (
        work.step if isinstance(work, Call) else work.check.name if isinstance(work, RunCheck) else work.kind
    )
    with hub.db.transaction():
        attempt = hub.db.insert(
            Attempt,
            attempt_id=new_id(),
            token=secrets.token_hex(16),
            key=key,
            kind=work.kind,
            name=name,
            status="running",
            project_id=owner.project_id,
            task_id=owner.task_id,
            node_exec_id=owner.node_exec_id,
            lane_id=owner.lane_id,
            verification_run_id=owner.verification_run_id,
            repo=place.repo and str(place.repo),
            agent=work.agent if isinstance(work, Call) else None,
            started_at=hub.clock.now(),
            **columns,
        )
        quota.note_start(hub, attempt)
        _emit(hub, "attempt_started", attempt)
    job = Job(attempt_id=attempt.attempt_id, token=attempt.token, place=place, work=work)
    _follow(hub, attempt, lambda: hub.executor.run(job))
    return attempt


async def finished(hub: Hub, attempt: Attempt) -> Finished:
    if attempt.status == "ended":
        return Finished(attempt.attempt_id, Result.model_validate(attempt.result))
    # The attempt outlives whoever waits for it, so that its cost and its tree are always recorded.
    return Finished(attempt.attempt_id, await asyncio.shield(adopt(hub, attempt)))


def adopt(hub: Hub, attempt: Attempt) -> asyncio.Task[Result]:
    return _follow(hub, attempt, lambda: hub.executor.recover(attempt.attempt_id))


def forget(hub: Hub, *where: Where) -> None:
    """Free these attempts' keys, so that the same work runs again when it is next asked for."""
    hub.db.update_all(Attempt, Attempt.status == "ended", *where, key=Attempt.attempt_id)


def running(hub: Hub, *where: Where) -> list[Attempt]:
    return hub.db.all(Attempt, Attempt.status == "running", *where)


def stop_soon(hub: Hub, *where: Where) -> list[asyncio.Task[Result]]:
    stopping = []
    for attempt in running(hub, *where):
        stopping.append(adopt(hub, attempt))
        hub.background.start(
            f"{PREFIX}stop:{attempt.attempt_id}", partial(hub.executor.stop, attempt.attempt_id)
        )
    return stopping


async def stop(hub: Hub, *where: Where) -> None:
    if stopping := stop_soon(hub, *where):
        await asyncio.wait(stopping)


def ids(hub: Hub, *where: Where) -> list[str]:
    return hub.db.scalars(select(Attempt.attempt_id).where(*where).order_by(Attempt.attempt_id))


def is_live(hub: Hub, *where: Where) -> bool:
    return bool(ids(hub, Attempt.status == "running", *where))


def _follow(hub: Hub, attempt: Attempt, outcome: Callable[[], Awaitable[Result]]) -> asyncio.Task[Result]:
    async def follow() -> Result:
        result = await outcome()
        _record(hub, attempt, result)
        return result

    return hub.background.start(PREFIX + attempt.attempt_id, follow)


def _record(hub: Hub, attempt: Attempt, result: Result) -> None:
    with hub.db.transaction():
        ended = hub.db.update(
            Attempt,
            attempt.attempt_id,
            {"status": "running", "token": attempt.token},
            status="ended",
            outcome=result.outcome.kind,
            result=result.model_dump(mode="json"),
            snapshot=result.snapshot,
            model=result.model,
            host=result.host,
            tokens=result.usage.tokens,
            cost_usd=result.usage.cost_usd,
            log_status="closed",
            log_bytes=result.log_bytes,
            ended_at=hub.clock.now(),
        )
        if not ended:
            return
        if ended.kind == "agent":
            budgets.charge(hub, ended, result)
            quota.note_end(hub, ended, result.outcome)
        if ended.node_exec_id and result.log_bytes:
            _emit(hub, "log_appended", ended, size_bytes=result.log_bytes)
        _emit(hub, "attempt_ended", ended, outcome=ended.outcome)


def _emit(hub: Hub, event_type: str, attempt: Attempt, **more: Any) -> None:
    hub.db.emit(
        event_type,
        {
            "attempt_id": attempt.attempt_id,
            "kind": attempt.kind,
            "name": attempt.name,
            "lane_id": attempt.lane_id,
        }
        | more,
        project_id=attempt.project_id,
        task_id=attempt.task_id,
        node_exec_id=attempt.node_exec_id,
    )
