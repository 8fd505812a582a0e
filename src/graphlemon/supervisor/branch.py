"""The supervised branch: hearing it move, and taking a faulty change out of it."""

from collections.abc import Callable
from pathlib import Path

from graphlemon.domain.deployments import Rollout
from graphlemon.repo.git import git
from graphlemon.repo.landing import advance, landing_commit
from graphlemon.repo.repository import Repo

_MOST_COMMITS = 500


class RevertConflict(Exception):
    pass


class Branch:
    def __init__(self, repo: Repo, name: str) -> None:
        self.repo = repo
        self.name = name

    async def tip(self) -> str | None:
        return await self.repo.tip(self.name)

    def folders(self) -> list[Path]:
        """One of these gains an entry whenever the branch moves."""
        heads = self.repo.git_dir / "refs" / "heads"
        places = [self.repo.git_dir / "reftable", *(heads / parent for parent in Path(self.name).parents)]
        return [place for place in places if place.is_dir()]

    async def differ(self, one: str, other: str) -> bool:
        return await self.repo.tree_of(one) != await self.repo.tree_of(other)

    async def commits(self, old: str, new: str) -> list[str]:
        return (await git(self.repo.path, "rev-list", f"--max-count={_MOST_COMMITS}", new, f"^{old}")).split()

    async def hold(self, commit: str) -> None:
        """So that git keeps a version that may be needed again, whatever becomes of the branch."""
        await self.repo.keep(f"refs/graphlemon/releases/{commit}", commit)

    async def revert(self, rollout: Rollout, intend: Callable[[str], object]) -> None:
        """One commit that undoes what the candidate changed, and keeps what came after. Safe to repeat."""
        repo, faulty, intended = self.repo, rollout.git_commit_hash, rollout.revert_commit
        # Merged with the faulty commit as its base, this is a revert of all that the deployment brought.
        undo = await repo.commit_tree(await repo.tree_of(rollout.previous_commit_hash), [faulty], "Undo")
        while (tip := await self.tip()) and await repo.is_ancestor(faulty, tip):
            if intended and await repo.resolve(intended) and await repo.is_ancestor(intended, tip):
                return
            merge = await repo.merge(tip, undo, "Undo", base=faulty)
            if merge.conflicts:
                raise RevertConflict(
                    f"later commits conflict with the revert in {', '.join(merge.conflicts)}."
                )
            if not await self.differ(tip, merge.commit):
                return
            intended = await landing_commit(repo, merge.commit, tip, await self._message(rollout))
            intend(intended)
            await advance(repo, self.name, tip, intended)

    async def _message(self, rollout: Rollout) -> str:
        subject = await git(self.repo.path, "show", "--no-patch", "--format=%s", rollout.git_commit_hash)
        reverted = "".join(f"This reverts commit {commit}.\n" for commit in rollout.commits)
        # Its first line only: the rest is the hub's log, which is not for a history that others may read.
        why = str(rollout.rollback_reason).partition("\n")[0][:300]
        return f'Revert "{subject}"\n\n{why}\n\n{reverted}\nGraphlemon-Deployment: {rollout.deployment_id}\n'
