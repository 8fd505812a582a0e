"""A detached worktree that only graphlemon knows of. Every call blocks.

Its git directory is ours, and points at the user's through `commondir`. So making one takes no lock in
their repository, `git worktree list` does not show it, and deleting it leaves nothing to prune.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from graphlemon.domain.errors import Unavailable
from graphlemon.repo import needs
from graphlemon.repo.git import Env, GitError, run
from graphlemon.repo.leftovers import Record, holds, part_of, record_output, remove, sweep, unlock
from graphlemon.repo.repository import Repo
from graphlemon.repo.staging import kind_of, settings, tree_of_files

# Whatever the user chose for their own checkout, ours is whole and git looks at every file in it.
_SETTINGS = {
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "core.ignoreStat": "false",
    "core.trustCtime": "true",
    "core.checkStat": "default",
    "core.fileMode": "true",
    "core.symlinks": "true",
    "index.sparse": "false",
}


class Checkout:
    def __init__(self, repo: Repo, path: Path, own_dir: Path) -> None:
        self.repo = repo
        self.path = path
        self._own_dir = own_dir
        # Git run by an agent gets a link to our index, under the usual name, and can only replace the link.
        self._index = own_dir / "index.start"
        self._snapshot_index = own_dir / "index.snapshot"
        self._attributes = own_dir / "attributes.id"

    def exists(self) -> bool:
        return self.path.is_dir() and not self.path.is_symlink()

    def reset(self, commit: str, kept: Record) -> bool:
        """Leave exactly `commit` and the recorded output. False if some of that output is lost."""
        needs.require_lfs(self.repo, commit)
        inner = list(self._submodules(commit))
        self._repair(commit)
        intact = sweep(str(self.path), self.repo.objects, self.repo.objects.root(commit), kept)
        with suppress(FileNotFoundError):
            self._snapshot_index.replace(self._index)  # It knows the files as they were last seen.
        # Other attributes can mean other bytes on disk for the same content, so all must be written again.
        landmarks = self.repo.objects.landmarks(self.repo.objects.commit(commit).tree)
        attributes = ascii([each for each in landmarks.items() if each[0].endswith(".gitattributes")])
        if not _reads(self._attributes, attributes):
            remove(self._index)
            _put(self._attributes, attributes)
        self._read_tree(commit)
        _link(self._index, self._own_dir / "index")
        for path, checkout, at in inner:
            intact &= checkout.reset(at, part_of(kept, path))
        for path in {path for path in landmarks if (self.path / path).is_dir()} - {each[0] for each in inner}:
            sweep(str(self.path / path), self.repo.objects, {}, {}, top=False)  # A submodule left empty.
        return intact

    def untracked(self, commit: str) -> Record:
        self._repair(commit)
        record = record_output(self.path, self._env(), self.repo.objects, self.repo.objects.root(commit))
        for path, checkout, at in self._submodules(commit):
            part_of(record, path).update(checkout.untracked(at))
        return record

    def snapshot(self, start: str, kept: Record, ref: str, message: str) -> str:
        self._repair(start)
        for path, checkout, at in self._submodules(start):
            # A landed commit cannot carry edits to another repository, so they are saved in that one.
            if kind_of(self.path, path) == "folder" and (checkout.path / ".git").exists():
                checkout._save(at, part_of(kept, path), ref, message, always=False)
        return self._save(start, kept, ref, message, always=True)

    def _save(self, start: str, kept: Record, ref: str, message: str, always: bool) -> str:
        try:
            tree = self._tree(start, kept)
        except (GitError, PermissionError):
            unlock(self.path)
            remove(self._index)
            tree = self._tree(start, kept)
        commit = self.repo.objects.child(start, tree, message)
        if always or commit != start:
            self.repo.objects.update_refs({ref: commit})
        return commit

    def _tree(self, start: str, kept: Record) -> str:
        if not self._index.exists():
            run(self.path, "read-tree", start, env=self._env())
        _link(self._index, self._snapshot_index)
        env = self._env(self._snapshot_index)
        return tree_of_files(self.path, env, self.repo.objects, start, partial(holds, kept), nullcontext(env))

    def _read_tree(self, commit: str) -> None:
        command = ("read-tree", "--reset", "-u", commit)
        with suppress(GitError):
            run(self.path, *command, env=self._env())
            return
        remove(self._index)  # Damaged, perhaps. Without it, git writes every file again.
        try:
            run(self.path, *command, env=self._env())
        except GitError as error:
            raise Unavailable(
                f"git cannot check {self.repo.path} out in {self.path}: {error.stderr}\n"
                "Install the filter or free the space that it lacks, then resume."
            ) from error

    def _repair(self, commit: str) -> None:
        """Write the few files that make a worktree, where they differ: its user can alter `.git`."""
        if not self.exists():
            remove(self.path)
            self.path.mkdir(parents=True)
        if not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
            self.path.chmod(0o755)
        self._own_dir.mkdir(parents=True, exist_ok=True)
        for found in list(os.scandir(self._own_dir)):
            if found.name.endswith((".lock", "_HEAD")) or found.name.startswith("rebase-"):
                remove(Path(found.path))
        _put(self.path / ".git", f"gitdir: {self._own_dir}\n")
        _put(self._own_dir / "commondir", f"{self.repo.git_dir}\n")
        _put(self._own_dir / "gitdir", f"{self.path}/.git\n")
        _put(self._own_dir / "config.worktree", "[core]\n\tbare = false\n\tsparseCheckout = false\n")
        if (self.repo.git_dir / "reftable").is_dir():
            _put(self._own_dir / "HEAD", "ref: refs/heads/.invalid\n")
            (self._own_dir / "reftable").mkdir(exist_ok=True)
            run(self.path, "update-ref", "--no-deref", "HEAD", commit, env=self._env())
        else:
            _put(self._own_dir / "HEAD", f"{commit}\n")

    def _submodules(self, commit: str) -> Iterator[tuple[str, "Checkout", str]]:
        for path, copy, at in needs.submodules(self.repo, commit):
            own_dir = self._own_dir / "submodules" / hashlib.sha256(os.fsencode(path)).hexdigest()[:16]
            yield path, Checkout(copy, self.path / path, own_dir), at

    def _env(self, index: Path | None = None) -> Env:
        return {
            "GIT_DIR": str(self._own_dir),
            "GIT_WORK_TREE": str(self.path),
            "GIT_INDEX_FILE": str(index or self._index),
            **settings(_SETTINGS),
        }


def _reads(path: Path, text: str) -> bool:
    content = os.fsencode(text)
    with suppress(OSError):
        return path.lstat().st_size == len(content) and not path.is_symlink() and path.read_bytes() == content
    return False


def _put(path: Path, text: str) -> None:
    if not _reads(path, text):
        remove(path)
        path.write_bytes(os.fsencode(text))


def _link(source: Path, name: Path) -> None:
    """A copy that costs nothing: git never writes to an index in place."""
    remove(name)
    name.hardlink_to(source)
