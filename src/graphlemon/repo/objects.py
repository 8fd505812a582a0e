"""Trees, commits and refs, as one checkout sees them, with no new process. Every call blocks."""

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from graphlemon.domain.errors import Refusal
from graphlemon.repo.contents import TREE, Commit, Entry, Tree, contents_of, look_up
from graphlemon.repo.git import EMAIL, NAME, GitError
from graphlemon.repo.sessions import line, session

OUR_REFS = "refs/graphlemon/"

# Fixed, so that repeating a step gives the same commit.
_SIGNATURE = f"{NAME} <{EMAIL}> 946684800 +0000"
_STALE_LOCK_SECONDS = 1
_SAME_IN_EVERY_WORKTREE = ("refs/heads/", OUR_REFS, "worktrees/")


class Objects:
    def __init__(self, own_dir: Path, git_dir: Path, algorithm: str) -> None:
        self.git_dir = git_dir
        self.algorithm = algorithm
        self._own_dir = own_dir
        contents = self._contents = contents_of(git_dir, algorithm)
        self.read, self.write = contents.read, contents.write
        self.tree, self.landmarks = contents.tree, contents.landmarks
        # The name by which every worktree knows this one's HEAD.
        linked = own_dir.parent == git_dir / "worktrees" and re.fullmatch(r"[\w-]+", own_dir.name)
        self._head = f"worktrees/{own_dir.name}/HEAD" if linked else "HEAD"

    def resolve(self, rev: str) -> str | None:
        """The commit that `rev` names now."""
        if not rev or not set(rev).isdisjoint("\0\r\n"):
            return None
        rev = self._head if rev == "HEAD" else rev
        asked = self.git_dir if rev.startswith(_SAME_IN_EVERY_WORKTREE) else self._own_dir
        try:
            found = look_up(asked, f"{rev}^{{commit}}")
        except GitError:
            if "@{" in rev:  # git gives up on an upstream or a reflog entry that is not there.
                return None
            raise
        return found[0] if found else None

    def commit(self, rev: str) -> Commit:
        is_id = len(rev) == 2 * self._contents.id_bytes and not rev.strip("0123456789abcdef")
        if found := rev if is_id else self.resolve(rev):
            return self._contents.commit(found)
        raise GitError(["cat-file", rev], f"no such commit in {self.git_dir}")

    def entry(self, tree: str, path: str) -> Entry | None:
        found: Entry | None = Entry(TREE, tree)
        for name in path.split("/"):
            found = self.below(found).get(name)
        return found

    def file(self, tree: str, path: str) -> Entry | None:
        return _unless_tree(self.entry(tree, path))

    def below(self, entry: Entry | None) -> Tree:
        return self.tree(entry.id) if entry and entry.mode == TREE else {}

    def changes(self, old: Tree, new: Tree, at: str = "") -> Iterator[tuple[str, Entry | None, Entry | None]]:
        """Each file that differs, with what it was and what it is."""
        for name in {name for name, _ in old.items() ^ new.items()}:
            before, after = old.get(name), new.get(name)
            yield from self.changes(self.below(before), self.below(after), f"{at}{name}/")
            if _unless_tree(before) != _unless_tree(after):
                yield at + name, _unless_tree(before), _unless_tree(after)

    def changed(self, old: str | None, new: str) -> list[str]:
        return sorted(path for path, _, _ in self.changes(self.root(old), self.root(new)))

    def root(self, rev: str | None) -> Tree:
        return self.tree(self.commit(rev).tree) if rev else {}

    def write_commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        head = [f"tree {tree}", *(f"parent {self.commit(parent).id}" for parent in parents)]
        text = "\n".join([*head, f"author {_SIGNATURE}", f"committer {_SIGNATURE}", "", tidy(message)])
        return self.write("commit", text.encode())

    def empty_commit(self) -> str:
        return self.write_commit(self.write("tree", b""), [], "Start from nothing")

    def head(self) -> str:
        return self.resolve("HEAD") or self.empty_commit()

    def child(self, parent: str, tree: str, message: str) -> str:
        """`tree` as a child of `parent`, or `parent` itself if that is its tree."""
        start = self.commit(parent)
        return start.id if tree == start.tree else self.write_commit(tree, [start.id], message)

    def edit(self, onto: str, edits: Mapping[str, Entry | None], message: str) -> str:
        """A child of `onto` with these files set, or deleted for None."""
        return self.child(onto, self.edited(self.commit(onto).tree, edits), message)

    def overlay(self, onto: str, source: str, paths: Sequence[str], message: str) -> str:
        """A child of `onto` with these files as `source` has them; `onto` itself if nothing differs."""
        tree = self.commit(source).tree
        return self.edit(onto, {path: self.file(tree, path) for path in paths}, message)

    def edited(self, tree: str, edits: Mapping[str, Entry | None]) -> str:
        for path in edits:
            check_path(path)
        return self._write_tree(self._edited(self.tree(tree), edits)) if edits else tree

    def update_refs(self, updates: Mapping[str, str | None]) -> None:
        """Set refs, or delete them for None: all or none."""
        if any("\0" in ref for ref in updates):
            raise Refusal("A ref's name cannot hold a NUL character.")
        commands = (f"update {ref}\0{to}\0\0" if to else f"delete {ref}\0\0" for ref, to in updates.items())
        request = f"start\0{''.join(commands)}commit\0"
        writer = session(self.git_dir, "update-ref", "-z", "--stdin")
        try:
            writer.ask(request, _committed)
        except GitError:
            if not [ref for ref in updates if self._break_lock(ref)]:
                raise
            writer.ask(request, _committed)

    def _break_lock(self, ref: str) -> bool:
        """Only graphlemon writes its refs, so a lock that git has waited out was left by a kill."""
        lock = self.git_dir / f"{ref}.lock"
        with suppress(OSError):
            ours = ref.startswith(OUR_REFS) and ".." not in ref
            if ours and time.time() - lock.stat().st_mtime >= _STALE_LOCK_SECONDS:
                lock.unlink()
                return True
        return False

    def _edited(self, tree: Tree, edits: Mapping[str, Entry | None]) -> Tree:
        entries = dict(tree)
        folders: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = entry
            elif entry:
                entries[name] = entry
            elif _unless_tree(entries.get(name)):
                del entries[name]
        for name, inner in folders.items():
            if below := self._edited(self.below(entries.get(name)), inner):
                entries[name] = Entry(TREE, self._write_tree(below))
            elif not _unless_tree(entries.get(name)):
                entries.pop(name, None)
        return entries

    def _write_tree(self, tree: Tree) -> str:
        # git sorts a folder as if its name ended in a slash.
        names = sorted(tree, key=lambda name: os.fsencode(name + "/" * (tree[name].mode == TREE)))
        rows = (os.fsencode(f"{tree[name].mode} {name}\0") + bytes.fromhex(tree[name].id) for name in names)
        return self.write("tree", b"".join(rows))


def tidy(message: str) -> str:
    """A message that git accepts, whatever an agent put in it."""
    return message.replace("\0", "").encode(errors="replace").decode().rstrip() + "\n"


def check_path(path: str) -> None:
    if "\0" in path or {"", ".", "..", ".git"} & set(path.lower().split("/")):
        raise Refusal(f"{path!r} cannot name a file in a repository. Give a path relative to its top.")


def _unless_tree(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.mode != TREE else None


def _committed(stream: IO[bytes]) -> None:
    while line(stream) != b"commit: ok\n":
        pass
