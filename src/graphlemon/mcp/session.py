"""The hub as the tools reach it. Its client blocks, so every call runs in a thread."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio

from graphlemon.client.hub_client import HubClient, NoHub, segment
from graphlemon.client.launch import start_hub
from graphlemon.domain.errors import Unavailable
from graphlemon.home import Home
from graphlemon.settings import load_settings

T = TypeVar("T")

SILENCE_SECONDS = 2
_SLOW_SECONDS = 0.1


async def in_thread(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


class Session:
    def __init__(self, home: Home, given_repo: Path | None) -> None:
        self.home = home
        self.given_repo = given_repo
        self.client = HubClient(home)

    def repo(self, named: str | None) -> str:
        """An MCP client starts its servers in the project that it works on."""
        found = named or self.given_repo or load_settings(self.home).lane_repo or Path.cwd()
        return str(Path(os.path.expanduser(found)).absolute())  # noqa: PTH111 - Path's raises for ~nobody.

    async def run(self, tool: Callable[[], Awaitable[T]], *, reads: bool) -> T:
        """Start a hub if none runs. One that is there but silent is an error, not a hang."""
        if not (reads and self.client.is_connected):
            if not await self._greets():
                await in_thread(partial(start_hub, self.home))
            return await tool()
        # A read may be abandoned, so it sets out at once, and the hub is greeted only if it is slow.
        reading = asyncio.ensure_future(tool())
        try:
            await asyncio.wait([reading], timeout=_SLOW_SECONDS)
            if not reading.done():
                await self._greets()
            return await reading
        finally:
            reading.cancel()

    async def _greets(self) -> bool:
        try:
            with anyio.fail_after(SILENCE_SECONDS):
                await in_thread(self.client.greet)
        except NoHub:
            return False
        except TimeoutError:
            raise Unavailable(
                f"The hub did not answer within {SILENCE_SECONDS} s, so nothing was changed. Try again; "
                f"if it stays silent, ask the human to read {self.home.hub_log} and restart it."
            ) from None
        return True

    async def get(self, route: str, *ids: object, **params: Any) -> Any:
        return await in_thread(partial(self.client.request, "GET", _path(route, ids), params=params))

    async def post(self, route: str, *ids: object, **body: Any) -> Any:
        given = {name: value for name, value in body.items() if value is not None}
        return await in_thread(partial(self.client.request, "POST", _path(route, ids), given))


def _path(route: str, ids: tuple[object, ...]) -> str:
    return route.format(*(segment(str(each)) for each in ids))
