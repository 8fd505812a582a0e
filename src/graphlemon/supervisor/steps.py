"""The supervisor's loop: read the newest record, and do the step that its state calls for.

Every step can be done again from its start, so a kill at any point needs no path of its own.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from graphlemon.attempts import events
from graphlemon.domain.deployments import DeployStatus as Status
from graphlemon.domain.deployments import SignalType
from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.home import Home
from graphlemon.repo.git import GitError
from graphlemon.repo.landing import LandingRefused
from graphlemon.settings import Settings, load_settings
from graphlemon.supervisor import canary, installation
from graphlemon.supervisor.branch import Branch, RevertConflict
from graphlemon.supervisor.instances import Instance, Unhealthy
from graphlemon.supervisor.ledger import Ledger, now
from graphlemon.supervisor.live import Live
from graphlemon.supervisor.migrations import check_sequence
from graphlemon.supervisor.processes import first
from graphlemon.supervisor.releases import Releases
from graphlemon.supervisor.stores import Store
from graphlemon.supervisor.trial import Trial
from graphlemon.supervisor.watch import Watch

_RESTART_PAUSE_SECONDS = 1
_RETRY = "resume this task or run `graphlemon deployments --retry`"
# What the machine, the repository or the settings can do wrong, as against a candidate.
_FAULTS = (Refusal, GitError, OSError)


@dataclass
class Supervisor:
    home: Home
    settings: Settings
    run_folder: Path
    first_commit: str
    branch: Branch
    releases: Releases
    store: Store
    live: Live
    ledger: Ledger

    @property
    def serving(self) -> str:
        return self.ledger.newest.serving if self.ledger.newest else self.first_commit

    async def run(self) -> NoReturn:
        while True:
            await self._step(self.ledger.newest.status if self.ledger.newest else None)

    async def _step(self, status: Status | None) -> None:
        ledger = self.ledger
        match status:
            case Status.STAGED | Status.CANDIDATE_STARTING | Status.CHECKING:
                await self.bring_up()
                await first(self._keep_up(), self._try_candidate())
            case Status.CHECK_FAILED:
                await self.bring_up()
                with suppress(Unavailable):  # The next trial clears up first.
                    await self._trial().clear()
                await self._revert()
            case Status.CHECK_PASSED:
                ledger.move(Status.CUTTING_OVER)
            case Status.CUTTING_OVER:
                await self._cut_over()
            case Status.LIVE:
                ledger.move(Status.MONITORING)
            case Status.MONITORING:
                await self._watch()
            case Status.WINDOW_CLEAN:
                # An agent that the previous version started may still be running its code.
                await self.releases.keep_only([self.serving, ledger.current.previous_commit_hash])
                ledger.move(Status.FINALIZED)
            case Status.ANOMALY:
                ledger.move(Status.ROLLING_BACK)
            case Status.ROLLING_BACK:
                await self._roll_back()
            case _:
                await self._rest()

    async def bring_up(self) -> None:
        """Start the version that should be serving, unless a hub runs."""
        if self.live.hub and self.live.hub.process.is_alive():
            return
        self.live.check_not_stopped()
        try:
            await self._serve(self.serving)
        except (Unhealthy, Unavailable) as error:
            if not (self.ledger.newest and self.ledger.newest.status == Status.ROLLBACK_FAILED):
                raise Unavailable(f"The hub of commit {self.serving[:10]} does not start. {error}") from None
            await self._stand_by()

    async def _keep_up(self) -> None:
        """Start the hub again whenever it dies. It never returns, so it is raced against other work."""
        while self.live.hub:
            await self.live.hub.process.exited()
            self.live.check_not_stopped()
            await asyncio.sleep(_RESTART_PAUSE_SECONDS)
            await self.bring_up()
        await asyncio.Future()

    async def _serve(self, commit: str) -> Instance:
        if not self.live.runs(commit):
            await self.releases.complete(commit, self.settings)
        return await self.live.switch(commit, self.releases.command(commit))

    async def _rest(self) -> None:
        await self.bring_up()
        await first(self._keep_up(), self._await_work())

    async def _await_work(self) -> None:
        wake = asyncio.Event()
        while True:
            with events.on_change([self.ledger.journal.wishes, *self.branch.folders()], wake):
                if await self._find_work():
                    return
                await events.wait(wake, None)

    async def _find_work(self) -> bool:
        """Open a deployment, or take up a halted one that a person has retried. False if neither is due."""
        ledger, newest = self.ledger, self.ledger.newest
        if newest and newest.status == Status.ROLLBACK_FAILED:
            if wished := ledger.journal.is_wished(newest, "retry"):
                ledger.move(Status.ROLLING_BACK)
            return wished
        tip = await self.branch.tip()
        if newest and newest.status == Status.BLOCKED and tip == newest.git_commit_hash:
            if wished := ledger.journal.is_wished(newest, "retry"):
                ledger.move(Status.STAGED)
            return wished
        # A revert leaves the tree that is live, so it is never deployed in its turn.
        if not tip or not await self.branch.differ(tip, self.serving):
            return False
        await self.branch.hold(tip)
        ledger.open(
            git_commit_hash=tip,
            previous_commit_hash=self.serving,
            previous_instance_dir=str(self.releases.folder(self.serving)),
            checkout=str(self.branch.repo.path),
            branch=self.branch.name,
            commits=await self.branch.commits(self.serving, tip),
        )
        return True

    async def _try_candidate(self) -> None:
        ledger, rollout = self.ledger, self.ledger.current
        candidate, previous = rollout.git_commit_hash, rollout.previous_commit_hash
        try:
            # A broken config.toml would stop any new hub, and is no fault of the candidate's.
            self.settings = load_settings(self.home)
            await self.releases.complete(previous, self.settings)
            if rollout.status == Status.STAGED:
                await check_sequence(self.branch.repo, ledger.journal.all(), await self.store.version())
                await self.releases.stage(candidate, self.settings)
                ledger.move(Status.CANDIDATE_STARTING)
            if not rollout.rollback_reason:
                await self._examine(candidate, previous)
            if reason := ledger.current.rollback_reason:
                async with self._trial().opened() as trial:
                    await trial.control(previous, ledger.current.signals[-1].signal_type)
                return ledger.move(Status.CHECK_FAILED, rollback_reason=reason)
            self.settings = load_settings(self.home)
        except _FAULTS as error:
            advice = f"The hub runs on as it was, and nothing was reverted. Mend the cause, then {_RETRY}."
            detail = f"The candidate could not be tried. {advice}\n\n{error}"
            return ledger.halt(Status.BLOCKED, detail, candidate, rollback_reason=None)
        return ledger.move(Status.CHECK_PASSED)

    async def _examine(self, candidate: str, previous: str) -> None:
        """A failure is only recorded: it counts once the previous version has passed the same check."""
        ledger = self.ledger

        def started(port: int, database: str) -> None:
            ledger.change(candidate_port=port, candidate_db_path=database)
            if ledger.current.status == Status.CANDIDATE_STARTING:
                ledger.move(Status.CHECKING)

        def passed(signal_type: SignalType, detail: str) -> None:
            ledger.signal(signal_type, "ok", detail)

        async with self._trial().opened() as trial:
            try:
                await trial.examine(candidate, previous, started, passed)
            except Unhealthy as error:
                ledger.fail(None, error.signal_type, str(error))

    async def _cut_over(self) -> None:
        ledger = self.ledger
        if ledger.current.first_event_id is None:
            await self.live.hand_over()
            ledger.change(first_event_id=await self.store.newest_event_id())
        if await self._serve_candidate():
            ledger.move(Status.LIVE, cutover_at=now())

    async def _serve_candidate(self) -> Instance | None:
        try:
            return await self._serve(self.ledger.current.git_commit_hash)
        except Unhealthy as error:
            self.live.check_not_stopped()
            self.ledger.fail(Status.ANOMALY, error.signal_type, f"It did not come up as the hub. {error}")
        return None

    async def _watch(self) -> None:
        # A hub that ended while no supervisor was there, as at a reboot, is simply started again.
        if not (hub := self.live.hub or await self._serve_candidate()):
            return
        try:
            await Watch(hub, self.ledger, self.store, self.settings.supervisor).run()
        except Unhealthy as error:
            self.live.check_not_stopped()
            self.ledger.fail(Status.ANOMALY, error.signal_type, str(error))
        else:
            self.ledger.move(Status.WINDOW_CLEAN, monitoring_closed_at=now())

    async def _roll_back(self) -> None:
        ledger, rollout = self.ledger, self.ledger.current
        previous = rollout.previous_commit_hash
        try:
            if not self.live.runs(previous):
                if rollout.halts:  # Its folder may be what was wrong.
                    await self.releases.stage(previous, self.settings)
                await self.live.hand_over()
            if rollout.first_event_id is not None and rollout.last_event_id is None:
                ledger.change(last_event_id=await self.store.newest_event_id())
            await self._serve(previous)
        except (Unhealthy, *_FAULTS) as error:
            self.live.check_not_stopped()
            if isinstance(error, Unhealthy):
                ledger.signal(error.signal_type, "fail", f"The previous version: {error}")
            await self._give_up(
                f"The previous version, in {rollout.previous_instance_dir}, does not start, so no goal runs.",
                f"To stage it afresh and try again, {_RETRY}.\n\n{error}",
            )
            return await self._stand_by()
        ledger.signal("process_alive", "ok", "The previous version is live again.")
        ledger.signal("http_health", "ok", "The previous version answers on the live port.")
        try:
            async with self._trial().opened() as trial:
                await trial.canary(previous)
        except (Unhealthy, *_FAULTS) as error:
            ledger.signal("canary_task", "fail", f"The previous version: {error}")
            return await self._give_up(
                "The previous version is live again, but it fails the canary too.",
                f"Mend the cause, then {_RETRY}.\n\n{error}",
            )
        ledger.signal("canary_task", "ok", f"The previous version: {canary.PASSED}")
        return await self._revert()

    async def _revert(self) -> None:
        ledger, rollout = self.ledger, self.ledger.current
        try:
            await self.branch.revert(rollout, lambda commit: ledger.change(revert_commit=commit))
        except (RevertConflict, LandingRefused, *_FAULTS) as error:
            conflict = isinstance(error, RevertConflict)
            # A person who commits and then retries is taken to have settled the conflict.
            by_hand = conflict and rollout.halts and await self.branch.tip() != rollout.halted_tip
            if not by_hand:
                remedy = "Take the change out by hand and commit" if conflict else "Mend the cause"
                return await self._give_up(
                    f"The previous version is live, but the change is still on {self.branch.name}: {error}",
                    f"{remedy}, then {_RETRY}.",
                )
            ledger.change(revert_commit=None)
        if rollout.first_event_id is None:  # It never served, so nothing runs its code.
            await self.releases.discard(rollout.git_commit_hash)
        return ledger.move(Status.ROLLED_BACK, rollback_at=now())

    async def _give_up(self, what: str, advice: str) -> None:
        detail = (
            f"Automatic recovery itself failed; this is not a question about the code. {what} "
            f"No data is lost, and nothing more is deployed until you act. {advice}"
        )
        tip = None
        with suppress(*_FAULTS):
            tip = await self.branch.tip()
        self.ledger.halt(Status.ROLLBACK_FAILED, detail, tip)

    async def _stand_by(self) -> None:
        """With no sound version to run goals, a hub that runs none can still show that and send the alert."""
        candidate = self.releases.command(self.ledger.current.git_commit_hash)
        for command in (installation.command(self.home), candidate):
            await self.live.hand_over()
            with suppress(Unhealthy):
                await self.live.switch("standby", command, "--standby")
                return
        await self.live.hand_over()

    def _trial(self) -> Trial:
        return Trial(self.home, self.settings, self.releases, self.store, self.run_folder)
