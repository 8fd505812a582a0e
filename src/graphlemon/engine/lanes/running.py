"""One run of a hand-written lane, from its start to a verdict or a question.

Every step is keyed by the lane's `run_key`, so after a restart the same code adopts what is under way.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

from graphlemon.domain import outcomes as o
from graphlemon.domain.errors import Refusal
from graphlemon.domain.jobs import Place, Result
from graphlemon.domain.project import ProjectConfig, Setup
from graphlemon.domain.states import LaneStatus
from graphlemon.domain.values import Json
from graphlemon.domain.wording import some_of
from graphlemon.engine import calls
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import blame, briefs, commits, lane_checks, records, results
from graphlemon.engine.lanes.blame import Changes
from graphlemon.engine.lanes.folders import (
    FOLDER_FAULTS,
    Declaration,
    Folder,
    GitFolder,
    open_folder,
    project_files,
)
from graphlemon.engine.owner import Halt, Owner
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.lanes import Approval, Lane

_NAMED_PATHS = 50

log = logging.getLogger(__name__)


async def run(hub: Hub, lane: Lane) -> None:
    """However it goes, the lane does not stay running."""
    try:
        await Run(hub, lane, await open_folder(hub, lane)).carry_out()
    except Exception as error:
        if _is_current(hub, lane):
            if not isinstance(error, (Halt, *FOLDER_FAULTS)):
                log.exception("Lane %s could not be run", lane.lane_id)
            fix = "Answer this to run the lane again."
            _ask(hub, lane, f"cannot go on: {str(error) or type(error).__name__}\n{fix}")


def _is_current(hub: Hub, lane: Lane) -> bool:
    """An approval request from outside voids a run, as it voids an outside conductor's result."""
    now = hub.db.get(Lane, lane.lane_id)
    return now is not None and (now.status, now.run_key) == (LaneStatus.RUNNING, lane.run_key)


def _ask(hub: Hub, lane: Lane, question: str) -> None:
    records.post(hub, lane.lane_id, "APPROVAL_REQUEST", f"lane {lane.lane_id} {question}")


