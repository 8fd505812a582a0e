"""Runs jobs on this machine. All that it knows is on disk, so the next hub can carry on from any point.

An attempt's files appear in this order: the open mark, the job, the lease, the process, the snapshot, the
result. Then the lease and the mark go. Each step may be repeated, except the launch, which the process
file rules out.
"""

import asyncio
import errno
import logging
import socket
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from graphlemon.agents.adapter import Report
from graphlemon.attempts import logs, sandbox
from graphlemon.attempts.agent_work import run_agent
from graphlemon.attempts.check_work import run_check, run_clean
from graphlemon.attempts.launcher import Process
from graphlemon.attempts.masking import Mask, in_file
from graphlemon.attempts.preparation import Preparation, prepare
from graphlemon.attempts.readers import Readers
from graphlemon.attempts.record import Record, load, open_marks, save
from graphlemon.attempts.site import Site
from graphlemon.attempts.watch import Stop
from graphlemon.domain.errors import Conflict, Refusal, Unavailable
from graphlemon.domain.jobs import Call, Job, Result, RunCheck, RunClean, snapshot_ref
from graphlemon.domain.outcomes import EnvironmentFault, Interrupted, Prepared, SetupFailed
from graphlemon.home import Home
from graphlemon.repo.folders import snapshot_folder
from graphlemon.repo.git import GitError, threaded
from graphlemon.repo.pool import Kind, Pool, Worktree
from graphlemon.repo.repository import Repo
from graphlemon.settings import Settings

log = logging.getLogger(__name__)
_WORLD = (Refusal, GitError, OSError)


