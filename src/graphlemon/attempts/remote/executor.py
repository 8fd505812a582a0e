"""Runs jobs on workers. Each attempt is one Temporal activity, which holds the attempt's id and no more."""

import asyncio
import logging
import re
import socket
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from temporalio.client import ActivityFailureError, Client
from temporalio.common import ActivityIDConflictPolicy, ActivityIDReusePolicy, RetryPolicy
from temporalio.exceptions import ActivityAlreadyStartedError

from graphlemon.attempts.local import LocalExecutor
from graphlemon.attempts.record import Record, load, open_marks
from graphlemon.attempts.remote import temporal
from graphlemon.attempts.remote.desk import Desk
from graphlemon.attempts.remote.messages import ACTIVITY
from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.jobs import Job, Place, Result
from graphlemon.domain.outcomes import EnvironmentFault, Interrupted, Outcome
from graphlemon.home import Home
from graphlemon.repo.contents import SUBMODULE
from graphlemon.repo.git import GitError, threaded
from graphlemon.repo.repository import Repo, find
from graphlemon.settings import Settings

log = logging.getLogger(__name__)

# A try fails only when its worker is lost, which is no reason to keep the next one waiting.
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.5), backoff_coefficient=1)
_NO_LIMIT = timedelta(days=30)  # Temporal wants one. The worker holds the job to the real ones.
_SECONDS_TO_STOP = 30  # For a worker to end the agent and send its tree.
_SECONDS_UNCLAIMED = 10  # After these, an attempt's log says that it waits.
_SEEN_WITHIN = timedelta(seconds=75)  # An idle worker's poll lasts a minute.
_FILTER = re.compile(rb"^[^#\n]*\sfilter=", re.MULTILINE)


class _Following(NamedTuple):
    result: asyncio.Task[Result]
    stop: asyncio.Event


