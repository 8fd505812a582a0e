"""The append-only record of every state change."""

from datetime import datetime

from sqlalchemy import Index

from graphlemon.domain.values import Json
from graphlemon.store.tables.base import Col, Record, column


class Event(Record):
    __tablename__ = "execution_event"
    __table_args__ = (Index(None, "project_id", "event_id"), Index(None, "task_id", "event_id"))

    event_id: Col[int] = column(primary_key=True)
    event_type: Col[str]
    project_id: Col[str | None]  # None for settings and hand-written plans.
    task_id: Col[str | None]
    run_id: Col[str | None]
    node_exec_id: Col[str | None]
    payload: Col[Json]
    created_at: Col[datetime]
