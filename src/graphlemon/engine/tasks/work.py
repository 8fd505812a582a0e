"""A task's work in git: joining what its lanes did, and keeping it."""

from collections.abc import Mapping

from graphlemon.domain.states import NodeStatus
from graphlemon.engine.graphs import runs
from graphlemon.engine.hub import Hub
from graphlemon.engine.verification.layers import LaneConflict, merge_lanes
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.tasks import Run


async def keep(repo: Repo, task_id: str, name: str | int, commit: str) -> None:
    await repo.keep(f"refs/graphlemon/tasks/{task_id}/{name}", commit)


async def of_lanes(hub: Hub, repo: Repo, run: Run, among: set[str]) -> str | None:
    """The round's starting tree with the work of these nodes of `run`; None if no lane is among them."""
    return await _joined(repo, _commits(hub, run, among))


async def salvage(hub: Hub, repo: Repo, run: Run, more: Mapping[str, str]) -> str | None:
    """What the lanes of a run that is given up had completed, with `more`, so none is paid for twice."""
    nodes = runs.nodes_of(hub, run.run_id)
    commits = _commits(hub, run, {name for name, node in nodes.items() if node.status == NodeStatus.DONE})
    try:
        commit = await _joined(repo, {**commits, **more})
    except LaneConflict as conflict:
        commit = conflict.merged
    if commit:
        await keep(repo, run.task_id, run.number, commit)
    return commit


def _commits(hub: Hub, run: Run, among: set[str]) -> dict[str, str]:
    wanted = runs.graph_of(run).latest_lanes(among)
    done = runs.nodes_of(hub, run.run_id, wanted) if wanted else {}
    return {name: (done[name].output_payload or {})["commit"] for name in wanted}


async def _joined(repo: Repo, commits: dict[str, str]) -> str | None:
    # Each lane's commit descends from the start, so the first can stand for it.
    return await merge_lanes(repo, commits.pop(min(commits)), commits) if commits else None
