"""Bugs: a person's reports, and records with a root cause."""

from fastapi import Response

from graphlemon.api.bodies import BugReport, NewBug
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.api.routes.common import STARTS_WORK
from graphlemon.engine import bugs
from graphlemon.engine.tasks import intake
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.tasks import Bug

router = new_router("bugs", "/api")


@router.post("/bug-reports", status_code=201, dependencies=STARTS_WORK)
async def report_bug(hub: HubDep, body: BugReport) -> Response:
    """Report a bug. The task `fix_task_id` traces it, reproduces it and fixes it."""
    bug = await intake.report_bug(hub, **body.model_dump())
    return reply(as_dict(bug, "bug_id", "status", "fix_task_id"), 201)


@router.post("/bug-records", status_code=201)
async def record_bug(hub: HubDep, body: NewBug) -> Response:
    """Record a bug whose root cause is known. Code: INVALID_ROOT_CAUSE_CATEGORY."""
    fields = body.model_dump()
    suggestion = fields.pop("skill_iteration_suggestion")
    bug = await bugs.submit(hub, fields.pop("task_id"), suggestion=suggestion, **fields)
    return reply({"bug_id": bug.bug_id}, 201)


@router.get("/bug-records/{bug_id}")
async def get_bug(hub: HubDep, bug_id: str) -> Response:
    return reply(as_dict(hub.db.need(Bug, bug_id)))
