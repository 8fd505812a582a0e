"""A hand-written lane's work as a commit, and the code that it takes from its dependencies."""

from contextlib import suppress

from graphlemon.domain.errors import Refusal
from graphlemon.domain.paths import covered, overlap
from graphlemon.domain.states import LaneStatus
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import claims
from graphlemon.engine.lanes.folders import Folder, GitFolder, branch_of, open_folder, ref_of
from graphlemon.repo.folders import bring, commit_part
from graphlemon.repo.git import git
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.lanes import Lane

_SUBJECT = 72
_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


async def bring_dependencies(hub: Hub, lane: Lane) -> list[str]:
    """Merge their code into the lane's folder. Gives those whose code it still lacks."""
    elsewhere = [each for each in _dependencies(hub, lane) if each.checkout != lane.checkout]
    if not elsewhere or not isinstance(folder := await open_folder(hub, lane), GitFolder):
        return []
    lacking = []
    for dependency in elsewhere:
        commit = dependency.commit or await work_of(hub, dependency)
        if await holds(folder.repo, await folder.repo.head(), commit):
            continue
        if _shares_folder(hub, lane) or not await bring(folder.repo, folder.repo.path, commit):
            lacking.append(dependency.lane_id)
    return lacking


async def holds(repo: Repo, commit: str, other: str) -> bool:
    """Whether `commit` has all that `other` changed, by a merge or by any other way."""
    if await repo.is_ancestor(other, commit):
        return True
    merged = await repo.merge(commit, other, "Compare")
    return not merged.conflicts and await repo.tree_of(merged.commit) == await repo.tree_of(commit)


async def keep(hub: Hub, lane: Lane, folder: Folder, snapshot: str | None = None) -> str | None:
    """Commit what the lane owns of its folder. None outside git.

    Only in a worktree that graphlemon made does the commit go on a branch.
    """
    if not isinstance(folder, GitFolder):
        return None
    if lane.prepared_commit and any((folder.repo.own_dir / mark).exists() for mark in _UNDER_WAY):
        raise Refusal(f"A merge or rebase is under way in {lane.worktree_path}. Finish or abort it.")
    snapshot = snapshot or await folder.state("latest")
    commit = await own_work(hub, lane, folder, snapshot, ref_of(lane.lane_id, "work"))
    moves = lane.prepared_commit and commit != await folder.repo.head() and await _is_on_its_branch(folder)
    if moves and not _shares_folder(hub, lane):
        await git(folder.repo.path, "reset", "--quiet", "--mixed", commit)
    return commit


async def own_work(hub: Hub, lane: Lane, folder: GitFolder, snapshot: str, ref: str | None = None) -> str:
    """The folder's HEAD, the lanes that this one built on there, and its own files: none of a neighbour's."""
    # The copy of `.env` holds secrets, or the name of a database that goes when the lane does.
    private_env = lane.prepared_commit and (
        lane.database_name or await folder.repo.read(await folder.repo.head(), ".env") is None
    )

    def own(changed: list[str]) -> list[str]:
        return [path for path in covered(claims.paths_of(lane), changed) if path != ".env" or not private_env]

    title = " ".join(lane.original_brief.lstrip("# ").partition("\n")[0].split())
    subject = f"{lane.lane_id}: {title}"[:_SUBJECT]
    return await commit_part(folder.repo, snapshot, _built_on(hub, lane), own, subject, ref)


async def work_of(hub: Hub, lane: Lane) -> str:
    """A completed lane's work as it stands, with what a person has since added on its branch."""
    if not lane.repo:
        raise Refusal(f"Lane {lane.lane_id} worked in {lane.worktree_path}, which is in no git repository.")
    repo = await Repo.open(lane.repo)
    folder = None
    with suppress(Refusal):
        folder = await open_folder(hub, lane)
    if isinstance(folder, GitFolder) and (not lane.commit or await _is_on_its_branch(folder)):
        commit = await keep(hub, lane, folder)
    else:
        commit = await repo.tip(branch_of(lane.lane_id)) if lane.prepared_commit or not lane.commit else None
    if not (commit := commit or lane.commit):
        raise Refusal(f"Lane {lane.lane_id} has no commit, and its folder {lane.worktree_path} is gone.")
    return commit


async def _is_on_its_branch(folder: GitFolder) -> bool:
    return await folder.repo.branch() == branch_of(folder.lane.lane_id)


def _dependencies(hub: Hub, lane: Lane) -> list[Lane]:
    found = (hub.db.get(Lane, lane_id) for lane_id in dict.fromkeys(lane.depends_on))
    return [each for each in found if each and lane.repo and each.repo == lane.repo]


def _built_on(hub: Hub, lane: Lane) -> list[str]:
    """The commits of lanes whose files lay uncommitted in this folder when the lane began."""
    earlier = [each for each in _dependencies(hub, lane) if each.checkout == lane.checkout]
    if lane.plan_revision_id and not lane.prepared_commit:
        siblings = hub.db.all(
            Lane,
            Lane.plan_revision_id == lane.plan_revision_id,
            Lane.status == LaneStatus.COMPLETED,
            Lane.checkout == lane.checkout,
            Lane.created_at < lane.created_at,
            order=Lane.created_at,
        )
        earlier += [each for each in siblings if overlap(claims.paths_of(each), claims.paths_of(lane))]
    return [each.commit for each in earlier if each.commit]


def _shares_folder(hub: Hub, lane: Lane) -> bool:
    """Moving HEAD under another running lane would read as that lane's doing."""
    others = (Lane.status == LaneStatus.RUNNING, Lane.checkout == lane.checkout, Lane.lane_id != lane.lane_id)
    return hub.db.first(Lane, *others) is not None
