"""Starts hand-written lanes, and the verification of their plans, as soon as the rows allow it.

A lane whose gate is closed for a reason of its own is set aside with what it waits on (`gate.wake`
brings it back), so no event makes this read lanes that cannot start.
"""

import asyncio
from collections.abc import Sequence
from functools import partial

import sqlalchemy as sql

from graphlemon.domain.states import LaneStatus
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import gate, records, running
from graphlemon.engine.verification import records as verification
from graphlemon.engine.verification import verifying
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.lanes import Lane, Revision

_BATCH = 20


def _oldest(status: LaneStatus) -> Prepared:
    startable = (Lane.waits_on.is_(None), Lane.status == status, Lane.task_id.is_(None))
    found = sql.select(Lane.lane_id).where(*startable).order_by(Lane.created_at, Lane.lane_id)
    return Prepared(found.limit(_BATCH).offset(sql.bindparam("passed")))


# A lane that a person has just answered goes before those that never ran.
_NEXT = [_oldest(LaneStatus.WAITING_APPROVAL), _oldest(LaneStatus.PENDING)]


def reconcile(hub: Hub, events: Sequence[Event] | None) -> None:
    """Act on what these events made possible; with None, on everything that the rows say."""
    if not hub.conducts:
        return
    if events is None:
        for lane in hub.db.all(
            Lane, Lane.status == LaneStatus.RUNNING, Lane.conducted.is_(True), Lane.task_id.is_(None)
        ):
            _run(hub, lane)
        for revision in hub.db.all(Revision, verification.BEING_VERIFIED):
            verifying.carry_on(hub, revision)
        _start_lanes(hub)
        verifying.begin_due(hub)
        return
    changes = [event for event in events if event.event_type in ("lane_changed", "plan_changed")]
    if any(map(_may_open_a_gate, events)):
        _start_lanes(hub)
    payloads = [event.payload for event in changes if not event.task_id]
    if plan_ids := {payload["plan_id"] for payload in payloads if "plan_id" in payload}:
        verifying.begin_due(hub, Revision.plan_id.in_(plan_ids))
    ended = [payload for payload in payloads if payload.get("status") in ("completed", "deleted")]
    if revision_ids := {payload.get("plan_revision_id") for payload in ended} - {None}:
        verifying.begin_due(hub, Revision.id.in_(revision_ids))


def _may_open_a_gate(event: Event) -> bool:
    if event.event_type == "lane_changed":
        return event.payload["status"] != LaneStatus.RUNNING or "waits_for_quota" in event.payload
    return event.event_type in ("plan_changed", "settings_changed")


def _start_lanes(hub: Hub) -> None:
    traffic = gate.Traffic(hub)
    for statement in _NEXT:
        passed = 0
        while traffic.has_room() and (batch := hub.db.scalars(statement, {"passed": passed})):
            started = []
            with hub.db.transaction():
                for lane in (hub.db.need(Lane, lane_id) for lane_id in batch):
                    if obstacle := gate.obstacle(hub, lane):
                        hub.db.update(Lane, lane.lane_id, waits_on=obstacle.waits_on)
                    elif records.job_name(lane.lane_id) in hub.background or traffic.clashes(lane):
                        passed += 1
                    else:
                        started.append(records.let_through(hub, lane))
                        traffic.add(started[-1])
                        if not traffic.has_room():
                            break
            for lane in started:
                _run(hub, lane)
            if len(batch) < _BATCH:
                break


def _run(hub: Hub, lane: Lane) -> None:
    def ended(job: asyncio.Task[None]) -> None:
        # Its own retry, or an answer that came early, had to wait for this job to be over.
        if (
            not job.cancelled()
            and (now := hub.db.get(Lane, lane.lane_id))
            and now.status in records.STARTABLE
        ):
            _start_lanes(hub)

    job = hub.background.start(records.job_name(lane.lane_id), partial(running.run, hub, lane))
    job.add_done_callback(ended)
