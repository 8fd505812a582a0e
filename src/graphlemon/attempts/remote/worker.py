"""A worker: it takes activities from Temporal, and runs each as an errand for the hub."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from importlib.metadata import version
from typing import NamedTuple

from filelock import FileLock, Timeout
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum
from temporalio.worker import Worker as TemporalWorker

from graphlemon.attempts.local import LocalExecutor
from graphlemon.attempts.record import load
from graphlemon.attempts.remote import temporal
from graphlemon.attempts.remote.errand import Errand, Workplace
from graphlemon.attempts.remote.link import Link, Unwelcome
from graphlemon.attempts.remote.messages import ACTIVITY, Assignment, Badge, Claim, Over, Superseded
from graphlemon.attempts.remote.mirrors import Mirrors
from graphlemon.domain.errors import Conflict, Refusal, Unavailable
from graphlemon.home import Home
from graphlemon.settings import Settings, TemporalSettings

log = logging.getLogger(__name__)

# A cancellation comes back in the answer to a heartbeat, so these are sent far more often than is needed.
_BEAT = timedelta(seconds=0.5)
_TIME_TO_LEAVE = timedelta(seconds=30)


class _Running(NamedTuple):
    errand: Errand
    task: asyncio.Task[None]


class Worker:
    """An errand is an attempt's work here. A try is Temporal's lease on it, which may lapse first."""

    def __init__(self, workplace: Workplace, leaving: asyncio.Event) -> None:
        self._workplace = workplace
        self._leaving = leaving
        self._errands: dict[str, _Running] = {}
        self._tries: dict[str, asyncio.Task[None]] = {}
        self._unwelcome: Unwelcome | None = None

    async def run(self, client: Client, task_queue: str, ready: Callable[[], None]) -> None:
        """Until `leaving` is set. Its agents are then stopped, and their work so far goes to the hub."""
        saved = list(
            filter(None, (load(file, Assignment) for file in self._workplace.assignments.glob("*.json")))
        )
        await self._workplace.local.sweep({assignment.job.attempt_id for assignment in saved})
        for assignment in saved:
            self._begin(assignment)
        poller = TemporalWorker(
            client,
            task_queue=task_queue,
            activities=[self.attempt],
            max_concurrent_activities=self._workplace.badge.slots,
            # Each open poll of a frozen worker would swallow one try.
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1),
            max_heartbeat_throttle_interval=_BEAT,
            graceful_shutdown_timeout=_TIME_TO_LEAVE,
        )
        polling = asyncio.create_task(poller.run())
        polling.add_done_callback(lambda _: self._leaving.set())
        ready()
        await self._leaving.wait()
        shutdown = None if polling.done() else asyncio.create_task(poller.shutdown())
        for errand, _ in self._errands.values():
            errand.stop.set()
        if tasks := [task for _, task in self._errands.values()]:
            _, late = await asyncio.wait(tasks, timeout=_TIME_TO_LEAVE.total_seconds())
            for task in late:
                task.cancel()
        # With Temporal out of reach the SDK never finishes, and nothing is left that needs it.
        await asyncio.wait(filter(None, [polling, shutdown]), timeout=10)
        if self._unwelcome:
            raise self._unwelcome
        if polling.done() and (error := polling.exception()):
            raise Unavailable(f"Temporal ended this worker: {error.__cause__ or error}", code="NO_TEMPORAL")

    @activity.defn(name=ACTIVITY)
    async def attempt(self, attempt_id: str) -> None:
        if earlier := self._tries.get(attempt_id):
            earlier.cancel()  # Temporal gave up on that try. Its errand goes on under this one.
        this = self._tries[attempt_id] = asyncio.create_task(self._try(attempt_id, activity.info().attempt))
        cancelled = False
        while not this.done():
            activity.heartbeat()
            try:
                await asyncio.wait([this], timeout=_BEAT.total_seconds())
            except asyncio.CancelledError:
                why = activity.cancellation_details()
                if not why or why.worker_shutdown:
                    this.cancel()
                    break
                cancelled = why.cancel_requested
                # After a mere timeout the work is still good, unless the hub has given it to another.
                if attempt_id in self._errands:
                    self._errands[attempt_id].errand.check_in()
            if cancelled and attempt_id in self._errands:
                self._errands[attempt_id].errand.stop.set()
        if self._tries.get(attempt_id) is this:
            del self._tries[attempt_id]
        error = this.exception() if this.done() and not this.cancelled() else asyncio.CancelledError()
        if error and not isinstance(error, Over):
            # Only the kind of failure goes into Temporal's history.
            raise ApplicationError(type(error).__name__, category=ApplicationErrorCategory.BENIGN)

    async def _try(self, attempt_id: str, number: int) -> None:
        if self._leaving.is_set():
            raise Unavailable("This worker is leaving.")
        try:
            assignment = await self._workplace.link.claim(
                attempt_id, Claim(number=number, worker=self._workplace.badge)
            )
        except Exception as error:
            self._report(attempt_id, error)
            raise
        running = self._errands.get(attempt_id)
        if running and running.errand.job.token != assignment.job.token:
            # Another worker has had it in between, so the hub will dismiss this one.
            running.errand.check_in()
            await asyncio.wait([running.task])
            running = None
        await asyncio.shield(running.task if running else self._begin(assignment))

    def _begin(self, assignment: Assignment) -> asyncio.Task[None]:
        def ended(task: asyncio.Task[None]) -> None:
            del self._errands[attempt_id]
            if not task.cancelled():
                self._report(attempt_id, task.exception())

        attempt_id, errand = assignment.job.attempt_id, Errand(self._workplace, assignment)
        if self._leaving.is_set():
            errand.stop.set()
        log.info("Attempt %s: running its %s", attempt_id, assignment.job.work.kind.replace("_", " "))
        task = asyncio.create_task(errand.run())
        task.add_done_callback(ended)
        self._errands[attempt_id] = _Running(errand, task)
        return task

    def _report(self, attempt_id: str, error: BaseException | None) -> None:
        if not error:
            log.info("Attempt %s: delivered", attempt_id)
        elif isinstance(error, Unwelcome):
            self._unwelcome = error
            self._leaving.set()
        elif isinstance(error, Superseded | Over):
            log.info("Attempt %s: dropped. %s", attempt_id, error)
        else:
            log.warning("Attempt %s: %s", attempt_id, error)


@asynccontextmanager
async def _workplace(
    home: Home, settings: Settings, link: Link, name: str, slots: int
) -> AsyncIterator[Workplace]:
    home.create()
    async with AsyncExitStack() as stack:
        try:
            stack.enter_context(FileLock(home.lock, blocking=False, thread_local=False))
        except Timeout:
            raise Conflict(
                f"A hub or another worker is running on {home.root}. Give this one its own GRAPHLEMON_HOME.",
                code="HOME_IN_USE",
            ) from None
        local = LocalExecutor(home, settings)
        stack.push_async_callback(local.close)
        badge = Badge(name=name, slots=slots, home_id=hashlib.sha256(home.token().encode()).hexdigest()[:16])
        yield Workplace(home, badge, link, Mirrors(home, link), local, asyncio.Semaphore(slots))


async def work(
    home: Home, settings: Settings, link: Link, name: str, slots: int, leaving: asyncio.Event
) -> None:
    """Serve the hub until `leaving` is set."""
    try:
        async with _workplace(home, settings, link, name, slots) as workplace:
            where = await _temporal_of(link, settings.temporal)
            client = await temporal.connect(where, temporal.identity_of(workplace.badge), lazy=False)
            try:
                await temporal.pollers(client, where.task_queue)
            except temporal.FAILURES as error:
                raise temporal.fault(where, error) from None
            await Worker(workplace, leaving).run(
                client, where.task_queue, lambda: log.info("%s is working for %s", client.identity, link.url)
            )
    except Unwelcome as error:
        raise Refusal(str(error), code="UNAUTHORIZED") from None
    finally:
        with suppress(RuntimeError):
            await link.close()


async def _temporal_of(link: Link, own: TemporalSettings) -> TemporalSettings:
    """The hub's, but for what this worker's own settings say."""
    greeting = await link.greet()
    if greeting.version != version("graphlemon"):
        log.warning(
            "The hub runs graphlemon %s, and this worker %s.", greeting.version, version("graphlemon")
        )
    return TemporalSettings(**greeting.model_dump(exclude={"version"}) | own.model_dump(exclude_unset=True))
