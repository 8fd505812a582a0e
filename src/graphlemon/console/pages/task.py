"""One task: what it needs, its proof, its work, its change, its documents and its logs."""

from fastapi import Response

from graphlemon.console import proof
from graphlemon.console.pages import artifacts, logs, plans, settings
from graphlemon.console.visit import Visit
from graphlemon.console.work import Work
from graphlemon.domain.errors import NotFound
from graphlemon.domain.values import Json
from graphlemon.engine.tasks import lifecycle
from graphlemon.engine.views import tasks
from graphlemon.store.tables.lanes import Lane, Revision
from graphlemon.store.tables.limits import QuotaWait
from graphlemon.store.tables.tasks import Artifact, Bug, Node, Task

TABS = ("overview", "changes", "artifacts", "logs")


async def detail(visit: Visit, task_id: str) -> Response:
    hub, db = visit.hub, visit.hub.db
    task = lifecycle.find(hub, task_id)
    visit.choose_project(task.project_id)
    tab = visit.choice("tab", TABS, "overview")
    work, summary = Work(hub, task), tasks.summary(hub, task.task_id)
    documents = db.all(Artifact, Artifact.task_id == task.task_id, order=Artifact.artifact_id)
    queued = task.status == "queued"
    parked = queued or any(step.node.status == "waiting_for_quota" for step in work.steps.values())
    stuck_steps = filter(None, (step.stuck for step in work.steps.values()))
    shown: Json = {
        "quota_waits": db.all(QuotaWait) if parked else [],
        "follows": db.get(Task, task.after_task_id),
        "slots": settings.goal_slots(hub) if queued else None,
        # A step can need a person while others still run, before the task as a whole is blocked.
        "stuck": task if task.blocked_reason else next(stuck_steps, None),
    }
    if tab == "overview":
        shown |= await _overview(visit, work, summary)
    elif tab == "changes" and (change := summary["diff"]) and "commit" in change:
        folder = visit.projects[task.project_id].target_folder_path
        found = plans.findings_of(hub, Revision.plan_id == task.task_id)
        shown |= await plans.change(
            visit, folder, change["base"], change["commit"], str(task.plan_revision_id), found
        )
    elif tab == "artifacts" and documents:
        asked = visit.text("artifact")
        first = max(
            reversed(documents), key=lambda each: (each.artifact_id == asked, each.artifact_type == "prd")
        )
        shown |= await artifacts.document(hub, first)
    elif tab == "logs":
        shown["log"] = await logs.of_attempts(visit, work.attempts)
    return visit.page("task", task=task, tab=tab, work=work, summary=summary, documents=documents, **shown)


async def _overview(visit: Visit, work: Work, summary: Json) -> Json:
    db, task = visit.hub.db, work.task
    loop_round = visit.number("round")
    if loop_round is None or loop_round not in work.rounds:
        loop_round = max(work.rounds, default=0)
    revision = db.first(Revision, Revision.plan_id == task.task_id, order=Revision.revision.desc())
    shown = {
        "loop_round": loop_round,
        "stages": work.stages_in(loop_round),
        "proof": proof.card(revision.content.get("red") if revision else None, summary),
        "bugs": db.all(
            Bug, (Bug.task_id == task.task_id) | (Bug.fix_task_id == task.task_id), order=Bug.bug_id
        ),
    }
    if node_id := visit.text("node"):
        if not (step := work.steps.get(node_id)):
            raise NotFound(f"This task has no step with the id {node_id}.", code="NODE_EXEC_NOT_FOUND")
        shown |= {
            "chosen": step,
            "node": db.need(Node, node_id),
            "lane": db.get(Lane, step.node.lane_id),
            "log": await logs.of_attempts(visit, step.attempts),
        }
    return shown
