"""Opening a task's next run: which graph it takes, and what each node starts with."""

from graphlemon.domain import blueprints
from graphlemon.domain.graph_gate import admit
from graphlemon.domain.graphs import Graph, GraphNode
from graphlemon.domain.plans import Published
from graphlemon.domain.roles import LANE_MODEL_OF_TIER, Role
from graphlemon.domain.states import LaneStatus, NodeStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine import bugs
from graphlemon.engine.graphs import runs
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import records as lanes
from graphlemon.engine.tasks import lifecycle
from graphlemon.store.tables.lanes import Lane, Revision
from graphlemon.store.tables.tasks import Bug, Node, Project, Run, Task

# A fork reuses what an agent made. The engine's own steps cost no tokens, so they simply run again.
_REUSED = ("agent", "merge", "plan", "lane", "review")


def open_next(hub: Hub, task: Task) -> Run:
    if task.status == TaskStatus.QUEUED and task.assigned_org_node == "validator":
        return open_trace(hub, task, hub.db.need(Bug, task.origin_ref), "triage")
    if task.status == TaskStatus.QUEUED:
        task = lifecycle.move(hub, task, TaskStatus.PLANNING)
    if task.status == TaskStatus.PLANNING:
        given = Graph.model_validate(task.graphs["planner"]) if "planner" in task.graphs else None
        return _open(hub, task, "planner", "plan", blueprints.planning(given), {})
    if task.status == TaskStatus.CODING:
        return _open_coding(hub, task)
    plan = published(hub, task)
    manifest = task.graphs.get("validator") or plan.graphs.get("validator")
    given = admit(manifest, "validator", hub.library.skill_ids()) if manifest else None
    return _open(hub, task, "validator", "verify", blueprints.verifying(given), {})


def open_trace(hub: Hub, task: Task, bug: Bug, purpose: str = "trace") -> Run:
    bugs.change(hub, bug, status="triaging")
    return _open(hub, task, "validator", purpose, blueprints.tracing(), {"bug_id": bug.bug_id})


def published(hub: Hub, task: Task) -> Published:
    return Published.model_validate(hub.db.need(Revision, task.plan_revision_id).content)


def coder_graph(hub: Hub, task: Task, plan: Published) -> Graph:
    manifest = task.graphs.get("coder") or plan.graphs.get("coder") or plan.lane_graph()
    return admit(manifest, "coder", hub.library.skill_ids())


def owned_paths(hub: Hub, task: Task, plan: Published) -> list[str]:
    """Those of all its lanes."""
    return [path for node in coder_graph(hub, task, plan).nodes for path in node.owned_paths]


def _open_coding(hub: Hub, task: Task) -> Run:
    graph = coder_graph(hub, task, published(hub, task))
    given: Json = {"start": task.candidate_commit, "base": task.base_commit}
    if hub.db.first(Lane, Lane.plan_revision_id == task.plan_revision_id):
        bug = bugs.of_task(hub, task.task_id)[-1]
        given |= {"bug": bugs.account_of(bug), "conflicts": bug.conflicts}
        if touched := {node.id for node in graph.nodes if node.kind == "lane" and node.id in bug.lanes}:
            graph = graph.only(touched)
    return _open(hub, task, "coder", "code", graph, given)


def _open(hub: Hub, task: Task, role: Role, purpose: str, graph: Graph, given: Json) -> Run:
    earlier: dict[str, Node] = {}
    redo: set[str] = set()
    # Only a fork's first run of each stage follows the original. Its repair rounds are its own.
    fork = task.fork if task.fork and not runs.latest(hub, task.task_id, purpose) else {}
    if source := fork.get("runs", {}).get(purpose):
        graph, earlier = runs.graph_of(hub.db.need(Run, source)), runs.nodes_of(hub, source)
    if fork.get("purpose") == purpose:
        redo = graph.affected(fork["node_id"])

    run = runs.create(hub, task, role, purpose, graph)
    for spec in graph.nodes:
        before = earlier.get(spec.id)
        columns: Json = {"input_payload": before.input_payload if before else given}
        if redo and spec.id == fork["node_id"]:
            columns["input_payload"] = columns["input_payload"] | {"changed": fork["input"]}
        if before and before.status == NodeStatus.DONE and spec.kind in _REUSED and spec.id not in redo:
            now = hub.clock.now()
            columns |= {"status": NodeStatus.DONE, "output_payload": before.output_payload}
            columns |= {
                "started_at": now,
                "finished_at": now,
                "detail": "Reused from the task that was forked.",
            }
        if spec.kind == "lane":
            columns["lane_id"] = _add_lane(hub, task, run, graph, spec, columns.get("output_payload"))
        runs.add_node(hub, run, role, spec, **columns)
    lifecycle.change(hub, hub.db.need(Task, task.task_id), run_id=run.run_id)
    return run


def _add_lane(hub: Hub, task: Task, run: Run, graph: Graph, spec: GraphNode, reused: Json | None) -> str:
    def lane_id(node_id: str) -> str:
        return f"{task.short_id}-{run.number}-{node_id}"

    return lanes.add(
        hub,
        lane_id=lane_id(spec.id),
        original_brief=spec.goal,
        owned_paths=spec.owned_paths,
        depends_on=[lane_id(each) for each in graph.latest_lanes(graph.ancestors(spec.id))],
        model=LANE_MODEL_OF_TIER[spec.model_tier or hub.library.step("code").tier],
        worktree_path="",
        repo=hub.db.need(Project, task.project_id).target_folder_path,
        plan_revision_id=task.plan_revision_id,
        task_id=task.task_id,
        **({"status": LaneStatus.COMPLETED, "commit": reused["commit"]} if reused else {}),
    ).lane_id
