"""Where a task goes when its work is sent back. Agents judge the cause; this code decides the route."""

from pathlib import Path
from typing import Any

from graphlemon.domain.states import BlockedReason, NodeStatus, Route, TaskStatus
from graphlemon.engine import artifacts, bugs
from graphlemon.engine.graphs import runs
from graphlemon.engine.graphs.step import Step
from graphlemon.engine.hub import Hub
from graphlemon.engine.tasks import lifecycle, openings
from graphlemon.store.tables.tasks import Bug, Project, Task

_STAGES = {
    Route.FAST_LANE: (TaskStatus.ROUTED_FAST_LANE, TaskStatus.CODING),
    Route.FULL_REPLAN: (TaskStatus.ROUTED_FULL_REPLAN, TaskStatus.PLANNING),
}


def reject(step: Step, description: str, route: Route | None = None, output: Any = None, **bug: Any) -> None:
    """Fail the step's run and record the bug. With no `route`, its root cause is traced first."""
    hub = step.hub
    with hub.db.transaction():
        step.move(NodeStatus.FAILED, detail=description, output_payload=output, finished_at=hub.clock.now())
        task = hub.db.need(Task, step.task.task_id)
        runs.abandon(hub, task, f"Stopped, because {step.node.node_id} failed.")
        artifacts.settle(hub, task.task_id, "failed")
        if route:
            category = "planning" if route == Route.FULL_REPLAN else "coder"
            bug |= {
                "root_cause_category": category,
                "root_cause_detail": description,
                "suggested_route": route,
            }
        related = [artifact.artifact_id for artifact in artifacts.newest(hub, task.task_id).values()]
        found = bugs.add(
            hub, task.project_id, task.task_id, description=description, related_artifact_ids=related, **bug
        )
        task = lifecycle.change(hub, task, run_id=None)
        if route:
            follow_root_cause(hub, task)
        else:
            openings.open_trace(hub, task, found)


def follow_root_cause(hub: Hub, task: Task) -> None:
    bug = bug_in_hand(hub, task)
    assert bug
    if task.status == TaskStatus.QUEUED:
        task = lifecycle.change(hub, task, assigned_org_node="planner")
    if bug.root_cause_category == "core_engine" and not is_own_repository(hub, task.project_id):
        lifecycle.block(hub, task, BlockedReason.CORE_ENGINE, _engine_report(hub, task, bug))
    elif is_out_of_rounds(hub, task) and not bug.conflicts:
        block_at_limit(hub, task, bug)
    else:
        apply(hub, task, Route(bug.suggested_route or Route.FULL_REPLAN))


def apply(hub: Hub, task: Task, route: Route) -> Task:
    with hub.db.transaction():
        if bug := bug_in_hand(hub, task):
            bugs.change(hub, bug, status="routed")
        if TaskStatus.QUEUED in (task.status, task.resume_status):
            # A triaged report. Whatever its cause, there is no plan yet for a lane to repair.
            return lifecycle.move(hub, task, TaskStatus.PLANNING, run_id=None)
        routed, stage = _STAGES[route]
        task = lifecycle.move(hub, task, routed, route=route, run_id=None)
        # A branch that moved is nobody's bad work, so it costs no round.
        loop_round = task.loop_round + (0 if bug and bug.conflicts else 1)
        payload = {"route": route, "loop_round": loop_round, "bug_id": bug and bug.bug_id}
        hub.db.emit("loop_routed", payload, project_id=task.project_id, task_id=task.task_id)
        return lifecycle.move(hub, task, stage, loop_round=loop_round)


def bug_in_hand(hub: Hub, task: Task) -> Bug | None:
    """The bug that the task has yet to be routed for."""
    raised = bugs.of_task(hub, task.task_id)
    bug = raised[-1] if raised else hub.db.get(Bug, task.origin_ref)
    return bug if bug and bug.status in ("open", "triaging") else None


def is_out_of_rounds(hub: Hub, task: Task) -> bool:
    return task.loop_round >= hub.library.max_rounds()


def block_at_limit(hub: Hub, task: Task, bug: Bug | None) -> None:
    lifecycle.block(
        hub,
        task,
        BlockedReason.LOOP_LIMIT_REACHED,
        f"The work still fails after {task.loop_round} rounds of repair. Nothing has landed, and the last "
        "candidate is kept. Resume, with a note, for one more round; or cancel.\n\n"
        f"{bugs.account_of(bug) if bug else ''}",
    )


def is_own_repository(hub: Hub, project_id: str) -> bool:
    checkout = hub.settings.supervised_checkout
    folder = Path(hub.db.need(Project, project_id).target_folder_path)
    return checkout is not None and checkout.resolve() == folder


def _engine_report(hub: Hub, task: Task, bug: Bug) -> str:
    fixing = bug.fix_task_id not in (None, task.task_id)
    what_next = (
        f"Task {hub.db.need(Task, bug.fix_task_id).short_id} is fixing it. Resume once that is deployed."
        if fixing
        else "Please send the report below to graphlemon's maintainers. Resume to go on regardless."
    )
    return (
        f"The fault was traced to graphlemon itself. Nothing has landed and the work is kept. {what_next}\n\n"
        f"{bugs.account_of(bug)}"
    )
