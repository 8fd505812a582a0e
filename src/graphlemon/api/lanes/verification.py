"""Verification runs and findings."""

from fastapi import Request, Response

from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.api.lanes import bodies, shapes
from graphlemon.api.lanes.shapes import answers
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import plans, views
from graphlemon.engine.verification import records
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.lanes import Verification

router = new_router("verification")

_QUERY = [
    {"name": name, "in": "query", "required": True, "schema": field.schema}
    for name, field in bodies.RUN.fields.items()
]


def _refuse_a_goals(hub: Hub, run_id: str) -> None:
    """Only the engine gives evidence about a goal."""
    if run := hub.db.get(Verification, run_id):
        plans.hand_written_revision(hub, run.plan_revision_id)


@router.post(
    "/verification-runs",
    status_code=201,
    responses=answers(shapes.record(id=shapes.UUID, attempt=shapes.NUMBER), 201),
    openapi_extra=bodies.RUN.described,
)
async def open_verification_run(hub: HubDep, request: Request) -> Response:
    """Open the next attempt at one layer of a revision."""
    body = await bodies.RUN.of(request)
    revision = plans.hand_written_revision(hub, body["plan_revision_id"])
    return reply(as_dict(records.open_run(hub, revision.id, body["layer"]), "id", "attempt"), 201)


@router.get(
    "/verification-runs/latest",
    responses=answers(shapes.maybe(shapes.RUN)),
    openapi_extra={"parameters": _QUERY},
)
async def get_latest_verification_run(hub: HubDep, request: Request) -> Response:
    """The highest attempt, or null."""
    query = bodies.RUN.check(dict(request.query_params))
    run = records.latest(hub, query["plan_revision_id"], query["layer"])
    return reply(run and as_dict(run))


@router.post(
    "/verification-runs/{run_id}/result",
    responses=answers(shapes.CLOSED_RUN),
    openapi_extra=bodies.RUN_RESULT.described,
)
async def close_verification_run(hub: HubDep, run_id: str, request: Request) -> Response:
    """Close a run. Only a reader's can end as `no_findings`."""
    body = await bodies.RUN_RESULT.of(request)
    _refuse_a_goals(hub, run_id)
    return reply(as_dict(records.close_run(hub, run_id, **body), *shapes.CLOSED_RUN["required"]))


@router.post(
    "/verification-runs/{run_id}/findings",
    status_code=201,
    responses=answers(shapes.FINDING, 201),
    openapi_extra=bodies.FINDING.described,
)
async def add_finding(hub: HubDep, run_id: str, request: Request) -> Response:
    """Add a finding to an open reader run."""
    body = await bodies.FINDING.of(request)
    _refuse_a_goals(hub, run_id)
    return reply(views.finding(records.add_finding(hub, run_id, **body)), 201)


@router.post(
    "/verification-findings/{finding_id}/adjudication",
    responses=answers(shapes.RULED),
    openapi_extra=bodies.ADJUDICATION.described,
)
async def adjudicate_finding(hub: HubDep, finding_id: str, request: Request) -> Response:
    """Rule on a finding, once. A rejected one is not raised again."""
    finding = records.adjudicate(hub, finding_id, **await bodies.ADJUDICATION.of(request))
    return reply(as_dict(finding, *shapes.RULED["required"]))


@router.get(
    "/plan-revisions/{revision_id}/findings",
    responses=answers(shapes.array(shapes.record(shapes.FINDING, layer=shapes.LAYER, attempt=shapes.NUMBER))),
)
async def list_findings(hub: HubDep, revision_id: str) -> Response:
    """Every finding on the revision, oldest first."""
    return reply(views.findings(hub, revision_id))


@router.get("/plans/{plan_id}/rejected-findings", responses=answers(shapes.array(shapes.FINDING)))
async def list_rejected_findings(hub: HubDep, plan_id: str) -> Response:
    """The rejected findings of all the plan's revisions, oldest first."""
    return reply(list(map(views.finding, records.rejected(hub, plans.find(hub, plan_id).plan_id))))
