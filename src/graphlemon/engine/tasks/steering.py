"""What a person can do to a task under way."""

from graphlemon.domain import blueprints
from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.states import (
    NODE_LIVE,
    SHARED_REASONS,
    TASK_ENDED,
    BlockedReason,
    LaneStatus,
    NodeStatus,
    Route,
    RunStatus,
    TaskStatus,
)
from graphlemon.domain.values import Json
from graphlemon.engine import attempts, budgets, bugs, checking, deployments, projects, quota
from graphlemon.engine.graphs import nodes, runs
from graphlemon.engine.graphs.step import next_turn, rerun
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, plans
from graphlemon.engine.lanes import records as lanes
from graphlemon.engine.tasks import lifecycle, routing, work
from graphlemon.engine.verification import layers
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.lanes import Lane, Revision
from graphlemon.store.tables.tasks import Node, Run, Task


async def cancel(hub: Hub, task_id: str) -> Task:
    """Cancelling twice is harmless. Every attempt's tree stays restorable."""
    task = await _once_not_landing(hub, task_id)
    if task.status == TaskStatus.DONE:
        raise _refused(task, "`graphlemon undo` reverts a landing.")
    if task.status != TaskStatus.CANCELLED:
        with hub.db.transaction():
            runs.abandon(hub, task, "The task was cancelled.")
            layers.settle_findings(hub, task.task_id, "deferred", "The task was cancelled.")
            task = lifecycle.move(hub, task, TaskStatus.CANCELLED)
            for waiting in hub.db.all(
                Task, Task.after_task_id == task.task_id, Task.status == TaskStatus.QUEUED
            ):
                advice = f"It waited for task {task.short_id}, which was cancelled. Resume to run it anyway."
                lifecycle.block(hub, waiting, BlockedReason.DEPENDENCY_CANCELLED, advice)
    await attempts.stop(hub, Attempt.task_id == task.task_id)
    return task


def resume(hub: Hub, task_id: str, note: str | None = None) -> Task:
    """Go on from where it was blocked. A note is read by every agent from now on, and answers a question."""
    note = (note or "").strip() or None
    with hub.db.transaction():
        task = lifecycle.find(hub, task_id)
        stuck = _stuck(hub, task)
        if task.status != TaskStatus.BLOCKED and not stuck:
            raise _refused(task, "Only a blocked task can be resumed.")
        if task.task_type == deployments.TASK_TYPE:
            return deployments.retry(hub, task)
        if task.blocked_reason == BlockedReason.PLAN_REVIEW:
            return revise_plan(hub, task.task_id, note) if note else approve_plan(hub, task.task_id)
        asked = [str(node.detail) for node in stuck if node.blocked_reason == BlockedReason.QUESTION]
        if asked and not note:
            raise Refusal(f"The task waits for an answer, so give one as the note: {asked[0]}", field="note")
        task = _with_note(hub, task, f"Asked: {asked[0]}\nAnswer: {note}" if asked else note)
        quota.forgive(hub)
        checking.forget_failures(hub, task.task_id)
        if not task.run_id and task.blocked_reason in (
            BlockedReason.LOOP_LIMIT_REACHED,
            BlockedReason.CORE_ENGINE,
        ):
            bug = routing.bug_in_hand(hub, task)
            return routing.apply(hub, task, Route((bug and bug.suggested_route) or Route.FULL_REPLAN))
        if task.blocked_reason == BlockedReason.INCONCLUSIVE:
            run = hub.db.need(Run, task.run_id)
            for perspective in runs.graph_of(run).sources:
                rerun(hub, task, run, perspective, note)
            stuck = []
        if task.blocked_reason in SHARED_REASONS:
            for other in hub.db.all(Task, Task.status == TaskStatus.BLOCKED, Task.task_id != task.task_id):
                if other.blocked_reason == task.blocked_reason:
                    alike = [
                        node for node in _stuck(hub, other) if node.blocked_reason == task.blocked_reason
                    ]
                    _go_on(hub, other, alike, None)
        return _go_on(hub, task, stuck, note)


def release(hub: Hub, task_id: str, *, budget: bool = True) -> None:
    """Let go whatever waited for something that has now happened: an answer, an approval, a larger budget."""
    task = hub.db.need(Task, task_id)
    for node in _stuck(hub, task):
        note = None
        match node.blocked_reason:
            case BlockedReason.QUESTION if node.lane_id and not approvals.open_for(hub, node.lane_id):
                note = "".join(approvals.decisions(hub, node.lane_id)[-1:]) or "Go on as you think best."
            case BlockedReason.PLAN_REVIEW if hub.db.need(Revision, task.plan_revision_id).approved_at:
                pass
            case BlockedReason.BUDGET_EXCEEDED if budget and budgets.has_room(hub, task_id):
                pass
            case _:
                continue
        with hub.db.transaction():
            task = _go_on(hub, task, [node], note)


def approve_plan(hub: Hub, task_id: str) -> Task:
    with hub.db.transaction():
        task = _held_for_review(hub, task_id)
        plans.approve(hub, task.task_id, plans.newest(hub, task.task_id).revision, "human")
        return _go_on(hub, task, _stuck(hub, task), None)


def revise_plan(hub: Hub, task_id: str, comment: str) -> Task:
    if not comment.strip():
        raise Refusal("The comment is empty. Say what the plan should do differently.", field="comment")
    with hub.db.transaction():
        task = _with_note(hub, _held_for_review(hub, task_id), comment)
        run = hub.db.need(Run, task.run_id)
        author = blueprints.author_of(runs.graph_of(run))
        rerun(hub, task, run, author, f"The developer read your plan and wants it revised: {comment}")
        return _go_on(hub, task, [], None)


