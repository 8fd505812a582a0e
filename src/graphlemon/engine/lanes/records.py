"""The one door for every change to a lane's row."""

from typing import Any

import sqlalchemy as sql

from graphlemon.domain.errors import Conflict
from graphlemon.domain.ids import new_id
from graphlemon.domain.states import LANE_ENDED, LANE_MOVES, LaneStatus, check_move
from graphlemon.engine import attempts
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, claims, events, gate
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.lanes import Approval, Lane, Message

STARTABLE = (LaneStatus.PENDING, LaneStatus.WAITING_APPROVAL)
_CLOSE_APPROVAL = Prepared(
    sql.update(Approval).where(Approval.lane_id == sql.bindparam("asker"), approvals.IS_OPEN)
)


def find(hub: Hub, lane_id: str) -> Lane:
    return hub.db.need(Lane, lane_id, "lane not found")


def hand_written(hub: Hub, lane_id: str) -> Lane:
    lane = find(hub, lane_id)
    if lane.task_id:
        raise Conflict("lane belongs to a goal; steer it through its task", task_id=lane.task_id)
    return lane


def add(hub: Hub, **columns: Any) -> Lane:
    now = hub.clock.now()
    with hub.db.transaction():
        lane = hub.db.insert(
            Lane, **{"status": LaneStatus.PENDING, "created_at": now, "updated_at": now, **columns}
        )
        if lane.status not in LANE_ENDED:
            claims.hold(hub, lane)
        events.lane_changed(hub, lane)
        return lane


def change(hub: Hub, lane: Lane, **columns: Any) -> Lane:
    """Set columns, provided that the lane has not moved on since it was read."""
    with hub.db.transaction():
        expect = {"status": lane.status, "run_key": lane.run_key}
        changed = hub.db.update(Lane, lane.lane_id, expect, **{"updated_at": hub.clock.now(), **columns})
        if not changed:
            raise Conflict(f"lane {lane.lane_id} has changed meanwhile", code="INVALID_STATE")
        events.lane_changed(hub, changed)
        return changed


def move(hub: Hub, lane: Lane, to: LaneStatus, **columns: Any) -> Lane:
    check_move(LANE_MOVES, f"Lane {lane.lane_id}", lane.status, to)
    with hub.db.transaction():
        moved = change(hub, lane, **{"status": to, "waits_for_quota": False, "waits_on": None, **columns})
        if to in LANE_ENDED:
            claims.release(hub, lane)
        if to in LANE_ENDED and lane.status == LaneStatus.WAITING_APPROVAL:
            # Nobody owes an answer to a lane that has ended.
            hub.db.rows(_CLOSE_APPROVAL, {"asker": lane.lane_id, "resolved_at": hub.clock.now()})
        if lane.status in LANE_ENDED and to not in LANE_ENDED:
            claims.hold(hub, moved)
        if to == LaneStatus.COMPLETED:
            gate.wake(hub, "lane", lane.lane_id)
        return moved


def start(hub: Hub, lane_id: str, *, conducted: bool = True) -> Lane:
    with hub.db.transaction():
        lane = find(hub, lane_id)
        if lane.status not in STARTABLE:
            raise Conflict(f"cannot start lane with status '{lane.status}'")
        if reason := gate.closed_because(hub, lane):
            raise Conflict("gate closed", reason=reason)
        return let_through(hub, lane, conducted=conducted)


def let_through(hub: Hub, lane: Lane, *, conducted: bool = True) -> Lane:
    """Start a lane whose gate was found open in this transaction."""
    fresh = {"run_key": new_id(), "run_base": None, "started_at": hub.clock.now()}
    return move(hub, lane, LaneStatus.RUNNING, conducted=conducted, **fresh)


def post(
    hub: Hub,
    lane_id: str,
    message_type: str,
    question: str | None = None,
    answer: str | None = None,
    evidence_refs: Any = None,
) -> Message:
    with hub.db.transaction():
        lane = find(hub, lane_id)
        asks = message_type == "APPROVAL_REQUEST"
        if asks and lane.status in LANE_ENDED:
            raise Conflict(f"cannot request approval for lane with status '{lane.status}'")
        message = hub.db.insert(
            Message,
            lane_id=lane_id,
            message_type=message_type,
            question=question,
            answer=answer,
            evidence_refs=evidence_refs,
            created_at=hub.clock.now(),
        )
        latest = {"last_message_at": message.created_at, "last_message_type": message_type}
        if asks:
            approvals.request(hub, lane_id, question)
        if asks and lane.status != LaneStatus.WAITING_APPROVAL:
            move(hub, lane, LaneStatus.WAITING_APPROVAL, **latest)
        else:
            change(hub, lane, **latest)
        return message


def messages(hub: Hub, lane_id: str, message_type: str, limit: int | None = None) -> list[Message]:
    """Newest first."""
    return hub.db.all(
        Message,
        Message.lane_id == lane_id,
        Message.message_type == message_type,
        order=Message.id.desc(),
        limit=limit,
    )


def job_name(lane_id: str) -> str:
    return f"lane:{lane_id}"


def is_live(hub: Hub, lane: Lane) -> bool:
    """Whether this hub is working on the lane now, whatever its status says."""
    return job_name(lane.lane_id) in hub.background or attempts.is_live(hub, Attempt.lane_id == lane.lane_id)
