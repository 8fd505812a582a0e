"""Notifications: once for each spell of a condition, remembered across restarts until it clears."""

from collections.abc import Callable, Iterator
from datetime import timedelta

from sqlalchemy import select

from graphlemon.domain.states import SHARED_REASONS, LaneStatus, TaskStatus
from graphlemon.engine import chores
from graphlemon.engine.delivery import Notice, can_deliver, deliver
from graphlemon.engine.hub import Hub
from graphlemon.engine.verification import records
from graphlemon.settings import Condition
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.lanes import Approval, Finding, Lane, Plan, Revision, Verification
from graphlemon.store.tables.limits import Alert
from graphlemon.store.tables.tasks import Task

Spells = Iterator[tuple[str, Notice]]


async def run(hub: Hub) -> None:
    def matters(event: Event) -> bool:
        return event.event_type in ("task_status_changed", "lane_changed", "plan_changed")

    await chores.keep_up(hub, notify, matters, pause=0.25)


def standing(hub: Hub) -> dict[str, Notice]:
    """The conditions that hold now, of those that the user wants to hear of."""
    wanted = hub.settings.notify.on
    return {f"{name}:{subject}": notice for name in wanted for subject, notice in _SPELLS[name](hub)}


async def notify(hub: Hub) -> None:
    settings = hub.settings.notify
    if not can_deliver(settings):
        return
    holding = standing(hub)
    raised = {alert.condition for alert in hub.db.all(Alert)}
    if raised == set(holding):
        return
    with hub.db.transaction():
        for condition in raised - set(holding):
            hub.db.delete(Alert, Alert.condition == condition)
        for condition in set(holding) - raised:
            hub.db.insert(Alert, condition=condition, raised_at=hub.clock.now())
    for condition, notice in holding.items():
        if condition not in raised:
            await deliver(settings, notice, hub.address)


def _approvals(hub: Hub) -> Spells:
    for approval in hub.db.all(Approval, Approval.resolved_at.is_(None)):
        if approval.lane_id:
            yield approval.id, Notice(f"Lane {approval.lane_id} asks", approval.question or "", critical=True)
        else:
            title = _plan_title(hub, str(approval.plan_revision_id))
            yield approval.id, Notice(title, "Its candidate could not be built.", critical=True)


def _failed_lanes(hub: Hub) -> Spells:
    # A goal's lane is its task's to repair.
    for lane in hub.db.all(Lane, Lane.status == LaneStatus.FAILED, Lane.task_id.is_(None)):
        yield lane.lane_id, Notice(f"Lane {lane.lane_id} failed", lane.failure or "", critical=True)


def _ready_plans(hub: Hub) -> Spells:
    bound = select(Lane.plan_revision_id).where(Lane.task_id.is_(None), Lane.plan_revision_id.is_not(None))
    complete = bound.except_(bound.where(Lane.status != LaneStatus.COMPLETED))
    for revision_id in hub.db.scalars(complete):
        yield revision_id, Notice(_plan_title(hub, revision_id), "All of its lanes are completed.")


def _open_findings(hub: Hub) -> Spells:
    read = select(Verification.plan_revision_id).join(Finding).where(Finding.state == "open").distinct()
    for revision_id in hub.db.scalars(read):
        if (latest := records.latest(hub, revision_id, "reader")) and latest.status == "succeeded":
            yield revision_id, Notice(_plan_title(hub, revision_id), "It has findings to adjudicate.")


def _blocked_tasks(hub: Hub) -> Spells:
    for task in hub.db.all(Task, Task.status == TaskStatus.BLOCKED):
        asks = (
            select(Approval.id).join(Lane).where(Lane.task_id == task.task_id, Approval.resolved_at.is_(None))
        )
        if "approval_required" in hub.settings.notify.on and hub.db.scalar(asks):
            continue
        subject = (
            task.blocked_reason
            if task.blocked_reason in SHARED_REASONS
            else f"{task.task_id}:{task.updated_at}"
        )
        yield str(subject), Notice(f"Needs you: {task.goal_text}", task.blocked_detail or "", critical=True)


def _done_tasks(hub: Hub) -> Spells:
    newest = hub.db.all(Task, Task.status == TaskStatus.DONE, order=Task.task_id.desc(), limit=200)
    for task in newest:
        if task.finished_at and hub.clock.now() - task.finished_at < timedelta(hours=1):
            yield task.task_id, Notice(f"Done: {task.goal_text}", f"Commit {str(task.landing_commit)[:10]}.")


def _plan_title(hub: Hub, revision_id: str) -> str:
    return hub.db.need(Plan, hub.db.need(Revision, revision_id).plan_id).title


_SPELLS: dict[Condition, Callable[[Hub], Spells]] = {
    "approval_required": _approvals,
    "lane_failed": _failed_lanes,
    "plan_ready_for_review": _ready_plans,
    "findings_to_adjudicate": _open_findings,
    "task_blocked": _blocked_tasks,
    "task_done": _done_tasks,
}