def retry_node(hub: Hub, node_exec_id: str, note: str | None = None) -> Node:
    """Give one blocked or running node a new turn."""
    with hub.db.transaction():
        node = nodes.find(hub, node_exec_id)
        task = hub.db.need(Task, node.task_id)
        if node.run_id != task.run_id or node.status not in (*NODE_LIVE, NodeStatus.BLOCKED):
            advice = "Only a blocked or running node can be retried; `graphlemon fork` reruns a finished one."
            raise Conflict(f"Node {node.node_id} is {node.status}. {advice}", code="INVALID_STATE")
        if node.status in NODE_LIVE and node.kind == "land":
            raise Conflict("The task is landing. Wait for that to end.", code="INVALID_STATE")
        runs.interrupt(hub, node)
        quota.forgive(hub)
        checking.forget_failures(hub, task.task_id)
        _go_on(
            hub,
            task,
            [node],
            note or ("Your last run was stopped. Go on." if node.status in NODE_LIVE else None),
        )
        return nodes.find(hub, node_exec_id)


async def route(hub: Hub, task_id: str, decided_route: str, note: str | None = None) -> Task:
    if decided_route == "manual_resume":
        return resume(hub, task_id, note)
    if decided_route not in list(Route):
        raise Refusal("decided_route must be fast_lane, full_replan or manual_resume.", field="decided_route")
    task = await _once_not_landing(hub, task_id)
    stage = task.resume_status or task.status
    undecided = task.blocked_reason in (BlockedReason.INCONCLUSIVE, BlockedReason.CORE_ENGINE)
    if stage != TaskStatus.VALIDATING and not undecided and task.resume_status != TaskStatus.CODING:
        raise _refused(
            task, "Only work that is being validated, or is blocked after its plan, can be routed."
        )
    completed = None
    if stage == TaskStatus.CODING and (run := hub.db.get(Run, task.run_id)) and run.purpose == "code":
        completed = await work.salvage(hub, await projects.repo_of(hub, task.project_id), run, {})
    with hub.db.transaction():
        # Refused if the task has moved on meanwhile.
        task = lifecycle.change(hub, task, candidate_commit=completed or task.candidate_commit)
        runs.abandon(hub, task, "A person routed the task.")
        task = lifecycle.change(hub, _with_note(hub, task, note), run_id=None)
        if not (bug := routing.bug_in_hand(hub, task)):
            description = note or task.blocked_detail or "A person sent the work back."
            bug = bugs.add(hub, task.project_id, task.task_id, description=description)
        bug = bugs.change(hub, bug, suggested_route=decided_route)
        if not routing.is_out_of_rounds(hub, task):
            return routing.apply(hub, task, Route(decided_route))
        if task.status == TaskStatus.BLOCKED:
            task = lifecycle.move(hub, task, stage)
        routing.block_at_limit(hub, task, bug)
    message = (
        f"Task {task.short_id} has had its {task.loop_round} rounds, so only manual_resume goes on from here."
    )
    raise Conflict(message, code="LOOP_LIMIT_REACHED")


def _go_on(hub: Hub, task: Task, stuck: list[Node], note: str | None) -> Task:
    for node in stuck:
        # Without a note the turn stays as it was, so what it had finished is not paid for again.
        again: Json = next_turn(node, "\n\n".join(filter(None, [node.feedback, note]))) if note else {}
        if node.blocked_reason in (
            BlockedReason.PLANNING_FAILED,
            BlockedReason.CODING_FAILED,
            BlockedReason.NODE_FAILED,
        ):
            again["retry_count"] = 0
        nodes.move(hub, node, NodeStatus.PENDING, task.project_id, **again)
        if lane := hub.db.get(Lane, node.lane_id):
            if approval := approvals.open_for(hub, lane.lane_id):
                approvals.resolve(hub, approval.id, "human", decision=note)
            if lane.status == LaneStatus.FAILED:
                lanes.move(hub, lane, LaneStatus.PENDING, failure=None)
    if task.status != TaskStatus.BLOCKED:
        return task
    if (run := hub.db.get(Run, task.run_id)) and run.status == RunStatus.BLOCKED:
        runs.move(hub, task, run, RunStatus.RUNNING)
    freed = {"after_task_id": None} if task.blocked_reason == BlockedReason.DEPENDENCY_CANCELLED else {}
    return lifecycle.move(hub, task, task.resume_status or TaskStatus.QUEUED, **freed)


async def _once_not_landing(hub: Hub, task_id: str) -> Task:
    """The branch may be moving this instant, and then only the outcome says what is left to steer."""
    while (task := lifecycle.find(hub, task_id)).status == TaskStatus.VALIDATING and task.landing_commit:
        if not hub.db.first(
            Node, Node.run_id == task.run_id, Node.kind == "land", Node.status.in_(NODE_LIVE)
        ):
            break
        await hub.next_commit()
    return task


def _stuck(hub: Hub, task: Task) -> list[Node]:
    if task.status in TASK_ENDED or not task.run_id:
        return []
    return hub.db.all(
        Node, Node.run_id == task.run_id, Node.status == NodeStatus.BLOCKED, order=Node.node_exec_id
    )


def _with_note(hub: Hub, task: Task, note: str | None) -> Task:
    return lifecycle.change(hub, task, notes=[*task.notes, note]) if note else task


def _held_for_review(hub: Hub, task_id: str) -> Task:
    task = lifecycle.find(hub, task_id)
    if task.blocked_reason != BlockedReason.PLAN_REVIEW:
        raise _refused(task, "It has no plan that waits for review.")
    return task


def _refused(task: Task, advice: str) -> Conflict:
    state = f"blocked ({task.blocked_reason})" if task.blocked_reason else task.status
    return Conflict(f"Task {task.short_id} is {state}. {advice}", code="INVALID_STATE")
