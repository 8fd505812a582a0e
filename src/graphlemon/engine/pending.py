"""Everything that waits for a person, with the ids and reasons that one needs to act."""

import asyncio
from contextlib import suppress
from functools import cache

import sqlalchemy as sql

from graphlemon.domain.states import LaneStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, records, views
from graphlemon.engine.verification import records as verification
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.base import as_dict, as_dicts
from graphlemon.store.tables.lanes import Approval, Finding, Lane, Plan, Revision, Verification
from graphlemon.store.tables.limits import QuotaWait
from graphlemon.store.tables.tasks import Task


def pending(hub: Hub) -> Json:
    waiting = hub.db.all(Approval, approvals.IS_OPEN, order=Approval.requested_at)
    lists = {name: as_dicts(hub.db.rows(statement)) for name, statement in _lists().items()}
    return {"waiting_approval": [_waiting(hub, approval) for approval in waiting], **lists}


async def settled(hub: Hub, seconds: float) -> None:
    """Wait until a question is open, or this hub has no hand-written lane and no verification under way."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            # A verification that has just fallen due shows in no row until the conductor begins it.
            while await hub.until(lambda: hub.db.scalar(_calm(hub.conducts))) and not hub.caught_up.is_set():
                await hub.caught_up.wait()


@cache
def _calm(conducts: bool) -> Prepared:
    about_to_start = Lane.status.in_(records.STARTABLE) & Lane.waits_on.is_(None)
    under_way = about_to_start | ((Lane.status == LaneStatus.RUNNING) & Lane.conducted)
    lanes = sql.exists().where(under_way, Lane.task_id.is_(None), sql.literal(conducts))
    busy = lanes | sql.exists().where(verification.BEING_VERIFIED)
    return Prepared(sql.select(~busy | sql.exists().where(approvals.IS_OPEN)))


def _waiting(hub: Hub, approval: Approval) -> Json:
    shown = {
        "subject_kind": "lane",
        "approval_id": approval.id,
        **as_dict(approval, "lane_id", "plan_revision_id", "question"),
        "plan_id": None,
        "revision": None,
        "status": LaneStatus.WAITING_APPROVAL,
    }
    if revision_id := approval.plan_revision_id:
        shown |= as_dict(hub.db.need(Revision, revision_id), "plan_id", "revision")
        shown["subject_kind"] = "plan_revision"
        shown["question"] = views.construction_question(verification.latest(hub, revision_id, "construction"))
    return shown


@cache
def _lists() -> dict[str, sql.Executable]:
    """Built once, since building them takes longer than running them."""
    failed = sql.select(Lane.lane_id, Lane.status, Lane.failure.label("reason"), Lane.attempt_count)
    blocked = sql.select(
        Task.task_id, Task.short_id, Task.project_id, Task.goal_text, Task.blocked_reason, Task.blocked_detail
    )
    findings = (
        sql.select(Finding.id.label("finding_id"), Plan.plan_id, Plan.title, Plan.task_id)
        .add_columns(Verification.plan_revision_id, Revision.revision)
        .add_columns(Finding.finding, Finding.subject, Finding.locations)
        .select_from(sql.join(Finding, Verification).join(Revision).join(Plan))
        .where(Finding.state == "open")
        .order_by(Finding.raised_at.desc(), Finding.position.desc())
    )
    return {
        # A goal's failed lane shows through its task.
        "failed": failed.where(Lane.status == LaneStatus.FAILED, Lane.task_id.is_(None)).order_by(
            Lane.lane_id
        ),
        "findings": findings,
        "tasks": blocked.where(Task.status == TaskStatus.BLOCKED).order_by(Task.task_id),
        "quota_waits": sql.select(QuotaWait).order_by(QuotaWait.provider),
    }
