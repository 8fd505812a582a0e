"""Projects: the repositories that the hub knows."""

from fastapi import Response

from graphlemon.api.bodies import NewProject
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.engine import projects
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.tasks import Project

router = new_router("projects", "/api/projects")


@router.post("")
async def create_project(hub: HubDep, body: NewProject) -> Response:
    """The same folder gives the same project. Codes: PATH_NOT_FOUND, PATH_NOT_WRITABLE, GIT_INIT_DECLINED."""
    project = await projects.create(hub, body.target_folder_path, body.name, body.init_git_if_missing)
    return reply(as_dict(project))


@router.get("")
async def list_projects(hub: HubDep) -> Response:
    return reply({"items": [as_dict(row) for row in hub.db.all(Project, order=Project.project_id)]})


@router.get("/{project_id}")
async def get_project(hub: HubDep, project_id: str) -> Response:
    return reply({"project": as_dict(hub.db.need(Project, project_id))})
