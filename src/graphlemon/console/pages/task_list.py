"""A project's tasks, with search and filters."""

from fastapi import Response

from graphlemon.console.visit import PAGE_SIZE, Visit
from graphlemon.domain.errors import Refusal
from graphlemon.domain.roles import ROLES
from graphlemon.domain.states import TaskStatus
from graphlemon.engine.views import spend
from graphlemon.engine.views import tasks as views

KEYWORD_CHARS = 128


async def tasks(visit: Visit) -> Response:
    if not visit.project:
        return visit.page("tasks", found={"items": [], "total": 0}, counts={})
    hub, project_id = visit.hub, visit.project.project_id
    status, keyword = visit.choice("status", list(TaskStatus)), visit.text("keyword").strip()
    if len(keyword) > KEYWORD_CHARS:
        raise Refusal(f"keyword may have at most {KEYWORD_CHARS} characters.", field="keyword")
    found = views.listing(
        hub,
        project_id,
        status=TaskStatus(status) if status else None,
        org_node=visit.choice("org_node", ROLES),
        keyword=keyword,
        limit=PAGE_SIZE,
        offset=visit.offset,
    )
    spent = spend.of_tasks(hub, [task["task_id"] for task in found["items"]])
    counts = views.counts(hub, project_id)
    return visit.page(
        "tasks", found=found, spent=spent, counts=counts, statuses=list(TaskStatus), roles=ROLES
    )
