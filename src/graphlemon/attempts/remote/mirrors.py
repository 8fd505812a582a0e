"""A worker's stand-ins for the hub's repositories: one bare mirror each, with the files that setup copies."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from graphlemon.attempts.record import remove_tree
from graphlemon.attempts.remote import copies
from graphlemon.attempts.remote.link import Link
from graphlemon.attempts.remote.messages import Assignment
from graphlemon.domain.jobs import Place
from graphlemon.files import write_whole
from graphlemon.home import Home
from graphlemon.repo import bundles
from graphlemon.repo.git import GitError, git
from graphlemon.repo.repository import Repo

_MOST_PACKS = 50
_TIDY = ("-c", "gc.packRefs=false", "-c", "gc.autoDetach=false", "gc", "--quiet")


class Mirrors:
    def __init__(self, home: Home, link: Link) -> None:
        self._root = home.root / "mirrors"
        self._link = link
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._users: Counter[Path] = Counter()

    async def repo_of(self, assignment: Assignment) -> Repo:
        return await bundles.mirror(self._root / assignment.repo_id, assignment.job.place.commit or "")

    @asynccontextmanager
    async def place(self, assignment: Assignment) -> AsyncIterator[Place]:
        """The job's place on this host, with all that it needs fetched."""
        # Git finds the mirror from a folder inside it, so that folder can stand for the user's checkout.
        folder = self._root / assignment.repo_id
        if assignment.copies_id:
            folder = folder / "copied" / assignment.copies_id
        self._users[folder] += 1
        try:
            async with self._locks[assignment.repo_id]:
                await self._fetch(assignment, folder)
            yield assignment.job.place.model_copy(update={"repo": folder})
        finally:
            self._users -= Counter([folder])

    async def _fetch(self, assignment: Assignment, folder: Path) -> None:
        job, repo = assignment.job, await self.repo_of(assignment)
        if job.place.commit not in (haves := await bundles.haves(repo)):
            await bundles.unpack(repo, await self._link.code(job, haves))
            if len(list(repo.git_dir.glob("objects/pack/*.pack"))) > _MOST_PACKS:
                with suppress(GitError):
                    await git(repo.path, *_TIDY)
        exclude = repo.git_dir / "info" / "exclude"
        if not exclude.exists() or exclude.read_text() != assignment.exclude:
            exclude.parent.mkdir(exist_ok=True)
            write_whole(exclude, assignment.exclude.encode())
        for outdated in set(repo.git_dir.glob("copied/*")) - self._users.keys():
            await asyncio.to_thread(remove_tree, outdated)
        if not folder.exists():
            await asyncio.to_thread(copies.extract, await self._link.copies(job), folder)
