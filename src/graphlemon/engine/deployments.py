"""The hub's side of a deployment: it shows the supervisor's records, and passes on what a person wants."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from graphlemon.domain.deployments import HALTED, DeployStatus, Rollout
from graphlemon.domain.states import BlockedReason, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine import alerts, bugs, projects
from graphlemon.engine.hub import Hub
from graphlemon.engine.tasks import lifecycle
from graphlemon.store.journal import Journal
from graphlemon.store.tables.base import as_dict, as_dicts
from graphlemon.store.tables.deployments import Deployment, HealthSignal
from graphlemon.store.tables.tasks import Bug, Task

# A task of this type only asks for a person. No agent ever works on it.
TASK_TYPE = "deployment"
_FOUND_FAULTY = (DeployStatus.ROLLED_BACK, DeployStatus.ROLLBACK_FAILED)
_COPIED = {column.name for column in Deployment.__table__.columns} - {"deployment_id", "history"}


@asynccontextmanager
async def standing_by(hub: Hub) -> AsyncIterator[None]:
    """In place of `conducting`: alerts are sent, but nothing is adopted, run or purged."""
    hub.conducts = False
    hub.background.start("alerts", lambda: alerts.run(hub))
    yield


def listing(hub: Hub, limit: int, offset: int) -> Json:
    rows = hub.db.all(Deployment, order=Deployment.deployment_id.desc(), limit=limit, offset=offset)
    return {"items": as_dicts(rows), "total": hub.db.count(Deployment)}


def detail(hub: Hub, deployment_id: str) -> Json:
    deployment = hub.db.need(Deployment, deployment_id)
    signals = hub.db.all(
        HealthSignal, HealthSignal.deployment_id == deployment_id, order=HealthSignal.sampled_at
    )
    return {"deployment": as_dict(deployment), "signals": as_dicts(signals)}


def finalize(hub: Hub, deployment_id: str) -> Rollout:
    """Ask the supervisor to end the watch."""
    journal = Journal(hub.home)
    rollout = journal.find(deployment_id)
    journal.wish(rollout, "finalize")
    return rollout


def retry(hub: Hub, task: Task) -> Task:
    """Resuming a deployment's task asks the supervisor to try again. A new failure makes a new task."""
    journal = Journal(hub.home)
    if deployment := hub.db.first(Deployment, Deployment.task_id == task.task_id):
        rollout = journal.find(deployment.deployment_id)
        if rollout.status in HALTED:
            journal.wish(rollout, "retry")
    return lifecycle.move(hub, task, TaskStatus.CANCELLED)


async def sync(hub: Hub) -> int:
    """Copy the journal into the tables, with the bug and the blocked task that a failure calls for."""
    async with hub.locks["deployments"]:
        rollouts = Journal(hub.home).all()
        for rollout in rollouts:
            if _is_behind(hub, rollout):
                await _copy(hub, rollout)
        for rollout in rollouts[:-1]:
            _close_task(hub, hub.db.need(Deployment, rollout.deployment_id))
    return len(rollouts)


def _is_behind(hub: Hub, rollout: Rollout) -> bool:
    row = hub.db.get(Deployment, rollout.deployment_id)
    if not row or len(row.history or ()) != len(rollout.history):
        return True
    return bool(rollout.signals and not hub.db.get(HealthSignal, rollout.signals[-1].signal_id))


async def _copy(hub: Hub, rollout: Rollout) -> None:
    key = rollout.deployment_id
    project_id = None
    if rollout.status in (*_FOUND_FAULTY, *HALTED):
        project_id = (await projects.create(hub, rollout.checkout)).project_id
    with hub.db.transaction():
        before = hub.db.get(Deployment, key)
        history = [entered.model_dump(mode="json") for entered in rollout.history]
        row = hub.db.put(Deployment, key, history=history, **rollout.model_dump(include=_COPIED))
        for signal in rollout.signals:
            if not hub.db.get(HealthSignal, signal.signal_id):
                hub.db.insert(HealthSignal, deployment_id=key, **signal.model_dump())
        if not before or before.history != history:
            _close_task(hub, row)
            if project_id:
                _tell_of_failure(hub, rollout, row, project_id)
        hub.db.emit("deployment_changed", {"deployment_id": key, "status": rollout.status})


def _tell_of_failure(hub: Hub, rollout: Rollout, row: Deployment, project_id: str) -> None:
    landed = hub.db.all(
        Task,
        Task.project_id == project_id,
        Task.status == TaskStatus.DONE,
        Task.landing_commit.in_(rollout.commits),
        order=Task.task_id,
    )
    if rollout.status in _FOUND_FAULTY and not row.bug_id:
        # It gets no task: a repair that is rolled back would start the next, for ever.
        bug = bugs.add(
            hub,
            project_id,
            landed[-1].task_id if landed else None,
            source="deploy_supervisor",
            description=f"Commit {rollout.git_commit_hash[:10]} of graphlemon failed its deployment.",
            repro_steps=f"git diff {rollout.previous_commit_hash} {rollout.git_commit_hash}",
            root_cause_category="core_engine",
            root_cause_detail=rollout.rollback_reason,
        )
        hub.db.put(Deployment, row.deployment_id, bug_id=bug.bug_id)
    if rollout.status == DeployStatus.ROLLED_BACK:
        for task in landed:
            lifecycle.change(hub, task, undo_commit=rollout.revert_commit, undone_at=rollout.rollback_at)
            for unfixed in hub.db.all(Bug, Bug.fix_task_id == task.task_id):
                bugs.change(hub, unfixed, status="open")
        return
    recovering = rollout.status == DeployStatus.ROLLBACK_FAILED
    task = lifecycle.create(
        hub,
        project_id=project_id,
        goal_text=f"{'Roll back' if recovering else 'Deploy'} graphlemon {rollout.git_commit_hash[:10]}",
        task_type=TASK_TYPE,
        origin_ref=rollout.deployment_id,
        branch=rollout.branch,
    )
    reason = BlockedReason.ROLLBACK_FAILED if recovering else BlockedReason.ENVIRONMENT_FAULT
    lifecycle.block(hub, task, reason, str(rollout.blocked_detail))
    hub.db.put(Deployment, row.deployment_id, task_id=task.task_id)


def _close_task(hub: Hub, row: Deployment) -> None:
    """The deployment has moved on, or a newer one has replaced it, so nobody is needed."""
    if row.task_id and (task := hub.db.need(Task, row.task_id)).status == TaskStatus.BLOCKED:
        lifecycle.move(hub, task, TaskStatus.CANCELLED)
