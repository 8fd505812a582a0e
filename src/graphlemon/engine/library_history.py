"""The library as a git repository: one line of commits, holding releases, hand edits and learned edits."""

import asyncio
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from graphlemon.domain.errors import Unavailable
from graphlemon.engine.library_files import put_file
from graphlemon.repo.git import EMAIL, NAME, GitError, call, threaded

# The user's signing, hooks and ignore rules are for their own repositories.
_CONFIG = {"core.excludesFile": os.devnull, "core.attributesFile": os.devnull, "core.fsyncMethod": "batch"}
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{who}_NAME": NAME for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": EMAIL for who in ("AUTHOR", "COMMITTER")},
}
_REVISION = re.compile(r"([0-9a-fA-F]{7,64}|HEAD)([~^][0-9]{0,4})?")


class History:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.lock = asyncio.Lock()  # Held by whoever commits.
        self.intent = root / ".git" / "graphlemon-edit.json"
        # The packaged files as last merged: the base of the next merge.
        self._release = root / ".git" / "graphlemon-release.json"

    async def git(self, *args: str, stdin: str | None = None) -> str:
        return (await self._output(*args, stdin=stdin)).decode(errors="replace")

    @threaded
    def _output(self, *args: str, stdin: str | None = None) -> bytes:
        options = [part for key, value in _CONFIG.items() for part in ("-c", f"{key}={value}")]
        # Naming the directory stops git from settling on a repository further up.
        options += ["--git-dir", str(self.root / ".git"), "--work-tree", str(self.root)]
        try:
            return call(self.root, *options, *args, stdin=stdin, env=_ENVIRONMENT).stdout
        except GitError as error:
            raise Unavailable(f"git failed in the skill library, {self.root}: {error}") from error

    async def install(self, release: Mapping[str, str]) -> None:
        """Bring in the packaged files. Where both sides changed the same lines, the library's stay."""
        base = json.loads(self._release.read_bytes()) if self._release.exists() else {}
        if base == release:
            return
        if base:
            await self.save_hand_edits()
        else:
            self._create()
        for name in sorted({*base, *release}):
            old, new = (side[name].encode() if name in side else None for side in (base, release))
            if (merged := await self.merge(ours := self.read(name), old, new)) != ours:
                put_file(self.root / name, merged)
        await self.commit_all("Merge a new release" if base else "Start from the packaged library")
        put_file(self._release, json.dumps(release).encode())

    def _create(self) -> None:
        """All that git needs to see a repository. `git init` would cost every new home a process."""
        folder = self.root / ".git"
        if not (folder / "HEAD").exists():
            for name in ("objects", "refs"):
                (folder / name).mkdir(parents=True, exist_ok=True)
            put_file(folder / "info" / "exclude", b".*.draft\n.*.sw?\n*~\n.DS_Store\n")
            put_file(folder / "HEAD", b"ref: refs/heads/main\n")

    def read(self, name: str) -> bytes | None:
        return (self.root / name).read_bytes() if (self.root / name).is_file() else None

    async def merge(self, winner: bytes | None, base: bytes | None, other: bytes | None) -> bytes | None:
        """A three-way merge of one file, in which None is no file."""
        if winner == base:
            return other
        if winner is None or base is None or other is None or other in (base, winner):
            return winner
        with TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("winner", "base", "other")]
            for file, content in zip(files, (winner, base, other), strict=True):
                # An editor that changed every line's ending did not mean to change every line.
                file.write_bytes(content.replace(b"\r\n", b"\n"))
            try:
                await self.git("merge-file", "--ours", *map(str, files))
            except Unavailable:
                return winner  # git merges only text.
            return files[0].read_bytes()

    async def save_hand_edits(self) -> None:
        if await self.git("status", "--porcelain"):
            await self.commit_all("Keep edits made by hand")

    async def commit_all(self, message: str) -> None:
        await self.git("add", "--all")
        await self.commit(message)

    async def commit(self, message: str) -> None:
        await self.git("commit", "-q", "--allow-empty", "-F", "-", stdin=message)

    async def head(self) -> str:
        return (await self.git("rev-parse", "HEAD")).strip()

    async def resolve(self, revision: str) -> str | None:
        if not _REVISION.fullmatch(revision):
            return None
        found = await self.git("cat-file", "--batch-check", stdin=f"{revision}^{{commit}}\n")
        return found.split()[0] if found.split()[1] == "commit" else None

    async def diff(self, *revisions: str) -> str | None:
        """None if either is not a commit."""
        if not all(map(_REVISION.fullmatch, revisions)):
            return None
        try:
            commits = (f"{revision}^{{commit}}" for revision in revisions)
            return await self.git("diff", "--no-ext-diff", "--no-color", *commits, "--")
        except Unavailable:
            if all([await self.resolve(revision) for revision in revisions]):
                raise
            return None

    async def content_at(self, commit: str, name: str) -> bytes | None:
        if not await self.git("ls-tree", commit, "--", name):
            return None
        return await self._output("cat-file", "blob", f"{commit}:{name}")

    async def versions(self) -> dict[str, str]:
        """The last commit that changed each file, newest first."""
        log = await self.git("log", "--format=/%H", "--name-only", "--no-renames", "-z")
        versions: dict[str, str] = {}
        commit = ""
        for field in log.split("\0"):
            if (name := field.lstrip("\n")).startswith("/"):
                commit = name[1:]
            elif name:
                versions.setdefault(name, commit)
        return versions
