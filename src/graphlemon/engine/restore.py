"""Bringing back the tree that any attempt left."""

from pathlib import Path

from graphlemon.domain.errors import Conflict, Gone, NotFound, Refusal
from graphlemon.domain.ids import short
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.repo.folders import add_worktree
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.attempts import Attempt


async def restore(hub: Hub, attempt_id: str, folder: Path | None = None) -> Json:
    """Into a new linked worktree on a branch of its own, so that nothing of the user's is overwritten."""
    attempt = hub.db.get(Attempt, attempt_id)
    if not attempt and len(attempt_id) >= len(short("x" * 26)):
        attempt = hub.db.first(Attempt, Attempt.attempt_id.endswith(attempt_id, autoescape=True))
    if not attempt:
        raise NotFound(f"No attempt has the id {attempt_id}. `graphlemon restore TASK` lists them.")
    if not attempt.snapshot or not attempt.repo:
        why = "is still running" if attempt.status == "running" else "could write nothing"
        raise Conflict(f"Attempt {attempt_id} {why}, so it has no tree of its own.", code="INVALID_STATE")
    repo = await Repo.open(Path(attempt.repo))
    if not await repo.resolve(attempt.snapshot):
        raise Gone(f"The tree of attempt {attempt_id} has passed its retention, and git has dropped it.")
    name = f"restored-{short(attempt.attempt_id)}"
    folder = folder or repo.path.with_name(f"{repo.path.name}-{name}")
    if not folder.is_absolute() or (folder.exists() and (folder.is_file() or any(folder.iterdir()))):
        raise Refusal(
            f"{folder} is in use, or is not a full path. Name a new or empty folder.", field="folder"
        )
    branch = f"graphlemon/{name}"
    if await repo.tip(branch):
        raise Conflict(f"That tree is restored already, on the branch {branch}.", code="INVALID_STATE")
    await add_worktree(repo, folder, branch, attempt.snapshot)
    return {"path": str(folder), "commit": attempt.snapshot, "branch": branch}
