"""What the Planner answers."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import Field

from graphlemon.domain import paths
from graphlemon.domain.graphs import Graph, GraphNode, edge
from graphlemon.domain.project import Check
from graphlemon.domain.roles import Tier
from graphlemon.domain.values import Json, Value


class Acceptance(Value):
    paths: list[str] = []
    checks: list[Check] = []


class PlannedLane(Value):
    id: str
    brief: str = Field(min_length=1)
    owned_paths: list[str] = Field(min_length=1)
    depends_on: list[str] = []
    model_tier: Tier | None = None


class Documents(Value):
    brd: str = ""
    prd: str = ""
    sdd: str = ""
    benchmark: str = ""


class Plan(Value):
    title: str = ""
    documents: Documents = Documents()
    acceptance: Acceptance = Acceptance()
    lanes: list[PlannedLane] = []
    retires: list[str] = []
    graphs: dict[Literal["coder", "validator"], Json] = {}

    def lane_graph(self) -> Graph:
        return Graph(
            nodes=[
                GraphNode(
                    id=lane.id, goal=lane.brief, owned_paths=lane.owned_paths, model_tier=lane.model_tier
                )
                for lane in self.lanes
            ],
            edges=[edge(source, lane.id) for lane in self.lanes for source in dict.fromkeys(lane.depends_on)],
        )

    def faults(self, written: Sequence[str]) -> Iterator[str]:
        """What makes it unusable, apart from its graphs. `written` lists its acceptance files."""
        frozen = paths.Owned(self.acceptance.paths)
        present = {entry for file in written for entry in frozen.entries_for(file)}
        if missing := [name for name, text in self.documents if not text.strip()]:
            yield f"`documents` lacks {', '.join(missing)}."
        if not self.lanes and "coder" not in self.graphs:
            yield "`lanes` is empty. Give at least one lane."
        for path in self.acceptance.paths:
            if not paths.is_inside(path):
                yield f"The acceptance path {path!r} is not a relative path inside the repository."
            elif path not in present:
                yield f"The acceptance path {path} does not exist, or git ignores it. Write it, then answer."
        if len({check.name for check in self.acceptance.checks}) < len(self.acceptance.checks):
            yield "Two acceptance checks have the same name."
        for check in self.acceptance.checks:
            if not check.command[0].strip() or any("\0" in word for word in check.command):
                yield f"The command of the check {check.name} must begin with a program, and hold no NUL."
        if not all(entry.strip() for entry in self.retires):
            yield "Each entry of `retires` must name a test or a file. For none, give []."
        for lane in self.lanes:
            if not frozen.without(lane.owned_paths):
                yield f"All that lane {lane.id} owns is under `acceptance.paths`, which no lane may change."


class PlanAnswer(Plan):
    graph: Json | str | None = None
    question: str | None = None
    notes: str | list[str] = ""


def lanes_of(graph: Graph) -> list[PlannedLane]:
    return [
        PlannedLane(
            id=node.id,
            brief=node.goal,
            owned_paths=node.owned_paths,
            depends_on=sorted(graph.parents[node.id]),
        )
        for node in graph.nodes
        if node.owned_paths
    ]


class Published(Plan):
    """A plan revision's content: the plan, and the commit of the base plus its acceptance files."""

    commit: str
    red: Json = {}
    facts: list[str] = []
    known_failures: list[str] = []
