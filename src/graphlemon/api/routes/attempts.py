"""Nodes, their attempts, and the logs of both."""

from typing import Annotated, Any

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from graphlemon.api.bodies import Offset
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.api.routes.common import TaskDep
from graphlemon.engine.hub import Hub
from graphlemon.engine.views import logs
from graphlemon.store.database import Where
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.tasks import Node

router = new_router("nodes", "/api")
Bytes = Annotated[int, Query(ge=1, le=16 * 1024 * 1024)]
_OR_A_FILE: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {}}}}


@router.get("/work-nodes/{node_exec_id}")
async def get_node(hub: HubDep, node_exec_id: str) -> Response:
    node = hub.db.need(Node, node_exec_id)
    attempts = logs.attempts_of(hub, Attempt.node_exec_id == node_exec_id)
    return reply({"node": as_dict(node), "attempts": list(map(logs.view, attempts))})


@router.get("/work-nodes/{node_exec_id}/log", responses=_OR_A_FILE)
async def get_node_log(
    hub: HubDep, node_exec_id: str, offset: Offset = 0, limit: Bytes = logs.CHUNK, download: bool = False
) -> Response:
    """The logs of the node's attempts, in order, paged by bytes. Codes: LOG_NOT_FOUND, LOG_PURGED."""
    return _log(hub, Attempt.node_exec_id == node_exec_id, offset, limit, download)


@router.get("/tasks/{task_id}/attempts")
async def list_attempts(hub: HubDep, task: TaskDep) -> Response:
    return reply(list(map(logs.view, logs.attempts_of(hub, Attempt.task_id == task.task_id))))


@router.get("/attempts/{attempt_id}")
async def get_attempt(hub: HubDep, attempt_id: str) -> Response:
    return reply(logs.view(hub.db.need(Attempt, attempt_id)))


@router.get("/attempts/{attempt_id}/log", responses=_OR_A_FILE)
async def get_attempt_log(
    hub: HubDep, attempt_id: str, offset: Offset = 0, limit: Bytes = logs.CHUNK, download: bool = False
) -> Response:
    """One attempt's log, paged by bytes. Codes: LOG_NOT_FOUND, LOG_PURGED."""
    return _log(hub, Attempt.attempt_id == attempt_id, offset, limit, download)


def _log(hub: Hub, where: Where, offset: int, limit: int, download: bool) -> Response:
    attempts = logs.kept(hub, where)
    if not download:
        return reply(logs.page(hub, attempts, offset, limit))
    headers = {"content-disposition": f'attachment; filename="{attempts[0].attempt_id}.log"'}
    return StreamingResponse(logs.whole(hub, attempts), media_type="text/plain", headers=headers)
