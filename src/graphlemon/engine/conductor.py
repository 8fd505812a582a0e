"""The conductor: it reads rows, looks at reality, and acts. Between commits and wake times it sleeps."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime, time, timedelta

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from graphlemon.domain.states import TASK_ACTIVE, BlockedReason, NodeStatus
from graphlemon.engine import alerts, attempts, delivery, housekeeping, quota
from graphlemon.engine.graphs.runner import Progress
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import dispatch
from graphlemon.engine.owner import halt_for
from graphlemon.engine.tasks import slots, stages, steering
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.tasks import Node, Task

log = logging.getLogger(__name__)

_MOVES_A_TASK = {"task_status_changed", "task_changed", "run_status_changed", "node_status_changed"}
_FREES_A_SLOT = {"task_status_changed", "task_changed", "settings_changed", "quota_wait_ended"}
_OVER_BUDGET = Prepared(
    select(Node.task_id).where(
        Node.status == NodeStatus.BLOCKED, Node.blocked_reason == BlockedReason.BUDGET_EXCEEDED
    )
)
_AFTER_A_FAULT = timedelta(seconds=5)


@asynccontextmanager
async def conducting(hub: Hub) -> AsyncIterator[None]:
    """On the way out the agents are stopped, to be resumed next time; or left to the hub that takes over."""
    delivery.check(hub.settings.notify)
    await hub.executor.sweep({attempt.attempt_id for attempt in attempts.running(hub)})
    conductor = Conductor(hub)
    hub.db.subscribers.append(conductor.hear)
    hub.background.on_failure = conductor.recover
    hub.background.start("conductor", conductor.run)
    hub.background.start("alerts", lambda: alerts.run(hub))
    hub.background.start("housekeeping", lambda: housekeeping.run(hub))
    try:
        yield
    finally:
        hub.db.subscribers.remove(conductor.hear)
        hub.caught_up.set()
        hub.background.on_failure = lambda _: None
        await hub.background.close(sparing=attempts.PREFIX)
        if not hub.handing_over:
            await attempts.stop(hub)


class Conductor:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._heard: list[Event] = []
        self._woken = asyncio.Event()
        self._starved: set[str] = set()
        self._wake_at: datetime | None = None
        self._after_fault: datetime | None = None
        self._timer: asyncio.Task[None] | None = None
        self._look_at_everything = True

    def hear(self, events: Sequence[Event]) -> None:
        self._heard += events
        self._hub.caught_up.clear()
        self._woken.set()

    def recover(self, _: BaseException) -> None:
        """Something could not be recorded, as on a full disk. Nothing is lost by looking again later."""
        self._after_fault = self._after_fault or self._hub.clock.now() + _AFTER_A_FAULT
        self._wake(min(self._after_fault, self._wake_at or self._after_fault))

    async def run(self) -> None:
        try:
            while True:
                self._woken.clear()
                events, self._heard = self._heard, []
                everything, self._look_at_everything = self._look_at_everything, False
                try:
                    self._reconcile(None if everything else events)
                except Exception as error:
                    log.exception("The conductor could not act")
                    self.recover(error)
                if not self._heard:
                    self._hub.caught_up.set()
                await asyncio.sleep(0)
                await self._woken.wait()
        finally:
            self._wake(None)

    def _reconcile(self, events: Sequence[Event] | None) -> None:
        hub = self._hub
        kinds = {event.event_type for event in events or ()}

        def tasks_of(*event_types: str) -> set[str]:
            return {
                event.task_id for event in events or () if event.task_id and event.event_type in event_types
            }

        if events is None:
            for attempt in attempts.running(hub):
                attempts.adopt(hub, attempt)
            for task_id in set(hub.db.scalars(select(Node.task_id).where(Node.status == NodeStatus.BLOCKED))):
                self._guarded(task_id, lambda task: steering.release(hub, task.task_id))
        else:
            for task_id in tasks_of("lane_changed", "plan_changed"):
                self._guarded(task_id, lambda task: steering.release(hub, task.task_id, budget=False))
            if "budget_updated" in kinds:
                for task_id in set(hub.db.scalars(_OVER_BUDGET)):
                    self._guarded(task_id, lambda task: steering.release(hub, task.task_id))

        moved = set(slots.holders(hub)) if events is None else tasks_of(*_MOVES_A_TASK)
        if kinds & {"lane_changed", "settings_changed"}:
            moved |= self._starved
        for task_id in sorted(moved):
            self._guarded(task_id, self._advance)
        if events is None or kinds & _FREES_A_SLOT:
            slots.grant(hub)
        dispatch.reconcile(hub, events)
        if events is None or kinds & {"quota_changed", "quota_wait_started", "task_status_changed"}:
            self._wake(self._next_wake())

    def _advance(self, task: Task) -> None:
        self._starved.discard(task.task_id)
        if task.holds_slot and stages.advance(self._hub, task) is Progress.STARVED:
            self._starved.add(task.task_id)

    def _guarded(self, task_id: str, act: Callable[[Task], None]) -> None:
        """A task that cannot be read or moved blocks alone."""
        try:
            act(self._hub.db.need(Task, task_id))
        except OperationalError:
            raise
        except Exception as error:
            log.exception("Task %s could not be moved on", task_id)
            halt = halt_for(error)
            if (task := self._hub.db.need(Task, task_id)).status in TASK_ACTIVE:
                stages.block(self._hub, task, halt.reason, halt.detail)

    def _next_wake(self) -> datetime | None:
        times = [self._after_fault, quota.next_wake(self._hub)]
        if self._hub.db.scalar(_OVER_BUDGET):
            # A daily budget starts afresh at midnight.
            now = self._hub.clock.now()
            times.append(datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo))
        return min(filter(None, times), default=None)

    def _wake(self, moment: datetime | None) -> None:
        async def ring(at: datetime) -> None:
            await self._hub.clock.sleep_until(at)
            self._wake_at, self._after_fault, self._look_at_everything = None, None, True
            self._woken.set()

        if moment != self._wake_at:
            if self._timer:
                self._timer.cancel()
            self._wake_at, self._timer = moment, asyncio.create_task(ring(moment)) if moment else None
