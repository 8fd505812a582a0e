"""A hand-written plan's candidate: all its lanes' work, checked, in a worktree of its own."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sqlalchemy import bindparam, select

from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.evidence import Evidence
from graphlemon.domain.ids import new_id
from graphlemon.domain.plans import Acceptance
from graphlemon.domain.values import Json, Value
from graphlemon.engine import checking
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import commits, workshop
from graphlemon.engine.lanes.folders import FOLDER_FAULTS, branch_of
from graphlemon.engine.owner import Halt, Owner
from graphlemon.engine.proof.bench import config_for
from graphlemon.engine.proof.prove import prove
from graphlemon.engine.verification import layers
from graphlemon.repo.folders import add_worktree, snapshot_folder
from graphlemon.repo.repository import Repo
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.lanes import Lane, Revision

CREATION = "candidate worktree creation"
_LANES = Prepared(select(Lane.__table__).where(Lane.plan_revision_id == bindparam("revision")))


class Candidate(Value):
    """Stored on its revision before the worktree is made, so that nothing of ours is ever left unknown."""

    repo: str
    target: str | None  # The branch that was checked out, where it lands.
    base: str
    commit: str
    lanes: dict[str, str]
    branch: str
    worktree_path: str
    database_name: str | None = None


class ConstructionFailed(Exception):
    def __init__(self, step: str, message: object, **more: object) -> None:
        super().__init__(message)
        self.detail: Json = {"step": step, "message": str(message), **more}


def of(revision: Revision) -> Candidate | None:
    return Candidate.model_validate(revision.candidate) if revision.candidate else None


def lanes_of(hub: Hub, revision_id: str) -> list[Lane]:
    return sorted(hub.db.rows(_LANES, {"revision": revision_id}), key=lambda lane: lane.lane_id)


async def construct(hub: Hub, owner: Owner, revision: Revision) -> Json:
    """The run's detail. Repeating this after a crash starts afresh, but reuses the checks that passed."""
    step = CREATION
    if revision.landed_at:
        raise ConstructionFailed(step, "The revision landed meanwhile. Revise the plan for more work.")
    try:
        await discard(hub, revision)
        hub.db.update(Revision, revision.id, candidate=None)
        lanes = lanes_of(hub, revision.id)
        repo = await _repository(lanes)
        base, target = await repo.head(), await repo.branch()
        work = {}
        for lane in lanes:
            step = f"merge of {branch_of(lane.lane_id)}"
            work[lane.lane_id] = await commits.work_of(hub, lane)
        commit = await layers.merge_lanes(repo, base, work)
        step = CREATION
        # A plan's id may hold two dots in a row, and a branch's name may not.
        name = f"{revision.plan_id}-r{revision.revision}".replace("..", "._")
        candidate = Candidate(
            repo=str(repo.path),
            target=target,
            base=base,
            commit=commit,
            lanes=work,
            branch=f"integration/{name}",
            worktree_path=str(workshop.root(hub) / f"candidate-{name}"),
        )
        await _check_out(hub, repo, revision, candidate)
        step = "setup"
        candidate = await _prepare(hub, owner, repo, revision, candidate)
        step = "checks"
        evidence = await proof(hub, owner, repo, revision, base, commit)
    except layers.LaneConflict as conflict:
        branch = branch_of(conflict.lane_id)
        fix = "Mend it in the lane's worktree, answer this, and build again."
        raise ConstructionFailed(
            f"merge of {branch}", f"It conflicts in {', '.join(conflict.paths)}. {fix}"
        ) from None
    except (Halt, *FOLDER_FAULTS) as error:
        raise ConstructionFailed(step, error) from error
    shown = evidence.model_dump(mode="json")
    if not evidence.passed:
        raise ConstructionFailed(step, "\n".join(evidence.problems), evidence=shown)
    located = candidate.model_dump(include={"branch", "worktree_path", "database_name", "commit"})
    return {**located, "base_commit": base, "evidence": shown}


async def proof(hub: Hub, owner: Owner, repo: Repo, revision: Revision, base: str, commit: str) -> Evidence:
    """As for a goal, only the plan can retire a test: its content may list them under `retires`."""
    listed = revision.content.get("retires")
    entries = listed if isinstance(listed, list) else []
    # As a path, a blank entry would stand for the whole repository.
    retires = [each for each in entries if isinstance(each, str) and each.strip()]
    return await prove(checking.bench(hub, owner, repo, base), commit, Acceptance(), retires)


async def outdated(hub: Hub, revision_id: str, candidate: Candidate) -> list[str]:
    """The lanes that were added, removed or changed since the candidate was built."""
    repo = await Repo.open(candidate.repo)
    lanes = {lane.lane_id: lane for lane in lanes_of(hub, revision_id)}
    differing = lanes.keys() ^ candidate.lanes.keys()
    for lane_id in lanes.keys() - differing:
        if lanes[lane_id].status != "completed" or not await commits.holds(
            repo, candidate.lanes[lane_id], await commits.work_of(hub, lanes[lane_id])
        ):
            differing.add(lane_id)
    return sorted(differing)


async def discard(hub: Hub, revision: Revision) -> None:
    """Remove its database, worktree and branch. What a person did there is kept under a ref."""
    if not (candidate := of(revision)):
        return
    repo, path = await Repo.open(candidate.repo), Path(candidate.worktree_path)
    ref = f"refs/graphlemon/candidates/{revision.id}"
    left = [await repo.tip(candidate.branch)]
    if (path / ".git").exists():
        left.append(await snapshot_folder(repo, path, f"{ref}/latest", "The candidate as it was left"))
    for commit in filter(None, left):
        await repo.keep(f"{ref}/{commit}", commit)
    await workshop.dismantle(repo, path, candidate.branch, candidate.database_name)


async def _repository(lanes: list[Lane]) -> Repo:
    for lane in lanes:
        if not lane.repo:
            raise Refusal(
                f"Lane {lane.lane_id} worked in {lane.worktree_path}, which is in no git repository."
            )
    if len(found := sorted({lane.repo or "" for lane in lanes})) != 1:
        raise Refusal(f"A candidate needs lanes, all in one repository. These are in: {', '.join(found)}.")
    if len(origins := {lane.origin for lane in lanes if lane.origin}) == 1:
        with suppress(Refusal):
            return await Repo.open(origins.pop())
    return await Repo.open(found[0])


async def _check_out(hub: Hub, repo: Repo, revision: Revision, candidate: Candidate) -> None:
    path = Path(candidate.worktree_path)
    if await repo.tip(candidate.branch) or path.exists():
        raise Conflict(
            f"The branch {candidate.branch} or the folder {path} exists. Move it away, and build again."
        )
    hub.db.update(Revision, revision.id, candidate=candidate.model_dump())
    await add_worktree(repo, path, candidate.branch, candidate.commit)


async def _prepare(hub: Hub, owner: Owner, repo: Repo, revision: Revision, candidate: Candidate) -> Candidate:
    def made(database_name: str) -> None:
        nonlocal candidate
        candidate = candidate.model_copy(update={"database_name": database_name})
        hub.db.update(Revision, revision.id, candidate=candidate.model_dump())

    config = await config_for(repo, candidate.base, candidate.commit)
    suffix = f"_candidate_{revision.plan_id[:32]}_r{revision.revision}_test"
    # The worktree is new even when the run is not, so its setup must not be taken as done.
    afresh = replace(owner, key=f"{owner.key}:{new_id()}")
    await workshop.prepare(hub, afresh, repo, Path(candidate.worktree_path), config, suffix, made)
    return candidate
