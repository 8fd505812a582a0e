"""The first page: what needs a person, what is running, and what it costs."""

import asyncio
from collections import Counter, defaultdict
from datetime import timedelta

from fastapi import Response
from sqlalchemy import select

from graphlemon.console import attention
from graphlemon.console.pages.settings import goal_slots
from graphlemon.console.text.log import glimpse, named
from graphlemon.console.visit import Visit
from graphlemon.console.work import attempts_of
from graphlemon.domain.errors import Refusal
from graphlemon.domain.states import NODE_LIVE, ROLE_OF_STAGE, TASK_ENDED, LaneStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine import budgets
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes.views import construction_question
from graphlemon.engine.verification import records as verification
from graphlemon.engine.views import spend, tasks
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.deployments import Deployment, HealthSignal
from graphlemon.store.tables.lanes import Lane
from graphlemon.store.tables.limits import QuotaWait, Spend
from graphlemon.store.tables.tasks import Node, Task

SHOWN = 12
DAYS = 14
WORKERS_SECONDS = 1
UNDER_WAY = set(TaskStatus) - TASK_ENDED - {TaskStatus.QUEUED, TaskStatus.BLOCKED}
_LIVE_NODES = select(Node.task_id, Node.node_id, Node.kind, Node.status, Node.subagent_type).where(
    Node.status.in_(NODE_LIVE)
)


async def overview(visit: Visit) -> Response:
    hub, db = visit.hub, visit.hub.db
    counts, waiting = tasks.counts(hub), attention.waiting(hub)
    statuses = [status for status in UNDER_WAY if status in counts]
    running = db.all(Task, Task.status.in_(statuses), order=Task.task_id, limit=SHOWN) if statuses else []
    queued = db.all(Task, Task.status == TaskStatus.QUEUED, order=Task.task_id, limit=3)
    lone = (Lane.status == LaneStatus.RUNNING) & Lane.task_id.is_(None)  # A goal's lanes show as its task.
    lanes = db.all(Lane, lone, order=Lane.lane_id, limit=SHOWN)
    landed = (
        tasks.listing(hub, visit.project.project_id, status=TaskStatus.DONE, limit=6) if visit.project else {}
    )

    steps, working = defaultdict(list), Counter[str]()
    for node in db.rows(_LIVE_NODES):
        steps[node.task_id].append(node)
        working[node.subagent_type] += node.status == "running"
    working["coder"] += sum(not lane.waits_for_quota for lane in lanes)
    agents = {each.task_id or each.lane_id: each for each in attempts_of(hub, Attempt.status == "running")}
    listed = [task.task_id for task in running] + [lane.lane_id for lane in lanes]
    return visit.page(
        "home",
        counts=counts,
        waiting=waiting,
        plans={
            task.task_id: tasks.summary(hub, task.task_id)["plan"]
            for task in waiting.tasks
            if task.blocked_reason == "plan_review"
        },
        questions={
            each.id: construction_question(verification.latest(hub, each.plan_revision_id, "construction"))
            for each in waiting.approvals
            if each.plan_revision_id
        },
        running=running,
        under_way=sum(counts[status] for status in statuses) + db.count(Lane, lone),
        queued=queued,
        lanes=lanes,
        steps=steps,
        said={
            key: (agents[key].attempt_id, glimpse(named(hub, agents[key].attempt_id), 1))
            for key in listed
            if key in agents
        },
        landed=landed.get("items", []),
        spent=spend.of_tasks(hub, listed + [task["task_id"] for task in landed.get("items", [])]),
        roles=[(role, counts.get(stage, 0), working[role]) for stage, role in ROLE_OF_STAGE.items()],
        slots=goal_slots(hub),
        quota_waits=db.all(QuotaWait),
        **_spending(hub),
        **_deployment(hub),
        **await _workers(hub),
    )


async def _workers(hub: Hub) -> Json:
    if not hub.settings.temporal.address:
        return {"workers": None}
    from graphlemon.engine.workers import listing

    try:
        return {"workers": await asyncio.wait_for(listing(hub), WORKERS_SECONDS)}
    except (Refusal, TimeoutError) as error:
        return {"workers": [], "workers_fault": str(error) or "Temporal did not answer in time."}


def _spending(hub: Hub) -> Json:
    today = hub.clock.now().date()
    days = [today - timedelta(days=back) for back in reversed(range(DAYS))]
    rows = {row.account: row for row in hub.db.all(Spend, Spend.account.in_([f"day:{day}" for day in days]))}
    return {
        "today": spend.of_account(hub, f"day:{today}"),
        "days": [(day, rows[f"day:{day}"].cost_usd if f"day:{day}" in rows else 0.0) for day in days],
        "budgets": [budget for budget in budgets.listing(hub) if budget["scope"] != "per_task"],
    }


def _deployment(hub: Hub) -> Json:
    """The newest, until a day after it came to rest. A failed recovery stays until another replaces it."""
    deployment = hub.db.first(Deployment, order=Deployment.started_at.desc().nulls_first())
    if deployment is None:
        return {}
    ended_at = deployment.rollback_at or deployment.monitoring_closed_at or deployment.started_at
    at_rest = deployment.status in ("finalized", "rolled_back")
    if at_rest and ended_at and hub.clock.now() - ended_at > timedelta(days=1):
        return {}
    signals = hub.db.all(
        HealthSignal,
        HealthSignal.deployment_id == deployment.deployment_id,
        order=HealthSignal.sampled_at.desc(),
        limit=200,
    )
    return {"deployment": deployment, "signals": {each.signal_type: each for each in reversed(signals)}}
