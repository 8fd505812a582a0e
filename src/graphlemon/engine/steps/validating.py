"""The Validator's stage: the candidate is built, proved by running it, and reviewed."""

from dataclasses import asdict
from typing import Any

from graphlemon.domain import paths
from graphlemon.domain.contracts import schema_of
from graphlemon.domain.evidence import Evidence
from graphlemon.domain.outcomes import Observed
from graphlemon.domain.states import BlockedReason, Route
from graphlemon.domain.values import Json
from graphlemon.domain.verdicts import Review
from graphlemon.engine import artifacts, bugs
from graphlemon.engine.graphs import runs
from graphlemon.engine.graphs.step import Step
from graphlemon.engine.owner import Halt
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.prove import prove
from graphlemon.engine.proof.red_first import RedFirst
from graphlemon.engine.proof.runs import SETUP_FAILED
from graphlemon.engine.steps import reports
from graphlemon.engine.tasks import lifecycle, openings, routing, work
from graphlemon.engine.verification import layers, records
from graphlemon.store.tables.tasks import Task

_UNMENDED = "Setup fails on the base, and still does on the candidate, so no check can run."


async def construction(step: Step) -> None:
    hub, task = step.hub, step.task
    coding = runs.latest(hub, task.task_id, "code")
    assert coding
    try:
        commit = await work.of_lanes(hub, step.repo, coding, set(runs.graph_of(coding).by_id))
    except layers.LaneConflict as conflict:
        return routing.reject(step, str(conflict), Route.FULL_REPLAN)
    if not commit or not (files := await step.repo.diffstat(step.base, commit)):
        return routing.reject(step, "The candidate is the same as the base: it changes nothing.")
    await work.keep(step.repo, task.task_id, step.run.number, commit)
    with hub.db.transaction():
        layers.current(hub, str(task.plan_revision_id), "construction")
        lifecycle.change(hub, hub.db.need(Task, task.task_id), candidate_commit=commit, landing_commit=None)
        return step.done({"commit": commit, "base": step.base, "files": [asdict(file) for file in files]})


async def checks(step: Step) -> None:
    if evidence := await proved(step, step.base, str(step.task.candidate_commit)):
        step.done(evidence.model_dump(mode="json"))


async def proved(step: Step, base: str, commit: str) -> Evidence | None:
    """Prove `commit` against `base` and record it. If it fails, the task is sent back."""
    hub, task, revision_id = step.hub, step.task, str(step.task.plan_revision_id)
    plan = openings.published(hub, task)
    red = RedFirst.model_validate(plan.red)
    owned = openings.owned_paths(hub, task, plan)
    bench = step.bench(base)
    evidence = await prove(bench, commit, plan.acceptance, plan.retires, red, owned)
    unmended = await _setup_is_unmended(step, bench, evidence)
    texts = {
        "code_diff": await step.repo.diff(base, commit),
        "test_report": reports.test_report(plan, evidence),
    }
    written = await artifacts.commit(hub, task, step.run, texts)
    with hub.db.transaction():
        written.record(hub)
        layer = layers.current(hub, revision_id, "construction")
        if evidence.passed:
            records.close_run(
                hub, layer.id, "succeeded", {"base_commit": base, "commit": commit, "tree": evidence.tree}
            )
            return evidence
        problems = "\n\n".join(evidence.problems)
        records.close_run(hub, layer.id, "failed", {"step": "checks", "message": problems, "commit": commit})
        layers.skip_after(hub, revision_id, "construction")
        send_back(
            step,
            base,
            commit,
            unmended or f"The candidate fails its checks.\n\n{problems}",
            # Only a plan can retire a test, or give a lane the files that setup reads.
            Route.FULL_REPLAN if evidence.outdated or unmended else None,
            output=evidence.model_dump(mode="json"),
            repro_steps=reports.repro_steps(evidence),
        )
    return None


async def _setup_is_unmended(step: Step, bench: Bench, evidence: Evidence) -> str | None:
    """What to tell the Planner, if setup fails as it did before the goal. It is told only once."""
    stuck = [check for check in evidence.checks if check.verdict == "failed" and check.error == SETUP_FAILED]
    if not stuck or not await bench.base_setup_fails():
        return None
    if any(bug.description.startswith(_UNMENDED) for bug in bugs.of_task(step.hub, step.task.task_id)):
        raise Halt(
            BlockedReason.ENVIRONMENT_FAULT,
            "Setup failed before this goal began, and a second plan has not mended it. All work so far is "
            "kept. If the machine is at fault, mend that and resume. If the project is, commit the fix, "
            f"cancel and give the goal again.\n{stuck[0].output}",
        )
    return f"{_UNMENDED} Give a lane the files that mend it, or ask the developer.\n{stuck[0].output}"