class LocalExecutor:
    def __init__(self, home: Home, settings: Settings) -> None:
        self.home = home
        self.settings = settings
        self.pool = Pool(home.worktrees, settings.idle_worktrees)
        self._readers = Readers(self.pool)
        self._under_way: dict[str, tuple[asyncio.Task[Result], Stop]] = {}

    async def run(self, job: Job) -> Result:
        record = Record(self.home, job.attempt_id)
        if saved := load(record.job, Job):
            if saved.token != job.token:
                raise Conflict(f"Attempt {job.attempt_id} belongs to another token.", code="STALE_ATTEMPT")
            return await self._join(saved, record, launches=True)
        try:
            record.open()
            save(record.job, job)
        except (OSError, ValueError) as error:
            return Result(outcome=_fault(error, "The attempt could not be recorded. "))
        return await self._join(job, record, launches=True)

    async def recover(self, attempt_id: str) -> Result:
        record = Record(self.home, attempt_id)
        return await self._join(load(record.job, Job), record, launches=False)

    async def stop(self, attempt_id: str) -> None:
        record = Record(self.home, attempt_id)
        # On disk, so that it holds for the next hub, and for a job that has yet to arrive.
        with suppress(OSError):
            record.folder.mkdir(parents=True, exist_ok=True)
            record.stop_request.touch()
        job = load(record.job, Job)
        await self._join(job, record, launches=False, stops=True)

    async def sweep(self, live: set[str]) -> None:
        """End and release whatever belongs to no live attempt. Its tree is saved first, as always."""
        marks = open_marks(self.home)
        marked = {mark.name for mark in marks.iterdir()} if marks.exists() else set()
        leftovers = (marked | set(self.pool.holders())) - live - set(self._under_way)
        await asyncio.gather(*(self.stop(each) for each in leftovers if Record.is_id(each)))

    async def close(self) -> None:
        if tasks := [task for task, _ in self._under_way.values()]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _join(self, job: Job | None, record: Record, *, launches: bool, stops: bool = False) -> Result:
        if record.id not in self._under_way:
            stop = Stop()
            task = asyncio.create_task(self._see_through(job, record, stop, launches))
            self._under_way[record.id] = task, stop
            task.add_done_callback(lambda _: self._under_way.pop(record.id))
        task, stop = self._under_way[record.id]
        if stops or record.stop_request.exists():
            stop.request()
        return await asyncio.shield(task)

    async def _see_through(self, job: Job | None, record: Record, stop: Stop, launches: bool) -> Result:
        if result := load(record.result, Result):
            await self._tidy(record, None)
            return result
        began, site, report, watched = time.monotonic(), None, Report(Interrupted()), False
        try:
            if setup := Process.find(record.folder / "setup"):
                await setup.end()
            adopted = Process.find(record.folder / "work")
            if job and (adopted or (launches and not stop.requested)):
                prepared: Preparation = Prepared()
                shares = not adopted and self._readers.admits(job, self.settings)
                async with self._readers.first_alone(job.place, stop) if shares else nullcontext():
                    site = await self._readers.join(job, record, stop, self.settings) if shares else None
                    if not site:
                        site = await self._site(job, record, stop, adopted)
                        prepared = prepared if adopted else await prepare(site)
                    if shares and isinstance(prepared, Prepared):
                        self._readers.offer(site)
                report, watched = await _work(site, job, None if adopted else prepared), True
        except Exception as error:  # Even a bug of ours must leave no process, and lose no work.
            report = Report(_fault(error))
        finally:
            self._readers.withdraw(record)
        if process := Process.find(record.folder / "work"):
            if not watched:
                with suppress(OSError):
                    await process.end("stopped" if process.state.launcher.is_alive() else None)
            if site and not site.path.is_dir() and not stop.requested:
                lost = f"The worktree {site.path} was deleted while {_subject(job)} ran in it."
                advice = "Bring it back, or delete the lane." if site.place.folder else "A new one is made."
                report.outcome = EnvironmentFault(detail=f"{lost} What was only there is lost. {advice}")
        mask = site.mask if site else load(record.secrets, Mask) or Mask()
        result = Result(
            outcome=mask.outcome(report.outcome),
            usage=report.usage,
            session=report.session,
            model=report.model,
            host=socket.gethostname(),
            worktree=str(site.path) if site else None,
            duration_ms=int(1000 * (process.seconds() if process else time.monotonic() - began)),
            log_bytes=logs.size(self.home, [record.id]),
        )
        return await self._conclude(job, record, site, process, mask, result)

    async def _conclude(
        self,
        job: Job | None,
        record: Record,
        site: Site | None,
        process: Process | None,
        mask: Mask,
        result: Result,
    ) -> Result:
        """Until all is saved the worktree stays leased, so nothing reuses it. A later sweep tries again."""
        try:
            if process:
                result = result.model_copy(update={"snapshot": await self._snapshot(job, record, site)})
        except Exception as error:
            where = process.state.cwd if process else record.folder
            kept = f"The work could not be saved in git. Its files are still in {where}. "
            result = result.model_copy(update={"outcome": _fault(error, kept)})
        else:
            try:
                if mask.secrets:
                    await _mask_on_disk(record, mask)
                if record.folder.exists():
                    save(record.result, result)
            except (OSError, ValueError) as error:
                log.warning("The result of attempt %s could not be saved: %s", record.id, error)
            else:
                await self._tidy(record, site)
                return result
        with suppress(OSError):
            record.unsaved.touch()
        return result

    async def _site(self, job: Job, record: Record, stop: Stop, adopted: Process | None) -> Site:
        place, work = job.place, job.work
        kind: Kind = "work" if isinstance(work, Call) else "proof"
        if place.folder and not place.folder.is_dir() and not adopted:
            advice = "Bring it back, or delete the lane."
            raise Unavailable(f"The folder {place.folder} no longer exists. {advice}")
        if (
            isinstance(work, Call)
            and not adopted
            and self.settings.sandbox.enabled
            and not sandbox.mechanism()
        ):
            raise Unavailable(sandbox.describe(self.home, self.settings).summary)
        repo, worktree = await Repo.open(place.repo) if place.repo else None, None
        if adopted:
            path, worktree = adopted.state.cwd, None if place.folder else await self.pool.held_by(record.id)
        elif place.folder:
            path = place.folder.resolve()
        elif repo and place.commit:
            prefer = Path(work.session.worktree) if isinstance(work, Call) and work.session else None
            worktree = await self.pool.acquire(repo, place.commit, kind, record.id, prefer)
            path = worktree.path
        else:
            raise Refusal("The job names neither a folder, nor a repository and a commit.")
        site = Site(self.home, self.settings, record, stop, place, kind, path, repo, worktree)
        if place.folder and not adopted:
            site.hide(secret for file in path.glob(".env*") if file.is_file() for secret in in_file(file))
        return site

    async def _snapshot(self, job: Job | None, record: Record, site: Site | None) -> str | None:
        ref, call = snapshot_ref(record.id), job.work if job else None
        if job and not isinstance(call, Call):
            return None
        if job and job.place.folder:
            if site and site.repo and site.path.is_dir():
                return await snapshot_folder(site.repo, site.path, ref)
            return None
        if isinstance(call, Call) and not call.writes:
            return None
        if worktree := await self._held(record, site):
            return await worktree.snapshot(
                ref, f"Work of {call.node if isinstance(call, Call) else record.id}"
            )
        return await site.repo.resolve(ref) if site and site.repo else None

    async def _held(self, record: Record, site: Site | None) -> Worktree | None:
        return site.worktree if site else await self.pool.held_by(record.id)

    async def _tidy(self, record: Record, site: Site | None) -> None:
        try:
            if worktree := await self._held(record, site):
                await self.pool.release(worktree)
            await threaded(record.close)()
        except _WORLD as error:
            log.warning("Attempt %s is tidied up at the next start: %s", record.id, error)


async def _work(site: Site, job: Job, prepared: Preparation | None) -> Report:
    """`prepared` is None for a process that is running already."""
    work = job.work
    if prepared:
        # An agent may be the one to mend a tree whose setup fails.
        goes_on = isinstance(prepared, Prepared) or (
            isinstance(prepared, SetupFailed) and isinstance(work, Call)
        )
        if not goes_on or site.stop.requested:
            return Report(Interrupted() if goes_on else prepared)
    match work:
        case Call():
            return await run_agent(site, work)
        case RunCheck(check=check):
            return Report(await run_check(site, check))
        case RunClean(clean_run=clean_run):
            return Report(await run_clean(site, clean_run))
    return Report(Prepared())


@threaded
def _mask_on_disk(record: Record, mask: Mask) -> None:
    for path in (record.setup_log, record.log, record.guard_log):
        with suppress(FileNotFoundError):
            mask.rewrite(path)


def _subject(job: Job | None) -> str:
    return "the agent" if job and isinstance(job.work, Call) else "a check"


def _fault(error: Exception, lead: str = "") -> EnvironmentFault:
    if isinstance(error, Refusal):
        advice = ""
    elif isinstance(error, GitError | OSError):
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error)
        advice = " Free some disk space." if full else " Check that the path exists and is yours to write."
    else:
        log.error("An attempt failed unexpectedly", exc_info=error)
        advice = " graphlemon did not expect this; hub.log in its home has the details."
    return EnvironmentFault(detail=f"{lead}{str(error).strip() or type(error).__name__}{advice}")
