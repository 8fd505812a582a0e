"""What every operation is handed: the store, the settings, the library and the means to run things."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from typing import TypeVar
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout
from sqlalchemy import URL

from graphlemon.attempts.executor import Executor
from graphlemon.domain.errors import Conflict
from graphlemon.engine.background import Background
from graphlemon.engine.clock import Clock
from graphlemon.engine.library import Library
from graphlemon.home import Home
from graphlemon.settings import Settings
from graphlemon.store.database import Database
from graphlemon.store.tables.events import Event

T = TypeVar("T")


class Locks:
    """By name. One that nobody holds or waits for is forgotten."""

    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, name: str) -> asyncio.Lock:
        return self._in_use.setdefault(name, asyncio.Lock())


class Hub:
    def __init__(
        self, home: Home, settings: Settings, clock: Clock, db: Database, executor: Executor
    ) -> None:
        self.home = home
        self.settings = settings
        self.clock = clock
        self.db = db
        self.executor = executor
        self.library = Library(home)
        self.background = Background()
        self.conducts = True  # False leaves it to someone else to open runs and to start hand-written lanes.
        self.handing_over = False  # True leaves the agents running at exit, for the next hub to adopt.
        self.address: str | None = None  # Of the console, once it is served.
        self.locks = Locks()
        self.caught_up = asyncio.Event()  # Clear while the conductor has yet to act on a commit.
        self.caught_up.set()

    @contextmanager
    def events(self) -> Iterator[asyncio.Queue[Event]]:
        """Every event committed while the block is open, in order."""
        queue: asyncio.Queue[Event] = asyncio.Queue()

        def hear(events: Sequence[Event]) -> None:
            for event in events:
                queue.put_nowait(event)

        self.db.subscribers.append(hear)
        try:
            yield queue
        finally:
            self.db.subscribers.remove(hear)

    async def next_commit(self, deadline: datetime | None = None) -> None:
        """Sleep until something changes, or until `deadline`."""
        woken = asyncio.Event()

        def wake(_: object) -> None:
            woken.set()

        timer = asyncio.create_task(self.clock.sleep_until(deadline)) if deadline else None
        if timer:
            timer.add_done_callback(wake)
        self.db.subscribers.append(wake)
        try:
            await woken.wait()
        finally:
            self.db.subscribers.remove(wake)
            if timer:
                timer.cancel()

    async def until(self, look: Callable[[], T | None]) -> T:
        """The first true value of `look`, which is asked again after every commit."""
        while not (found := look()):
            await self.next_commit()
        return found


@asynccontextmanager
async def open_hub(home: Home, settings: Settings, clock: Clock | None = None) -> AsyncIterator[Hub]:
    """The one hub of a home. Nothing runs by itself until `conductor.conducting` is entered."""
    from graphlemon.engine import skills

    home.create()
    lock = FileLock(home.lock, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise Conflict(
            f"Another hub is running on {home.root}. Use it, or end it with `graphlemon stop`.",
            code="HUB_RUNNING",
        ) from None
    try:
        clock = clock or Clock()
        executor = await _executor(home, settings)
        url = settings.database_url or URL.create("sqlite", database=str(home.database))
        db = Database(url, clock.now, exclusive=True)
        hub = Hub(home, settings, clock, db, executor)
        try:
            await hub.library.open()
            await skills.sync(hub)
            yield hub
        finally:
            await hub.background.close()
            await hub.executor.close()
            db.close()
    finally:
        lock.release()


async def _executor(home: Home, settings: Settings) -> Executor:
    from graphlemon.attempts.local import LocalExecutor

    if not settings.temporal.address:
        return LocalExecutor(home, settings)
    from graphlemon.domain import extras

    extras.require("temporal", "Running on workers")
    from graphlemon.attempts.remote.executor import TemporalExecutor

    return await TemporalExecutor.open(home, settings)