@dataclass
class Run:
    hub: Hub
    lane: Lane
    folder: Folder

    @property
    def owner(self) -> Owner:
        return Owner(f"lane:{self.lane.run_key}", lane_id=self.lane.lane_id)

    async def carry_out(self) -> None:
        hub = self.hub
        if not self.lane.run_base and not await self._begin():
            return
        # Reading the configuration takes time that a plain program in the user's own folder need not wait.
        needed = self.lane.prepared_commit or not briefs.is_plain_program(hub)
        declared = await self._declaration() if needed else None
        config = declared.config if isinstance(declared, Declaration) else ProjectConfig()
        call = await briefs.call_for(hub, self.lane, self.folder, self._base, config.checks)
        try:
            result = await calls.ask(hub, self.owner, self._place(config), call)
        except Halt:
            await self._changes(await self.folder.state(f"{self.lane.run_key}-after"))
            raise
        await self._judge(result)

    async def _begin(self) -> bool:
        hub, lane = self.hub, self.lane
        if lacking := await commits.bring_dependencies(hub, lane):
            question = (
                f"needs the code of {', '.join(lacking)}, which graphlemon merges only into a clean linked "
                f"worktree, and only without conflicts. Merge it into {lane.worktree_path} yourself "
                f"({self._commits_of(lacking)}), or answer to go on without it."
            )
            asked = Approval.question == f"lane {lane.lane_id} {question}"
            if not hub.db.first(Approval, Approval.lane_id == lane.lane_id, asked):
                _ask(hub, lane, question)
                return False
        state = await self.folder.watched(await self.folder.state(f"{lane.run_key}-before"))
        self._note(run_base=state, start_commit=lane.start_commit or state)
        return True

    def _commits_of(self, lane_ids: list[str]) -> str:
        return ", ".join(f"`git merge {records.find(self.hub, each).commit}`" for each in lane_ids)

    def _note(self, **columns: object) -> None:
        """Bookkeeping that nobody watches, so it has no event."""
        noted = self.hub.db.update(Lane, self.lane.lane_id, {"run_key": self.lane.run_key}, **columns)
        self.lane = noted or self.lane

    @property
    def _base(self) -> str:
        assert self.lane.run_base
        return self.lane.run_base

    def _place(self, config: ProjectConfig) -> Place:
        # Setup is for worktrees that graphlemon made. A folder of the user's own is taken as it is.
        return Place(
            repo=Path(self.lane.repo) if self.lane.repo else None,
            folder=self.folder.path,
            setup=config.setup if self.lane.prepared_commit else Setup(),
        )

    async def _declaration(self) -> Declaration | Refusal:
        """Never an agent's version of it. A person's mending between two runs does count."""
        tampered = project_files(self.lane) & set(self.lane.touched)
        try:
            return await self.folder.declaration(
                self.lane.start_commit if tampered and self.lane.start_commit else self._base
            )
        except Refusal as refusal:
            if refusal.code != "INVALID_CONFIG":
                raise
            return refusal

    async def _changes(self, after: str) -> Changes:
        after = await self.folder.watched(after)
        changes = await blame.changes(self.hub, self.lane, self.folder, self._base, after)
        if changes.touched != self.lane.touched:
            self._note(touched=changes.touched)
        return changes

    async def _judge(self, result: Result) -> None:
        hub, outcome = self.hub, result.outcome
        after = result.snapshot or await self.folder.state(f"{self.lane.run_key}-after")
        changes = await self._changes(after)
        idle = self.lane.lane_type == "write" and not changes.own and not changes.strayed
        exited_0 = isinstance(outcome, o.Answered | o.CannotMeet) or (
            isinstance(outcome, o.Asked) and not outcome.exited
        )
        evidence = commit = None
        if exited_0 and not idle and not changes.strayed and _is_current(hub, self.lane):
            evidence = await self._check(after, changes)
            passed = not lane_checks.question(self.lane.lane_id, evidence) and not changes.disputed
            if passed and isinstance(outcome, o.Answered) and _is_current(hub, self.lane):
                commit = await commits.keep(hub, self.lane, self.folder, after)
        if _is_current(hub, self.lane):
            with hub.db.transaction():
                if evidence:
                    records.post(hub, self.lane.lane_id, "EVIDENCE", evidence_refs=evidence)
                self._conclude(outcome, changes, idle, evidence, commit)

    async def _check(self, after: str, changes: Changes) -> Json:
        hub, folder, declared = self.hub, self.folder, await self._declaration()
        if isinstance(declared, Refusal):
            return lane_checks.Record(hub, None).close(f"invalid lane-check manifest: {declared.message}")
        config = declared.config
        if config.checks_source == "inferred" and isinstance(folder, GitFolder):
            if not changes.own:
                return lane_checks.Record(hub, None).close()
            work = await commits.own_work(hub, self.lane, folder, after)
            before = await folder.repo.overlay(
                work, self.lane.start_commit or self._base, changes.own, "Before"
            )
            return await lane_checks.inferred(
                hub, self.owner, await Repo.open(self.lane.repo or folder.path), before, work
            )
        place = self._place(config).model_copy(update={"folder": declared.folder})
        return await lane_checks.declared(hub, self.owner, place, config)

    def _conclude(
        self, outcome: o.Outcome, changes: Changes, idle: bool, evidence: Json | None, commit: str | None
    ) -> None:
        """The first case that applies decides."""
        hub, lane = self.hub, self.lane
        match outcome:
            case o.Violated(git=True):
                self._fail(f"lane {lane.lane_id} violated the agent's Git boundary", outcome.detail)
            case o.Asked(exited=True, question=said):
                _ask(hub, lane, "exited 10 and is waiting for approval" + (f": {said}" if said else ""))
            case o.Violated():
                self._fail(outcome.detail)
            case o.Crashed() | o.BadAnswer():
                results.retry(hub, lane, outcome.detail)
            case o.Asked():
                _ask(hub, lane, f'reported: "{outcome.question}"')
            case o.CannotMeet():
                _ask(hub, lane, f'reported: "CANNOT MEET: {outcome.detail}"')
            case _ if idle:
                _ask(hub, lane, "exited 0 without producing changes and needs a decision")
            case _ if changes.strayed:
                self._fail(f"FAIL: ownership violation: {some_of(changes.strayed, _NAMED_PATHS)}")
            case _ if changes.disputed:
                _ask(
                    hub,
                    lane,
                    "shared its folder with other lanes while files that none of them owns changed: "
                    + some_of(changes.disputed, _NAMED_PATHS),
                )
            case _ if evidence and (question := lane_checks.question(lane.lane_id, evidence)):
                records.post(hub, lane.lane_id, "APPROVAL_REQUEST", question)
            case _:
                results.complete(hub, lane, commit)

    def _fail(self, reason: str, detail: str = "") -> None:
        records.post(self.hub, self.lane.lane_id, "FAILURE", reason, detail or None)
        results.fail(self.hub, self.lane, f"{reason}: {detail}" if detail else reason)
