"""Plans, their revisions, and the building and landing of their candidates."""

import re

from fastapi import Request, Response

from graphlemon.api.context import HubDep, new_router, reply, reply_list
from graphlemon.api.lanes import bodies, shapes
from graphlemon.api.lanes.shapes import answers
from graphlemon.domain.values import Json
from graphlemon.engine.lanes import approvals, lists, plans, views
from graphlemon.engine.verification import landing, records, verifying
from graphlemon.store.tables.lanes import Plan, Revision

router = new_router("plans")


def _named(revision: Revision) -> Json:
    return {"plan_id": revision.plan_id, "revision": revision.revision, "revision_id": revision.id}


@router.post(
    "/plans",
    status_code=201,
    responses=answers(shapes.REVISION_NAME, 201),
    openapi_extra=bodies.PLAN.described,
)
async def create_plan(hub: HubDep, request: Request) -> Response:
    """Create a plan and its first revision."""
    return reply(_named(plans.create(hub, **await bodies.PLAN.of(request))), 201)


@router.get(
    "/plans", responses=answers(shapes.array(shapes.record(plan_id=shapes.STRING, title=shapes.STRING)))
)
async def list_plans(hub: HubDep) -> Response:
    """Plans, as the `plans` event has them. Of ended goals, only the newest 100 count."""
    return await reply_list(lists.pages(hub, views.plan_snapshots, lists.current(hub, Plan)))


@router.get("/plans/{plan_id}", responses=answers(shapes.PLAN))
async def get_plan(hub: HubDep, plan_id: str) -> Response:
    """A plan with its revisions, newest first."""
    return reply(views.plan(hub, plan_id))


@router.post(
    "/plans/{plan_id}/revisions",
    status_code=201,
    responses=answers(shapes.REVISION_NAME, 201),
    openapi_extra=bodies.REVISION.described,
)
async def add_plan_revision(hub: HubDep, plan_id: str, request: Request) -> Response:
    """Add a revision. It closes the gate of every lane on an older one."""
    body = await bodies.REVISION.of(request)
    return reply(_named(plans.revise(hub, plans.hand_written(hub, plan_id).plan_id, **body)), 201)


@router.post(
    "/plans/{plan_id}/revisions/{revision}/approve",
    responses=answers(shapes.REVISION_NAME),
    openapi_extra=bodies.APPROVE.described,
)
async def approve_plan_revision(hub: HubDep, plan_id: str, revision: str, request: Request) -> Response:
    """Let the revision's lanes start. This cannot be undone. It also releases a goal held for review."""
    body = await bodies.APPROVE.of(request)
    number = int(revision) if re.fullmatch(r"[0-9]{1,18}", revision) else 0
    return reply(_named(plans.approve(hub, plan_id, number, **body)))


@router.post(
    "/plan-revisions/{revision_id}/approvals", responses=answers(shapes.record(id=shapes.UUID), 200, 201)
)
async def flag_plan_revision(hub: HubDep, revision_id: str) -> Response:
    """Put a failed construction to a person: 201, or 200 with the approval that is open already."""
    approval, opened = approvals.flag_revision(hub, plans.hand_written_revision(hub, revision_id).id)
    return reply({"id": approval.id}, 201 if opened else 200)


@router.get("/candidates/due", responses=answers(shapes.array(shapes.REVISION_NAME)))
async def list_due_candidates(hub: HubDep) -> Response:
    """Each plan's newest revision, if its lanes are all completed and it has no construction run."""
    return reply([_named(each) for each in sorted(records.due(hub), key=lambda each: each.plan_id)])


@router.get("/plans/{plan_id}/candidate", responses=answers(shapes.STANDING))
async def get_plan_candidate(hub: HubDep, plan_id: str) -> Response:
    """How far the plan's highest revision that has lanes has come."""
    return reply(verifying.standing(hub, plan_id))


@router.post(
    "/plans/{plan_id}/build", responses=answers(shapes.STANDING), openapi_extra=bodies.BUILD.described
)
async def build_plan_candidate(hub: HubDep, plan_id: str, request: Request) -> Response:
    """Run the three layers. With `wait`, the answer comes when they are over; `state` says how it went."""
    body = await bodies.BUILD.of(request)
    revision = await verifying.request(hub, plan_id, body["rebuild"])
    if body["wait"]:
        await hub.until(lambda: not plans.find_revision(hub, revision.id).verifying)
    return reply(verifying.standing(hub, plan_id))


@router.post("/plans/{plan_id}/land", responses=answers(shapes.STANDING))
async def land_plan_candidate(hub: HubDep, plan_id: str) -> Response:
    """Put the verified candidate, as one commit, on the branch that it was built from."""
    return reply(await landing.land(hub, plan_id))
