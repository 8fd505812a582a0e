"""The wait before a call: for the provider's quota, then for room in the budgets."""

from graphlemon.domain import backoff
from graphlemon.domain.budgets import Reservation
from graphlemon.domain.jobs import Call
from graphlemon.domain.states import BlockedReason, NodeStatus
from graphlemon.engine import budgets, quota
from graphlemon.engine.graphs import nodes
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import events, gate
from graphlemon.engine.owner import Halt, Owner
from graphlemon.store.tables.lanes import Lane
from graphlemon.store.tables.limits import QuotaWait
from graphlemon.store.tables.tasks import Node, Task


async def admit(hub: Hub, owner: Owner, call: Call) -> Reservation:
    """Returns the moment the call may start. The caller must start it without awaiting anything first."""
    while True:
        if wait := quota.standing(hub, call.agent):
            _park(hub, owner, wait)
            await hub.next_commit(wait.wake_at)
        elif _unpark(hub, owner) and (reservation := budgets.reserve(hub, owner.task_id, call)):
            return reservation
        else:
            await hub.next_commit()


def _park(hub: Hub, owner: Owner, wait: QuotaWait) -> None:
    busy = wait.limit_type == backoff.OVERLOADED
    cause = (
        f"{wait.provider} is overloaded or out of reach"
        if busy
        else f"{wait.provider}'s {wait.limit_type} limit"
    )
    if quota.has_run_out(hub, wait):
        raise Halt(
            BlockedReason.USAGE_LIMIT_WAIT_TIMEOUT,
            f"The wait that began at {wait.started_at:%Y-%m-%d %H:%M} UTC has lasted too long ({cause}). "
            "All work so far is kept. Look at the account, then resume.",
        )
    lane = hub.db.get(Lane, owner.lane_id)
    if lane and not lane.waits_for_quota:
        _mark_lane(hub, lane, waits=True)
    node = hub.db.get(Node, owner.node_exec_id)
    if node and node.status == NodeStatus.RUNNING:
        limit_type = None if busy else wait.limit_type
        with hub.db.transaction():
            nodes.move(
                hub,
                node,
                NodeStatus.WAITING_FOR_QUOTA,
                owner.project_id,
                quota_wait_started_at=wait.started_at,
                quota_limit_type=limit_type,
                detail=f"Waiting: {cause}.",
            )
            payload = {
                "provider": wait.provider,
                "quota_limit_type": limit_type,
                "wake_at": wait.wake_at.isoformat(),
            }
            nodes.emit(hub, "quota_wait_started", payload, node, owner.project_id)


def _unpark(hub: Hub, owner: Owner) -> bool:
    """Waiting gave up the goal's slot and the lane's, so going on needs them back."""
    node = hub.db.get(Node, owner.node_exec_id) if owner.node_exec_id else None
    lane = hub.db.get(Lane, owner.lane_id) if owner.lane_id else None
    parked = node is not None and node.status == NodeStatus.WAITING_FOR_QUOTA
    if parked and not hub.db.need(Task, owner.task_id).holds_slot:
        return False
    if lane and lane.waits_for_quota:
        if not gate.has_room(hub):
            return False
        _mark_lane(hub, lane, waits=False)
    if node and parked:
        nodes.move(
            hub, node, NodeStatus.RUNNING, owner.project_id, quota_wait_started_at=None, quota_limit_type=None
        )
    return True


def _mark_lane(hub: Hub, lane: Lane, *, waits: bool) -> None:
    with hub.db.transaction():
        events.lane_changed(hub, hub.db.put(Lane, lane.lane_id, waits_for_quota=waits))
