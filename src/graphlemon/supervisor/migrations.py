"""A rollback reverts a migration's file, but the database keeps the migration.

The next migration would then take its number, and be skipped as already made.
"""

import posixpath

from graphlemon.domain.deployments import Rollout
from graphlemon.domain.errors import Refusal
from graphlemon.repo.repository import Repo

_FOLDER = "src/graphlemon/store/migrations/versions"


async def check_sequence(repo: Repo, rollouts: list[Rollout], version: str) -> None:
    """Refuses the last of `rollouts` if it adds migrations but lacks one that the database has had."""
    *earlier, candidate = rollouts
    serving = await _files(repo, candidate.previous_commit_hash)
    if _holds(serving, version) or not await _files(repo, candidate.git_commit_hash) - serving:
        return
    served = [each.git_commit_hash for each in reversed(earlier) if each.first_event_id is not None]
    for commit in served:
        if _holds(files := await _files(repo, commit), version):
            changed = await repo.changed(commit, candidate.git_commit_hash)
            if missing := " ".join(sorted((files - serving).intersection(changed))):
                raise Refusal(
                    f"The database has had migration {version}, from a version that was rolled back. "
                    f"Bring it back unchanged, with `git checkout {commit[:10]} -- {missing}`, "
                    "number any new migration after it, and commit."
                )
            return


async def _files(repo: Repo, commit: str) -> set[str]:
    return {path for path in await repo.files(commit) if posixpath.dirname(path) == _FOLDER}


def _holds(files: set[str], version: str) -> bool:
    return any(posixpath.basename(path).startswith(f"{version}_") for path in files)
