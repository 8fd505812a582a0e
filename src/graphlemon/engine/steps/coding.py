"""A goal's lane: one turn of its Coder, held to its paths and to the project's checks."""

import re

from graphlemon.domain import outcomes as o
from graphlemon.domain import paths
from graphlemon.domain.plans import Published, lanes_of
from graphlemon.domain.states import BlockedReason, LaneStatus, Route
from graphlemon.domain.wording import some_of
from graphlemon.engine import bugs
from graphlemon.engine.graphs.step import Step
from graphlemon.engine.lanes import approvals
from graphlemon.engine.lanes import records as lanes
from graphlemon.engine.proof.prove import self_test
from graphlemon.engine.steps.generic import passes_judgment
from graphlemon.engine.tasks import lifecycle, openings, routing, work
from graphlemon.engine.verification.layers import LaneConflict
from graphlemon.store.tables.lanes import Lane
from graphlemon.store.tables.tasks import Task

_STRAYED = "You changed files that this lane may not, and those changes have been undone"
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)


async def lane(step: Step) -> None:
    plan = openings.published(step.hub, step.task)
    try:
        before = await work.of_lanes(step.hub, step.repo, step.run, step.graph.ancestors(step.node.node_id))
    except LaneConflict as conflict:
        return routing.reject(step, str(conflict), Route.FULL_REPLAN)
    start = commit = before or str(step.node.input_payload["start"])
    if (last := step.last_turn("code")) and last.snapshot:
        strays = _strays(step, plan, await step.repo.changed(start, last.snapshot))
        commit = await step.repo.overlay(last.snapshot, start, strays, "Undo changes outside the lane")

    result = await step.ask("code", await _prompt(step, plan, commit), commit, writes=True)
    match result.outcome:
        case o.CannotMeet(detail=reason):
            await _replan(
                step, f"The Coder of lane {step.node.node_id} says that the plan cannot be met: {reason}"
            )
        case o.Asked(question=question):
            with step.hub.db.transaction():
                lanes.post(step.hub, str(step.node.lane_id), "APPROVAL_REQUEST", question)
                step.block(BlockedReason.QUESTION, question)
        case _:
            if step.answer_of(result):
                await _judge(step, plan, start, result.snapshot or commit)
    return None


async def _judge(step: Step, plan: Published, start: str, commit: str) -> None:
    changed = await step.repo.changed(start, commit)
    strays = _strays(step, plan, changed)
    # Build tools write a lock file in passing. One that the lane does not own is dropped, and is no fault.
    if locks := [path for path in strays if paths.is_lock_file(path)]:
        commit = await step.repo.overlay(commit, start, locks, "Drop lock files")
        await work.keep(step.repo, step.task.task_id, step.node.node_exec_id, commit)
        changed, strays = ([path for path in each if path not in locks] for each in (changed, strays))
    if strays:
        listed = some_of(strays, 30)
        if any(note.startswith(_STRAYED) for note in step.node.reflection_notes):
            return await _replan(
                step, f"Lane {step.node.node_id} keeps needing files that it may not change: {listed}"
            )
        advice = "Keep to your owned paths, less the acceptance files, or say that you cannot meet the plan."
        return step.retry(f"{_STRAYED}: {listed}. {advice}")
    if not changed and not await _has_earlier_work(step, start):
        return step.retry(
            "You changed nothing. Make the change that the brief asks for, in the files themselves."
        )
    # Of any round, since markers that a lane never resolved are carried over a replan.
    conflicts = {path for bug in bugs.of_task(step.hub, step.task.task_id) for path in bug.conflicts or ()}
    for path in paths.covered(step.spec.owned_paths, sorted(conflicts)):
        if _CONFLICT_MARKER.search(await step.repo.read(commit, path) or b""):
            return step.retry(
                f"{path} still has conflict markers. Keep what both sides meant, and remove them."
            )

    # Until every lane has resolved its conflicts no check can pass, so then the candidate alone is checked.
    resolving = step.node.input_payload.get("conflicts") and len(step.graph.nodes) > 1
    evidence = None if resolving else await self_test(step.bench(), commit, plan.acceptance, plan.retires)
    if evidence and evidence.outdated:
        why = "\n\n".join(["The plan changes tests that it does not retire.", *evidence.problems])
        return await _replan(step, why, finished=commit)
    hub, lane_id = step.hub, str(step.node.lane_id)
    passed = evidence is None or evidence.passed
    if passed and not await passes_judgment(step, {"files": changed}, commit):
        return None
    with hub.db.transaction():
        if evidence and evidence.checks:
            refs = {"schema_version": 1, "source": "lane_checks", "overall": "passed" if passed else "failed"}
            lanes.post(hub, lane_id, "EVIDENCE", evidence_refs=refs | evidence.model_dump(mode="json"))
        if evidence and not passed:
            return step.retry("The project's checks fail on your tree.\n\n" + "\n\n".join(evidence.problems))
        columns = {"start_commit": start, "commit": commit, "worktree_path": step.worktree or ""}
        lanes.move(hub, hub.db.need(Lane, lane_id), LaneStatus.COMPLETED, **columns)
        return step.done({"commit": commit, "files": changed})


def _strays(step: Step, plan: Published, changed: list[str]) -> list[str]:
    frozen = paths.Owned(plan.acceptance.paths).among(changed)
    return sorted({*frozen, *paths.strays(step.spec.owned_paths, changed)})


async def _has_earlier_work(step: Step, start: str) -> bool:
    """In a later round a lane may find that its part is right already."""
    if step.node.input_payload.get("bug"):
        return True
    earlier = await step.repo.changed(step.base, start) if step.task.route else []
    return bool(paths.Owned(step.spec.owned_paths).among(earlier))


async def _replan(step: Step, why: str, finished: str | None = None) -> None:
    """The next plan can carry over the completed lanes, and this one's work if it is `finished`."""
    hub = step.hub
    kept = await work.salvage(hub, step.repo, step.run, {step.node.node_id: finished} if finished else {})
    with hub.db.transaction():
        lanes.move(hub, hub.db.need(Lane, step.node.lane_id), LaneStatus.FAILED, failure=why)
        candidate = kept or step.node.input_payload["start"]
        lifecycle.change(hub, hub.db.need(Task, step.task.task_id), candidate_commit=candidate)
        routing.reject(step, why, Route.FULL_REPLAN)


async def _prompt(step: Step, plan: Published, commit: str) -> str:
    me = step.node.node_id
    answers = approvals.decisions(step.hub, str(step.node.lane_id)) if step.node.turn else []
    return await step.prompt(
        "code",
        said=[answer for answer in answers if not any(answer in note for note in step.task.notes)],
        lane_id=me,
        brief=step.spec.goal,
        owned_paths=step.spec.owned_paths,
        documents=plan.documents.model_dump(include={"prd", "sdd"}),
        acceptance=plan.acceptance,
        checks=(await step.config(commit)).checks,
        known_failures=plan.known_failures,
        retires=plan.retires,
        siblings=[each for each in lanes_of(step.graph) if each.id != me],
        inputs=step.inputs,
        bug=step.node.input_payload.get("bug", ""),
    )
