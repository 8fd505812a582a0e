"""A lane's log: those of its agent's attempts in order, or the file that an outside conductor writes."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sql

from graphlemon.attempts import logs
from graphlemon.attempts.events import on_change, wait
from graphlemon.engine import attempts
from graphlemon.engine.hub import Hub
from graphlemon.store.database import Where
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.lanes import Lane

_TAIL_BYTES = 1 << 20
_SIZES = (
    sql.select(Attempt.attempt_id, Attempt.lane_id, Attempt.status, Attempt.log_bytes)
    .join(Lane, (Lane.lane_id == Attempt.lane_id) & (Attempt.started_at >= Lane.created_at))
    .where(Lane.lane_id.in_(sql.bindparam("only", expanding=True)))
    .where(Attempt.kind == "agent", Attempt.log_status != "purged")
)


def outside_folder(hub: Hub) -> Path:
    return hub.home.root / "lane-logs"


def of_lane(lane: Lane) -> list[Where]:
    # A deleted lane's logs stay, but are not those of a new lane with its id.
    return [Attempt.lane_id == lane.lane_id, Attempt.kind == "agent", Attempt.started_at >= lane.created_at]


@dataclass(frozen=True)
class Log:
    hub: Hub
    attempt_ids: list[str]
    file: Path | None = None

    def size(self) -> int:
        if not self.file:
            return logs.size(self.hub.home, self.attempt_ids)
        with suppress(FileNotFoundError):
            return self.file.stat().st_size
        return 0

    def read(self, offset: int, limit: int) -> bytes:
        if not self.file:
            return logs.read(self.hub.home, self.attempt_ids, offset, limit)
        with suppress(FileNotFoundError), self.file.open("rb") as file:
            file.seek(offset)
            return file.read(limit)
        return b""

    def tail(self, lines: int, size: int) -> bytes:
        """The last lines before `size`, within 1 MiB."""
        data = self.read(max(0, size - _TAIL_BYTES), min(size, _TAIL_BYTES))
        return b"\n".join(data.split(b"\n")[-lines - data.endswith(b"\n") :])

    def exists(self) -> bool:
        if self.file:
            return self.file.is_file()
        return any(logs.files_of(self.hub.home, attempt_id) for attempt_id in self.attempt_ids)

    async def changes(self) -> AsyncIterator[None]:
        """Yields whenever it may have changed, for as long as its latest attempt runs."""
        if self.file:
            self.file.parent.mkdir(exist_ok=True)
            woken = asyncio.Event()
            while True:
                with on_change([path for path in (self.file.parent, self.file) if path.exists()], woken):
                    yield
                    await wait(woken, None)
        elif self.attempt_ids:
            async for _ in logs.changes(self.hub.home, self.attempt_ids[-1]):
                yield


def find(hub: Hub, lane_id: str) -> Log:
    """`lane_id` must be a slug."""
    lane = hub.db.get(Lane, lane_id)
    ids = attempts.ids(
        hub, *(of_lane(lane) if lane else [Attempt.lane_id == lane_id, Attempt.kind == "agent"])
    )
    outside = not (lane.conducted or lane.task_id) if lane else not ids
    return Log(hub, ids, outside_folder(hub) / f"{lane_id}.log" if outside else None)


def sizes(hub: Hub, only: Collection[str]) -> dict[str, int]:
    found: dict[str, int] = {}
    for row in hub.db.rows(_SIZES, {"only": list(only)}):
        size = logs.size(hub.home, [row.attempt_id]) if row.status == "running" else row.log_bytes
        found[row.lane_id] = found.get(row.lane_id, 0) + size
    if (folder := outside_folder(hub)).is_dir():
        for lane_id in only:
            found[lane_id] = found.get(lane_id) or Log(hub, [], folder / f"{lane_id}.log").size()
    return found
