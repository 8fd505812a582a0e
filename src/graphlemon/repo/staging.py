"""Turning a folder's files into a tree, without writing to the user's index. Every call blocks."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from subprocess import CompletedProcess
from typing import NamedTuple

from graphlemon.repo import verbatim
from graphlemon.repo.build_output import is_output
from graphlemon.repo.contents import SUBMODULE, TREE
from graphlemon.repo.git import Env, call, join, run, split
from graphlemon.repo.objects import Objects

_BATCH_FROM = 16  # With this many files, one flush for all beats a flush each.


class Edits(NamedTuple):
    """How a folder's files differ from its index, less ignored ones and build output."""

    present: list[str]
    gone: list[str]
    staged: bool  # The index differs from HEAD.


def uncommitted(folder: Path) -> list[str]:
    return sorted({path.rstrip("/") for _, path in _listed(_status(folder, {}, "none"))})


def tree_of_files(
    folder: Path,
    env: Env,
    objects: Objects,
    head: str,
    leave_out: Callable[[str], bool],
    own_index: AbstractContextManager[Env],
) -> str:
    """`own_index` gives a copy of the folder's index that may be written to, should one be needed."""
    tree = objects.commit(head).tree
    edits = find_edits(folder, env, objects, tree, leave_out)
    if not edits.staged:
        with suppress(OSError):  # A file has gone meanwhile, or cannot be read. git will say which.
            stored = verbatim.entries(folder, objects, tree, edits.present) if edits.present else {}
            if stored is not None:
                return objects.edited(tree, {**dict.fromkeys(edits.gone), **stored})
    with own_index as writing:
        return stage(folder, writing, edits)


def find_edits(
    folder: Path, env: Env, objects: Objects, tree: str, leave_out: Callable[[str], bool]
) -> Edits:
    def mode_in_tree(path: str) -> str | None:
        entry = objects.entry(tree, path)
        return entry.mode if entry else None

    def wanted(path: str) -> bool:
        return not leave_out(path) and not is_output(folder, path, lambda at: mode_in_tree(at) == TREE)

    status = _status(folder, env, "dirty")
    if b"Permission denied" in status.stderr:
        # git only warns of a folder that it cannot read, and a snapshot would lack its files.
        raise PermissionError(f"In {folder}: {status.stderr.decode(errors='replace').strip()}")
    present, gone, nested = [], [], []
    listed = _listed(status)
    for letters, path in listed:
        if letters == "??":
            if path.endswith("/"):
                nested.append(path.rstrip("/"))
            elif wanted(path):
                present.append(path)
        elif letters[1] != " ":
            kind = kind_of(folder, path)
            if kind == "file" or (kind == "folder" and mode_in_tree(path) == SUBMODULE):
                present.append(path)
            else:
                gone.append(path)
                nested += [path] * (kind == "folder" and os.path.lexists(folder / path / ".git"))
    # git stops at a folder where someone ran `git init`. Its files are work like any other.
    inner = [path for top in nested for path in files_below(folder, top, skip=".git") if wanted(path)]
    present += sorted(set(inner) - ignored(folder, env, inner))
    return Edits(present, gone, any(letters[0] not in " ?" for letters, _ in listed))


def stage(folder: Path, env: Env, edits: Edits) -> str:
    """Put the edits in the index, and give its tree."""
    if edits.gone:
        run(folder, "update-index", "-z", "--force-remove", "--stdin", stdin=join(edits.gone), env=env)
    if edits.present:
        batch = ("-c", "core.fsyncMethod=batch") if len(edits.present) >= _BATCH_FROM else ()
        add = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        run(folder, *batch, *add, stdin=join(edits.present), env=env)
    return run(folder, "write-tree", env=env)


def _status(folder: Path, env: Env, submodules: str) -> CompletedProcess[bytes]:
    options = ("--porcelain", "-z", "--untracked-files=all", "--no-renames")
    return call(folder, "status", *options, f"--ignore-submodules={submodules}", env=env)


def _listed(status: CompletedProcess[bytes]) -> list[tuple[str, str]]:
    """Each uncommitted path, after git's two letters for it."""
    return [(item[:2], item[3:]) for item in split(os.fsdecode(status.stdout))]


def ignored(folder: Path, env: Env, paths: Iterable[str]) -> set[str]:
    if not (asked := join(f"./{path}" for path in paths)):
        return set()
    env = {**env, "GIT_LITERAL_PATHSPECS": "0"}  # Refused here; the "./" keeps a name from being magic.
    found = run(folder, "check-ignore", "-z", "--no-index", "--stdin", stdin=asked, env=env, ok=(0, 1))
    return {path.removeprefix("./") for path in split(found)}


def kind_of(folder: Path, path: str) -> str | None:
    """One of file (or link), folder, special and None. As for git, nothing lies beyond a link."""
    parent = path.rpartition("/")[0]
    if parent and kind_of(folder, parent) != "folder":
        return None
    try:
        mode = (folder / path).lstat().st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        return "folder"
    return "file" if stat.S_ISREG(mode) or stat.S_ISLNK(mode) else "special"


def files_below(folder: Path, top: str, skip: str = "") -> Iterator[str]:
    for entry in list(os.scandir(folder / top)):
        if entry.name == skip:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from files_below(folder, f"{top}/{entry.name}", skip)
        elif entry.is_symlink() or entry.is_file():
            yield f"{top}/{entry.name}"


@contextmanager
def scratch_index(original: Path) -> Iterator[Env]:
    """The variables that make git use a throwaway copy of an index."""
    with tempfile.TemporaryDirectory(prefix="graphlemon-") as scratch:
        copy = Path(scratch, "index")
        with suppress(FileNotFoundError):
            shutil.copy2(original, copy)  # With its date, by which git knows which entries to doubt.
        yield {"GIT_INDEX_FILE": str(copy), **settings({"core.splitIndex": "false"})}


def settings(values: Env) -> Env:
    """Git settings as variables."""
    env = {"GIT_CONFIG_COUNT": str(len(values))}
    for number, (key, value) in enumerate(values.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
