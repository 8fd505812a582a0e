"""Whether a lane may start, and if not, why."""

from typing import Literal, NamedTuple

import sqlalchemy as sql

from graphlemon.domain.paths import overlap
from graphlemon.domain.states import LaneStatus
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import claims
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.lanes import Approval, Lane, Revision

Awaited = Literal["revision", "approval", "lane"]

_RUNNING = Prepared(
    sql.select(Lane.lane_id, Lane.repo, Lane.subfolder, Lane.owned_paths, Lane.waits_for_quota).where(
        Lane.status == LaneStatus.RUNNING
    )
)
_NEWEST = Prepared(
    sql.select(sql.func.max(Revision.revision)).where(Revision.plan_id == sql.bindparam("plan_id"))
)
_OPEN = Prepared(
    sql.select(Approval.id).where(
        Approval.lane_id == sql.bindparam("lane_id"), Approval.resolved_at.is_(None)
    )
)
_WAKE = Prepared(sql.update(Lane).where(Lane.waits_on == sql.bindparam("awaited")).values(waits_on=None))


class Obstacle(NamedTuple):
    reason: str
    waits_on: str


class Traffic:
    """The lanes that are running."""

    def __init__(self, hub: Hub) -> None:
        self.limit = hub.settings.max_active_lanes
        self._running = list[Lane](hub.db.rows(_RUNNING))

    def has_room(self) -> bool:
        return sum(not lane.waits_for_quota for lane in self._running) < self.limit

    def clashes(self, lane: Lane) -> bool:
        others = [each for each in self._running if each.repo == lane.repo and each.lane_id != lane.lane_id]
        held = [path for each in others for path in claims.paths_of(each)]
        return bool(overlap(claims.paths_of(lane), held))

    def add(self, lane: Lane) -> None:
        self._running.append(lane)


def closed_because(hub: Hub, lane: Lane) -> str | None:
    if found := obstacle(hub, lane):
        return found.reason
    if reason := limit_reached(hub):
        return reason
    return "owned_paths conflict with a running lane" if Traffic(hub).clashes(lane) else None


def limit_reached(hub: Hub) -> str | None:
    return None if has_room(hub) else f"active lane limit reached ({hub.settings.max_active_lanes})"


def has_room(hub: Hub) -> bool:
    return Traffic(hub).has_room()


def obstacle(hub: Hub, lane: Lane) -> Obstacle | None:
    """What keeps the gate closed whichever lanes are running."""
    if lane.plan_revision_id:
        revision = hub.db.need(Revision, lane.plan_revision_id)
        key = _key("revision", revision.id)
        if not revision.approved_at:
            return Obstacle("lane's plan revision is not approved", key)
        if (newest := hub.db.scalar(_NEWEST, {"plan_id": revision.plan_id})) != revision.revision:
            return Obstacle(
                f"lane's plan revision {revision.revision} is superseded by revision {newest}", key
            )
    # Only a message opens an approval.
    if lane.last_message_at and (approval_id := hub.db.scalar(_OPEN, {"lane_id": lane.lane_id})):
        return Obstacle("lane has a pending approval request", _key("approval", approval_id))
    needed = {lane_id: hub.db.get(Lane, lane_id) for lane_id in lane.depends_on}
    if missing := [lane_id for lane_id, found in needed.items() if not found]:
        return Obstacle(f"dependency not found: {', '.join(missing)}", _key("lane", missing[0]))
    if unfinished := [
        each.lane_id for each in needed.values() if each and each.status != LaneStatus.COMPLETED
    ]:
        return Obstacle(f"dependency not completed: {', '.join(unfinished)}", _key("lane", unfinished[0]))
    return None


def wake(hub: Hub, kind: Awaited, identifier: str) -> None:
    """Have the conductor look again at the lanes that it set aside until this changed."""
    hub.db.rows(_WAKE, {"awaited": _key(kind, identifier)})


def _key(kind: Awaited, identifier: str) -> str:
    # A dependency can be any text, and an index entry has a size limit. No real id is cut.
    return f"{kind}:{identifier[:200]}"
