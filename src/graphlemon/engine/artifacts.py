"""Artifacts: immutable files under `.graphlemon/`, committed off the user's branches, with lineage."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphlemon.domain import paths
from graphlemon.domain.errors import Gone, Refusal, Unavailable
from graphlemon.domain.ids import new_id
from graphlemon.engine import projects
from graphlemon.engine.hub import Hub
from graphlemon.repo.git import GitError
from graphlemon.store.tables.tasks import Artifact, Run, Task

TYPES = ("brd", "prd", "sdd", "benchmark", "bug_record", "code_diff", "test_report")
FOLDER = ".graphlemon/"
# What each is derived from.
SOURCES: dict[str, tuple[str, ...]] = {
    "brd": (),
    "prd": ("brd",),
    "sdd": ("prd",),
    "benchmark": ("prd",),
    "code_diff": ("sdd",),
    "test_report": ("code_diff", "benchmark"),
    "bug_record": ("test_report", "sdd"),
}


@dataclass(frozen=True)
class Committed:
    """Files that git has and the store does not yet. `record` belongs in the transaction of its step."""

    task: Task
    run_id: str
    commit: str
    files: dict[str, str]  # By type.

    def record(
        self, hub: Hub, status: str = "pending", depends_on: Sequence[str] | None = None
    ) -> list[Artifact]:
        recorded = []
        with hub.db.transaction():
            current = newest(hub, self.task.task_id)
            for kind, path in self.files.items():
                sources = [current[source].artifact_id for source in SOURCES[kind] if source in current]
                artifact = hub.db.insert(
                    Artifact,
                    artifact_id=new_id(),
                    artifact_type=kind,
                    project_id=self.task.project_id,
                    task_id=self.task.task_id,
                    produced_by_run_id=self.run_id,
                    file_path=FOLDER + path,
                    git_commit_sha=self.commit,
                    depends_on_artifact_ids=sources if depends_on is None else list(depends_on),
                    validation_status=status,
                    created_at=hub.clock.now(),
                )
                hub.db.emit(
                    "artifact_created",
                    {"artifact_id": artifact.artifact_id, "artifact_type": kind},
                    project_id=artifact.project_id,
                    task_id=artifact.task_id,
                    run_id=self.run_id,
                )
                recorded.append(artifact)
                current[kind] = artifact
            made = [*hub.db.need(Run, self.run_id).result_artifact_refs, *(a.artifact_id for a in recorded)]
            hub.db.update(Run, self.run_id, result_artifact_refs=made)
        return recorded


async def commit(hub: Hub, task: Task, run: Run, texts: Mapping[str, str]) -> Committed:
    """Commit one text for each type, under a name that no earlier artifact has."""
    folder = f"artifacts/{task.short_id}/{hub.db.count(Artifact, Artifact.task_id == task.task_id) + 1:02}"
    files = {kind: f"{folder}-{kind}.{'diff' if kind == 'code_diff' else 'md'}" for kind in texts}
    return await _commit(hub, task, run.run_id, files, texts)


async def write(
    hub: Hub,
    task_id: str,
    run_id: str,
    artifact_type: str,
    file_path: str,
    content: str,
    depends_on: Sequence[str],
) -> Artifact:
    """An artifact that comes through the API."""
    if artifact_type not in TYPES:
        raise Refusal(f"artifact_type must be one of {', '.join(TYPES)}.", field="artifact_type")
    if not (task := hub.db.get(Task, task_id)):
        raise Refusal(f"No task has the id {task_id}.", field="task_id")
    if not (run := hub.db.get(Run, run_id)) or run.task_id != task_id:
        raise Refusal(f"Task {task.short_id} has no run {run_id}.", field="produced_by_run_id")
    path = posixpath.normpath(file_path).removeprefix(FOLDER)
    if not paths.is_inside(file_path) or posixpath.basename(path).startswith("."):
        raise Refusal(
            f"file_path must be a file's relative path; it is kept under {FOLDER}.", field="file_path"
        )
    check_known(hub, task.project_id, depends_on or (), "depends_on_artifact_ids")
    committed = await _commit(hub, task, run_id, {artifact_type: path}, {artifact_type: content})
    return committed.record(hub, depends_on=depends_on or ())[0]


async def content(hub: Hub, artifact: Artifact) -> str:
    """From git: the file in the checkout may have been edited or cleaned away."""
    repo = await projects.repo_of(hub, artifact.project_id)
    text = await repo.read(artifact.git_commit_sha, artifact.file_path)
    if text is None:
        raise Gone(f"{repo.path} no longer has the commit of {artifact.file_path}.")
    return text.decode(errors="replace")


def lineage(hub: Hub, artifact: Artifact) -> list[Artifact]:
    """It and all that it was derived from, oldest first."""
    found = {artifact.artifact_id: artifact}
    wanted = set(artifact.depends_on_artifact_ids)
    while wanted:
        sources = hub.db.all(Artifact, Artifact.artifact_id.in_(wanted))
        found |= {source.artifact_id: source for source in sources}
        wanted = {each for source in sources for each in source.depends_on_artifact_ids} - set(found)
    return [found[artifact_id] for artifact_id in sorted(found)]


def newest(hub: Hub, task_id: str) -> dict[str, Artifact]:
    """By type."""
    rows = hub.db.all(Artifact, Artifact.task_id == task_id, order=Artifact.artifact_id)
    return {artifact.artifact_type: artifact for artifact in rows}


def settle(hub: Hub, task_id: str, status: str) -> None:
    pending = Artifact.validation_status == "pending"
    hub.db.update_all(Artifact, Artifact.task_id == task_id, pending, validation_status=status)


def check_known(hub: Hub, project_id: str, artifact_ids: Sequence[str], field: str) -> None:
    for artifact_id in artifact_ids:
        if not (artifact := hub.db.get(Artifact, artifact_id)) or artifact.project_id != project_id:
            raise Refusal(f"This project has no artifact {artifact_id}, so nothing was written.", field=field)


async def _commit(
    hub: Hub, task: Task, run_id: str, files: dict[str, str], texts: Mapping[str, str]
) -> Committed:
    repo = await projects.repo_of(hub, task.project_id)
    try:
        sha = await repo.commit_artifacts(
            f"refs/graphlemon/artifacts/{task.task_id}",
            {path: texts[kind] for kind, path in files.items()},
            f"Record {', '.join(files)} of task {task.task_id}",
        )
    except (GitError, OSError) as error:
        message = f"The artifact could not be committed: {error}"
        raise Unavailable(message, code="GIT_COMMIT_FAILED", retryable=True) from error
    return Committed(task, run_id, sha, files)
