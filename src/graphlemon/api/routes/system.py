"""The hub itself, its machine, and its workers."""

import os

import sqlalchemy as sql
from fastapi import Request, Response

from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.domain import tokens
from graphlemon.engine import folder_dialog, workers
from graphlemon.engine.views import tasks
from graphlemon.store.tables.base import as_dicts
from graphlemon.store.tables.limits import QuotaWait

router = new_router("system", "/api")
_PING = sql.select(sql.true())  # Text might write, so the store would forget its rows.


@router.get("/health")
async def health(hub: HubDep, request: Request, challenge: str | None = None) -> Response:
    """Needs no token. With `challenge`, `proof` shows that this hub holds the token."""
    proof = None
    if challenge:
        port = request.scope["server"][1]
        proof = tokens.proof(request.app.state.token or hub.home.token(), port, challenge)
    else:
        hub.db.scalar(_PING)
    return reply({"status": "ok", "version": request.app.version, "proof": proof})


@router.get("/hub")
async def describe_hub(hub: HubDep, request: Request) -> Response:
    """The hub's process, and across all projects the tasks under way and the newest that ended."""
    about = {
        "pid": os.getpid(),
        "version": request.app.version,
        "home": hub.home.root,
        "conducts": hub.conducts,
    }
    return reply({**about, **tasks.overview(hub), "quota_waits": as_dicts(hub.db.all(QuotaWait))})


@router.get("/workers")
async def list_workers(hub: HubDep) -> Response:
    """The hosts that run attempts; none if the hub runs them itself. Code: NO_TEMPORAL."""
    return reply(await workers.listing(hub))


@router.post("/shutdown", status_code=202)
async def shutdown(request: Request) -> Response:
    """Stop the hub. Its agents end, and resume at the next start."""
    request.app.state.stopping.set()
    return reply({"pid": os.getpid()}, 202)


@router.post("/system/pick-folder")
async def pick_folder() -> Response:
    """Open a folder dialog on the hub's machine; cancel gives null. Code: DIALOG_UNAVAILABLE."""
    return reply({"selected_path": await folder_dialog.pick_folder()})