class TemporalExecutor:
    def __init__(self, home: Home, settings: Settings, client: Client) -> None:
        self.home = home
        self.settings = settings.temporal
        self.desk = Desk(home, settings)
        self._client = client
        self._local = LocalExecutor(home, settings)
        self._under_way: dict[str, _Following] = {}

    @classmethod
    async def open(cls, home: Home, settings: Settings) -> "TemporalExecutor":
        client = await temporal.connect(settings.temporal, f"hub on {socket.gethostname()}", lazy=True)
        return cls(home, settings, client)

    async def run(self, job: Job) -> Result:
        record = Record(self.home, job.attempt_id)
        if saved := load(record.job, Job):
            if saved.token != job.token:
                raise Conflict(f"Attempt {job.attempt_id} belongs to another token.", code="STALE_ATTEMPT")
        elif await _can_travel(job.place):
            try:
                self.desk.open(job)
            except OSError as error:
                return Result(outcome=EnvironmentFault(detail=f"The attempt could not be recorded: {error}"))
        if not self.desk.holder(job.attempt_id):
            return await self._local.run(job)
        return await asyncio.shield(self._follow(job.attempt_id, starts=True).result)

    async def recover(self, attempt_id: str) -> Result:
        if not self.desk.holder(attempt_id):
            return await self._local.recover(attempt_id)
        return await asyncio.shield(self._follow(attempt_id, starts=False).result)

    async def stop(self, attempt_id: str) -> None:
        if not self.desk.holder(attempt_id):
            return await self._local.stop(attempt_id)
        with suppress(OSError):
            Record(self.home, attempt_id).stop_request.touch()
        following = self._follow(attempt_id, starts=False)
        following.stop.set()
        await asyncio.shield(following.result)
        return None

    async def sweep(self, live: set[str]) -> None:
        for mark in open_marks(self.home).glob("*"):
            if mark.name not in live and mark.name not in self._under_way and self.desk.holder(mark.name):
                await self.desk.conclude(mark.name, Interrupted())  # Its worker is refused, and ends it.
        await self._local.sweep(live | set(self._under_way))

    async def close(self) -> None:
        if tasks := [each.result for each in self._under_way.values()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self._local.close()

    def placed(self) -> dict[str, list[str]]:
        """The attempts that each worker has, by its name."""
        placed: dict[str, list[str]] = {}
        for attempt_id in self._under_way:
            if (holder := self.desk.holder(attempt_id)) and holder.worker:
                placed.setdefault(holder.worker.name, []).append(attempt_id)
        return placed

    async def sightings(self) -> list[temporal.Sighting]:
        """The workers that Temporal has heard from lately, each with the last time that it did."""
        try:
            seen = await temporal.pollers(self._client, self.settings.task_queue)
            busy = [temporal.runner_of(self._client, attempts[0]) for attempts in self.placed().values()]
            seen += filter(None, await asyncio.gather(*busy))
        except temporal.FAILURES as error:
            raise temporal.fault(self.settings, error) from None
        newest = {each.name: each for each in sorted(seen, key=lambda each: (each.name, each.at))}
        return [each for each in newest.values() if datetime.now(UTC) - each.at < _SEEN_WITHIN]

    def _follow(self, attempt_id: str, *, starts: bool) -> _Following:
        """One watcher for each attempt, however many ask. Only with `starts` may it start the activity."""
        if attempt_id not in self._under_way:
            stop = asyncio.Event()
            if Record(self.home, attempt_id).stop_request.exists():
                stop.set()
            task = asyncio.create_task(self._see_through(attempt_id, stop, starts))
            self._under_way[attempt_id] = _Following(task, stop)
            task.add_done_callback(lambda _: self._under_way.pop(attempt_id))
        return self._under_way[attempt_id]

    async def _see_through(self, attempt_id: str, stop: asyncio.Event, starts: bool) -> Result:
        outcome: Outcome = Interrupted()
        ending = self.desk.ending(attempt_id)
        if not Record(self.home, attempt_id).has_ended():
            # The result comes over HTTP. Temporal is watched only to learn that none will come.
            closed = asyncio.create_task(self._activity(attempt_id, starts))
            waits = [
                closed,
                asyncio.create_task(ending.wait()),
                asyncio.create_task(self._stop(attempt_id, stop)),
            ]
            notice = asyncio.get_running_loop().call_later(
                _SECONDS_UNCLAIMED, self._say_unclaimed, attempt_id
            )
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                outcome = closed.result() if closed.done() else outcome
            finally:
                notice.cancel()
                for wait in waits:
                    wait.cancel()
        return await self.desk.conclude(attempt_id, outcome)

    async def _activity(self, attempt_id: str, starts: bool) -> Outcome:
        """Returns when the activity is over, through any outage, with the outcome for want of a better."""
        told = False
        while True:
            try:
                if starts:
                    await self._start(attempt_id)
                    starts = False
                with suppress(ActivityFailureError):
                    await self._client.get_activity_handle(attempt_id).result()
                return Interrupted()
            except temporal.FAILURES as error:
                if temporal.is_missing(error) and not starts:
                    return Interrupted()  # It never started, or Temporal has lost its own store.
                fault = temporal.fault(self.settings, error)
                if not fault.retryable:
                    return EnvironmentFault(detail=fault.message)
                if not told:
                    log.warning("Attempt %s waits: %s", attempt_id, fault.message)
                    if not self._is_claimed(attempt_id):
                        self.desk.note(attempt_id, f"Waiting. {fault.message}")
                told = True
            await asyncio.sleep(1)

    async def _start(self, attempt_id: str) -> None:
        with suppress(ActivityAlreadyStartedError):
            await self._client.start_activity(
                ACTIVITY,
                attempt_id,
                id=attempt_id,
                task_queue=self.settings.task_queue,
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=timedelta(seconds=self.settings.heartbeat_seconds),
                retry_policy=_RETRIES,
                id_reuse_policy=ActivityIDReusePolicy.REJECT_DUPLICATE,
                id_conflict_policy=ActivityIDConflictPolicy.USE_EXISTING,
            )

    async def _stop(self, attempt_id: str, asked: asyncio.Event) -> None:
        """Cancel the activity when asked, and return once its worker has had its time to answer."""
        await asked.wait()
        handle, claimed = self._client.get_activity_handle(attempt_id), self._is_claimed(attempt_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.heartbeat_seconds + _SECONDS_TO_STOP if claimed else 1):
                while True:
                    with suppress(*temporal.FAILURES):
                        await handle.cancel()
                        break
                    await asyncio.sleep(1)
                if claimed:
                    await asyncio.Future()  # Until the timeout, or until the result cancels this.

    def _say_unclaimed(self, attempt_id: str) -> None:
        if not self._is_claimed(attempt_id):
            self.desk.note(
                attempt_id, "Waiting for a worker with a free slot. `graphlemon workers` lists them."
            )

    def _is_claimed(self, attempt_id: str) -> bool:
        return bool((holder := self.desk.holder(attempt_id)) and holder.worker)


@threaded
def _can_travel(place: Place) -> bool:
    """A folder of the user's own is here alone, and so are the contents of submodules and of Git LFS."""
    if place.folder or not place.repo or not place.commit:
        return False
    try:
        return _is_self_contained(find(place.repo), place.commit)
    except (Refusal, GitError, OSError):
        return False  # The local executor meets the same fault, and reports it.


def _is_self_contained(repo: Repo, commit: str) -> bool:
    landmarks = repo.objects.landmarks(repo.objects.commit(commit).tree).values()
    # Any filter, as git-crypt's too, is set up in the hub's git config alone.
    return not any(each.mode == SUBMODULE or _FILTER.search(repo.objects.read(each.id)) for each in landmarks)
