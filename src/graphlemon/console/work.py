"""A task's runs, nodes and attempts, read once and shaped for the graph, the timeline and the to-do tree."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, cast

from pydantic import ValidationError
from sqlalchemy import case, select

from graphlemon.console import words
from graphlemon.console.drawing.graph import Layout, lay_out
from graphlemon.console.drawing.timeline import Span, Timed, Timeline, draw
from graphlemon.domain.graphs import Graph, GraphNode
from graphlemon.domain.states import NODE_LIVE, TASK_ENDED
from graphlemon.engine.hub import Hub
from graphlemon.store.database import Where
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.tasks import Node, Run, Task

PIPELINE = ("plan", "code", "verify")
# Results and payloads can be large, and only the panel of one node shows them.
_ENDING = case(
    (Attempt.status == "running", "running"),
    (Attempt.outcome.in_(["checked", "observed"]), Attempt.result["outcome", "status"].as_string()),
    else_=Attempt.outcome,
)
_ATTEMPTS = select(*(each for each in Attempt.__table__.c if each.name != "result"), _ENDING.label("ending"))
_NODES = select(*(each for each in Node.__table__.c if not each.name.endswith("_payload")))
_OPTIONAL = select(Node.node_exec_id, Node.output_payload).where(
    Node.kind.in_(["clean_run", "trace", "fix_skill"])
)


def attempts_of(hub: Hub, *where: Where) -> list[Attempt]:
    """Oldest first. In place of its result, each has `ending`: a word for how it went."""
    return cast(list[Attempt], hub.db.rows(_ATTEMPTS.where(*where).order_by(Attempt.attempt_id)))


@dataclass(frozen=True)
class Step:
    node: Node
    spec: GraphNode
    attempts: list[Attempt]
    status: str  # The node's, but `skipped` if it had nothing to do, and `not_run` if its run ended first.

    @property
    def name(self) -> str:
        return words.step_name(self.spec.id, self.spec.kind)

    @property
    def cost_usd(self) -> float:
        return sum(attempt.cost_usd for attempt in self.attempts)

    @property
    def stuck(self) -> dict[str, str | None] | None:
        """What it needs from a person, in the shape of a blocked task."""
        if self.node.status != "blocked" or not self.node.blocked_reason:
            return None
        node = self.node
        return {"task_id": node.task_id, "blocked_reason": node.blocked_reason, "blocked_detail": node.detail}

    def ending_of(self, attempt: Any) -> str:
        """A check that fails on the base is what "red first" is after, so it must not read as a fault."""
        proved = self.spec.kind == "red_first" and self.node.status == "done"
        return "red_on_the_base" if proved and attempt.ending == "failed" else str(attempt.ending)

    @property
    def ended_at(self) -> datetime | None:
        """None while it runs. One that waits for a person stopped when its last process did."""
        if self.node.status in NODE_LIVE:
            return None
        ends = (attempt.ended_at for attempt in self.attempts if attempt.ended_at)
        return self.node.finished_at or max(ends, default=self.node.started_at)


@dataclass(frozen=True)
class Stage:
    run: Run
    graph: Graph
    steps: dict[str, Step]  # By node id, in the manifest's order.

    @property
    def done(self) -> int:
        return sum(step.node.status == "done" for step in self.steps.values())

    @property
    def line_kinds(self) -> list[str]:
        """What the legend has to explain."""
        return [*{str(edge.kind) for edge in self.graph.edges}, *(["loop"] if self.graph.loops else [])]

    @cached_property
    def layout(self) -> Layout:
        return lay_out(
            tuple(self.graph.by_id),
            tuple((edge.source, edge.to) for edge in self.graph.edges),
            tuple((loop.source, loop.to) for loop in self.graph.loops),
        )


class Work:
    def __init__(self, hub: Hub, task: Task) -> None:
        self.task = task
        self.now = hub.clock.now()
        self.attempts = attempts_of(hub, Attempt.task_id == task.task_id)
        made = defaultdict(list)
        for attempt in self.attempts:
            made[attempt.node_exec_id].append(attempt)
        nodes: dict[str, dict[str, Node]] = defaultdict(dict)
        for node in cast(list[Node], hub.db.rows(_NODES.where(Node.task_id == task.task_id))):
            nodes[node.run_id][node.node_id] = node

        skipped = {
            row.node_exec_id
            for row in hub.db.rows(_OPTIONAL.where(Node.task_id == task.task_id))
            if isinstance(output := row.output_payload, dict)
            and (output.get("skipped") or output.get("status") == "skipped")
        }

        self.stages = []
        for run in hub.db.all(Run, Run.task_id == task.task_id, order=Run.number):
            rows = nodes[run.run_id]
            graph = _graph_of(run, rows)
            steps = {
                name: Step(rows[name], spec, made[rows[name].node_exec_id], _status(run, rows[name], skipped))
                for name, spec in graph.by_id.items()
                if name in rows
            }
            self.stages.append(Stage(run, graph, steps))
        self.steps = {step.node.node_exec_id: step for stage in self.stages for step in stage.steps.values()}
        self.rounds = sorted({stage.run.loop_round for stage in self.stages})

    def stages_in(self, loop_round: int) -> list[Stage]:
        """A repair is shown after the plan that it follows and the code that it builds on."""
        shown: list[Stage] = []
        for stage in self.stages:
            run = stage.run
            if run.purpose == "plan" and 0 < run.loop_round <= loop_round:
                shown = []
            if run.loop_round == loop_round or (
                run.loop_round < loop_round and run.purpose in ("plan", "code")
            ):
                shown.append(stage)
        return shown

    def ahead(self, shown: list[Stage]) -> tuple[str, ...]:
        """The stages still to come."""
        if self.task.status in TASK_ENDED or (shown and shown[-1] is not self.stages[-1]):
            return ()
        last = shown[-1].run.purpose if shown else "triage"
        return (
            PIPELINE[PIPELINE.index(last) + 1 :] if last in PIPELINE else PIPELINE if last == "triage" else ()
        )

    @cached_property
    def timeline(self) -> Timeline | None:
        steps: list[Timed] = []
        earlier: list[str] = []
        for stage in self.stages:
            keys = {
                name: step.node.node_exec_id
                for name, step in stage.steps.items()
                if step.node.started_at and step.status != "skipped"
            }
            for name, key in keys.items():
                step = stage.steps[name]
                work = [self._span(each.started_at, each.ended_at) for each in step.attempts]
                start, end = self._span(step.node.started_at, step.ended_at)
                start = min([start, *(first for first, _ in work)])
                after = [keys[each] for each in sorted(stage.graph.ancestors(name)) if each in keys]
                steps.append(Timed(key, (start, end), work, after or earlier))
            earlier = list(keys.values()) or earlier
        return draw(steps) if steps else None

    def _span(self, start: datetime | None, end: datetime | None) -> Span:
        first = (start or self.now).timestamp()
        return first, max((end or self.now).timestamp(), first)


def _status(run: Run, node: Node, skipped: set[str]) -> str:
    if node.status == "pending" and run.status == "failed":
        return "not_run"
    return "skipped" if node.status == "done" and node.node_exec_id in skipped else node.status


def _graph_of(run: Run, nodes: dict[str, Node]) -> Graph:
    try:
        return Graph.model_validate(run.graph_manifest)
    except ValidationError:  # The page of a damaged task must still open: that is where it is cancelled.
        return Graph(nodes=[GraphNode(id=name, kind=node.kind) for name, node in nodes.items()])
