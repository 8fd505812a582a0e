"""The Deploy Supervisor's upgrades of graphlemon itself, and the signals that it judged them by.

These are copies, for the API and the console. The originals are in `store.journal`.
"""

from datetime import datetime

from sqlalchemy import ForeignKey

from graphlemon.domain.values import Json
from graphlemon.store.tables.base import Col, Record, column


class Deployment(Record):
    __tablename__ = "deployment"

    deployment_id: Col[str] = column(primary_key=True)
    git_commit_hash: Col[str]
    previous_commit_hash: Col[str]
    status: Col[str]
    candidate_port: Col[int | None]
    candidate_db_path: Col[str | None]
    previous_instance_dir: Col[str]
    started_at: Col[datetime | None]
    cutover_at: Col[datetime | None]
    monitoring_closed_at: Col[datetime | None]
    rollback_at: Col[datetime | None]
    rollback_reason: Col[str | None]
    revert_commit: Col[str | None]
    blocked_detail: Col[str | None]
    history: Col[list[Json] | None]  # {status, at} for each state that it entered.
    bug_id: Col[str | None]  # Recorded for its rollback.
    task_id: Col[str | None]  # The blocked task of its newest halt.


class HealthSignal(Record):
    __tablename__ = "deploy_health_signal"

    signal_id: Col[str] = column(primary_key=True)
    deployment_id: Col[str] = column(ForeignKey("deployment.deployment_id"), index=True)
    sampled_at: Col[datetime]
    signal_type: Col[str]
    status: Col[str]
    detail: Col[str | None]
