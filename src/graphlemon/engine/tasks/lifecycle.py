"""The one door for every change to a task's row."""

from typing import Any

from graphlemon.domain.errors import Conflict, NotFound
from graphlemon.domain.ids import new_id, short
from graphlemon.domain.states import (
    ROLE_OF_STAGE,
    TASK_ENDED,
    TASK_MOVES,
    BlockedReason,
    TaskStatus,
    check_move,
)
from graphlemon.engine.hub import Hub
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.tasks import Task, TaskCount

_FAILURE_STATE: dict[tuple[TaskStatus, str], TaskStatus] = {
    (TaskStatus.PLANNING, BlockedReason.PLANNING_FAILED): TaskStatus.PLANNING_FAILED,
    (TaskStatus.CODING, BlockedReason.CODING_FAILED): TaskStatus.CODING_FAILED,
}


def find(hub: Hub, task_id: str) -> Task:
    """By its id, or by the short form that the CLI prints."""
    if task := hub.db.get(Task, task_id) or hub.db.first(Task, Task.short_id == task_id):
        return task
    raise NotFound(f"No task has the id {task_id}. `graphlemon status` lists them.")


def create(hub: Hub, **columns: Any) -> Task:
    task_id, now = new_id(), hub.clock.now()
    with hub.db.transaction():
        task = hub.db.insert(
            Task,
            task_id=task_id,
            short_id=short(task_id),
            status=TaskStatus.QUEUED,
            created_at=now,
            updated_at=now,
            **columns,
        )
        _moved(hub, None, task)
    return task


def move(hub: Hub, task: Task, to: TaskStatus, **columns: Any) -> Task:
    check_move(TASK_MOVES, f"Task {task.short_id}", task.status, to)
    values: dict[str, Any] = {
        "status": to,
        "blocked_reason": None,
        "blocked_detail": None,
        "resume_status": None,
    }
    if to in ROLE_OF_STAGE:
        values["assigned_org_node"] = ROLE_OF_STAGE[to]
    if to in TASK_ENDED:
        values |= {"holds_slot": False, "run_id": None, "finished_at": hub.clock.now()}
    with hub.db.transaction():
        moved = _update(hub, task, values | columns)
        _moved(hub, task, moved)
    return moved


def change(hub: Hub, task: Task, **columns: Any) -> Task:
    with hub.db.transaction():
        changed = _update(hub, task, columns)
        _recount(hub, task, changed)
        hub.db.emit(
            "task_changed", {"fields": sorted(columns)}, project_id=task.project_id, task_id=task.task_id
        )
    return changed


def block(hub: Hub, task: Task, reason: str, detail: str) -> Task:
    """A blocked task holds no slot, and remembers where to go on."""
    stage = task.status
    with hub.db.transaction():
        if failed := _FAILURE_STATE.get((stage, reason)):
            task = move(hub, task, failed)
        blocked = {"blocked_reason": reason, "blocked_detail": detail, "resume_status": stage}
        return move(hub, task, TaskStatus.BLOCKED, holds_slot=False, **blocked)


async def pin_base(hub: Hub, task: Task, repo: Repo) -> str:
    """A goal builds on its branch as it stands when work begins, so it sees what landed while it queued."""
    tip = await repo.tip(task.branch) or await repo.empty_commit()
    task = hub.db.need(Task, task.task_id)
    return task.base_commit or str(change(hub, task, base_commit=tip).base_commit)


def _update(hub: Hub, task: Task, values: dict[str, Any]) -> Task:
    updated = hub.db.update(Task, task.task_id, {"status": task.status}, updated_at=hub.clock.now(), **values)
    if not updated:
        raise Conflict(f"Task {task.short_id} has changed meanwhile.", code="INVALID_STATE")
    return updated


def _moved(hub: Hub, before: Task | None, task: Task) -> None:
    _recount(hub, before, task)
    payload = {
        "from": before and before.status,
        "to": task.status,
        "status": task.status,
        "blocked_reason": task.blocked_reason,
    }
    hub.db.emit("task_status_changed", payload, project_id=task.project_id, task_id=task.task_id)


def _recount(hub: Hub, before: Task | None, after: Task) -> None:
    if before and (before.status, before.assigned_org_node) == (after.status, after.assigned_org_node):
        return
    for task, tasks in ((before, -1), (after, 1)):
        if task:
            keys = {
                "project_id": task.project_id,
                "status": task.status,
                "assigned_org_node": task.assigned_org_node,
            }
            hub.db.add(TaskCount, keys, tasks=tasks)
