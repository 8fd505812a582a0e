"""Plans, their lanes, the decisions that people owe them, and their verification."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    CheckConstraint,
    Connection,
    ForeignKey,
    Index,
    UniqueConstraint,
    event,
    text,
)

from graphlemon.domain.states import LaneStatus
from graphlemon.domain.values import Json
from graphlemon.store.tables.base import Col, Record, column
from graphlemon.store.tables.types import AnyJson


class Plan(Record):
    __tablename__ = "plan"

    plan_id: Col[str] = column(primary_key=True)
    title: Col[str]
    task_id: Col[str | None] = column(ForeignKey("task.task_id"), index=True)  # None: hand-written.
    created_at: Col[datetime]


class Revision(Record):
    __tablename__ = "plan_revision"
    __table_args__ = (UniqueConstraint("plan_id", "revision"),)

    id: Col[str] = column(primary_key=True)
    plan_id: Col[str] = column(ForeignKey("plan.plan_id"))
    revision: Col[int]
    content: Col[Json]
    created_at: Col[datetime]
    approved_at: Col[datetime | None]
    approved_by: Col[str | None]

    # The rest is for hand-written plans; a goal keeps the same on its task.
    verifying: Col[str | None] = column(index=True)  # The layer that this hub is running.
    candidate: Col[Json | None]  # engine.verification.candidates.Candidate
    landing_commit: Col[str | None]  # Recorded before the branch moves.
    landed_at: Col[datetime | None]


class Lane(Record):
    __tablename__ = "lane"
    __table_args__ = (
        Index(None, "waits_on", "status", "task_id", "created_at"),
        Index(None, "status", "updated_at"),
        Index(None, "plan_revision_id", "status"),
        Index(None, "checkout", "updated_at"),
    )

    lane_id: Col[str] = column(primary_key=True)
    status: Col[LaneStatus]
    lane_type: Col[str] = column(default="write")
    model: Col[str] = column(default="balanced")
    original_brief: Col[str]
    owned_paths: Col[list[str]]
    depends_on: Col[list[str]] = column(default=list)
    worktree_path: Col[str]  # For a goal's lane, the pooled worktree that it last ran in.
    repo: Col[str | None]  # The repository's main checkout. Lanes in different ones never clash.
    plan_revision_id: Col[str | None] = column(ForeignKey("plan_revision.id"))
    task_id: Col[str | None] = column(ForeignKey("task.task_id"), index=True)  # None: hand-written.
    attempt_count: Col[int] = column(default=0)
    waits_for_quota: Col[bool] = column(default=False)  # Running, but not counted as active.
    start_commit: Col[str | None]
    commit: Col[str | None]  # Its completed work.
    failure: Col[str | None]
    last_message_at: Col[datetime | None]
    last_message_type: Col[str | None]
    created_at: Col[datetime]
    updated_at: Col[datetime]
    started_at: Col[datetime | None]  # Its latest start.

    # The rest is for hand-written lanes.
    checkout: Col[str | None]  # The top of the work tree that holds `worktree_path`, resolved.
    subfolder: Col[str] = column(default="")  # Where `worktree_path` lies in it.
    # The worktree as it was set up. Only one that graphlemon made has this, and only there does it commit.
    prepared_commit: Col[str | None]
    origin: Col[str | None]  # The checkout that such a worktree was branched from.
    database_name: Col[str | None]
    waits_on: Col[str | None]  # What must change before its gate is worth another look.
    run_key: Col[str | None]  # New at each start. It prefixes the keys of that run's attempts.
    conducted: Col[bool] = column(default=False)  # Started by this hub, not an outside conductor.
    run_base: Col[str | None]  # Its folder as this run found it; `start_commit` is the first run's.
    touched: Col[list[str]] = column(default=list)  # What its runs so far have changed.


class Claim(Record):
    """An index of the paths that unfinished lanes hold."""

    __tablename__ = "lane_claim"

    stem: Col[str] = column(primary_key=True)
    lane_id: Col[str] = column(ForeignKey("lane.lane_id", ondelete="CASCADE"), primary_key=True, index=True)


class Message(Record):
    __tablename__ = "lane_message"

    id: Col[int] = column(primary_key=True)
    lane_id: Col[str] = column(ForeignKey("lane.lane_id", ondelete="CASCADE"), index=True)
    message_type: Col[str]
    question: Col[str | None]
    answer: Col[str | None]
    evidence_refs: Col[Any | None] = column(type_=AnyJson)
    created_at: Col[datetime]


def _one_open(subject: str) -> Index:
    is_open = text("resolved_at IS NULL")
    index = Index(f"uq_approval_open_{subject}", subject, unique=True, sqlite_where=is_open)

    # As an argument above, PostgreSQL's condition would load its dialect, 2 MB, into every hub.
    @event.listens_for(index, "before_create")
    def narrow(_: Index, connection: Connection, **__: Any) -> None:
        index.dialect_options[connection.dialect.name]["where"] = is_open

    return index


class Approval(Record):
    __tablename__ = "approval"
    __table_args__ = (
        CheckConstraint("(lane_id IS NULL) != (plan_revision_id IS NULL)", name="one_subject"),
        _one_open("lane_id"),
        _one_open("plan_revision_id"),
    )

    id: Col[str] = column(primary_key=True)
    lane_id: Col[str | None] = column(ForeignKey("lane.lane_id", ondelete="CASCADE"), index=True)
    plan_revision_id: Col[str | None] = column(ForeignKey("plan_revision.id"), index=True)
    question: Col[str | None]
    requested_at: Col[datetime]
    resolved_at: Col[datetime | None] = column(index=True)
    decision: Col[str | None]
    resolved_by: Col[str | None]
    verified_by: Col[str | None]


class Verification(Record):
    __tablename__ = "verification_run"
    __table_args__ = (UniqueConstraint("plan_revision_id", "layer", "attempt"),)

    id: Col[str] = column(primary_key=True)
    plan_revision_id: Col[str] = column(ForeignKey("plan_revision.id"))
    layer: Col[str]
    attempt: Col[int]
    status: Col[str] = column(index=True)
    detail: Col[Json | None]
    started_at: Col[datetime]
    finished_at: Col[datetime | None]


class Finding(Record):
    __tablename__ = "verification_finding"

    id: Col[str] = column(primary_key=True)
    verification_run_id: Col[str] = column(ForeignKey("verification_run.id"), index=True)
    position: Col[int] = column(default=0)  # Its place in the run: ids do not sort.
    finding: Col[str]
    subject: Col[str]
    out_of_change: Col[bool] = column(default=False)
    locations: Col[list[Json]] = column(default=list)
    state: Col[str] = column(default="open", index=True)
    raised_at: Col[datetime]
    adjudicated_at: Col[datetime | None]
    adjudication_note: Col[str | None]
