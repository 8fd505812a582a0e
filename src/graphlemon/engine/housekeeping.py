"""Keeps logs and refs within the retention that the user set."""

import asyncio
import logging
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import func, select

from graphlemon.attempts import logs
from graphlemon.domain.errors import Refusal
from graphlemon.domain.states import LANE_ENDED
from graphlemon.engine import chores, limits
from graphlemon.engine.hub import Hub
from graphlemon.repo.git import GitError
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.lanes import Lane
from graphlemon.store.tables.tasks import Project, Task

log = logging.getLogger(__name__)

_ARCHIVE = "refs/graphlemon/archive"
_CLOSED = Attempt.log_status == "closed"


async def run(hub: Hub) -> None:
    def matters(event: Event) -> bool:
        if event.event_type == "attempt_ended":
            return limits.log_retention(hub)["max_total_size_mb"] is not None
        return "retention_days" in event.payload

    await asyncio.gather(
        chores.keep_up(hub, purge_logs, matters, pause=1, every=timedelta(days=1)),
        chores.keep_up(hub, drop_refs, lambda _: False, pause=0, every=timedelta(days=1)),
    )


async def purge_logs(hub: Hub) -> None:
    """Those past their age, then the oldest until the rest fit. One that will not go waits for next time."""
    most_mb, expired = limits.log_retention(hub)["max_total_size_mb"], _expiry(hub)
    total = hub.db.scalar(select(func.sum(Attempt.log_bytes)).where(_CLOSED)) if most_mb else 0
    excess = (total or 0) - (most_mb or 0) * 2**20
    due = (
        select(Attempt.attempt_id, Attempt.log_bytes, Attempt.ended_at)
        .where(_CLOSED)
        .order_by(Attempt.ended_at)
    )
    for attempt in hub.db.rows(due if excess > 0 else due.where(Attempt.ended_at < expired)):
        if attempt.ended_at >= expired and excess <= 0:
            break
        try:
            await asyncio.to_thread(logs.purge, hub.home, attempt.attempt_id)
        except OSError as error:
            log.warning("The log of attempt %s could not be deleted: %s", attempt.attempt_id, error)
            continue
        excess -= attempt.log_bytes
        with hub.db.transaction():
            purged = hub.db.put(Attempt, attempt.attempt_id, log_status="purged", purged_at=hub.clock.now())
            hub.db.emit(
                "log_purged",
                {"attempt_id": purged.attempt_id},
                project_id=purged.project_id,
                task_id=purged.task_id,
                node_exec_id=purged.node_exec_id,
            )


async def drop_refs(hub: Hub) -> None:
    """Let git forget the trees of work that ended before the retention. Unfinished work keeps its own."""
    folders = select(Project.target_folder_path).union(select(Lane.repo).where(Lane.repo.is_not(None)))
    for folder in hub.db.scalars(folders):
        try:
            await _drop_refs_in(hub, await Repo.open(Path(folder)))
        except (Refusal, GitError, OSError) as error:
            log.warning("The refs of %s were left as they are: %s", folder, error)


async def _drop_refs_in(hub: Hub, repo: Repo) -> None:
    expired = _expiry(hub)

    def is_over(task_id: str | None) -> bool:
        # A ref that this store does not know belongs to another home.
        task = hub.db.get(Task, task_id)
        return bool(task and task.finished_at and task.finished_at < expired)

    def is_spent(attempt: Attempt | None) -> bool:
        if not attempt or not attempt.ended_at or attempt.ended_at >= expired:
            return False
        lane = hub.db.get(Lane, attempt.lane_id)
        needed = lane and (lane.status not in LANE_ENDED or lane.commit == attempt.snapshot)
        return is_over(attempt.task_id) if attempt.task_id else not needed

    for ref, commit in (await repo.refs("refs/graphlemon/")).items():
        kind, _, rest = ref.removeprefix("refs/graphlemon/").partition("/")
        name = rest.partition("/")[0]
        if kind == "artifacts" and is_over(name):
            # Artifacts are kept for good, so they move behind one ref.
            parents = [*filter(None, [await repo.resolve(_ARCHIVE)]), commit]
            await repo.keep(
                _ARCHIVE, await repo.commit_tree(await repo.tree_of(commit), parents, f"Archive {name}")
            )
            await repo.drop_refs(ref)
        elif (kind == "tasks" and is_over(name)) or (
            kind == "attempts" and is_spent(hub.db.get(Attempt, name))
        ):
            await repo.drop_refs(ref)
        await asyncio.sleep(0)


def _expiry(hub: Hub) -> datetime:
    return hub.clock.now() - timedelta(days=limits.log_retention(hub)["retention_days"])
