"""Artifacts: the documents, diffs and reports that runs produce."""

from typing import Annotated

from fastapi import Query, Response

from graphlemon.api.bodies import ArtifactType, Limit, NewArtifact, Offset
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.engine import artifacts
from graphlemon.engine.views import artifacts as views
from graphlemon.store.tables.base import as_dict

router = new_router("artifacts", "/api/artifacts")


@router.post("", status_code=201)
async def write_artifact(hub: HubDep, body: NewArtifact) -> Response:
    """Write the file under `.graphlemon/` and commit it off the branches. Code: GIT_COMMIT_FAILED."""
    artifact = await artifacts.write(
        hub,
        body.task_id,
        body.produced_by_run_id,
        body.artifact_type,
        body.file_path,
        body.content,
        body.depends_on_artifact_ids,
    )
    return reply(as_dict(artifact, "artifact_id", "git_commit_sha"), 201)


@router.get("")
async def list_artifacts(
    hub: HubDep,
    project_id: Annotated[str, Query(min_length=1)],
    task_id: str | None = None,
    artifact_type: ArtifactType | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Response:
    """Newest first."""
    return reply(
        views.listing(
            hub, project_id, task_id=task_id, artifact_type=artifact_type, limit=limit, offset=offset
        )
    )


@router.get("/{artifact_id}")
async def get_artifact(hub: HubDep, artifact_id: str) -> Response:
    """With its `content`, and its `lineage`, oldest first and ending in itself."""
    return reply(await views.detail(hub, artifact_id))
