"""The graph gate: the rules that a manifest must pass before anything is spent on it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from graphlib import CycleError, TopologicalSorter
from itertools import product

from pydantic import ValidationError

from graphlemon.domain import paths
from graphlemon.domain.contracts import schema_fault
from graphlemon.domain.errors import Refusal
from graphlemon.domain.graphs import Graph, GraphNode
from graphlemon.domain.ids import is_slug
from graphlemon.domain.roles import Role
from graphlemon.domain.values import explain

MAX_NODES = 200
MAX_ROUNDS = 10
MAX_ID = 48  # A lane's id adds its task and round to this, and must still be a slug.
ENGINE_NODES: dict[Role, tuple[str, ...]] = {
    "planner": ("outline", "rehearsal", "red_first", "publish", "approval"),
    "coder": (),
    "validator": ("construction", "checks", "clean_run", "review", "land"),
}

_GLUE_VERBS = {"flatten", "dedupe", "deduplicate", "duplicates", "concatenate"}
_GLUE_FILLER = (
    "a all and any combine drop findings from in input inputs into items list lists merge of one only "
    "output outputs remove result results single the their them then to upstream"
)
_GLUE_WORDS = _GLUE_VERBS | set(_GLUE_FILLER.split())


class GraphRefused(Refusal):
    code = "INVALID_GRAPH"


def admit(manifest: object, role: Role, skills: Collection[str]) -> Graph:
    """The manifest as a graph that `role` may run, or a refusal with every reason."""
    try:
        graph = manifest if isinstance(manifest, Graph) else Graph.model_validate(manifest)
    except ValidationError as error:
        raise GraphRefused(f"The graph is malformed: {explain(error)}") from None
    faults = list(_structure(graph, role))
    if not faults:
        graph = _with_kinds(graph, role)
        for node in graph.nodes:
            faults += (f"node {node.id} {fault}" for fault in _node(graph, node, role, skills))
        faults += [*_loops(graph), *_fan_in(graph, role), *_writers(graph)]
    if faults:
        raise GraphRefused("The graph is refused: " + "; ".join(faults[:20]) + ".")
    return graph


def _structure(graph: Graph, role: Role) -> Iterator[str]:
    if not 0 < len(graph.nodes) <= MAX_NODES or len(graph.edges) + len(graph.loops) > MAX_NODES**2:
        yield f"it has {len(graph.nodes)} nodes and {len(graph.edges)} edges (nodes: 1 to {MAX_NODES})"
        return
    for name, uses in Counter(node.id for node in graph.nodes).items():
        if not is_slug(name) or len(name) > MAX_ID:
            yield f"the id {name!r} is not 1 to {MAX_ID} letters, digits, dots, dashes and underscores"
        if uses > 1 or name in ENGINE_NODES[role]:
            yield f"the id {name} is taken"
    ends = [end for link in graph.edges for end in (link.source, link.to)]
    ends += [end for loop in graph.loops for end in (loop.source, loop.to)]
    if unknown := sorted(set(ends) - set(graph.by_id)):
        yield f"it links to {', '.join(unknown)}, which it does not define"
        return
    for edge in graph.edges:
        if edge.kind is None:
            yield f'the edge {edge.source} -> {edge.to} is not marked "kind": "code" or "agent"'
        elif edge.kind == "agent" and (edge.op != "pass" or graph.by_id[edge.to].kind == "merge"):
            yield f"the edge {edge.source} -> {edge.to} spends an agent on what code does: mark it code"
    try:
        TopologicalSorter(graph.parents).prepare()
    except CycleError as error:
        yield f"it has the cycle {' -> '.join(error.args[1])}: only `loops`, with max_rounds, may lead back"


def _with_kinds(graph: Graph, role: Role) -> Graph:
    """A node that owns paths is a lane, and the end of a Planner's graph gives the plan."""

    def kind(node: GraphNode) -> str:
        if node.kind == "agent" and role == "planner" and graph.sinks == [node.id]:
            return "plan"
        return "lane" if node.kind == "agent" and node.owned_paths else node.kind

    nodes = [node.model_copy(update={"kind": kind(node)}) for node in graph.nodes]
    return Graph(nodes=nodes, edges=graph.edges, loops=graph.loops)


