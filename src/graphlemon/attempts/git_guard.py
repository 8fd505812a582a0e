"""graphlemon owns git: a shim refuses an agent's writes, and the boundary is compared afterwards."""

import os
import shlex
from functools import cache
from importlib.resources import files
from pathlib import Path

from graphlemon.attempts.record import Record, remove_tree
from graphlemon.files import write_whole
from graphlemon.home import Home
from graphlemon.repo.git import program


def install_shim(home: Home) -> Path:
    """The folder to put first on an agent's PATH."""
    # The path is written in, so the shim also works for a tool that clears its environment.
    script = _script().replace("$GRAPHLEMON_REAL_GIT", shlex.quote(program()))
    shim = home.root / "shims" / "git"
    if not shim.exists() or shim.read_text() != script:
        shim.parent.mkdir(exist_ok=True)
        write_whole(shim, os.fsencode(script), mode=0o755)
    return shim.parent


def variables(record: Record, git_dir: Path | None) -> dict[str, str]:
    record.guard_log.touch()
    return {
        "GRAPHLEMON_GIT_DIR": str(git_dir or ""),
        "GRAPHLEMON_GIT_GUARD_LOG": str(record.guard_log),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_SYSTEM": os.devnull,
        "GH_CONFIG_DIR": str(record.scratch / "gh"),
        "EMAIL": "graphlemon@localhost",  # So a project's tests can commit in repositories of their own.
    }


def refused_writes(record: Record) -> list[str]:
    try:
        with record.guard_log.open("rb") as log:
            return log.read(1000).decode(errors="replace").splitlines()[:5]
    except FileNotFoundError:
        return []


def link_of(worktree: Path) -> str | None:
    """The `.git` file of a linked worktree."""
    link = worktree / ".git"
    if link.is_symlink() or not link.is_file():
        return None
    with link.open(errors="replace") as file:
        return file.read(8192)


def restore_link(worktree: Path, text: str | None) -> bool:
    """Whether it had been changed. Left so, it could lead our own git to settings that run any command."""
    if text is None or not worktree.is_dir() or link_of(worktree) == text:
        return False
    link = worktree / ".git"
    remove_tree(link)
    link.unlink(missing_ok=True)
    link.write_text(text)
    return True


@cache
def _script() -> str:
    return (files("graphlemon.attempts") / "git_shim.sh").read_text()
