"""The graphs of the engine's own stages."""

from itertools import pairwise

from graphlemon.domain.graphs import Graph, GraphNode, edge
from graphlemon.domain.verdicts import PERSPECTIVES

_GOALS = {
    "rehearsal": "Run setup and the project's checks on the base",
    "plan": "Write the documents, the acceptance checks and the lanes",
    "red_first": "Show that the acceptance checks fail on the base",
    "publish": "Record the artifacts and the plan revision",
    "approval": "Approve the revision",
    "construction": "Merge the lanes into a candidate",
    "checks": "Run acceptance, the project's checks and the base's tests",
    "clean_run": "Start the program and watch it",
    "review": "Review the change against the goal",
    "land": "Land the verified tree",
    "root_cause": "Find the cause that two perspectives agree on",
    "fix_skill": "Rewrite the skill, if one is at fault",
}


def _chain(*names: str) -> Graph:
    return Graph(
        nodes=[GraphNode(id=name, kind=name, goal=_GOALS[name]) for name in names],
        edges=[edge(*pair) for pair in pairwise(names)],
    )


def planning(given: Graph | None) -> Graph:
    return _chain("rehearsal", "red_first", "publish", "approval").with_inserted(
        given or _chain("plan"), None, "red_first"
    )


def planning_with_outline(planned: Graph) -> Graph:
    """The first call answered with a graph, so it becomes the node that the graph follows."""
    outline = Graph(
        nodes=[GraphNode(id="outline", kind="plan", goal="Choose the graph that plans this goal")]
    )
    return planning(outline).with_inserted(planned, "outline", "red_first")


def author_of(planning_graph: Graph) -> str:
    """The node that gives the plan."""
    (author,) = planning_graph.parents["red_first"] - {"rehearsal"}
    return author


def verifying(given: Graph | None) -> Graph:
    graph = _chain("construction", "checks", "clean_run", "review", "land")
    return graph.with_inserted(given, "clean_run", "review") if given else graph


def tracing() -> Graph:
    first, second, third = PERSPECTIVES
    rest = _chain("root_cause", "fix_skill")
    return Graph(
        nodes=[
            *(
                GraphNode(id=name, kind="trace", goal=f"Trace the failure, by its {name}")
                for name in PERSPECTIVES
            ),
            *rest.nodes,
        ],
        edges=[edge(first, third), edge(second, third), edge(third, "root_cause"), *rest.edges],
    )
