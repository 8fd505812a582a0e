"""Hubs on trial. Each has a throwaway home, a port of its own and a copy of the database.

Where the machine has a sandbox, they can write only to the trial's folder and their own release.
"""

import os
import shutil
import socket
import tomllib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self

import tomlkit

from graphlemon.attempts import policy, sandbox
from graphlemon.attempts.policy import Policy
from graphlemon.attempts.record import remove_tree
from graphlemon.domain.deployments import SignalType
from graphlemon.domain.errors import Unavailable
from graphlemon.domain.ids import new_id, short
from graphlemon.domain.values import Json
from graphlemon.home import Home
from graphlemon.settings import Settings
from graphlemon.supervisor import canary
from graphlemon.supervisor.instances import Instance, Unhealthy
from graphlemon.supervisor.processes import Child
from graphlemon.supervisor.releases import Releases
from graphlemon.supervisor.stores import Store

Passed = Callable[[SignalType, str], None]
# The settings that reach outside the trial.
_LEFT_OUT = ("notify", "temporal", "supervised_checkout", "lane_repo", "lane_worktree_root")


class Trial:
    def __init__(self, home: Home, settings: Settings, releases: Releases, store: Store, run: Path) -> None:
        self.folder = run.with_name("trial")
        self._home = home
        self._settings = settings
        self._releases = releases
        self._store = store
        self._record = run / "trial.json"

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Self]:
        await self.clear()
        (self.folder / "tmp").mkdir(parents=True)
        try:
            yield self
        finally:
            with suppress(Unavailable):  # The next trial clears up first.
                await self.clear()

    async def clear(self) -> None:
        if leftover := Child.find(self._record):
            await leftover.end()
        remove_tree(self.folder)
        await self._store.drop_copy(self.folder)

    async def examine(
        self, candidate: str, previous: str, started: Callable[[int, str], None], passed: Passed
    ) -> None:
        """Raises Unhealthy at the first failure."""
        copy = await self._store.copy(self.folder)
        version, rows = await copy.version(), await copy.row_counts()
        async with self._on_standby(candidate, copy) as hub:
            started(int(hub.url.rpartition(":")[2]), str(copy))
            await hub.check_health(self._settings.supervisor.health_check_seconds)
            passed("process_alive", "The candidate started on a copy of the database.")
        try:
            migrated, new_rows = await copy.version() != version, await copy.row_counts()
        except Unavailable as error:
            raise Unhealthy("http_health", f"The candidate left its database unreadable. {error}") from None
        if migrated and (lost := [table for table in rows if new_rows.get(table, 0) < rows[table]]):
            raise Unhealthy("http_health", f"Its migration loses rows of {', '.join(lost)}.")
        async with _way_back():
            await self._check_answers(previous, copy)
        passed("http_health", "The candidate, and then the previous version, answered from that copy.")

        # Emptied, the copy has the schema that the migration really made, and no work of the user's.
        await copy.empty()
        await self.canary(candidate, copy)
        if migrated:
            await copy.empty()
            async with _way_back():
                await self.canary(previous, copy)
        passed("canary_task", canary.PASSED)

    async def control(self, previous: str, failed: SignalType) -> None:
        """Raises Unavailable if the previous version fails the same check as the candidate did."""
        try:
            if failed == "canary_task":
                await self.canary(previous)
            else:
                await self._check_answers(previous, await self._store.copy(self.folder))
        except Unhealthy as error:
            raise Unavailable(
                f"It failed {failed}, but so does the version that is serving, so look for the cause "
                f"on this machine or in its settings. {error}"
            ) from None

    async def canary(self, commit: str, store: Store | None = None) -> None:
        folder = self._new_folder()
        # Landlock nests, so there the candidate's own sandbox is tried too. Seatbelt does not.
        nests = self._settings.sandbox.enabled and sandbox.mechanism() == "landlock"
        config = {**canary.config(folder), "sandbox": {"enabled": nests, "readable": [str(folder)]}}
        async with self._hub(commit, folder, config, store or Store.at(folder / "canary.db")) as hub:
            await hub.check("canary_task", self._settings.supervisor.canary_seconds, canary.run(hub, folder))

    async def _check_answers(self, commit: str, store: Store) -> None:
        async with self._on_standby(commit, store) as hub:
            await hub.check_health(self._settings.supervisor.health_check_seconds)

    @asynccontextmanager
    async def _on_standby(self, commit: str, store: Store) -> AsyncIterator[Instance]:
        """With the user's own settings and skills, which a release must be able to load."""
        folder, home = self._new_folder(), self._home
        theirs = tomllib.loads(home.config.read_text("utf-8-sig")) if home.config.exists() else {}
        config = {key: value for key, value in theirs.items() if key not in _LEFT_OUT}
        shutil.copytree(home.library, folder / "home" / home.library.name, symlinks=True)
        async with self._hub(commit, folder, config, store, "--standby") as hub:
            yield hub

    @asynccontextmanager
    async def _hub(
        self, commit: str, folder: Path, config: Json, store: Store, *options: str
    ) -> AsyncIterator[Instance]:
        home = Home(folder / "home")
        home.create()
        url = store.url.render_as_string(hide_password=False)
        home.config.write_text(tomlkit.dumps({**config, "database_url": url, "notify": {"desktop": False}}))
        env = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("GRAPHLEMON_")
        }
        env |= {**canary.PLAIN_GIT, "GRAPHLEMON_HOME": str(home.root), "TMPDIR": str(self.folder / "tmp")}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            fd = listener.fileno()
            command = [*self._releases.command(commit), "serve", f"--fd={fd}", *options]
            process = Child.start(self._record, command, env=env, fds=[fd], policy=self._policy(commit))
            try:
                yield Instance(process, home, f"http://127.0.0.1:{listener.getsockname()[1]}")
            finally:
                await process.end()

    def _policy(self, commit: str) -> Policy | None:
        if not (self._settings.sandbox.enabled and sandbox.mechanism()):
            return None
        # Its release is writable for the bytecode, which then shortens the pause at cutover.
        writable = (self.folder, self._releases.folder(commit), *policy.devices())
        return Policy(tuple(path.resolve() for path in writable), (), (self._home.root,))

    def _new_folder(self) -> Path:
        folder = self.folder / short(new_id())
        folder.mkdir()
        return folder


@asynccontextmanager
async def _way_back() -> AsyncIterator[None]:
    try:
        yield
    except Unhealthy as error:
        why = "The previous version does not run on the database as the candidate leaves it"
        raise Unhealthy(error.signal_type, f"{why}, so there would be no way back. {error}") from None
