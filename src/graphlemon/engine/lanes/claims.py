"""Which unfinished lane holds a path.

Two entries can overlap only if the literal segments that lead one also lead the other. So each entry is
filed under a stem, a hash of its repository and of each such segment, and a look-up reads only the stems
above and below its own.
"""

import posixpath
import re
from collections.abc import Sequence
from itertools import takewhile
from zlib import crc32

import sqlalchemy as sql

from graphlemon.domain.paths import overlap
from graphlemon.domain.states import TASK_ENDED, TaskStatus
from graphlemon.engine.hub import Hub
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.lanes import Claim, Lane
from graphlemon.store.tables.tasks import Task

_DIGITS = 8
_DEPTH = 16

_BETWEEN = Prepared(
    sql.select(Claim.lane_id).where(Claim.stem.between(sql.bindparam("first"), sql.bindparam("last")))
)
_HOLD = Prepared(sql.insert(Claim))
_RELEASE = Prepared(sql.delete(Claim).where(Claim.lane_id == sql.bindparam("holder")))


def rooted(subfolder: str, entries: Sequence[str]) -> list[str]:
    """Owned paths as the top of the checkout sees them."""
    return [posixpath.join(subfolder, entry) for entry in entries]


def paths_of(lane: Lane) -> list[str]:
    return rooted(lane.subfolder, lane.owned_paths)


def hold(hub: Hub, lane: Lane) -> None:
    for stem in {_stem(lane.repo, entry) for entry in paths_of(lane)}:
        hub.db.rows(_HOLD, {"stem": stem, "lane_id": lane.lane_id})


def release(hub: Hub, lane: Lane) -> None:
    hub.db.rows(_RELEASE, {"holder": lane.lane_id})


def holder(hub: Hub, repo: str | None, paths: Sequence[str]) -> str | None:
    """The first lane, by id, that holds any of these paths."""
    near: dict[str, list[str]] = {}
    for path in paths:
        stem = _stem(repo, path)
        above = [(stem[:end], stem[:end]) for end in range(_DIGITS, len(stem), _DIGITS)]
        for first, last in (*above, (stem, stem + "g")):
            for lane_id in hub.db.scalars(_BETWEEN, {"first": first, "last": last}):
                near.setdefault(lane_id, []).append(path)
    for lane_id in sorted(near):
        lane = hub.db.need(Lane, lane_id)
        if lane.repo == repo and overlap(set(near[lane_id]), paths_of(lane)) and not _is_idle(hub, lane):
            return lane_id
    return None


def _is_idle(hub: Hub, lane: Lane) -> bool:
    return bool(lane.task_id) and hub.db.need(Task, lane.task_id).status in {*TASK_ENDED, TaskStatus.BLOCKED}


def _stem(repo: str | None, entry: str) -> str:
    # Hexadecimal, because it sorts the same way in every collation.
    segments = [part for part in posixpath.normpath(entry).split("/") if part not in ("", ".")]
    literal = takewhile(lambda part: not re.search(r"[*?\[]", part), segments[:_DEPTH])
    return "".join(f"{crc32(part.encode(errors='replace')):0{_DIGITS}x}" for part in (repo or "", *literal))
