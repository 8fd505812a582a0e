"""Artifacts: a page of them, and one with its text and lineage."""

from graphlemon.domain.values import Json
from graphlemon.engine import artifacts
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.base import as_dict, as_dicts
from graphlemon.store.tables.tasks import Artifact, Task


def listing(
    hub: Hub,
    project_id: str,
    *,
    task_id: str | None = None,
    artifact_type: str | None = None,
    limit: int = 100,
    offset: int = 0,
) -> list[Json]:
    """Newest first."""
    if task_id and not hub.db.count(Task, Task.task_id == task_id, Task.project_id == project_id):
        return []
    # Given both columns, SQLite would walk the project's index to spare itself a sort.
    where = [Artifact.task_id == task_id if task_id else Artifact.project_id == project_id]
    if artifact_type:
        where.append(Artifact.artifact_type == artifact_type)
    rows = hub.db.all(Artifact, *where, order=Artifact.artifact_id.desc(), limit=limit, offset=offset)
    return as_dicts(rows)


async def detail(hub: Hub, artifact_id: str) -> Json:
    artifact = hub.db.need(Artifact, artifact_id)
    return {
        **as_dict(artifact),
        "content": await artifacts.content(hub, artifact),
        "lineage": as_dicts(artifacts.lineage(hub, artifact)),
    }
