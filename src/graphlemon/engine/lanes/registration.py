"""Registering a hand-written lane, moving it to another revision, and deleting it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.states import LaneStatus
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import claims, events, gate, records
from graphlemon.engine.lanes.folders import Location, locate
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.lanes import Lane, Plan, Revision

_NAMING = Prepared(
    sql.select(Lane.lane_id)
    .where(Lane.status.in_([each for each in LaneStatus if each != LaneStatus.COMPLETED]))
    .where(sql.cast(Lane.depends_on, sql.Text).contains(sql.bindparam("name")))
    .limit(1)
)


@dataclass(frozen=True)
class NewLane:
    lane_id: str
    original_brief: str
    owned_paths: list[str]
    lane_type: str = "write"
    model: str = "balanced"
    depends_on: list[str] = field(default_factory=list)
    plan_revision_id: str | None = None


def invalid(name: str, **extra: Any) -> Refusal:
    return Refusal(f"invalid {name}", field=name, **extra)


async def register(hub: Hub, new: NewLane, worktree_path: str, **columns: Any) -> Lane:
    location = await locate(Path(worktree_path))
    with hub.db.transaction():
        check(hub, new, location)
        lane = records.add(hub, **vars(new), **location._asdict(), worktree_path=worktree_path, **columns)
        if obstacle := gate.obstacle(hub, lane):
            return hub.db.put(Lane, lane.lane_id, waits_on=obstacle.waits_on)
        return lane


def check(hub: Hub, new: NewLane, location: Location) -> None:
    if new.plan_revision_id is not None:
        _check_revision(hub, new.plan_revision_id)
    if holder := claims.holder(hub, location.repo, claims.rooted(location.subfolder, new.owned_paths)):
        raise Conflict("owned_paths conflict", conflicting_lane_id=holder)
    if hub.db.get(Lane, new.lane_id):
        raise Conflict("lane already exists")
    if cycle := _cycle(hub, new):
        raise invalid("depends_on", reason=f"these lanes would wait for each other: {' -> '.join(cycle)}")


def rebind(hub: Hub, lane_id: str, revision_id: str) -> Lane:
    """A completed lane takes its work along to the new revision's candidate."""
    with hub.db.transaction():
        _check_revision(hub, revision_id)
        lane = records.hand_written(hub, lane_id)
        if lane.status == LaneStatus.RUNNING:
            raise Conflict("cannot move a running lane")
        if lane.plan_revision_id:
            events.revision_changed(hub, lane.plan_revision_id)
        return records.change(hub, lane, plan_revision_id=revision_id, waits_on=None)


def delete(hub: Hub, lane_id: str) -> None:
    with hub.db.transaction():
        lane = records.hand_written(hub, lane_id)
        if lane.status == LaneStatus.RUNNING or records.is_live(hub, lane):
            raise Conflict("cannot delete a running lane")
        hub.db.delete(Lane, Lane.lane_id == lane_id)
        events.lane_changed(hub, lane, "deleted")


def _check_revision(hub: Hub, revision_id: str) -> None:
    if not (revision := hub.db.get(Revision, revision_id)):
        raise invalid("plan_revision_id")
    if hub.db.need(Plan, revision.plan_id).task_id:
        raise invalid("plan_revision_id", reason="that revision belongs to a goal")


def _cycle(hub: Hub, new: NewLane) -> list[str]:
    """A chain of dependencies from the new lane back to itself. Any new cycle must pass through it."""
    if new.lane_id not in new.depends_on and not (new.depends_on and _is_awaited(hub, new.lane_id)):
        return []
    needed_by = dict.fromkeys(new.depends_on, new.lane_id)
    unseen = list(needed_by)
    while unseen and new.lane_id not in needed_by:
        if (lane := hub.db.get(Lane, unseen.pop())) and lane.status != LaneStatus.COMPLETED:
            unseen += (fresh := [each for each in lane.depends_on if each not in needed_by])
            needed_by |= dict.fromkeys(fresh, lane.lane_id)
    if new.lane_id not in needed_by:
        return []
    chain = [new.lane_id, needed_by[new.lane_id]]
    while chain[-1] != new.lane_id:
        chain.append(needed_by[chain[-1]])
    return chain[::-1]


def _is_awaited(hub: Hub, lane_id: str) -> bool:
    """Lanes mostly come after those that they need, and then no chain need be followed."""
    return bool(hub.db.scalar(_NAMING, {"name": json.dumps(lane_id)}))
