"""What each route answers, for the OpenAPI document. A row's shape comes from its table."""

from datetime import datetime
from typing import Any, Literal

from pydantic import create_model

from graphlemon.domain.evidence import Evidence
from graphlemon.domain.states import RunStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine.views import logs, tasks
from graphlemon.store.tables import attempts, deployments, events, limits, skills
from graphlemon.store.tables import tasks as rows
from graphlemon.store.tables.base import Record, value_types


def shape(name: str, /, **fields: Any) -> Any:
    definitions: Json = {field: (kind, ...) for field, kind in fields.items()}
    return create_model(name, **definitions)


def columns(table: type[Record], *only: str) -> Json:
    types = value_types(table)
    return {name: types[name] for name in only or types}


def many(kind: Any) -> Any:
    return list[kind]


def by_route() -> Json:
    """Keyed by the name of the route's function."""
    project = shape("Project", **columns(rows.Project))
    deployment = shape("Deployment", **columns(deployments.Deployment))
    task = shape("Task", **columns(rows.Task))
    listed = columns(rows.Task, *tasks.LISTED)
    brief = shape("TaskInBrief", **listed)
    node = shape("Node", **columns(rows.Node))
    run = shape("Run", **columns(rows.Run), work_node_executions=many(node))
    artifact = shape("Artifact", **columns(rows.Artifact))
    bug = shape("Bug", **columns(rows.Bug))
    attempt = shape("Attempt", **columns(attempts.Attempt, *logs.SHOWN))
    event = shape("Event", **{**columns(events.Event), "event_id": str})
    spent = {"calls": int, "tokens": int, "cost_usd": float}
    spend = shape("Spend", **spent)
    stamped = {"updated_at": datetime | None}
    budget = shape("Budget", **{**columns(limits.Budget), **stamped}, current_usage=float)
    concurrency = shape("Concurrency", **{**columns(limits.Concurrency), **stamped})
    retention = shape("LogRetention", **{**columns(limits.LogRetention), **stamped})
    skill = {
        "description": str,
        "error": str | None,
        "iteration_count": int,
        "last_iterated_at": datetime | None,
    }
    progress = columns(rows.Node, *tasks.NODE_IN_BRIEF)
    log = shape(
        "LogPage",
        content=str,
        format=Literal["jsonl", "raw_text"],
        total_size_bytes=int,
        status=Literal["active", "closed"],
        next_offset=int,
    )
    return {
        "health": shape("Health", status=Literal["ok"], version=str, proof=str | None),
        "describe_hub": shape(
            "Hub",
            pid=int,
            version=str,
            home=str,
            conducts=bool,
            counts=dict[str, int],
            tasks=many(shape("TaskUnderWay", **listed, **spent, project=str)),
            quota_waits=many(shape("QuotaWait", **columns(limits.QuotaWait))),
        ),
        "list_workers": many(shape("Worker", name=str, slots=int, running=int, last_seen=datetime)),
        "list_deployments": shape("Deployments", items=many(deployment), total=int),
        "get_deployment": shape(
            "DeploymentInFull",
            deployment=deployment,
            signals=many(shape("HealthSignal", **columns(deployments.HealthSignal))),
        ),
        "finalize_deployment": shape("Finalizing", deployment_id=str, status=str),
        "sync_deployments": shape("SyncedDeployments", total=int),
        "shutdown": shape("Stopping", pid=int),
        "pick_folder": shape("PickedFolder", selected_path=str | None),
        "create_project": project,
        "list_projects": shape("Projects", items=many(project)),
        "get_project": shape("OneProject", project=project),
        "create_task": shape("CreatedTask", task_id=str, short_id=str, status=TaskStatus),
        "create_goal": shape(
            "CreatedGoal", task=task, uncommitted=list[str], billing=list[str], variables=dict[str, str]
        ),
        "list_tasks": shape("Tasks", items=many(brief), total=int),
        "get_task": shape(
            "TaskInFull",
            task=task,
            artifacts=many(artifact),
            bug_records=many(bug),
            work_graph_runs=many(run),
        ),
        "summarize_task": shape(
            "Summary",
            task=brief,
            project=project,
            nodes=many(shape("NodeInBrief", **progress, **spent, purpose=str, loop_round=int)),
            **dict.fromkeys(("plan", "diff", "review", "landing"), Json | None),
            proof=Evidence | None,
            seconds=float,
            spend=spend,
        ),
        "task_timeline": many(event),
        "list_attempts": many(attempt),
        "get_attempt": attempt,
        "get_attempt_log": log,
        "get_node": shape("OneNode", node=node, attempts=many(attempt)),
        "get_node_log": log,
        **dict.fromkeys(("cancel_task", "resume_task", "approve_task", "revise_task", "undo_task"), task),
        "route_task": shape("Routed", task_id=str, new_status=TaskStatus, new_assigned_org_node=str),
        "retry_node": node,
        "fork_node": task,
        "restore_attempt": shape("Restored", path=str, commit=str),
        "trigger_org_node": shape("Triggered", run_id=str, status=RunStatus),
        "plan_work_graph": shape("Planned", run_id=str, graph_manifest=Json),
        "execute_work_graph": shape("Executed", status=RunStatus, result_artifact_refs=list[str]),
        "write_artifact": shape("WrittenArtifact", artifact_id=str, git_commit_sha=str),
        "list_artifacts": many(artifact),
        "get_artifact": shape(
            "ArtifactInFull", **columns(rows.Artifact), content=str, lineage=many(artifact)
        ),
        "report_bug": shape("ReportedBug", bug_id=str, status=str, fix_task_id=str | None),
        "record_bug": shape("RecordedBug", bug_id=str),
        "get_bug": bug,
        "list_skills": many(shape("Skill", **columns(skills.SkillEntry), **skill)),
        "audit_skill": many(shape("SkillIteration", **columns(skills.SkillIteration))),
        "diff_skills": shape("SkillDiff", diff_text=str),
        "update_skill": shape("UpdatedSkill", iteration_id=str, after_git_commit_sha=str),
        "roll_back_skill": shape("RolledBack", new_iteration_id=str),
        "import_profile": shape("Imported", role=str, persona=list[str], skills=list[str], commit=str),
        "get_org_graph": shape("OrgGraph", **columns(skills.OrgGraphDefinition), max_rounds=int),
        "list_profiles": many(shape("Profile", **columns(skills.AgentProfile))),
        "get_concurrency": concurrency,
        "set_concurrency": concurrency,
        "get_log_retention": retention,
        "set_log_retention": retention,
        "list_budgets": many(budget),
        "set_budget": budget,
        "get_spend": shape(
            "Spending",
            total=spend,
            days=many(shape("DaySpend", day=str, **spent)),
            tasks=many(shape("TaskSpend", task_id=str, short_id=str, goal_text=str, **spent)),
        ),
    }
