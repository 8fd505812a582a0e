"""The Planner's stage: rehearsal beside the plan, red first, and a published revision."""

from typing import cast

from graphlemon.domain import blueprints, paths
from graphlemon.domain.contracts import schema_of
from graphlemon.domain.errors import Refusal
from graphlemon.domain.graph_gate import admit
from graphlemon.domain.graphs import Graph
from graphlemon.domain.plans import Documents, Plan, PlanAnswer, Published
from graphlemon.domain.roles import Role
from graphlemon.domain.states import BlockedReason
from graphlemon.domain.values import Json
from graphlemon.engine import artifacts, bugs
from graphlemon.engine.graphs import runs
from graphlemon.engine.graphs.step import Step
from graphlemon.engine.lanes import plans
from graphlemon.engine.owner import Halt
from graphlemon.engine.proof.files import files_under
from graphlemon.engine.proof.red_first import red_first
from graphlemon.engine.proof.rehearsal import rehearse
from graphlemon.engine.steps.generic import passes_judgment
from graphlemon.engine.tasks import lifecycle, openings, work
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.lanes import Plan as PlanRow
from graphlemon.store.tables.lanes import Revision
from graphlemon.store.tables.tasks import Bug, Node, Run, Task

_SUBJECT_LENGTH = 72


async def rehearsal(step: Step) -> None:
    seen = await rehearse(step.bench())
    if seen.fault:
        advice = "No agent is at fault."
        raise Halt(
            BlockedReason.ENVIRONMENT_FAULT, f"The project's checks cannot run here: {seen.fault}\n{advice}"
        )
    step.done(seen.model_dump(mode="json"))


async def plan(step: Step) -> None:
    hub, task = step.hub, step.task
    earlier = openings.published(hub, task) if task.plan_revision_id else None
    last = step.last_turn("plan")
    start = (last and last.snapshot) or (
        await _on_base(step, str(task.candidate_commit), earlier) if earlier else step.base
    )
    bug = hub.db.get(Bug, task.origin_ref)
    may_graph = step.graph == blueprints.planning(None)
    prompt = await step.prompt(
        "plan",
        config=await step.config(step.base),
        facts=step.outputs("rehearsal").get("rehearsal", {}).get("facts", []),
        skills=[hub.library.skill(name) for name in hub.library.skill_ids()] if may_graph else [],
        bug=bug and as_dict(bug, "description", "repro_steps", "root_cause_detail"),
        previous=await _previous(step, earlier) if earlier else None,
        inputs=step.inputs,
        may_graph=may_graph,
        node_goal="" if may_graph else step.spec.goal,
    )
    result = await step.ask("plan", prompt, start, schema_of(PlanAnswer), writes=True)
    if not (answered := step.answer_of(result)):
        return None
    answer = PlanAnswer.model_validate(answered.answer)
    if answer.question and not answer.lanes:
        return step.block(BlockedReason.QUESTION, answer.question)
    try:
        if answer.graph and not answer.lanes:
            if not may_graph:
                raise Refusal("You are the last node of the graph. Answer with the plan itself.")
            manifest = hub.library.template(answer.graph) if isinstance(answer.graph, str) else answer.graph
            return _adopt_graph(step, admit(manifest, "planner", hub.library.skill_ids()))
        whole = await _usable(step, answer, result.snapshot or start)
    except Refusal as refusal:
        return step.retry(refusal.message)
    output = whole.model_dump(mode="json", include={*Plan.model_fields, "commit"})
    if await passes_judgment(step, output, whole.commit):
        step.done(output)
    return None


async def check_red(step: Step) -> None:
    author = blueprints.author_of(step.graph)
    outputs = step.outputs(author, "rehearsal")
    whole = Published.model_validate(outputs[author])
    commit = await _on_base(step, whole.commit, whole)
    red = await red_first(step.bench(), commit, whole.acceptance)
    if red.problems:
        return step.reflect(author, "\n\n".join(red.problems))
    rehearsed = {key: outputs["rehearsal"][key] for key in ("facts", "known_failures")}
    return step.done(
        {"plan": outputs[author], "commit": commit, "red": red.model_dump(mode="json"), **rehearsed}
    )


