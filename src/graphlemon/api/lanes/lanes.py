"""Lanes and their approvals."""

from contextlib import suppress
from pathlib import Path

from fastapi import Request, Response

from graphlemon.api.context import HubDep, new_router, reply, reply_list
from graphlemon.api.lanes import bodies, shapes
from graphlemon.api.lanes.shapes import answers, array, record
from graphlemon.domain.errors import Refusal
from graphlemon.engine.lanes import (
    approvals,
    gate,
    lists,
    records,
    registration,
    reset,
    results,
    views,
    worktrees,
)
from graphlemon.engine.lanes.folders import branch_of
from graphlemon.engine.lanes.registration import NewLane
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.lanes import Lane

router = new_router("lanes")


@router.post(
    "/lanes", status_code=201, responses=answers(shapes.LANE_STATE, 201), openapi_extra=bodies.LANE.described
)
async def register_lane(hub: HubDep, request: Request) -> Response:
    """Register a lane in a folder of your own."""
    body = await bodies.LANE.of(request)
    folder = body.pop("worktree_path")
    return reply(as_dict(await registration.register(hub, NewLane(**body), folder), "lane_id", "status"), 201)


@router.post(
    "/lane-worktrees",
    status_code=201,
    responses=answers(record(shapes.WORKTREE, status=shapes.STATUS, owned_paths=shapes.STRINGS), 201),
    openapi_extra=bodies.LANE_WORKTREE.described,
)
async def create_lane_worktree(hub: HubDep, request: Request) -> Response:
    """Make and set up a worktree of `repo` (default: the `lane_repo` setting), and register its lane."""
    body = await bodies.LANE_WORKTREE.of(request)
    if not (repo := body.pop("repo") or hub.settings.lane_repo):
        raise registration.invalid("repo", reason="name the repository, or set lane_repo in config.toml")
    lane = await worktrees.create(hub, NewLane(**body), Path(repo))
    shown = as_dict(lane, "lane_id", "status", "worktree_path", "database_name", "owned_paths")
    return reply({**shown, "branch": branch_of(lane.lane_id)}, 201)


@router.get("/lanes", responses=answers(array(shapes.LANE)))
async def list_lanes(hub: HubDep) -> Response:
    """Every lane, by id."""
    return await reply_list(views.every_lane(hub))


@router.get("/lanes/overview", responses=answers(array(shapes.LANE_DETAIL)))
async def list_lanes_with_reasons(hub: HubDep) -> Response:
    """Lanes with their question, failure or closed gate. Of ended goals, only the newest 100 count."""
    return await reply_list(lists.pages(hub, views.overview, lists.current(hub, Lane)))


@router.get(
    "/lanes/counts",
    responses=answers(record(lanes=shapes.COUNT, running=shapes.COUNT, unapproved=shapes.COUNT)),
)
async def count_lanes(hub: HubDep) -> Response:
    """How many lanes there are, how many run, and how many wait for their plan's approval."""
    return reply(views.counts(hub))


@router.get("/lanes/dispatchable", responses=answers(array(shapes.DISPATCHABLE)))
async def list_dispatchable_lanes(hub: HubDep) -> Response:
    """The lanes that a conductor may try to start, whatever their gate says."""
    return reply(views.dispatchable(hub))


@router.post("/lanes/reset-stranded", responses=answers(shapes.RESET), openapi_extra=bodies.RESET.described)
async def reset_stranded_lanes(hub: HubDep, request: Request) -> Response:
    """Return to `pending` the running lanes that nothing works on, or with `failed` the failed ones."""
    return reply(await reset.reset(hub, **await bodies.RESET.of(request)))


@router.delete("/lanes/{lane_id}", responses=answers(record(lane_id=shapes.STRING, deleted=shapes.BOOLEAN)))
async def delete_lane(hub: HubDep, lane_id: str) -> Response:
    """Delete a lane's record. Its worktree, branch and logs stay."""
    registration.delete(hub, lane_id)
    return reply({"lane_id": lane_id, "deleted": True})


@router.get("/lanes/{lane_id}/gate", responses=answers(record(allowed=shapes.BOOLEAN, reason=shapes.STRING)))
async def get_lane_gate(hub: HubDep, lane_id: str) -> Response:
    """Whether the lane may start. An unknown lane is a closed gate, not a 404."""
    lane = hub.db.get(Lane, lane_id)
    reason = gate.closed_because(hub, lane) if lane else "lane not found"
    return reply({"allowed": not reason, "reason": reason or "ok"})


@router.post("/lanes/{lane_id}/start", responses=answers(shapes.LANE_STATE))
async def start_lane(hub: HubDep, lane_id: str) -> Response:
    """For an outside conductor: claim the lane. The hub then leaves it alone."""
    return reply(as_dict(await results.start_outside(hub, lane_id), "lane_id", "status"))


@router.post(
    "/lanes/{lane_id}/messages",
    status_code=201,
    responses=answers(record(id=shapes.NUMBER), 201),
    openapi_extra=bodies.MESSAGE.described,
)
async def post_lane_message(hub: HubDep, lane_id: str, request: Request) -> Response:
    """Record a message. An APPROVAL_REQUEST also opens an approval and holds the lane."""
    body = await bodies.MESSAGE.of(request)
    return reply({"id": records.post(hub, records.hand_written(hub, lane_id).lane_id, **body).id}, 201)


@router.post(
    "/lanes/{lane_id}/result",
    responses=answers(record(status=shapes.STATUS, attempt_count=shapes.COUNT)),
    openapi_extra=bodies.RESULT.described,
)
async def report_lane_result(hub: HubDep, lane_id: str, request: Request) -> Response:
    """For an outside conductor: how a started lane ended. While an approval is open the body is ignored."""
    body = None
    with suppress(Refusal):
        body = await bodies.parse(request)
    body = body if isinstance(body, dict) else {}
    lane = await results.report(hub, lane_id, body.get("exit_code"), body.get("evidence_passed"))
    return reply(as_dict(lane, "status", "attempt_count"))


@router.get("/lanes/{lane_id}/evidence", responses=answers(shapes.EVIDENCE))
async def get_lane_evidence(hub: HubDep, lane_id: str) -> Response:
    """The lane's EVIDENCE messages, newest first."""
    return reply(views.evidence(hub, lane_id))


@router.post(
    "/lanes/{lane_id}/move",
    responses=answers(record(shapes.LANE_STATE, plan_revision_id=shapes.UUID)),
    openapi_extra=bodies.MOVE.described,
)
async def move_lane(hub: HubDep, lane_id: str, request: Request) -> Response:
    """Bind a lane that is not running to another revision."""
    lane = registration.rebind(hub, lane_id, (await bodies.MOVE.of(request))["plan_revision_id"])
    return reply(as_dict(lane, "lane_id", "status", "plan_revision_id"))


@router.post("/lanes/{lane_id}/teardown", responses=answers(shapes.WORKTREE))
async def tear_down_lane(hub: HubDep, lane_id: str) -> Response:
    """Remove the lane's database, worktree and branch, unless that would lose work."""
    return reply(await worktrees.tear_down(hub, lane_id))


@router.post(
    "/approvals/{approval_id}",
    responses=answers(record(id=shapes.UUID, resolved_at=shapes.TIME)),
    openapi_extra=bodies.RESOLUTION.described,
)
async def resolve_approval(hub: HubDep, approval_id: str, request: Request) -> Response:
    """Answer a question. The decision is never interpreted: the lane runs again, and is told it."""
    approval = approvals.resolve(hub, approval_id, **await bodies.RESOLUTION.of(request))
    return reply(as_dict(approval, "id", "resolved_at"))
