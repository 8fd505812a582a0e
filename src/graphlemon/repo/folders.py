"""Folders of the user's own, where a hand-written lane works. Their HEAD and index are theirs."""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.values import Value
from graphlemon.repo import merging, staging
from graphlemon.repo.git import GitError, call, run, split, threaded
from graphlemon.repo.landing import LandingRefused, move
from graphlemon.repo.leftovers import remove
from graphlemon.repo.repository import Repo, branch_of, find


class Boundary(Value):
    """The part of a folder's git state that no agent may change."""

    head: str | None
    ref: str | None
    staged: str  # A digest of the index's entries, which a mere `git status` does not alter.


@threaded
def snapshot_folder(repo: Repo, folder: Path, ref: str, message: str = "The folder's files") -> str:
    """The folder's files as a child of its HEAD, or HEAD itself if it is clean, kept at `ref`."""
    checkout = _checkout(repo, folder)
    objects = checkout.objects
    head = ""
    # git says how the files differ from HEAD as it finds it, and the user may commit at any moment.
    while (now := objects.head()) != head:
        head = now
        own_index = staging.scratch_index(checkout.own_dir / "index")
        tree = staging.tree_of_files(checkout.path, {}, objects, head, lambda _: False, own_index)
    commit = objects.child(head, tree, message)
    repo.objects.update_refs({ref: commit})
    return commit


@threaded
def commit_part(
    checkout: Repo,
    snapshot: str,
    earlier: Sequence[str],
    part: Callable[[list[str]], list[str]],
    message: str,
    ref: str | None = None,
) -> str:
    """HEAD, the `earlier` commits, and of the snapshot only the `part` of what changed. Kept at any `ref`."""
    objects = checkout.objects
    head = onto = objects.head()
    for commit in earlier:
        merged = merging.merge(checkout.path, objects, onto, commit, "Bring in earlier lanes", None)
        onto = onto if merged.conflicts else merged.commit
    # What those commits hold and the folder has taken back differs from `onto`, but not from HEAD.
    changed = sorted({*objects.changed(head, snapshot), *objects.changed(head, onto)})
    commit = objects.overlay(onto, snapshot, part(changed), message)
    if ref:
        objects.update_refs({ref: commit})
    return commit


def boundary(folder: Path) -> Boundary:
    """It blocks."""
    checkout = find(folder)
    branch, index = branch_of(checkout), checkout.own_dir / "index"
    return Boundary(
        head=checkout.objects.resolve("HEAD"),
        ref=branch and f"refs/heads/{branch}",
        staged=_staged(
            checkout.path, hashlib.sha256(index.read_bytes()).digest() if index.exists() else None
        ),
    )


@threaded
def bring(repo: Repo, folder: Path, commit: str) -> bool:
    """Whether the folder has `commit`'s code. It is merged only into a clean linked worktree."""
    checkout = _checkout(repo, folder)
    head = checkout.objects.resolve("HEAD")
    if head and merging.is_ancestor(repo.path, repo.objects, commit, head):
        return True
    if not head or checkout.own_dir == checkout.git_dir or staging.uncommitted(checkout.path):
        return False
    merged = merging.merge(checkout.path, repo.objects, head, commit, "Bring in earlier lanes", None)
    if merged.conflicts:
        return False
    try:
        move([checkout], repo, "HEAD", head, merged.commit)
    except LandingRefused:
        return False
    return True


@threaded
def add_worktree(repo: Repo, path: Path, branch: str, commit: str) -> None:
    """An ordinary linked worktree, on a new branch. Repeating the call changes nothing."""
    ref, start = f"refs/heads/{branch}", repo.objects.commit(commit).id
    if branch.startswith("-") or call(repo.path, "check-ref-format", ref, ok=(0, 1)).returncode:
        raise Refusal(f"{branch!r} cannot name a git branch. Choose another name.")
    with repo.worktrees_lock:
        if (path / ".git").is_file() and branch_of(_checkout(repo, path)) == branch:
            return
        tip = repo.objects.resolve(ref)
        if tip not in (None, start):
            raise Conflict(f"The branch {branch} already exists. Delete it, or choose another name.")
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise Conflict(f"{path} already exists. Move it away, or choose another name.")
        if _is_registered(repo, path) and not path.exists():
            run(repo.path, "worktree", "remove", "--force", "--", path)
        where = ("--", path, branch) if tip else ("--no-track", "-b", branch, "--", path, start)
        try:
            run(repo.path, "worktree", "add", "-q", *where)
        except GitError as error:
            if not tip:
                repo.objects.update_refs({ref: None})
            raise Conflict(f"git cannot make a worktree at {path}: {error.stderr}") from error


@threaded
def remove_worktree(repo: Repo, path: Path, branch: str) -> None:
    """Delete a linked worktree and its branch, whatever they hold: see first that nothing is lost."""
    with repo.worktrees_lock:
        if _is_registered(repo, path):
            folder = path.resolve()
            remove(folder)  # git gives up on read-only build output, and on submodules.
            run(repo.path, "worktree", "remove", "--force", "--", folder)
        if repo.objects.resolve(f"refs/heads/{branch}"):
            run(repo.path, "branch", "-q", "-D", "--", branch)


@threaded
def unmerged(repo: Repo, branch: str) -> list[str]:
    """The branch's commits whose patches HEAD lacks, oldest first."""
    if not (tip := repo.objects.resolve(f"refs/heads/{branch}")):
        return []
    head = repo.objects.head()
    return [row[2:] for row in run(repo.path, "cherry", head, tip).split("\n") if row.startswith("+")]


@lru_cache(maxsize=128)
def _staged(folder: Path, _index_digest: bytes | None) -> str:
    """git is asked again only when the index's bytes have changed."""
    return hashlib.sha256(call(folder, "ls-files", "-z", "--stage", "-v").stdout).hexdigest()


def _checkout(repo: Repo, folder: Path) -> Repo:
    checkout = find(folder)
    if checkout.git_dir != repo.git_dir:
        raise Refusal(f"{folder} is not a worktree of {repo.path}. Give a folder of that repository.")
    return checkout


def _is_registered(repo: Repo, path: Path) -> bool:
    """Whether `path` is a linked worktree. git lists the main one first."""
    return f"worktree {path.resolve()}" in split(run(repo.path, "worktree", "list", "--porcelain", "-z"))[1:]