async def publish(step: Step) -> None:
    hub, task = step.hub, step.task
    checked = step.outputs("red_first")["red_first"]
    whole = Published.model_validate(checked.pop("plan") | checked)
    start = whole.commit
    if task.candidate_commit:
        # A replan keeps the earlier work that its lanes own, and nothing else.
        owned = openings.owned_paths(hub, task, whole)
        earlier = await step.repo.changed(step.base, task.candidate_commit)
        frozen = [*whole.acceptance.paths, *openings.published(hub, task).acceptance.paths]
        kept = paths.Owned(frozen).without(paths.covered(owned, earlier))
        start = await step.repo.overlay(start, task.candidate_commit, kept, "Work carried over")
    await work.keep(step.repo, task.task_id, step.run.number, start)
    documents = await artifacts.commit(hub, task, step.run, whole.documents.model_dump())

    with hub.db.transaction():
        content = whole.model_dump(mode="json")
        if hub.db.get(PlanRow, task.task_id):
            revision = plans.revise(hub, task.task_id, content)
        else:
            revision = plans.create(hub, task.task_id, whole.title, content, task.task_id)
        lifecycle.change(
            hub, hub.db.need(Task, task.task_id), plan_revision_id=revision.id, candidate_commit=start
        )
        written = documents.record(hub, "passed")
        step.done({"revision_id": revision.id, "artifacts": [artifact.artifact_id for artifact in written]})


async def approval(step: Step) -> None:
    hub = step.hub
    revision = hub.db.need(Revision, step.task.plan_revision_id)
    if step.task.review_plan and not revision.approved_at:
        advice = "No code has been written. Approve it, or revise it with a comment."
        raise Halt(
            BlockedReason.PLAN_REVIEW, f"Revision {revision.revision} of the plan waits for you. {advice}"
        )
    with hub.db.transaction():
        if not revision.approved_at:
            revision = plans.approve(hub, revision.plan_id, revision.revision, "claude")
        step.done({"revision": revision.revision, "approved_by": revision.approved_by})


async def _usable(step: Step, answer: PlanAnswer, snapshot: str) -> Published:
    """The plan, with the documents that earlier nodes wrote; or a refusal with all that is wrong with it."""
    upstream = [node for node in step.graph.nodes if node.artifact]
    outputs = step.outputs(*(node.id for node in upstream))
    documents = {str(node.artifact): outputs[node.id]["content"] for node in upstream if node.id in outputs}
    documents |= {name: text for name, text in answer.documents if text.strip()}
    fields = answer.model_dump(include=set(Plan.model_fields)) | {"documents": Documents(**documents)}
    fields["title"] = _subject(answer.title.strip() or step.task.goal_text)
    whole = Published(**fields, commit=snapshot)

    faults = list(whole.faults(await files_under(step.repo, snapshot, whole.acceptance.paths)))
    if step.task.task_type == "bug_fix" and all(check.guards for check in whole.acceptance.checks):
        faults.append("A bug fix needs an acceptance check that reproduces the bug: one that is not a guard.")
    graphs: dict[str, Json | Graph] = {"coder": whole.lane_graph()} if whole.lanes else {}
    for role, manifest in (graphs | {str(role): each for role, each in whole.graphs.items()}).items():
        try:
            admit(manifest, cast(Role, role), step.hub.library.skill_ids())
        except Refusal as refusal:
            faults.append(f"For the {role}: {refusal.message}")
    if faults:
        raise Refusal("The plan cannot be used.\n" + "\n".join(faults))
    return whole


def _adopt_graph(step: Step, planned: Graph) -> None:
    hub, graph = step.hub, blueprints.planning_with_outline(planned)
    with hub.db.transaction():
        step.done({"graph": planned.manifest()})
        hub.db.update(Node, step.node.node_exec_id, node_id="outline")
        hub.db.update(Run, step.run.run_id, graph_manifest=graph.manifest())
        for spec in planned.nodes:
            runs.add_node(hub, step.run, "planner", spec)


async def _on_base(step: Step, source: str, whole: Plan) -> str:
    """The base, plus the plan's acceptance files as `source` has them."""
    written = await files_under(step.repo, source, whole.acceptance.paths)
    return await step.repo.overlay(step.base, source, written, "Acceptance")


async def _previous(step: Step, earlier: Published) -> Json:
    failures = bugs.of_task(step.hub, step.task.task_id)
    return earlier.model_dump(include={"documents", "acceptance", "lanes"}) | {
        "changed": await step.repo.changed(step.base, str(step.task.candidate_commit)),
        "failure": bugs.account_of(failures[-1]) if failures else "The developer asked for a revision.",
    }


def _subject(text: str) -> str:
    line = text.strip().splitlines()[0].lstrip("# ").strip() or "Meet the goal"
    return line if len(line) <= _SUBJECT_LENGTH else line[: _SUBJECT_LENGTH - 3].rsplit(" ", 1)[0] + "..."
