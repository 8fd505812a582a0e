"""Deployments of graphlemon itself. The supervisor makes them; these routes show them."""

from fastapi import Response

from graphlemon.api.bodies import Limit, Offset
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.engine import deployments

router = new_router("deployments", "/api/deployments")


@router.get("")
async def list_deployments(hub: HubDep, limit: Limit = 50, offset: Offset = 0) -> Response:
    """Newest first."""
    return reply(deployments.listing(hub, limit, offset))


@router.post("/sync")
async def sync_deployments(hub: HubDep) -> Response:
    """Read the supervisor's records again. The supervisor calls this after each change."""
    return reply({"total": await deployments.sync(hub)})


@router.get("/{deployment_id}")
async def get_deployment(hub: HubDep, deployment_id: str) -> Response:
    """The deployment and its health signals, oldest first."""
    return reply(deployments.detail(hub, deployment_id))


@router.post("/{deployment_id}/finalize", status_code=202)
async def finalize_deployment(hub: HubDep, deployment_id: str) -> Response:
    """Ask the supervisor to end the watch early and keep this version. Code: INVALID_STATE."""
    rollout = deployments.finalize(hub, deployment_id)
    return reply({"deployment_id": rollout.deployment_id, "status": rollout.status}, 202)
