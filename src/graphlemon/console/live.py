"""The socket that tells a page when to draw itself again.

It carries no state, only that something changed, so a page that reconnects has nothing to replay.
A WebSocket is not one of the six connections that a browser allows to a host, however many tabs are open.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect
from sqlalchemy.exc import DBAPIError

from graphlemon.console import attention
from graphlemon.console.text import log
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.events import Event

BURST_SECONDS = 0.01  # After a notice, changes gather this long into the next.
LOG_SECONDS = 0.25
WATCHED_LOGS = 16


async def stream(hub: Hub, socket: WebSocket) -> None:
    """Sends `{tasks, needs}` after commits, and `{log}` as the logs that the page last named grow."""
    await socket.accept()
    grew = asyncio.Event()
    senders = [
        asyncio.create_task(_send_changes(hub, socket)),
        asyncio.create_task(_send_growth(socket, grew)),
    ]
    watchers: dict[str, asyncio.Task[None]] = {}
    try:
        async for names in socket.iter_text():
            wanted = set(names.split()[:WATCHED_LOGS])
            for name in watchers.keys() - wanted:
                watchers.pop(name).cancel()
            for name in wanted - watchers.keys():
                watchers[name] = asyncio.create_task(_watch(hub, name, grew))
    finally:
        for task in (*senders, *watchers.values()):
            task.cancel()


async def _send_changes(hub: Hub, socket: WebSocket) -> None:
    tasks: set[str | None] = {None}  # None stands for a change that belongs to no task.
    changed = asyncio.Event()

    def hear(events: Sequence[Event]) -> None:
        tasks.update(event.task_id for event in events)
        changed.set()

    hub.db.subscribers.append(hear)
    try:
        # The first notice goes out at once: it covers whatever happened before the page connected.
        needs = 0
        while True:
            # If the store is away, ending here would leave a dead page that still says "Live".
            with suppress(DBAPIError):
                needs = attention.count(hub)
            notice = {"tasks": list(tasks), "needs": needs}
            tasks.clear()
            changed.clear()
            await _send(socket, notice)
            await asyncio.sleep(BURST_SECONDS)
            await changed.wait()
    finally:
        hub.db.subscribers.remove(hear)


async def _watch(hub: Hub, name: str, grew: asyncio.Event) -> None:
    async for _ in log.named(hub, name).changes():
        grew.set()
        await asyncio.sleep(LOG_SECONDS)


async def _send_growth(socket: WebSocket, grew: asyncio.Event) -> None:
    while await grew.wait():
        grew.clear()
        await _send(socket, {"log": True})
        await asyncio.sleep(LOG_SECONDS)


async def _send(socket: WebSocket, notice: object) -> None:
    with suppress(WebSocketDisconnect, RuntimeError):  # The page has gone, and `stream` is about to learn so.
        await socket.send_json(notice)
