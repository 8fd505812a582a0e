"""What one client of `/events` is sent. A commit or a growing log wakes it, and only what changed is read."""

import asyncio
import codecs
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from graphlemon.domain.states import TASK_ENDED, LaneStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import lists, logs, views
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.lanes import Lane, Plan

KEEP_ALIVE_SECONDS = 15
_PAUSE_SECONDS = 0.05  # Between two rounds, so that a burst of commits costs one snapshot.
_TAIL_LINES = 40
_MOST_BEHIND = 1 << 20
_MOST_NAMED = 500


class Snapshot:
    """A sorted JSON array, of which only stale items are read and encoded again."""

    def __init__(
        self, hub: Hub, kind: type[Lane | Plan], key: str, read: lists.Reader, order: Callable[[Json], Any]
    ) -> None:
        self.items: dict[str, tuple[Any, bytes]] = {}
        self._hub, self._kind, self._key, self._read, self._order = hub, kind, key, read, order
        self._stale: set[str] | None = None  # None: everything.
        self._outgrown = False
        self._sent = False

    def touch(self, key: str) -> None:
        if self._stale is not None:
            self._stale.add(key)
            self._stale = self._stale if len(self._stale) < _MOST_NAMED else None

    def trim(self) -> None:
        """A goal has ended, so an older one may have left the list."""
        self._outgrown = True

    async def news(self, each: Callable[[Json], None] = lambda _: None) -> bytes | None:
        """The array, if it has changed. `each` is given every item that is read again."""
        stale, self._stale = self._stale, set()
        outgrown, self._outgrown = self._outgrown, False
        if stale is None:
            items, stale = {}, set(lists.current(self._hub, self._kind))
        elif outgrown or stale:
            listed = set(lists.current(self._hub, self._kind)) if outgrown else self.items
            items = {key: item for key, item in self.items.items() if key in listed and key not in stale}
        else:
            return None
        async for page in lists.pages(self._hub, self._read, sorted(stale)):
            for item in page:
                items[item[self._key]] = self._order(item), to_json(item, inf_nan_mode="null")
                each(item)
        if self._sent and items == self.items:
            return None
        self.items, self._sent = items, True
        return b"[%b]" % b",".join(data for _, data in sorted(items.values()))


class Follower:
    """One running lane's log."""

    def __init__(self, hub: Hub, lane_id: str, woken: asyncio.Event, running: bool) -> None:
        self.running = running
        self._hub, self._lane_id, self._woken = hub, lane_id, woken
        self._offset: int | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._log = logs.find(hub, lane_id)
        self._watcher = asyncio.create_task(self._watch())

    def look_again(self) -> None:
        if (log := logs.find(self._hub, self._lane_id)) != self._log:
            self.close()
            self._log = log
            self._watcher = asyncio.create_task(self._watch())

    def close(self) -> None:
        self._watcher.cancel()

    def news(self) -> Json | None:
        size, offset = self._log.size(), self._offset
        if size == (offset or 0):
            return None
        self._offset = size
        # A client that fell far behind is given the end again, so memory stays flat.
        if reset := offset is None or not 0 < size - offset <= _MOST_BEHIND:
            self._decoder.reset()
        data = (
            self._log.tail(_TAIL_LINES, size)
            if reset or offset is None
            else self._log.read(offset, size - offset)
        )
        return {"lane_id": self._lane_id, "reset": reset, "chunk": self._decoder.decode(data)}

    async def _watch(self) -> None:
        async for _ in self._log.changes():
            self._woken.set()


async def follow(hub: Hub) -> AsyncGenerator[tuple[str, bytes] | None]:
    """Each event's name and JSON; None when it is time for a sign of life."""
    lanes = Snapshot(hub, Lane, "lane_id", views.lanes, views.latest_message_first)
    plans = Snapshot(hub, Plan, "plan_id", views.plan_snapshots, lambda plan: plan["plan_id"])
    followers: dict[str, Follower] = {}
    started: set[str] = set()  # A quick lane may be over by the next round, and its log is still sent.
    woken = asyncio.Event()

    def hear(events: Sequence[Event]) -> None:
        for event in events:
            if event.event_type == "plan_changed":
                plans.touch(event.payload["plan_id"])
            elif (
                event.event_type in ("lane_changed", "attempt_started", "attempt_ended")
                and event.payload["lane_id"]
            ):
                lanes.touch(event.payload["lane_id"])
                if event.payload.get("status") == LaneStatus.RUNNING:
                    started.add(event.payload["lane_id"])
            elif event.event_type == "task_status_changed" and event.payload["to"] in TASK_ENDED:
                lanes.trim()
                plans.trim()
            else:
                continue
            woken.set()

    def track(lane: Json) -> None:
        lane_id, running = lane["lane_id"], lane["status"] == LaneStatus.RUNNING
        if follower := followers.get(lane_id):
            follower.running = running
            follower.look_again()
        elif running or lane_id in started:
            followers[lane_id] = Follower(hub, lane_id, woken, running)
        started.discard(lane_id)

    hub.db.subscribers.append(hear)
    try:
        while True:
            woken.clear()
            if data := await lanes.news(track):
                yield "lanes", data
            if data := await plans.news():
                yield "plans", data
            for lane_id, follower in list(followers.items()):
                if chunk := follower.news():
                    yield "log", to_json(chunk)
                if not follower.running or lane_id not in lanes.items:
                    followers.pop(lane_id).close()
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), KEEP_ALIVE_SECONDS)
            if not woken.is_set():
                yield None
    finally:
        hub.db.subscribers.remove(hear)
        for follower in followers.values():
            follower.close()
