"""Goal slots: which tasks may run now. A blocked task holds none, nor does one that only waits for quota."""

from collections.abc import Iterator
from typing import cast

from sqlalchemy import or_, select

from graphlemon.domain.errors import Conflict, Unavailable
from graphlemon.domain.roles import ROLES, Role
from graphlemon.domain.states import TASK_ACTIVE, TaskStatus
from graphlemon.engine import limits, quota
from graphlemon.engine.hub import Hub
from graphlemon.engine.tasks import lifecycle
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.tasks import Task

_HOLDERS = Prepared(select(Task.task_id).where(Task.holds_slot == True))  # noqa: E712  (to use the index)
_EARLIER = Task.__table__.alias()
_UNBLOCKED = or_(
    Task.after_task_id.is_(None),
    select(_EARLIER)
    .where(_EARLIER.c.task_id == Task.after_task_id, _EARLIER.c.status == TaskStatus.DONE)
    .exists(),
)


def holders(hub: Hub) -> list[str]:
    return hub.db.scalars(_HOLDERS)


def claim(hub: Hub, task: Task) -> Task:
    if task.holds_slot:
        return task
    if _free(hub) < 1:
        message = (
            "As many goals are running as max_concurrent_goals allows. Wait for one to end, or raise it."
        )
        raise Conflict(message, code="CONCURRENCY_LIMIT_REACHED", retryable=True)
    return _give(hub, task)


def grant(hub: Hub) -> None:
    """Fill the free slots: first with tasks that have begun, then with the queue, oldest first."""
    if (free := _free(hub)) > 0:
        with hub.db.transaction():
            for _, task in zip(range(free), _wanting(hub, free), strict=False):
                _give(hub, task)


def yield_while_waiting(hub: Hub, task: Task) -> None:
    if _waits_for_quota(hub, cast(Role, task.assigned_org_node)):
        lifecycle.change(hub, task, holds_slot=False)


def _wanting(hub: Hub, most: int) -> Iterator[Task]:
    served = Task.assigned_org_node.in_([role for role in ROLES if not _waits_for_quota(hub, role)])
    for statuses in (TASK_ACTIVE - {TaskStatus.QUEUED}, {TaskStatus.QUEUED}):
        asked = [] if hub.conducts else [or_(Task.status != TaskStatus.QUEUED, Task.run_id.is_not(None))]
        # Written so that SQLite goes by the status index, and not through every task without a slot.
        wanting = (
            Task.status.in_(sorted(statuses)),
            Task.holds_slot.is_not(True),
            served,
            _UNBLOCKED,
            *asked,
        )
        yield from hub.db.all(Task, *wanting, order=Task.task_id, limit=most)


def _waits_for_quota(hub: Hub, role: Role) -> bool:
    try:
        return (
            quota.next_wake(hub) is not None and quota.standing(hub, hub.settings.agent_for(role)) is not None
        )
    except Unavailable:
        return False


def _free(hub: Hub) -> int:
    return int(limits.concurrency(hub)["max_concurrent_goals"]) - len(holders(hub))


def _give(hub: Hub, task: Task) -> Task:
    return lifecycle.change(hub, task, holds_slot=True, started_at=task.started_at or hub.clock.now())
