"""Tasks as people see them: a page of them, one in full, and one in brief."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sql

from graphlemon.domain.states import TASK_ENDED, NodeStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.views import spend
from graphlemon.store.database import Where
from graphlemon.store.tables import search
from graphlemon.store.tables.base import as_dict, as_dicts
from graphlemon.store.tables.lanes import Revision
from graphlemon.store.tables.tasks import Artifact, Bug, Node, Project, Run, Task, TaskCount

# A list leaves out what only the task's own page needs.
LISTED = (
    *("task_id", "short_id", "project_id", "goal_text", "task_type", "origin_ref", "created_via", "status"),
    *("assigned_org_node", "route", "loop_round", "blocked_reason", "blocked_detail", "after_task_id"),
    *("branch", "land", "landing_commit", "undone_at"),
    *("created_at", "updated_at", "started_at", "finished_at"),
)
NODE_IN_BRIEF = (
    *("node_exec_id", "run_id", "node_id", "kind", "subagent_type", "lane_id", "status", "detail"),
    *("retry_count", "started_at", "finished_at"),
)
_LISTING = sql.select(*Task.__table__.c[LISTED]).order_by(Task.task_id.desc())
_COUNTS = sql.select(TaskCount.status, sql.func.sum(TaskCount.tasks)).group_by(TaskCount.status)
_TASK_ID: Any = sql.bindparam("task_id")
_RUNS = sql.select(Run).where(Run.task_id == _TASK_ID).order_by(Run.number)
_NODES = sql.select(Node).where(Node.task_id == _TASK_ID).order_by(Node.node_exec_id)
# A summary is made again after each change of a task, so it leaves the inputs unread.
_PROGRESS = _NODES.with_only_columns(*Node.__table__.c[NODE_IN_BRIEF], Node.output_payload)
_NEWEST_PLAN = (
    sql.select(Revision.revision, Revision.content)
    .where(Revision.plan_id == _TASK_ID)
    .order_by(Revision.revision.desc())
    .limit(1)
)


def listing(
    hub: Hub,
    project_id: str | None = None,
    *,
    status: TaskStatus | None = None,
    org_node: str | None = None,
    keyword: str | None = None,
    before: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> Json:
    """`{items, total}`, newest first. `before`, a task id, reaches any page at the cost of the first."""
    filters = {"project_id": project_id, "status": status, "assigned_org_node": org_node}
    filters = {name: value for name, value in filters.items() if value}
    total = int(hub.db.scalar(_total(*filters), filters) or 0)
    if offset >= total and not keyword:
        return {"items": [], "total": total}
    where = _search(hub, keyword, filters, total) if keyword else _filtered(filters)
    page = _LISTING.where(*where, *([Task.task_id < before] if before else [])).limit(limit).offset(offset)
    rows = hub.db.rows(page)
    if keyword:
        # A search is not done twice when one page holds all that it found.
        total = len(rows) if len(rows) < limit and not (before or offset) else hub.db.count(Task, *where)
    return {"items": as_dicts(rows), "total": total}


@cache
def _total(*filters: str) -> sql.Select[Any]:
    wanted = (getattr(TaskCount, name) == sql.bindparam(name) for name in filters)
    return sql.select(sql.func.sum(TaskCount.tasks)).where(*wanted)


def _filtered(filters: Json, *, by_index: bool = True) -> list[Where]:
    """With no statistics, SQLite may walk the wrong index. It cannot use one for a column with '' added."""
    # Nearly every task ends with the Validator, so a status says more than a role.
    unhelpful = filters if not by_index else ["assigned_org_node"] if "status" in filters else []
    columns = Task.__table__.c
    return [
        (columns[name].concat("") if name in unhelpful else columns[name]) == value
        for name, value in filters.items()
    ]


def _search(hub: Hub, keyword: str, filters: Json, among: int) -> list[Where]:
    if not hub.db.is_sqlite:
        return [*_filtered(filters), Task.goal_text.icontains(keyword, autoescape=True)]
    holds = Task.goal_text.contains(keyword, autoescape=True)  # Here LIKE ignores case by itself.
    if query := search.query_for(keyword):
        many = 100 + among // 10  # Looking one task up costs as much as reading ten goals in a row.
        (candidates,) = hub.db.rows(search.CANDIDATES, {"query": query, "most": many})
        if candidates.found < many:
            return [search.is_among(candidates.rowids), *_filtered(filters, by_index=False), holds]
    return [*_filtered(filters), holds]


def counts(hub: Hub, project_id: str | None = None) -> dict[str, int]:
    """How many tasks have each status."""
    rows: Sequence[Any] = hub.db.rows(
        _COUNTS.where(TaskCount.project_id == project_id) if project_id else _COUNTS
    )
    return {str(status): int(count) for status, count in rows if count}


def overview(hub: Hub, limit: int = 10) -> Json:
    """Across all projects: the tasks that have not ended, and the newest of those that have."""
    totals = counts(hub)
    underway = [TaskStatus(status) for status in totals if status not in TASK_ENDED]
    rows = hub.db.rows(_LISTING.where(Task.status.in_(underway)).limit(200)) if underway else []
    recent = hub.db.rows(_LISTING.limit(limit))
    tasks = as_dicts([*rows, *(row for row in recent if row.status in TASK_ENDED)])
    spent = spend.of_tasks(hub, [task["task_id"] for task in tasks])
    for task in tasks:
        task.update(project=hub.db.need(Project, task["project_id"]).name, **spent[task["task_id"]])
    return {"counts": totals, "tasks": tasks}


def detail(hub: Hub, task_id: str) -> Json:
    """`{task, artifacts, bug_records, work_graph_runs}`; each run has its `work_node_executions`."""
    db = hub.db
    task = db.need(Task, task_id)
    runs = {
        run.run_id: {**as_dict(run), "work_node_executions": []}
        for run in db.rows(_RUNS, {"task_id": task_id})
    }
    for node in db.rows(_NODES, {"task_id": task_id}):
        runs[node.run_id]["work_node_executions"].append(as_dict(node))
    artifacts = db.all(Artifact, Artifact.task_id == task_id, order=Artifact.artifact_id)
    bugs = db.all(Bug, (Bug.task_id == task_id) | (Bug.fix_task_id == task_id), order=Bug.bug_id)
    return {
        "task": as_dict(task),
        "artifacts": as_dicts(artifacts),
        "bug_records": as_dicts(bugs),
        "work_graph_runs": list(runs.values()),
    }


def summary(hub: Hub, task_id: str) -> Json:
    """Progress by node, and the outcome so far: plan, diff, proof, review, landing, time and cost."""
    db = hub.db
    task = db.need(Task, task_id)
    runs = {run.run_id: run for run in db.rows(_RUNS, {"task_id": task_id})}
    nodes: Sequence[Any] = db.rows(_PROGRESS, {"task_id": task_id})
    spent = spend.by_node(hub, task_id)
    verified = next((run.run_id for run in reversed(runs.values()) if run.purpose == "verify"), None)
    outputs = {
        node.node_id: node.output_payload
        for node in nodes
        if node.run_id == verified and node.status in (NodeStatus.DONE, NodeStatus.FAILED)
    }
    landing = outputs.get("land") or {}
    ended_at = task.finished_at or hub.clock.now()
    return {
        "task": as_dict(task, *LISTED),
        "project": as_dict(db.need(Project, task.project_id)),
        "nodes": [
            {
                **as_dict(node, *NODE_IN_BRIEF),
                "detail": _detail(node),
                "purpose": runs[node.run_id].purpose,
                "loop_round": runs[node.run_id].loop_round,
                **spent.get(node.node_exec_id, spend.NOTHING),
            }
            for node in nodes
        ],
        "plan": _plan(hub, task_id),
        "diff": outputs.get("construction"),
        # If the branch had moved, what landed is the merged tree, which was proved again.
        "proof": landing.get("evidence") or outputs.get("checks"),
        "review": outputs.get("review"),
        "landing": {"commit": landing["commit"], "branch": landing["branch"]}
        if "commit" in landing
        else None,
        "seconds": (ended_at - task.started_at).total_seconds() if task.started_at else 0.0,
        "spend": spend.of_account(hub, f"task:{task_id}"),
    }


def nodes_named(task_id: str, name: str) -> sql.Select[Any]:
    """The ids of a task's nodes, in any round, that have this name or this id."""
    named = (Node.node_id == name) | (Node.node_exec_id == name)
    return sql.select(Node.node_exec_id).where(Node.task_id == task_id, named)


def _detail(node: Node) -> str | None:
    """Of a node that is done, there is only something to say if it did not do its work."""
    if node.status != NodeStatus.DONE:
        return node.detail
    output = node.output_payload if node.kind not in ("agent", "merge") else None
    if not isinstance(output, dict):
        return None
    if output.get("setup_fails"):
        return "Setup fails on your last commit, so no check can pass until the plan mends it. See this log."
    if not (output.get("skipped") or output.get("status") == "skipped"):
        return None
    return f"Skipped: {output['error']}" if output.get("error") else "Skipped."


def _plan(hub: Hub, task_id: str) -> Json | None:
    if not (newest := hub.db.row(_NEWEST_PLAN, {"task_id": task_id})):
        return None
    parts = {name: newest.content.get(name) for name in ("title", "lanes", "acceptance", "retires")}
    return {"revision": newest.revision, **parts}
