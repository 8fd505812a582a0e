"""What waits for a person. Counted on every page, and listed, a few of each kind, on the first."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Executable, Row, exists, func, select

from graphlemon.domain.states import LaneStatus, TaskStatus
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.lanes import Approval, Finding, Lane, Plan, Revision, Verification
from graphlemon.store.tables.tasks import Task, TaskCount

SHOWN = 15


@dataclass(frozen=True)
class Waiting:
    tasks: list[Task]
    approvals: list[Row[Any]]
    revisions: list[Row[Any]]
    lanes: list[Lane]
    findings: list[Row[Any]]

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))


def count(hub: Hub) -> int:
    return int(hub.db.scalar(_count()))


def waiting(hub: Hub) -> Waiting:
    tasks = hub.db.all(Task, Task.status == TaskStatus.BLOCKED, order=Task.task_id.desc(), limit=SHOWN)
    approvals, revisions, findings = (list(hub.db.rows(query.limit(SHOWN))) for query in _queries())
    lanes = hub.db.all(Lane, _failed_lane(), order=Lane.updated_at.desc(), limit=SHOWN)
    return Waiting(tasks, approvals, revisions, lanes, findings)


def _failed_lane() -> ColumnElement[bool]:
    return (Lane.status == LaneStatus.FAILED) & Lane.task_id.is_(None)


@cache
def _queries() -> tuple[Any, Any, Any]:
    """A goal's plan is put to a person through its task. So are its questions, once no lane of it runs."""
    approvals = (
        select(Approval.__table__, Revision.plan_id, Revision.revision)
        .outerjoin(Lane, Lane.lane_id == Approval.lane_id)
        .outerjoin(Revision, Revision.id == Approval.plan_revision_id)
        .outerjoin(Task, Task.task_id == Lane.task_id)
        .where(Approval.resolved_at.is_(None), Task.blocked_reason.is_(None))
        .order_by(Approval.requested_at)
    )
    newer = Revision.__table__.alias()
    revisions = (
        select(Revision.plan_id, Revision.revision, Revision.created_at, Plan.title)
        .join(Plan, Plan.plan_id == Revision.plan_id)
        .where(
            Plan.task_id.is_(None),
            Revision.approved_at.is_(None),
            ~exists().where(newer.c.plan_id == Revision.plan_id, newer.c.revision > Revision.revision),
        )
        .order_by(Revision.created_at)
    )
    findings = (
        select(Finding.__table__, Plan.plan_id, Plan.title, Plan.task_id, Revision.revision)
        .join(Verification, Verification.id == Finding.verification_run_id)
        .join(Revision, Revision.id == Verification.plan_revision_id)
        .join(Plan, Plan.plan_id == Revision.plan_id)
        .where(Finding.state == "open")
        .order_by(Finding.raised_at.desc())
    )
    return approvals, revisions, findings


@cache
def _count() -> Executable:
    approvals, revisions, _ = _queries()
    blocked = select(func.coalesce(func.sum(TaskCount.tasks), 0)).where(
        TaskCount.status == TaskStatus.BLOCKED
    )
    total: ColumnElement[int] = blocked.scalar_subquery()
    lanes, findings = (
        select(Lane.lane_id).where(_failed_lane()),
        select(Finding.id).where(Finding.state == "open"),
    )
    for query in (approvals, revisions, lanes, findings):
        total += select(func.count()).select_from(query.order_by(None).subquery()).scalar_subquery()
    return select(total)
