"""What is pushed: two WebSockets, and a task's server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Header, Query, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import StreamingResponse

from graphlemon.api.context import HubDep, encoded, event_stream, new_router, server_event
from graphlemon.api.routes.common import TaskDep
from graphlemon.domain.errors import NotFound
from graphlemon.domain.states import TASK_ENDED, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine.views import events, logs, tasks
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.tasks import Node, Project, Task

router = new_router("streams", "/api")
EventId = Annotated[int | None, Query(ge=0, le=2**53)]
_STREAM: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/event-stream": {}}}},
}
# Changes that come closer together than this reach a watcher as one summary.
_PROGRESS_SECONDS = 0.05


@router.websocket("/ws/projects/{project_id}")
async def subscribe(
    hub: HubDep, socket: WebSocket, project_id: str, task_id: str | None = None, last_event_id: EventId = None
) -> None:
    if not hub.db.get(Project, project_id):
        raise NotFound(f"No project has the id {project_id}.", code="PROJECT_NOT_FOUND")
    where = Event.task_id == task_id if task_id else Event.project_id == project_id
    after = events.newest_id(hub) if last_event_id is None else last_event_id
    batches = events.follow(hub, where, after=after)
    await _push(
        socket, (each async for batch in batches for each in batch if each["project_id"] == project_id)
    )


@router.websocket("/ws/work-nodes/{node_exec_id}/log")
async def tail_log(hub: HubDep, socket: WebSocket, node_exec_id: str) -> None:
    if not hub.db.get(Node, node_exec_id):
        raise NotFound(f"No node has the id {node_exec_id}.", code="NODE_EXEC_NOT_FOUND")
    pieces = (
        {"node_exec_id": node_exec_id, "appended_content": text, "created_at": hub.clock.now()}
        async for text in logs.of_node(hub, node_exec_id)
    )
    await _push(socket, pieces)


async def _push(socket: WebSocket, messages: AsyncIterator[Json]) -> None:
    """Send until the messages end or the client leaves."""

    async def send() -> None:
        # uvicorn reports a send that crosses the client's close as a RuntimeError.
        with suppress(WebSocketDisconnect, RuntimeError):
            async for message in messages:
                await socket.send_text(encoded(message).decode())
            await socket.close()

    await socket.accept()
    async with asyncio.TaskGroup() as group:
        sending = group.create_task(send())
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
        sending.cancel()


@router.get("/tasks/{task_id}/events", **_STREAM)
async def stream_events(
    hub: HubDep,
    task: TaskDep,
    last_event_id: EventId = None,
    resumed_at: Annotated[int | None, Header(alias="last-event-id", ge=0, le=2**53)] = None,
) -> Response:
    """Every event of the task: from its first, or after `last_event_id`."""

    async def stream() -> AsyncIterator[bytes]:
        after = resumed_at or last_event_id or 0
        async for batch in events.follow(hub, Event.task_id == task.task_id, after=after):
            yield b"".join(server_event(event, event_id=event["event_id"]) for event in batch)

    return event_stream(stream())


@router.get("/tasks/{task_id}/progress", **_STREAM)
async def stream_progress(hub: HubDep, task: TaskDep) -> Response:
    """The task's summary, now and after each change, until the task ends."""

    async def stream() -> AsyncIterator[bytes]:
        while True:
            seen, summary = events.newest_id(hub), tasks.summary(hub, task.task_id)
            yield server_event(summary)
            if summary["task"]["status"] in TASK_ENDED:
                return
            await asyncio.sleep(_PROGRESS_SECONDS)
            await anext(events.follow(hub, Event.task_id == task.task_id, after=seen))

    return event_stream(stream())


@router.get("/tasks/{task_id}/log", **_STREAM)
async def stream_logs(
    hub: HubDep, task: TaskDep, node_id: str | None = None, follow: bool = False
) -> Response:
    """The task's logs, as `{attempt_id, label, text}`; with `follow`, until it ends or blocks."""
    where = [Attempt.task_id == task.task_id]
    if node_id:
        where.append(Attempt.node_exec_id.in_(tasks.nodes_named(task.task_id, node_id)))

    def at_rest() -> bool:
        return hub.db.need(Task, task.task_id).status in {*TASK_ENDED, TaskStatus.BLOCKED}

    pieces = logs.side_by_side(hub, *where, until=at_rest if follow else None)
    return event_stream(server_event(piece) async for piece in pieces)
