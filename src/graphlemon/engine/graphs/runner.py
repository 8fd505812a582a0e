"""Starts the nodes whose inputs are ready, and says when a run can go no further."""

import logging
from collections.abc import Awaitable, Callable
from enum import Enum, auto
from functools import partial
from typing import cast

from sqlalchemy import bindparam, select
from sqlalchemy.exc import OperationalError

from graphlemon.agents.answers import check_answer
from graphlemon.domain.errors import Refusal
from graphlemon.domain.graphs import Graph
from graphlemon.domain.outcomes import BadAnswer
from graphlemon.domain.states import NODE_LIVE, NODE_READY, BlockedReason, LaneStatus, NodeStatus, RunStatus
from graphlemon.domain.values import Json
from graphlemon.engine import projects
from graphlemon.engine.graphs import nodes, runs
from graphlemon.engine.graphs.step import Step
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import gate
from graphlemon.engine.lanes import records as lanes
from graphlemon.engine.owner import halt_for
from graphlemon.engine.steps import coding, generic, landing, planning, tracing, validating
from graphlemon.engine.tasks import lifecycle
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.lanes import Lane
from graphlemon.store.tables.tasks import Node, Run, Task

log = logging.getLogger(__name__)

_R = RunStatus
# What each kind of node does, and the phase that its run shows meanwhile.
KINDS: dict[str, tuple[Callable[[Step], Awaitable[None]], RunStatus]] = {
    "agent": (generic.agent, _R.RUNNING),
    "merge": (generic.merge, _R.MERGING),
    "rehearsal": (planning.rehearsal, _R.RUNNING),
    "plan": (planning.plan, _R.RUNNING),
    "red_first": (planning.check_red, _R.VERIFYING),
    "publish": (planning.publish, _R.VERIFYING),
    "approval": (planning.approval, _R.VERIFYING),
    "lane": (coding.lane, _R.RUNNING),
    "construction": (validating.construction, _R.MERGING),
    "checks": (validating.checks, _R.VERIFYING),
    "clean_run": (validating.clean_run, _R.VERIFYING),
    "review": (validating.review, _R.VERIFYING),
    "land": (landing.land, _R.MERGING),
    "trace": (tracing.trace, _R.RUNNING),
    "root_cause": (tracing.root_cause, _R.MERGING),
    "fix_skill": (tracing.fix_skill, _R.RUNNING),
}
_TAKES_INPUTS = ("agent", "merge", "plan", "lane", "review")
_STATES = Prepared(
    select(Node.node_exec_id, Node.node_id, Node.status, Node.turn).where(Node.run_id == bindparam("run"))
)


class Progress(Enum):
    RUNNING = auto()
    STARVED = auto()  # A lane is ready, and waits for room or for paths.
    PARKED = auto()  # All that is under way waits for quota.
    BLOCKED = auto()
    DONE = auto()


def advance(hub: Hub, task: Task, run: Run) -> Progress:
    graph = runs.graph_of(run)
    # Unpacked, because a row's attributes are slow to read, and this runs twice for each node of a run.
    states = cast(list[tuple[str, str, str, int]], hub.db.rows(_STATES, {"run": run.run_id}))
    done = {name: key for key, name, status, _ in states if status == NodeStatus.DONE}
    live = [(key, turn, status) for key, _, status, turn in states if status in NODE_LIVE]
    ready = [
        key for key, name, status, _ in states if status in NODE_READY and graph.parents[name] <= done.keys()
    ]

    started = _start(hub, task, run, sorted(ready), done) if ready else []
    live += [(node.node_exec_id, node.turn, node.status) for node in started]
    # Not only those just started: after a restart, rows say "running" of nodes that nothing runs yet.
    for key, turn, _ in live:
        hub.background.start(nodes.coroutine_name(key, turn), partial(_take_turn, hub, key))

    if len(started) < len(ready):
        return Progress.STARVED
    if any(status == NodeStatus.RUNNING for _, _, status in live):
        return Progress.RUNNING
    if live:
        return Progress.PARKED
    return Progress.DONE if done.keys() == graph.by_id.keys() else Progress.BLOCKED


def _start(hub: Hub, task: Task, run: Run, ready: list[str], done: dict[str, str]) -> list[Node]:
    """`done` gives the row's id of each node that is done."""
    graph, started = runs.graph_of(run), []
    with hub.db.transaction():
        for node in (hub.db.need(Node, node_exec_id) for node_exec_id in ready):
            if node.lane_id and (lane := hub.db.need(Lane, node.lane_id)).status != LaneStatus.RUNNING:
                if not gate.has_room(hub):
                    break
                if gate.closed_because(hub, lane):
                    continue
                lanes.start(hub, lane.lane_id)
            columns: Json = {"started_at": node.started_at or hub.clock.now()}
            if node.kind in _TAKES_INPUTS:
                columns["input_payload"] = node.input_payload | {"inputs": _inputs(hub, graph, node, done)}
            started.append(nodes.move(hub, node, NodeStatus.RUNNING, task.project_id, **columns))
            run = runs.move(hub, task, run, KINDS[node.kind][1])
    return started


def _inputs(hub: Hub, graph: Graph, node: Node, done: dict[str, str]) -> Json:
    # Lanes hand on code, and the engine's own steps are read where they are needed.
    sources = [name for name in graph.parents[node.node_id] if graph.by_id[name].kind in ("agent", "merge")]
    outputs = {name: hub.db.need(Node, done[name]).output_payload for name in sources}
    changed = node.input_payload.get("changed")
    inputs = graph.inputs(node.node_id, outputs)
    return inputs | (changed if isinstance(changed, dict) else {})


async def _take_turn(hub: Hub, node_exec_id: str) -> None:
    node = hub.db.need(Node, node_exec_id)
    task = hub.db.need(Task, node.task_id)
    try:
        repo = await projects.repo_of(hub, task.project_id)
        base = task.base_commit or await lifecycle.pin_base(hub, task, repo)
        if node.status == NodeStatus.WAITING_FOR_QUOTA:
            # A wait that outlived the hub. The turn below comes back to it.
            node = nodes.move(hub, node, NodeStatus.RUNNING, task.project_id)
        step = Step(hub, task, hub.db.need(Run, node.run_id), node, repo, base)
        if step.spec.input_schema and isinstance(
            bad := check_answer(step.inputs, step.spec.input_schema), BadAnswer
        ):
            return generic.refuse_inputs(step, bad.detail)
        await KINDS[node.kind][0](step)
    except OperationalError:
        raise  # The store is full or away. The conductor runs this turn again once it is back.
    except Exception as error:
        halt = halt_for(error)
        if halt.reason == BlockedReason.CORRUPT_STATE or isinstance(error, Refusal):
            log.exception("Node %s of task %s failed", node.node_id, task.task_id)
        now = hub.db.need(Node, node_exec_id)
        if now.status in NODE_LIVE and now.turn == node.turn:
            runs.block_node(hub, task, now, halt.reason, halt.detail)
    return None
