"""Files that git would store byte for byte, so that a few of them need no git process. Every call blocks.

In any doubt the answer is None, and git does the work.
"""

import os
import re
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from graphlemon.repo.contents import FILE, Entry
from graphlemon.repo.git import program, run
from graphlemon.repo.objects import Objects

_MOST_FILES = 32
_MOST_BYTES = 1 << 20
_EXECUTABLE = "100755"
_SETTINGS_MEMORY_SECONDS = 30
# The other attributes that change content concern only carriage returns.
_CONVERTS = re.compile(rb"filter=|working-tree-encoding=|\bident\b")
# git refuses some names, which other file systems would take for `.git`.
_DOUBTFUL_NAME = re.compile(r"(?i)(^|/)\.git|[^ -}]|[\\:]")


def entries(folder: Path, objects: Objects, tree: str, paths: Sequence[str]) -> dict[str, Entry] | None:
    """Store these files of a checkout of `tree`."""
    if len(paths) > _MOST_FILES or any(map(_DOUBTFUL_NAME.search, paths)):
        return None
    if _may_convert(folder, objects, tree, paths):
        return None
    found = {}
    for path in paths:
        before, facts = objects.file(tree, path), os.lstat(f"{folder}/{path}")
        mode = _EXECUTABLE if facts.st_mode & stat.S_IXUSR else FILE
        # Whether a change of mode counts is up to the user's settings.
        same_mode = mode == (before.mode if before else FILE)
        if not same_mode or not stat.S_ISREG(facts.st_mode) or facts.st_size > _MOST_BYTES:
            return None
        if b"\r" in (content := (folder / path).read_bytes()):
            return None
        found[path] = Entry(mode, objects.write("blob", content))
    return found


def _may_convert(folder: Path, objects: Objects, tree: str, paths: Sequence[str]) -> bool:
    if _moves_attributes(objects.git_dir, int(time.monotonic() // _SETTINGS_MEMORY_SECONDS)):
        return True
    names = {path[: at + 1] + ".gitattributes" for path in paths for at in _slashes(path)}
    # A sparse checkout may have one only in its index.
    if any(objects.file(tree, name) and not (folder / name).exists() for name in names):
        return True
    for file in (*(f"{folder}/{name}" for name in names), *_shared_attributes(objects.git_dir)):
        if os.access(file, os.F_OK):
            with suppress(OSError):
                if not _CONVERTS.search(Path(file).read_bytes()):
                    continue
            return True
    return False


def _slashes(path: str) -> list[int]:
    return [-1, *(at for at, letter in enumerate(path) if letter == "/")]


def _shared_attributes(git_dir: Path) -> Iterator[str]:
    yield f"{git_dir}/info/attributes"
    yield f"{os.environ.get('XDG_CONFIG_HOME') or os.environ.get('HOME', '') + '/.config'}/git/attributes"
    yield "/etc/gitattributes"
    yield f"{program().rpartition('/')[0]}/../etc/gitattributes"


@lru_cache(maxsize=32)
def _moves_attributes(git_dir: Path, _period: int) -> bool:
    """Whether the user keeps attributes somewhere else."""
    keys = r"^(core\.attributesfile|attr\.tree|extensions\.worktreeconfig)$"
    return bool(run(Path("/"), "config", "--get-regexp", keys, env={"GIT_DIR": str(git_dir)}, ok=(0, 1)))
