"""Projects, tasks, their work graphs, and what those produce."""

from datetime import datetime
from typing import Any

from sqlalchemy import CheckConstraint, ForeignKey, Index, UniqueConstraint

from graphlemon.domain.states import NodeStatus, RunStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.store.tables.base import Col, Record, column
from graphlemon.store.tables.types import Frozen


class Project(Record):
    __tablename__ = "project"

    project_id: Col[str] = column(primary_key=True)
    name: Col[str]
    target_folder_path: Col[str] = column(unique=True)
    has_git_repo: Col[bool] = column(default=True)
    graphlemon_subdir_initialized: Col[bool] = column(default=True)
    status: Col[str] = column(default="active")
    created_at: Col[datetime]


class Task(Record):
    __tablename__ = "task"
    __table_args__ = (
        CheckConstraint("loop_round >= 0", name="rounds"),
        CheckConstraint("(status = 'blocked_pending_human') = (blocked_reason IS NOT NULL)", name="blocked"),
        Index(None, "project_id", "task_id"),
        Index(None, "project_id", "status", "task_id"),
        Index(None, "project_id", "assigned_org_node", "task_id"),
        Index(None, "status", "task_id"),
        # A search then reads this alone. PostgreSQL limits the size of an index entry.
        Index(None, "project_id", "task_id", "goal_text").ddl_if(dialect="sqlite"),
    )

    task_id: Col[str] = column(primary_key=True)
    short_id: Col[str] = column(unique=True)
    project_id: Col[str] = column(ForeignKey("project.project_id"))
    goal_text: Col[str]
    task_type: Col[str] = column(default="goal")
    origin_ref: Col[str | None]  # The bug that a `bug_fix` task fixes.
    created_via: Col[str] = column(default="api")
    status: Col[TaskStatus]
    assigned_org_node: Col[str] = column(default="planner")
    route: Col[str | None]
    loop_round: Col[int] = column(default=0)
    blocked_reason: Col[str | None]
    blocked_detail: Col[str | None]  # What happened, what is safe and what to do.
    resume_status: Col[TaskStatus | None]
    holds_slot: Col[bool] = column(default=False, index=True)
    run_id: Col[str | None]  # The run under way; None between stages.

    after_task_id: Col[str | None] = column(ForeignKey("task.task_id"), index=True)
    review_plan: Col[bool] = column(default=False)
    land: Col[bool] = column(default=True)
    graphs: Col[Json] = column(default=dict)  # Manifests that the user gave, by role.
    fork: Col[Json | None]  # {task_id, node_exec_id, input, runs}
    notes: Col[list[str]] = column(default=list)  # From the person, for every later prompt.

    branch: Col[str]
    base_commit: Col[str | None]
    plan_revision_id: Col[str | None]
    candidate_commit: Col[str | None]
    landing_commit: Col[str | None]  # Recorded before the branch moves; landed once the task is done.
    undo_commit: Col[str | None]
    undone_at: Col[datetime | None]

    created_at: Col[datetime]
    updated_at: Col[datetime]
    started_at: Col[datetime | None]
    finished_at: Col[datetime | None]


class TaskCount(Record):
    """Kept with every move, so that a total costs the same for any number of tasks."""

    __tablename__ = "task_count"

    project_id: Col[str] = column(ForeignKey("project.project_id"), primary_key=True)
    status: Col[TaskStatus] = column(primary_key=True)
    assigned_org_node: Col[str] = column(primary_key=True)
    tasks: Col[int]


class Run(Record):
    __tablename__ = "work_graph_run"

    run_id: Col[str] = column(primary_key=True)
    task_id: Col[str] = column(ForeignKey("task.task_id"))
    number: Col[int]  # Its place among the task's runs, from 1.
    org_node: Col[str]
    purpose: Col[str]  # plan, code, verify, trace or triage
    loop_round: Col[int]
    graph_manifest: Col[Json] = column(type_=Frozen)
    orchestration_script_ref: Col[str | None]
    status: Col[RunStatus]
    started_at: Col[datetime | None]
    completed_at: Col[datetime | None]
    result_artifact_refs: Col[list[str]] = column(default=list)

    __table_args__ = (UniqueConstraint("task_id", "number"),)


class Node(Record):
    __tablename__ = "work_node_execution"
    __table_args__ = (UniqueConstraint("run_id", "node_id"),)

    node_exec_id: Col[str] = column(primary_key=True)
    run_id: Col[str] = column(ForeignKey("work_graph_run.run_id"))
    task_id: Col[str] = column(ForeignKey("task.task_id"), index=True)
    node_id: Col[str]
    kind: Col[str]
    subagent_type: Col[str]  # The role whose agent it calls, or "code".
    skill_ref: Col[str] = column(default="")
    input_schema_ref: Col[str] = column(default="")
    output_schema_ref: Col[str] = column(default="")
    input_payload: Col[Json] = column(default=dict)
    output_payload: Col[Any | None]
    model_tier: Col[str] = column(default="standard")
    status: Col[NodeStatus] = column(index=True)
    detail: Col[str | None]  # Why it is blocked, failed or waiting.
    blocked_reason: Col[str | None]
    turn: Col[int] = column(default=0)  # Names its attempts, so it only ever grows.
    retry_count: Col[int] = column(default=0)
    reflection_notes: Col[list[str]] = column(default=list)
    feedback: Col[str | None]  # The note that this turn answers.
    lane_id: Col[str | None]
    git_worktree_ref: Col[str | None]
    quota_wait_started_at: Col[datetime | None]
    quota_limit_type: Col[str | None]
    started_at: Col[datetime | None]
    finished_at: Col[datetime | None]


class Artifact(Record):
    __tablename__ = "artifact"
    __table_args__ = (
        Index(None, "project_id", "artifact_id"),
        Index(None, "project_id", "artifact_type", "artifact_id"),
    )

    artifact_id: Col[str] = column(primary_key=True)
    artifact_type: Col[str]
    project_id: Col[str] = column(ForeignKey("project.project_id"))
    task_id: Col[str] = column(ForeignKey("task.task_id"), index=True)
    produced_by_run_id: Col[str] = column(ForeignKey("work_graph_run.run_id"))
    file_path: Col[str]  # From the top of the repository.
    git_commit_sha: Col[str]
    depends_on_artifact_ids: Col[list[str]] = column(default=list)
    validation_status: Col[str] = column(default="pending")
    created_at: Col[datetime]


class Bug(Record):
    __tablename__ = "bug_record"

    bug_id: Col[str] = column(primary_key=True)
    project_id: Col[str] = column(ForeignKey("project.project_id"), index=True)
    task_id: Col[str | None] = column(ForeignKey("task.task_id"), index=True)
    fix_task_id: Col[str | None] = column(ForeignKey("task.task_id"), index=True)
    source: Col[str]
    reported_by: Col[str | None]
    description: Col[str]
    repro_steps: Col[str | None]
    root_cause_category: Col[str | None]
    root_cause_detail: Col[str | None]
    related_artifact_ids: Col[list[str]] = column(default=list)
    suggested_route: Col[str | None]
    lanes: Col[list[str]] = column(default=list)  # The plan's lanes that it touches, if known.
    conflicts: Col[list[str]] = column(default=list)  # Files left with conflict markers.
    skill_id: Col[str | None]
    skill_iteration_suggestion_id: Col[str | None]
    status: Col[str]
    created_at: Col[datetime]
