"""What a commit needs from this machine before it can be checked out: submodules and Git LFS."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress

from graphlemon.domain.errors import Unavailable
from graphlemon.repo.contents import SUBMODULE
from graphlemon.repo.git import run, split
from graphlemon.repo.repository import NotARepository, Repo, find

_USES_LFS = re.compile(rb"^[^#\n]*\sfilter=lfs\b", re.MULTILINE)


def submodules(repo: Repo, commit: str) -> Iterator[tuple[str, Repo, str]]:
    """Each submodule's path, the user's own copy of it, and the commit that it must be at."""
    objects = repo.objects
    landmarks = objects.landmarks(objects.commit(commit).tree)
    links = {path: entry.id for path, entry in landmarks.items() if entry.mode == SUBMODULE}
    if not links or not (listing := objects.root(commit).get(".gitmodules")):
        return
    listed = run(repo.path, "config", "-z", "--list", f"--blob={listing.id}")
    config = dict(item.partition("\n")[::2] for item in split(listed))
    for key, path in config.items():
        section = key.removesuffix(".path")
        if section == key or path not in links:
            continue
        if copy := _copy_with(repo, path, links[path]):
            yield path, copy, links[path]
        elif config.get(f"{section}.update") != "none":
            raise Unavailable(
                f"The submodule {path} needs commit {links[path][:12]}, which is not on this machine. "
                f"Run `git submodule update --init --recursive` in {repo.path}, then resume."
            )


def require_lfs(repo: Repo, commit: str) -> None:
    """Without its filter, git would hand agents and checks pointer files, and say nothing."""
    landmarks = repo.objects.landmarks(repo.objects.commit(commit).tree).values()
    if not any(_USES_LFS.search(repo.objects.read(e.id)) for e in landmarks if e.mode != SUBMODULE):
        return
    filters = run(repo.path, "config", "--get-regexp", r"^filter\.lfs\.(process|smudge)$", ok=(0, 1))
    if not filters or (" git-lfs " in filters and not shutil.which("git-lfs")):
        raise Unavailable(
            f"{repo.path} keeps files in Git LFS, which is not set up here. "
            "Install git-lfs and run `git lfs install`, then resume."
        )


def _copy_with(repo: Repo, path: str, commit: str) -> Repo | None:
    with suppress(NotARepository):
        if (repo.path / path / ".git").exists() and (copy := find(repo.path / path)).objects.resolve(commit):
            return copy
    return None
