"""What an agent did to git, or to the user's checkout, where the sandbox could not stop it."""

import logging
import mmap
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from graphlemon.attempts import git_guard, policy
from graphlemon.attempts.record import load, save
from graphlemon.attempts.site import Site
from graphlemon.domain.outcomes import Violated
from graphlemon.domain.values import Value
from graphlemon.repo import staging
from graphlemon.repo.folders import Boundary, boundary
from graphlemon.repo.git import GitError, run, threaded
from graphlemon.repo.repository import Repo

log = logging.getLogger(__name__)
_MOST_NAMED = 10


class Before(Value):
    link: str | None = None
    boundary: Boundary | None = None
    surroundings: dict[str, str] | None = None


async def note_start(site: Site, writable: Sequence[Path]) -> None:
    """`writable` is what the agent may write to beyond its tree."""
    repo = site.repo
    if not repo:
        return
    exposed = not site.confined or _reaches(repo.git_dir, site, writable)
    if site.worktree and not exposed:
        return
    held, surroundings = await _look(repo, site.path) if exposed else (None, None)
    link = git_guard.link_of(site.path)
    save(site.record.start, Before(link=link, boundary=held, surroundings=surroundings))


def _reaches(git_dir: Path, site: Site, writable: Sequence[Path]) -> bool:
    """Whether the sandbox lets the agent write to any of it."""
    # In the main checkout `.git` is inside the writable tree, and Landlock cannot take part of a tree back.
    granted = (path.resolve() for path in (*writable, *site.settings.sandbox.writable))
    folders = (site.path, *policy.devices(), *granted)
    return any(git_dir.is_relative_to(folder) or folder.is_relative_to(git_dir) for folder in folders)


async def found(site: Site) -> Violated | None:
    before = load(site.record.start, Before) or Before()
    if git_guard.restore_link(site.path, before.link):
        return Violated(detail=f"It changed {site.path / '.git'}, which has been put back.", git=True)
    if refused := git_guard.refused_writes(site.record):
        return Violated(detail=f"It tried to write to git: {'; '.join(refused)}", git=True)
    if not (site.repo and before.boundary and site.path.is_dir()):
        return None
    now, surroundings = await _look(site.repo, site.path)
    if now != before.boundary:
        deeds = {"ref": "changed branch", "head": "moved HEAD", "staged": "changed the index"}
        done = [deed for name, deed in deeds.items() if getattr(now, name) != getattr(before.boundary, name)]
        return Violated(detail=f"It {' and '.join(done)} in {site.path}.", git=True)
    changed = sorted(
        {name for name, _ in (before.surroundings or surroundings).items() ^ surroundings.items()}
    )
    if changed and (blamed := await _named_in(site.record.log, changed)):
        names = ", ".join(blamed)
        detail = f"It changed what is outside its worktree: {names}. Nothing was undone; look at it yourself."
        return Violated(detail=detail, git=any(name.startswith("refs/") for name in blamed))
    if changed:
        log.info("Changed while attempt %s ran, perhaps by you: %s", site.record.id, changed[:_MOST_NAMED])
    return None


@threaded
def _look(repo: Repo, worktree: Path) -> tuple[Boundary, dict[str, str]]:
    return boundary(worktree), _surroundings(repo, worktree)


def _surroundings(repo: Repo, worktree: Path) -> dict[str, str]:
    """Tags, the stash, git's settings and hooks, and the checkout's uncommitted files, each with a stamp."""
    git_dir = repo.git_dir
    listing = _tags_and_stash(repo.path, tuple((file, _stamp(file)) for file in _ref_files(git_dir)))
    stamps = {name: target for name, _, target in (row.partition(" ") for row in listing.splitlines())}
    files = [
        f"{git_dir}/config",
        *(file for file in _below(f"{git_dir}/hooks") if not file.endswith(".sample")),
    ]
    if repo.path != worktree:
        theirs = list(repo.path.glob(".env*"))
        with suppress(GitError):  # A bare repository has no files.
            theirs += [repo.path / name for name in staging.uncommitted(repo.path)]
        files += [str(path) for path in theirs if not path.is_relative_to(worktree)]
    return stamps | {os.fsencode(file).decode(errors="replace"): _stamp(file) for file in files}


def _ref_files(git_dir: Path) -> list[str]:
    fixed = ("packed-refs", "reftable/tables.list", "refs/stash")
    return [*(f"{git_dir}/{name}" for name in fixed), *_below(f"{git_dir}/refs/tags")]


def _below(folder: str) -> list[str]:
    return [f"{parent}/{name}" for parent, folders, names in os.walk(folder) for name in (*folders, *names)]


@lru_cache(maxsize=8)
def _tags_and_stash(folder: Path, _stamps: object) -> str:
    """git is asked again only when a file that could hold one has changed."""
    return run(folder, "for-each-ref", "--format=%(refname) %(objectname)", "refs/tags", "refs/stash")


def _stamp(file: str) -> str:
    try:
        status = os.lstat(file)
    except OSError:
        return "gone"
    return f"{status.st_ctime_ns} {status.st_size}"


@threaded
def _named_in(log_file: Path, names: list[str]) -> list[str]:
    """The user may be at work too, so a change is the agent's only if its own log speaks of it."""
    if not log_file.stat().st_size:
        return []
    with log_file.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        return [name for name in names[:1000] if re.search(_sign_of(name), text)][:_MOST_NAMED]


def _sign_of(name: str) -> bytes:
    if name == "refs/stash":
        return rb"git\b[^\n]{0,200} stash(?! list| show)|Saved working directory"
    if name.startswith("refs/tags/"):
        return rb"git\b[^\n]{0,200} tag [^\n]{0,200}" + re.escape(name.removeprefix("refs/tags/").encode())
    _, in_git, rest = name.rpartition(".git/")
    return re.escape((in_git + rest).encode()) + rb"(?![\w-])"
