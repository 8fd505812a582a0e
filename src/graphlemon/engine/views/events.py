"""The record of changes, as clients see it."""

import asyncio
from collections.abc import AsyncIterator

import sqlalchemy as sql

from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.store.database import Where
from graphlemon.store.tables.base import as_dicts
from graphlemon.store.tables.events import Event

PAGE = 500


def newest_id(hub: Hub) -> int:
    return int(hub.db.scalar(sql.select(sql.func.max(Event.event_id))) or 0)


def page(hub: Hub, *where: Where, after: int = 0, limit: int = PAGE) -> list[Json]:
    rows = hub.db.all(Event, *where, Event.event_id > after, order=Event.event_id, limit=limit)
    # Padded, so that ids sort the same way as text and as numbers.
    return [event | {"event_id": f"{event['event_id']:016d}"} for event in as_dicts(rows)]


async def follow(hub: Hub, *where: Where, after: int) -> AsyncIterator[list[Json]]:
    """Every event past `after`, in batches, for ever.

    Past and live events come from the same query, so there is no seam to lose or repeat one at, and a slow
    reader costs no memory.
    """
    while True:
        if batch := page(hub, *where, after=after):
            after = int(batch[-1]["event_id"])
            yield batch
            await asyncio.sleep(0)  # A fast reader of a long history must not hold the loop.
        else:
            await hub.next_commit()