def _node(graph: Graph, node: GraphNode, role: Role, skills: Collection[str]) -> Iterator[str]:
    if node.kind not in ("agent", "merge", "plan", "lane"):
        yield f"has the kind {node.kind!r}, which is not agent, merge, plan or lane"
    if not node.goal.strip():
        yield "has no goal"
    if node.kind == "agent" and not node.contract:
        yield "has no output contract: give it an output_schema"
    words = set(re.findall(r"\w+", node.goal.lower()))
    if node.kind == "agent" and words & _GLUE_VERBS and words <= _GLUE_WORDS:
        yield 'uses an agent only to flatten or dedupe: use "kind": "merge" and an edge with that op'
    if node.skill is not None and node.skill not in skills:
        yield f"names the unknown skill {node.skill!r} (known: {', '.join(sorted(skills))})"
    for schema in (node.input_schema, node.output_schema):
        if schema and (fault := schema_fault(schema)):
            yield f"has a bad schema: {fault}"
    if node.judgment and not (
        node.judgment.command if node.judgment.kind == "command" else node.judgment.question
    ):
        yield "has a judgment with no command or question"
    if (node.kind == "plan") != (role == "planner" and graph.sinks == [node.id]):
        yield "is out of place: a Planner's graph ends in one node of kind plan, and no other graph has one"
    if (node.kind == "lane") != bool(node.owned_paths) or (node.owned_paths and role != "coder"):
        yield "is out of place: only a Coder's lanes own paths, and each must own some"
    for path in node.owned_paths:
        if not paths.is_inside(path):
            yield f"owns {path!r}, which is not a relative path inside the repository"


def _loops(graph: Graph) -> Iterator[str]:
    for loop in graph.loops:
        name = f"the loop {loop.source} -> {loop.to}"
        if loop.max_rounds is None or not 1 <= loop.max_rounds <= MAX_ROUNDS:
            yield f"{name} is not bounded: give it max_rounds from 1 to {MAX_ROUNDS}"
        if not graph.by_id[loop.source].judgment:
            yield f"{name} starts at a node with no judgment, so nothing decides it"
        if loop.source not in graph.affected(loop.to):
            yield f"{name} does not lead back to an earlier node"
        elif loop.to != loop.source and graph.latest_lanes(graph.affected(loop.to)):
            yield f"{name} would reopen a lane: put the judgment on the lane itself"


def _fan_in(graph: Graph, role: Role) -> Iterator[str]:
    # The candidate joins all lanes, so they need no fan-in of their own.
    loose = [node for node in graph.sinks if graph.by_id[node].kind != "lane"]
    if loose and len(graph.sinks) > 1:
        yield f"it fans out to {', '.join(graph.sinks)} with no fan-in: join them in one last node"
    if role == "coder" and not any(node.owned_paths for node in graph.nodes):
        yield "no node owns any paths, so it would write no code"


def _writers(graph: Graph) -> Iterator[str]:
    owners: dict[str, list[str]] = {}
    for node in graph.nodes:
        for entry in dict.fromkeys(node.owned_paths):
            owners.setdefault(entry, []).append(node.id)
    ancestors, index = cache(graph.ancestors), paths.Owned(owners)
    named: set[frozenset[str]] = set()
    for ours, theirs in ((each, entry) for entry in owners for each in index.meeting(entry)):
        for a, b in product(owners[ours], owners[theirs]):
            pair = frozenset((a, b))
            if a != b and pair not in named and a not in ancestors(b) and b not in ancestors(a):
                named.add(pair)
                yield (
                    f"{a} and {b} run side by side, but own {ours} and {theirs}, which overlap: "
                    "split the paths, or make one depend on the other"
                )
