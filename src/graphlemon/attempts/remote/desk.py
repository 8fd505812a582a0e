"""The hub's side of a remote attempt: it hands the job out, and takes logs and the result in.

Temporal may have two tries of an attempt alive at once, as when a worker freezes. The newest to claim it
gets a token, and only that token changes anything. All of this is in the attempt's folder, for the next hub.
"""

import asyncio
import hashlib
import secrets
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from graphlemon.attempts import logs
from graphlemon.attempts.record import Record, load, save
from graphlemon.attempts.remote import copies
from graphlemon.attempts.remote.messages import Assignment, Badge, Claim, LogPart, Over, Superseded, log_of
from graphlemon.domain import tokens
from graphlemon.domain.errors import Refusal
from graphlemon.domain.jobs import Call, Job, Result, snapshot_ref
from graphlemon.domain.outcomes import EnvironmentFault, Outcome
from graphlemon.domain.values import Value
from graphlemon.home import Home
from graphlemon.repo import bundles
from graphlemon.repo.git import GitError
from graphlemon.repo.repository import Repo
from graphlemon.settings import Settings


class Holder(Value):
    """The try that has an attempt. Until the first, it has no worker."""

    number: int = 0
    worker: Badge | None = None
    token: str = ""
    log_starts: dict[LogPart, int] = {}  # What earlier tries wrote stays in front.


class Desk:
    def __init__(self, home: Home, settings: Settings) -> None:
        self.home = home
        self.settings = settings
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._endings: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    def open(self, job: Job) -> None:
        record = Record(self.home, job.attempt_id)
        record.open()
        save(_holder_file(record), Holder())
        save(record.job, job)

    def holder(self, attempt_id: str) -> Holder | None:
        """None if the attempt is not a remote one."""
        return load(_holder_file(Record(self.home, attempt_id)), Holder)

    def ending(self, attempt_id: str) -> asyncio.Event:
        """Set when the attempt gets its result."""
        return self._endings.setdefault(attempt_id, asyncio.Event())

    def note(self, attempt_id: str, text: str) -> None:
        """A line of ours in the attempt's log, between one worker's output and the next's."""
        with suppress(OSError), Record(self.home, attempt_id).log.open("a", encoding="utf-8") as log:
            log.write(("\n" if log.tell() else "") + f"[graphlemon] {text}\n")

    async def claim(self, attempt_id: str, claim: Claim) -> Assignment:
        async with self._lock(attempt_id):
            record, job, holder = self._unfinished(attempt_id)
            # A worker that gets its own attempt again carries on with the process that it has.
            same = holder.worker is not None and holder.worker.home_id == claim.worker.home_id
            if claim.number < holder.number + (not same):
                raise Superseded(f"Attempt {attempt_id} has passed to try {holder.number}.")
            if not same:
                if record.stop_request.exists():
                    raise Over(f"Attempt {attempt_id} has been stopped.")
                if holder.worker:
                    self.note(
                        attempt_id, f"{holder.worker.name} went silent. {claim.worker.name} starts afresh."
                    )
                starts = {"setup": record.setup_log.stat().st_size, "work": record.log.stat().st_size}
                holder = Holder.model_validate({"token": secrets.token_hex(16), "log_starts": starts})
            holder = holder.model_copy(update={"number": claim.number, "worker": claim.worker})
            save(_holder_file(record), holder)
        try:
            return await _assignment(job.model_copy(update={"token": holder.token}))
        except (Refusal, GitError, OSError) as error:
            # The fault is on this side, so every later try would meet it too.
            await self.conclude(attempt_id, EnvironmentFault(detail=str(error)))
            raise Over(f"The hub could not prepare attempt {attempt_id}.") from error

    async def code(self, attempt_id: str, token: str, haves: list[str]) -> bytes:
        _, job, _ = self.held(attempt_id, token)
        assert job.place.commit
        return await bundles.pack(await _repo_of(job), job.place.commit, haves)

    async def copies(self, attempt_id: str, token: str) -> bytes:
        _, job, _ = self.held(attempt_id, token)
        return await asyncio.to_thread(copies.archive, job.place)

    def append(self, attempt_id: str, token: str, part: LogPart, offset: int, data: bytes) -> int:
        """The offset to send from next. Bytes that are here already are passed over."""
        record, _, holder = self.held(attempt_id, token)
        with log_of(record, part).open("ab") as log:
            have = log.tell() - holder.log_starts[part]
            if have > self.settings.log_limit_mb * 2**20:
                return max(have, offset + len(data))
            return have + log.write(data[have - offset :]) if offset <= have else have

    async def finish(self, attempt_id: str, token: str, result: Result, pack: bytes) -> None:
        async with self._lock(attempt_id):
            record, job, holder = self.held(attempt_id, token)
            assert holder.worker
            if result.snapshot:
                await _keep(job, result.snapshot, pack)
            self._close(record, result.model_copy(update={"host": holder.worker.name}))

    async def conclude(self, attempt_id: str, outcome: Outcome) -> Result:
        """The attempt's result. If no worker has given one, it is `outcome`, and from now on none can."""
        async with self._lock(attempt_id):
            record = Record(self.home, attempt_id)
            if result := load(record.result, Result):
                record.close()
                return result
            worker = (self.holder(attempt_id) or Holder()).worker
            result = Result(outcome=outcome, host=worker.name if worker else "")
            with suppress(OSError):
                result = self._close(record, result)
            return result

    def held(self, attempt_id: str, token: str) -> tuple[Record, Job, Holder]:
        record, job, holder = self._unfinished(attempt_id)
        if not holder.worker or not tokens.same(token, holder.token):
            raise Superseded(f"Attempt {attempt_id} belongs to another try.")
        return record, job, holder

    def _unfinished(self, attempt_id: str) -> tuple[Record, Job, Holder]:
        record = Record(self.home, attempt_id)
        if not record.has_ended() and (holder := self.holder(attempt_id)) and (job := load(record.job, Job)):
            return record, job, holder
        raise Over(f"This hub is not waiting for attempt {attempt_id}.")

    def _close(self, record: Record, result: Result) -> Result:
        result = result.model_copy(update={"log_bytes": logs.size(self.home, [record.id])})
        save(record.result, result, durably=True)  # The worker is about to delete its own copy.
        record.close()
        self.ending(record.id).set()
        return result

    def _lock(self, attempt_id: str) -> asyncio.Lock:
        return self._locks.setdefault(attempt_id, asyncio.Lock())


