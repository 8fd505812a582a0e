"""Objects by their ids. What an id names never changes, so all worktrees share what has been read."""

import hashlib
import os
import secrets
import sys
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from graphlemon.repo.git import GitError
from graphlemon.repo.recent import Recent
from graphlemon.repo.sessions import line, session

FILE, TREE, SUBMODULE = "100644", "40000", "160000"

_MOST_JUST_WRITTEN = 64
_MOST_ENTRIES = 200_000  # About 50 MB.


class Entry(NamedTuple):
    mode: str
    id: str


class Commit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]


Tree = Mapping[str, Entry]


class Contents:
    def __init__(self, git_dir: Path, algorithm: str) -> None:
        self.id_bytes = hashlib.new(algorithm).digest_size
        self.commit = lru_cache(maxsize=2048)(self._read_commit)
        self.tree = Recent(self._read_tree, _MOST_ENTRIES).get
        self.landmarks = Recent(self._find_landmarks, _MOST_ENTRIES).get
        self._git_dir = git_dir
        self._algorithm = algorithm
        self._just_written: dict[str, bytes] = {}  # Trees and commits, which are about to be read.

    def read(self, name: str) -> bytes:
        if found := look_up(self._git_dir, name):
            return found[1]
        raise GitError(["cat-file", name], f"no such object in {self._git_dir}")

    def write(self, kind: str, body: bytes) -> str:
        """Store a loose object, durably."""
        data = b"%s %d\0%s" % (kind.encode(), len(body), body)
        name = hashlib.new(self._algorithm, data).hexdigest()
        file = f"{self._git_dir}/objects/{name[:2]}/{name[2:]}"
        try:
            os.utime(file)  # Already there. A fresh date keeps `git gc` off it.
        except OSError:
            _store(Path(file), data)
        if kind != "blob":
            if len(self._just_written) > _MOST_JUST_WRITTEN:
                self._just_written.clear()
            self._just_written[name] = body
        return name

    def _read_commit(self, name: str) -> Commit:
        body = self._just_written.pop(name, None) or self.read(f"{name}^{{commit}}")
        head = body.partition(b"\nauthor ")[0].decode().split()
        return Commit(name, head[1], tuple(head[3::2]))

    def _read_tree(self, name: str) -> Tree:
        body, at, entries = self._just_written.pop(name, None) or self.read(name), 0, {}
        while at < len(body):
            end = body.index(0, at)
            mode, _, file = os.fsdecode(body[at:end]).partition(" ")
            at = end + 1 + self.id_bytes
            entries[file] = Entry(sys.intern(mode.lstrip("0")), body[end + 1 : at].hex())
        return entries

    def _find_landmarks(self, tree: str) -> Tree:
        """The submodules and attribute files at any depth: what makes a checkout more than a copy."""
        found: dict[str, Entry] = {}
        for name, entry in self.tree(tree).items():
            if entry.mode == TREE:
                found |= {f"{name}/{path}": each for path, each in self.landmarks(entry.id).items()}
            elif entry.mode == SUBMODULE or name == ".gitattributes":
                found[name] = entry
        return found


contents_of = lru_cache(maxsize=32)(Contents)


def look_up(git_dir: Path, name: str) -> tuple[str, bytes] | None:
    """The id and the body of whatever `name` names."""
    return session(git_dir, "cat-file", "--batch").ask(f"{name}\n", _object)


def _object(stream: IO[bytes]) -> tuple[str, bytes] | None:
    header = line(stream).split()
    if not header[-1].isdigit():
        return None
    body = stream.read(int(header[-1]))
    line(stream)
    return header[0].decode(), body


def _store(path: Path, data: bytes) -> None:
    shared = path.parent.parent.stat().st_mode
    with suppress(FileExistsError):
        path.parent.mkdir()
        path.parent.chmod(shared)
    draft = path.with_name(f"tmp_obj_{secrets.token_hex(6)}")
    with draft.open("xb") as file:
        file.write(zlib.compress(data, 1))
        file.flush()
        os.fchmod(file.fileno(), shared & 0o444)
        os.fsync(file.fileno())
    draft.replace(path)
