"""Tasks: giving a goal, and reading how it goes."""

import os
from pathlib import Path
from typing import Annotated

from fastapi import Query, Response

from graphlemon.agents.diagnosis import billing_mode
from graphlemon.api.bodies import Goal, Limit, NewGoal, NewTask, Offset
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.api.routes.common import STARTS_WORK, TaskDep
from graphlemon.domain import tokens
from graphlemon.domain.roles import ROLES, Role
from graphlemon.domain.states import TaskStatus
from graphlemon.engine import projects
from graphlemon.engine.hub import Hub
from graphlemon.engine.tasks import intake
from graphlemon.engine.views import events, tasks
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.tasks import Task

router = new_router("tasks", "/api")


async def _submit(hub: Hub, project_id: str, goal: Goal) -> Task:
    options = goal.model_dump(include={"created_via", "review_plan", "land", "after", "graphs"})
    return await intake.submit(hub, project_id, goal.goal_text, **options)


@router.post("/tasks", status_code=201, dependencies=STARTS_WORK)
async def create_task(hub: HubDep, body: NewTask) -> Response:
    """Queue a goal in a project. Codes: INVALID_PARAM, NO_AGENT, INVALID_CONFIG, DETACHED_HEAD."""
    return reply(as_dict(await _submit(hub, body.project_id, body), "task_id", "short_id", "status"), 201)


@router.post("/goals", status_code=201, dependencies=STARTS_WORK)
async def create_goal(hub: HubDep, body: NewGoal) -> Response:
    """Queue a goal in a folder, making its project if need be. A refused goal makes no project.

    `uncommitted` names the files that agents will not see, `billing` says how each agent is paid for, and
    `variables` has a digest of each GRAPHLEMON_* variable of the hub.
    """
    folder = projects.existing_folder(body.target_folder_path)
    await intake.check(hub, folder, body.goal_text, **body.model_dump(include={"after", "graphs"}))
    project = await projects.create(hub, body.target_folder_path, None, body.init_git_if_missing)
    uncommitted = await (await Repo.open(Path(project.target_folder_path))).uncommitted()
    runs_here = hub.conducts and not hub.settings.temporal.address  # A worker has a login of its own.
    agents = dict.fromkeys(hub.settings.agent_for(role) for role in ROLES if runs_here)
    billing = [billing_mode(hub.settings.agent_named(name), os.environ) for name in agents]
    started = {
        "task": as_dict(await _submit(hub, project.project_id, body)),
        "uncommitted": [name.encode(errors="replace").decode() for name in uncommitted],
        "billing": list(filter(None, billing)),
        "variables": tokens.variable_digests(hub.home.token(), os.environ),
    }
    return reply(started, 201)


@router.get("/tasks")
async def list_tasks(
    hub: HubDep,
    project_id: Annotated[str, Query(min_length=1)],
    status: TaskStatus | None = None,
    org_node: Role | None = None,
    keyword: Annotated[str | None, Query(max_length=1000, description="Part of the goal.")] = None,
    before: Annotated[str | None, Query(description="Only tasks older than this one.")] = None,
    limit: Limit = 50,
    offset: Offset = 0,
) -> Response:
    """Newest first."""
    page = tasks.listing(
        hub,
        project_id,
        status=status,
        org_node=org_node,
        keyword=keyword,
        before=before,
        limit=limit,
        offset=offset,
    )
    return reply(page)


@router.get("/tasks/{task_id}")
async def get_task(hub: HubDep, task: TaskDep) -> Response:
    """The task with its artifacts, bug records, runs and nodes."""
    return reply(tasks.detail(hub, task.task_id))


@router.get("/tasks/{task_id}/summary")
async def summarize_task(hub: HubDep, task: TaskDep) -> Response:
    """Progress and cost by node, and the plan, diff, proof, review and landing so far."""
    return reply(tasks.summary(hub, task.task_id))


@router.get("/tasks/{task_id}/timeline")
async def task_timeline(
    hub: HubDep, task: TaskDep, last_event_id: Offset = 0, limit: Limit = 200
) -> Response:
    """The task's events after `last_event_id`, oldest first."""
    return reply(events.page(hub, Event.task_id == task.task_id, after=last_event_id, limit=limit))
