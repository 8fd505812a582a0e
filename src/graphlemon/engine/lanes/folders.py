"""The folder that a hand-written lane works in, and how to tell what changed there.

A state is an id for the folder's files at one moment: a commit, or outside git a listing in the home.
"""

import asyncio
import json
import os
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from graphlemon.checks.config import load_config
from graphlemon.checks.declared import CONFIG_FILES
from graphlemon.domain.errors import Refusal
from graphlemon.domain.project import ProjectConfig
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.proof.bench import config_for
from graphlemon.repo.folders import snapshot_folder
from graphlemon.repo.git import GitError, git
from graphlemon.repo.repository import NotARepository, Repo
from graphlemon.store.tables.lanes import Lane

# What a missing, damaged or misused folder raises. Each one's text says what is wrong.
FOLDER_FAULTS = (Refusal, GitError, OSError)
_MOST_FILES = 50_000


class Location(NamedTuple):
    repo: str | None
    checkout: str
    subfolder: str


class Declaration(NamedTuple):
    config: ProjectConfig
    folder: Path  # Where its checks run.


def project_files(lane: Lane) -> set[str]:
    """Where the lane's checks may be declared: at the top of the checkout, or in its own subfolder."""
    return {posixpath.join(folder, name) for folder in ("", lane.subfolder) for name in CONFIG_FILES}


async def locate(path: Path) -> Location:
    folder = path.resolve()
    try:
        found = await Repo.open(folder)
    except NotARepository:
        return Location(None, str(folder), "")
    below = folder.relative_to(found.path).parts if folder.is_relative_to(found.path) else ()
    # Git would see none of the work in a folder that it ignores.
    if below and await _is_ignored(found, "/".join(below)):
        return Location(None, str(folder), "")
    return Location(str(await _main_checkout(found)), str(found.path), "/".join(below))


async def _is_ignored(repo: Repo, folder: str) -> bool:
    # This command refuses literal pathspecs; the "./" keeps a name from being magic.
    env = {"GIT_LITERAL_PATHSPECS": "0"}
    return bool(await git(repo.path, "check-ignore", f"./{folder}", env=env, ok=(0, 1, 128)))


async def _main_checkout(repo: Repo) -> Path:
    if repo.own_dir == repo.git_dir:
        return repo.path
    if repo.git_dir.name == ".git":
        return repo.git_dir.parent
    return Path(await git(repo.git_dir, "rev-parse", "--show-toplevel", ok=(0, 128)) or repo.git_dir)


def ref_of(lane_id: str, name: str) -> str:
    # Not every lane id can be part of a ref's name.
    return f"refs/graphlemon/lanes/{lane_id.encode().hex()}/{name}"


def branch_of(lane_id: str) -> str:
    return f"lane/{lane_id}"


@dataclass(frozen=True)
class GitFolder:
    path: Path
    repo: Repo  # Opened at this checkout, so `HEAD` is the folder's own.
    lane: Lane

    async def state(self, name: str) -> str:
        return await snapshot_folder(self.repo, self.repo.path, ref_of(self.lane.lane_id, name))

    async def changed(self, old: str, new: str) -> list[str]:
        return await self.repo.changed(old, new)

    async def watched(self, state: str) -> str:
        """The state with any project file that git ignores, which is read and guarded but never committed."""
        ignored = {
            name: (self.repo.path / name).read_bytes()
            for name in project_files(self.lane)
            if (self.repo.path / name).is_file() and await self.repo.read(state, name) is None
        }
        if ignored:
            state = await self.repo.with_files(state, ignored, "With the ignored project file")
            await self.repo.keep(ref_of(self.lane.lane_id, state), state)
        return state

    async def declaration(self, state: str) -> Declaration:
        """Checks that a subfolder declares for itself go before those of its repository."""
        if subfolder := self.lane.subfolder:
            found = {name: await self.repo.read(state, f"{subfolder}/{name}") for name in CONFIG_FILES}
            config = await _declared_in({name: text for name, text in found.items() if text is not None})
            if config.checks_source == "declared":
                return Declaration(config, self.path)
        return Declaration(await config_for(self.repo, state, state), self.repo.path)


@dataclass(frozen=True)
class PlainFolder:
    path: Path
    listings: Path

    async def state(self, name: str) -> str:
        await asyncio.to_thread(self._list, name)
        return name

    async def changed(self, old: str, new: str) -> list[str]:
        before, after = self._read(old)["files"], self._read(new)["files"]
        return sorted(path for path in {*before, *after} if before.get(path) != after.get(path))

    async def watched(self, state: str) -> str:
        return state

    async def declaration(self, state: str) -> Declaration:
        files = {name: bytes.fromhex(text) for name, text in self._read(state)["config"].items()}
        return Declaration(await _declared_in(files), self.path)

    def _list(self, name: str) -> None:
        files = {}
        for parent, _, names in os.walk(self.path):
            for path in (Path(parent, each) for each in names):
                found = path.lstat()
                files[path.relative_to(self.path).as_posix()] = [found.st_size, found.st_mtime_ns]
            if len(files) > _MOST_FILES:
                raise Refusal(f"{self.path} has over {_MOST_FILES:,} files and no git. Run `git init` there.")
        config = {each: (self.path / each).read_bytes().hex() for each in CONFIG_FILES if each in files}
        self.listings.mkdir(parents=True, exist_ok=True)
        (self.listings / name).write_text(json.dumps({"files": files, "config": config}))

    def _read(self, state: str) -> Json:
        listing: Json = json.loads((self.listings / state).read_bytes())
        return listing


Folder = GitFolder | PlainFolder


async def _declared_in(files: dict[str, bytes]) -> ProjectConfig:
    async def read(name: str) -> bytes | None:
        return files.get(name)

    return await load_config(list(files), read)


async def open_folder(hub: Hub, lane: Lane) -> Folder:
    checkout = Path(lane.checkout or lane.worktree_path)
    path = checkout / lane.subfolder
    if not path.is_dir():
        raise Refusal(f"There is no folder at {path}. Put it back, or delete the lane and make it again.")
    if not lane.repo:
        return PlainFolder(path, hub.home.root / "listings")
    repo = await Repo.open(checkout)
    if repo.path != checkout:
        raise Refusal(
            f"{checkout} is no longer a git worktree. Restore it, or delete the lane and make it again."
        )
    return GitFolder(path, repo, lane)
