"""One attempt on a worker: fetch its tree, run it as the hub itself would, and send back what comes of it."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from graphlemon.attempts import logs
from graphlemon.attempts.events import on_change, wait
from graphlemon.attempts.local import LocalExecutor
from graphlemon.attempts.record import Record, load, save
from graphlemon.attempts.remote.link import Link, Unwelcome
from graphlemon.attempts.remote.messages import (
    LOG_CHUNK,
    Assignment,
    Badge,
    LogPart,
    Over,
    Superseded,
    log_of,
)
from graphlemon.attempts.remote.mirrors import Mirrors
from graphlemon.domain.errors import Refusal
from graphlemon.domain.jobs import Call, Job, Result, Work, snapshot_ref
from graphlemon.domain.outcomes import CreditExhausted, EnvironmentFault, Interrupted, LoginFailed
from graphlemon.home import Home
from graphlemon.repo import bundles
from graphlemon.repo.git import GitError

log = logging.getLogger(__name__)

_DISMISSED = (Superseded, Over, Unwelcome)
_EXPECTED = (Refusal, GitError, OSError)  # Anything else is a bug of ours, and is logged with its traceback.
_CHECK_IN_SECONDS = 5  # An agent that prints nothing must still end soon after it is no longer wanted.
_LOG_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Workplace:
    """What the errands of one worker share."""

    home: Home
    badge: Badge
    link: Link
    mirrors: Mirrors
    local: LocalExecutor
    slots: asyncio.Semaphore  # Temporal's own count leaves out the errands from before a restart.

    @property
    def assignments(self) -> Path:
        """Holds each assignment until the hub has its result."""
        return self.home.root / "assignments"


class Errand:
    def __init__(self, workplace: Workplace, assignment: Assignment) -> None:
        self.job = assignment.job
        self.stop = asyncio.Event()
        self._workplace = workplace
        self._assignment = assignment
        self._record = Record(workplace.home, self.job.attempt_id)
        self._file = workplace.assignments / f"{self._record.id}.json"
        self._sent: dict[LogPart, int] = dict.fromkeys(get_args(LogPart), 0)
        self._wake = asyncio.Event()

    def check_in(self) -> None:
        """Ask the hub now whether this is still wanted."""
        self._wake.set()

    async def run(self) -> None:
        """Cancelling this leaves the process and the assignment, for this worker's next start."""
        try:
            await self._deliver(await self._work())
        except _DISMISSED:
            await self._forget()
            raise
        await self._forget()

    async def _work(self) -> Result:
        try:
            if (earlier := load(self._record.job, Job)) and earlier.token != self.job.token:
                await self._forget()
            if self._file.exists():
                await self._send_logs(even_nothing=True)
            self._file.parent.mkdir(exist_ok=True)
            save(self._file, self._assignment)
            async with self._workplace.slots, self._workplace.mirrors.place(self._assignment) as place:
                if self.stop.is_set() and not self._record.job.exists():
                    return Result(outcome=Interrupted())
                work = self._own_conversation(self.job.work)
                return await self._watch(self.job.model_copy(update={"place": place, "work": work}))
        except _DISMISSED:
            raise
        except Exception as error:
            # Temporal would try again for ever, so a person must hear of it.
            log.warning(
                "Attempt %s failed: %s", self._record.id, error, exc_info=not isinstance(error, _EXPECTED)
            )
            await self._workplace.local.stop(self._record.id)
            return Result(outcome=EnvironmentFault(detail=str(error) or type(error).__name__))

    async def _watch(self, job: Job) -> Result:
        async def stop_when_asked() -> None:
            await self.stop.wait()
            await self._workplace.local.stop(job.attempt_id)

        self._record.open()
        running = asyncio.create_task(self._workplace.local.run(job))
        running.add_done_callback(lambda _: self._wake.set())
        stopper = asyncio.create_task(stop_when_asked())
        try:
            with on_change([self._record.setup_log, self._record.log], self._wake):
                while not running.done():
                    await wait(self._wake, _CHECK_IN_SECONDS)
                    await asyncio.wait([running], timeout=_LOG_PAUSE_SECONDS)
                    await self._send_logs(even_nothing=not running.done())
            await self._send_logs()
            return running.result()
        finally:
            stopper.cancel()
            running.cancel()

    async def _send_logs(self, *, even_nothing: bool = False) -> None:
        """They are masked here, where the secrets are known."""
        for part in self._sent:
            path = log_of(self._record, part)
            end = path.stat().st_size if path.exists() else 0
            while (offset := self._sent[part]) < end:
                data = logs.read_part(self._record, path, offset, min(LOG_CHUNK, end - offset))
                self._sent[part] = await self._workplace.link.append(self.job, part, offset, data)
                even_nothing = False
        if even_nothing:
            await self._workplace.link.append(self.job, "work", 0, b"")

    async def _deliver(self, result: Result) -> None:
        try:
            pack, start = b"", self.job.place.commit or ""
            if result.snapshot and result.snapshot != start:
                repo = await self._workplace.mirrors.repo_of(self._assignment)
                pack = await bundles.pack(repo, result.snapshot, [start])
            await self._workplace.link.finish(self.job, self._signed(result), pack)
        except _DISMISSED:
            raise
        except _EXPECTED as error:
            kept = ""
            if result.snapshot:
                repo = await self._workplace.mirrors.repo_of(self._assignment)
                await repo.keep(ref := f"refs/undelivered/{self._record.id}", result.snapshot)
                kept = f" Its files are at {ref} in {repo.path}."
            fault = EnvironmentFault(detail=f"The attempt's work could not be sent: {error}{kept}")
            unsent = result.model_copy(update={"outcome": fault, "snapshot": None, "session": None})
            await self._insist(self._signed(unsent))

    async def _insist(self, result: Result) -> None:
        """Giving up would have Temporal run the agent again, at a cost, for a hub that cannot take it."""
        while True:
            try:
                return await self._workplace.link.finish(self.job, result)
            except _DISMISSED:
                raise
            except Refusal as error:
                log.warning("Attempt %s: %s", self._record.id, error)
            await asyncio.sleep(_CHECK_IN_SECONDS)

    def _own_conversation(self, work: Work) -> Work:
        """One that another host holds cannot be resumed here. The prompt is complete without it."""
        if not isinstance(work, Call) or not (session := work.session):
            return work
        home_id, _, worktree = session.worktree.partition(":")
        own = (
            session.model_copy(update={"worktree": worktree})
            if home_id == self._workplace.badge.home_id
            else None
        )
        return work.model_copy(update={"session": own})

    def _signed(self, result: Result) -> Result:
        """Whatever is true of this host alone says which host that is."""
        badge, outcome, session = self._workplace.badge, result.outcome, result.session
        if isinstance(outcome, EnvironmentFault | LoginFailed | CreditExhausted):
            outcome = outcome.model_copy(update={"detail": f"On worker {badge.name}: {outcome.detail}"})
        if session:
            session = session.model_copy(update={"worktree": f"{badge.home_id}:{session.worktree}"})
        worktree = result.worktree and f"{badge.name}:{result.worktree}"
        return result.model_copy(update={"outcome": outcome, "session": session, "worktree": worktree})

    async def _forget(self) -> None:
        """End it, and delete it. Prompts, logs and snapshots are the hub's to keep, under its retention."""
        with suppress(*_EXPECTED):
            await self._workplace.local.stop(self._record.id)
            if isinstance(self.job.work, Call) and self.job.work.writes:
                repo = await self._workplace.mirrors.repo_of(self._assignment)
                await repo.drop_refs(snapshot_ref(self._record.id))
            await asyncio.to_thread(logs.purge, self._workplace.home, self._record.id)
        self._file.unlink(missing_ok=True)