def _holder_file(record: Record) -> Path:
    return record.folder / "holder.json"


async def _repo_of(job: Job) -> Repo:
    assert job.place.repo
    return await Repo.open(job.place.repo)


async def _assignment(job: Job) -> Assignment:
    repo = await _repo_of(job)
    exclude = repo.git_dir / "info" / "exclude"
    return Assignment(
        job=job,
        repo_id=hashlib.sha256(bytes(repo.path)).hexdigest()[:16],
        exclude=exclude.read_text(errors="replace") if exclude.is_file() else "",
        copies_id=await asyncio.to_thread(copies.identify, job.place) if job.place.setup.copied else None,
    )


async def _keep(job: Job, snapshot: str, pack: bytes) -> None:
    """Take a snapshot into the user's repository, under the attempt's own ref and no other."""
    if not (isinstance(job.work, Call) and job.work.writes):
        raise Refusal("This attempt may not write, so it has no snapshot.", field="snapshot")
    repo, ref = await _repo_of(job), snapshot_ref(job.attempt_id)
    if snapshot == job.place.commit:
        await repo.keep(ref, snapshot)
    elif await bundles.unpack(repo, pack, ref) != snapshot or (
        await repo.resolve(f"{snapshot}^") != job.place.commit or await repo.resolve(f"{snapshot}^2")
    ):
        await repo.drop_refs(ref)
        raise Refusal("A snapshot must be a child of the commit that its attempt began on.", field="snapshot")
