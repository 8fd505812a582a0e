"""Attempts: one run of one process each, with its log and what it cost."""

from datetime import datetime

from sqlalchemy import Index

from graphlemon.domain.values import Json
from graphlemon.store.tables.base import Col, Record, column


class Attempt(Record):
    __tablename__ = "attempt"
    __table_args__ = (Index(None, "log_status", "ended_at"),)

    attempt_id: Col[str] = column(primary_key=True)
    token: Col[str]
    # Says what the work is. Asking for a key again gives this attempt, so nothing finished runs twice.
    key: Col[str] = column(unique=True)
    kind: Col[str]  # agent, check, setup or clean_run
    name: Col[str]  # The step, or the check's name.
    status: Col[str] = column(index=True)  # running or ended

    project_id: Col[str | None]
    task_id: Col[str | None] = column(index=True)
    node_exec_id: Col[str | None] = column(index=True)
    lane_id: Col[str | None] = column(index=True)
    verification_run_id: Col[str | None] = column(index=True)
    repo: Col[str | None]

    agent: Col[str | None]
    model: Col[str | None]
    host: Col[str | None]
    outcome: Col[str | None]
    result: Col[Json | None]
    snapshot: Col[str | None]
    reported: Col[bool] = column(default=False)  # Its fault has been put to a person.

    tokens: Col[int] = column(default=0)
    cost_usd: Col[float] = column(default=0.0)
    reserved_tokens: Col[int] = column(default=0)
    reserved_usd: Col[float] = column(default=0.0)

    log_status: Col[str] = column(default="active")  # active, closed or purged
    log_bytes: Col[int] = column(default=0)
    purged_at: Col[datetime | None]
    started_at: Col[datetime]
    ended_at: Col[datetime | None]