async def clean_run(step: Step) -> None:
    if seen := await runs_clean(step, step.base, str(step.task.candidate_commit)):
        step.done(seen)


async def runs_clean(step: Step, base: str, commit: str) -> Json | None:
    revision_id = str(step.task.plan_revision_id)
    seen = await layers.clean_run(
        step.hub, step.owner, revision_id, await step.place(commit), await step.config(commit)
    )
    if seen is None:
        return {"status": "skipped"}
    if seen.status == "passed":
        return seen.model_dump(mode="json")
    with step.hub.db.transaction():
        layers.skip_after(step.hub, revision_id, "clean_run")
        send_back(step, base, commit, _what_went_wrong(seen), output=seen.model_dump(mode="json"))
    return None


async def review(step: Step) -> None:
    hub, task, commit = step.hub, step.task, str(step.task.candidate_commit)
    plan = openings.published(hub, task)
    layer = layers.current(hub, str(task.plan_revision_id), "reader")
    test_paths = [*plan.acceptance.paths, *(await step.config(commit)).test_paths, "test", "tests"]
    test_diff, source_diff = await layers.split_diff(step.repo, step.base, commit, test_paths)
    prompt = await step.prompt(
        "review",
        documents=plan.documents.model_dump(),
        acceptance=plan.acceptance,
        retires=plan.retires,
        base=step.base,
        diffstat=await step.repo.diffstat(step.base, commit),
        test_diff=test_diff,
        source_diff=source_diff,
        evidence=Evidence.model_validate(step.outputs("checks")["checks"]),
        facts=plan.facts,
        rejected=[finding.finding for finding in records.rejected(hub, task.task_id)],
        inputs=step.inputs,
    )
    if not (answered := step.answer_of(await step.ask("review", prompt, commit, schema_of(Review)))):
        return
    verdict = Review.model_validate(answered.answer)
    output = verdict.model_dump(mode="json", exclude={"notes"})
    with hub.db.transaction():
        detail = {"verdict": verdict.verdict, "reason": verdict.reason}
        layers.close_reader(hub, layer.id, output["findings"], detail)
        hub.db.emit(
            "verdict_given", {"verdict": verdict.verdict}, project_id=task.project_id, task_id=task.task_id
        )
        if verdict.verdict == "pass":
            note = "Sent back for repair, and a later review passed."
            layers.settle_findings(hub, task.task_id, "accepted", note, sparing=layer.id)
            step.done(output)
            return
        said = "".join(
            f"\n- {each.finding} {' '.join(f'({at.path}:{at.start_line})' for at in each.locations)}"
            for each in verdict.findings
        )
        blamed = [at.path for each in verdict.findings if not each.out_of_change for at in each.locations]
        send_back(
            step,
            step.base,
            commit,
            f"The review failed: {verdict.reason}{said}",
            output=output,
            repro_steps=f"git diff {step.base} {commit}",
            lanes=owners_of(step, blamed),
        )


def send_back(step: Step, base: str, commit: str, why: str, route: Route | None = None, **bug: Any) -> None:
    """The repair starts from `commit`, and is measured against `base`."""
    with step.hub.db.transaction():
        task = step.hub.db.need(Task, step.task.task_id)
        lifecycle.change(step.hub, task, base_commit=base, candidate_commit=commit, landing_commit=None)
        routing.reject(step, why, route, **bug)


def owners_of(step: Step, files: list[str]) -> list[str]:
    graph = openings.coder_graph(step.hub, step.task, openings.published(step.hub, step.task))
    return [node.id for node in graph.nodes if paths.covered(node.owned_paths, files)]


def _what_went_wrong(seen: Observed) -> str:
    unmet = ", ".join(each["name"] for each in seen.expectations if not each["met"])
    return (
        f"The clean run failed: {seen.error or f'these expectations were not met: {unmet}'}\n\n{seen.output}"
    )
