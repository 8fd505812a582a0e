"""A person's say in a task that is under way, blocked or done."""

from pathlib import Path

from fastapi import Response

from graphlemon.api.bodies import Comment, Decision, Fork, Note, Restore
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.api.routes.common import STARTS_WORK, TaskDep
from graphlemon.engine.restore import restore
from graphlemon.engine.tasks import forks, steering
from graphlemon.engine.tasks.undo import undo
from graphlemon.store.tables.base import as_dict

router = new_router("steering", "/api")


@router.post("/tasks/{task_id}/cancel")
async def cancel_task(hub: HubDep, task: TaskDep) -> Response:
    return reply(as_dict(await steering.cancel(hub, task.task_id)))


@router.post("/tasks/{task_id}/resume")
async def resume_task(hub: HubDep, task: TaskDep, body: Note | None = None) -> Response:
    """Resume a blocked task. If it asked a question, `note` is the answer."""
    return reply(as_dict(steering.resume(hub, task.task_id, body.note if body else None)))


@router.post("/tasks/{task_id}/approve")
async def approve_task(hub: HubDep, task: TaskDep) -> Response:
    """Approve a plan that is held for review."""
    return reply(as_dict(steering.approve_plan(hub, task.task_id)))


@router.post("/tasks/{task_id}/revise")
async def revise_task(hub: HubDep, task: TaskDep, body: Comment) -> Response:
    """Send a plan that is held for review back to the Planner."""
    return reply(as_dict(steering.revise_plan(hub, task.task_id, body.comment)))


@router.post("/tasks/{task_id}/undo")
async def undo_task(hub: HubDep, task: TaskDep) -> Response:
    """Revert the task's landing with a new commit."""
    return reply(as_dict(await undo(hub, task.task_id)))


@router.post("/tasks/{task_id}/route")
async def route_task(hub: HubDep, task: TaskDep, body: Decision) -> Response:
    """Send the task to the Coder or the Planner, or resume it. Code: LOOP_LIMIT_REACHED."""
    task = await steering.route(hub, task.task_id, body.decided_route, body.note)
    return reply(
        {"task_id": task.task_id, "new_status": task.status, "new_assigned_org_node": task.assigned_org_node}
    )


@router.post("/work-nodes/{node_exec_id}/retry")
async def retry_node(hub: HubDep, node_exec_id: str, body: Note | None = None) -> Response:
    return reply(as_dict(steering.retry_node(hub, node_exec_id, body.note if body else None)))


@router.post("/work-nodes/{node_exec_id}/fork", status_code=201, dependencies=STARTS_WORK)
async def fork_node(hub: HubDep, node_exec_id: str, body: Fork) -> Response:
    """A new task that reuses everything upstream of this node, and reruns it with a changed input."""
    return reply(as_dict(await forks.fork(hub, node_exec_id, body.changed_input, land=body.land)), 201)


@router.post("/attempts/{attempt_id}/restore")
async def restore_attempt(hub: HubDep, attempt_id: str, body: Restore | None = None) -> Response:
    """Put the files that an attempt left into a new folder."""
    return reply(await restore(hub, attempt_id, Path(body.folder) if body and body.folder else None))
