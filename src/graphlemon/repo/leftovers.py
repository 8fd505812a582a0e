"""What lies in a worktree beyond its commit: setup output is recorded and kept, and the rest is removed."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphlemon.repo.build_output import is_output_folder
from graphlemon.repo.contents import SUBMODULE, TREE, Tree
from graphlemon.repo.git import Env
from graphlemon.repo.objects import Objects
from graphlemon.repo.staging import ignored

# By name: a folder's own record, a file's [size, date], or True for something kept whatever is in it.
Record = dict[str, Any]

_WHOLE = ""  # No file has this name. In a folder's record, it says that all in the folder is setup's.


def sweep(folder: str, objects: Objects, tracked: Tree, kept: Record, top: bool = True) -> bool:
    """Remove all but tracked files and recorded output. False if some of that output is lost or altered."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        Path(folder).chmod(0o755)
    intact, unseen = True, kept.keys() - {_WHOLE}
    for found in list(os.scandir(folder)):
        entry, record = tracked.get(found.name), kept.get(found.name)
        is_folder = found.is_dir(follow_symlinks=False)
        mode = entry.mode if entry else None
        if record is None and mode and not is_folder and mode not in (TREE, SUBMODULE):
            continue
        if top and found.name == ".git":
            continue
        unseen.discard(found.name)
        if is_folder and mode in (None, TREE, SUBMODULE) and isinstance(record or (entry and {}), dict):
            if mode != SUBMODULE:
                intact &= sweep(found.path, objects, objects.below(entry), record or {}, top=False)
        elif entry or not (record is True or record == _stamp(found)):
            remove(Path(found.path))
            intact &= record is None
    return intact and not unseen


def record_output(root: Path, env: Env, objects: Objects, tracked: Tree) -> Record:
    """Everything untracked. A dependency folder is too large to list, so only its top level is."""
    record: Record = {}
    level = list(_untracked(root, "", objects, tracked))
    while level:
        folders = [path for path, found in level if found.is_dir(follow_symlinks=False)]
        whole = {path for path in folders if is_output_folder(root, path) or path.endswith("/.git")}
        whole |= ignored(root, env, set(folders) - whole)
        for path, found in level:
            parent, _, name = path.rpartition("/")
            inside = (_WHOLE, *(each.name for each in os.scandir(found))) if path in whole else ()
            value = dict.fromkeys(inside, True) if found.is_dir(follow_symlinks=False) else _stamp(found)
            part_of(record, parent)[name] = value
        for path in folders:
            part_of(record, path).setdefault(_WHOLE, False)
        level = [each for path in set(folders) - whole for each in _untracked(root, f"{path}/", objects, {})]
    return record


def part_of(record: Record, folder: str) -> Record:
    """The record of a folder, made if there is none."""
    for name in filter(None, folder.split("/")):
        if not isinstance(record.get(name), dict):
            record[name] = {}
        record = record[name]
    return record


def holds(record: Record, path: str) -> bool:
    found: Any = record
    for name in path.split("/"):
        if found.get(_WHOLE):
            return True
        found = found.get(name)
        if not isinstance(found, dict):
            return found is not None
    return False


def remove(path: Path) -> None:
    """Delete whatever is there, read-only folders too, and follow no link."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
        try:
            shutil.rmtree(path)
        except PermissionError:
            unlock(path)
            shutil.rmtree(path)


def unlock(folder: Path) -> None:
    """Give ourselves back the access that a build took away."""
    folder.chmod(folder.stat().st_mode | stat.S_IRWXU)
    for found in list(os.scandir(folder)):
        if found.is_dir(follow_symlinks=False):
            unlock(Path(found.path))
        elif found.is_file(follow_symlinks=False) and not found.stat().st_mode & stat.S_IRUSR:
            Path(found.path).chmod(found.stat().st_mode | stat.S_IRUSR)


def _untracked(
    root: Path, at: str, objects: Objects, tracked: Tree
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for found in list(os.scandir(root / at)):
        path, entry = at + found.name, tracked.get(found.name)
        # Python trusts bytecode by its source's size and second, which two commits can share.
        if not entry and path != ".git" and found.name != "__pycache__":
            yield path, found
        elif entry and entry.mode == TREE and found.is_dir(follow_symlinks=False):
            yield from _untracked(root, f"{path}/", objects, objects.below(entry))


def _stamp(found: os.DirEntry[str]) -> list[int]:
    facts = found.stat(follow_symlinks=False)
    return [facts.st_size, facts.st_mtime_ns]
