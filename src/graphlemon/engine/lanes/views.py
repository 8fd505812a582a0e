"""What the API, the event stream and the console show of lanes and plans."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from typing import Any

import sqlalchemy as sql

from graphlemon.domain.states import LaneStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, gate, lists, logs, plans, records
from graphlemon.engine.verification import records as verification
from graphlemon.store.tables.base import as_dict, as_dicts
from graphlemon.store.tables.lanes import Approval, Finding, Lane, Message, Plan, Revision, Verification

_NEWEST_EVIDENCE = 10
_APPROVAL = ("id", "requested_at", "resolved_at", "decision", "resolved_by", "verified_by")
_REVISION = ("id", "revision", "content", "created_at", "approved_at", "approved_by")
_SHOWN = (
    *("lane_id", "status", "lane_type", "owned_paths", "worktree_path", "attempt_count"),
    *("last_message_at", "last_message_type", "plan_revision_id", "task_id", "failure"),
)

# These run after every change while a client follows `/events`, and building one costs more than running it.
_ONLY: Any = sql.bindparam("only", expanding=True)
_LISTING = (
    sql.select(Lane.lane_id, Lane.status, Lane.worktree_path, Lane.plan_revision_id)
    .add_columns(Revision.plan_id, Revision.revision, Revision.approved_at)
    .outerjoin(Revision)
    .order_by(Lane.lane_id)
)
_LISTED = _LISTING.where(Lane.lane_id.in_(_ONLY))
_NEXT_PAGE = _LISTING.where(Lane.lane_id > sql.bindparam("after")).limit(sql.bindparam("size"))
_LANES = sql.select(*Lane.__table__.c[_SHOWN]).where(Lane.lane_id.in_(_ONLY))
_ASKED = sql.select(Approval).where(Approval.lane_id.in_(_ONLY)).order_by(Approval.requested_at.desc())
_PLACE = sql.func.row_number().over(partition_by=Message.lane_id, order_by=Message.id.desc())
_RANKED = (
    sql.select(Message.id, _PLACE.label("place"))
    .where(Message.lane_id.in_(_ONLY), Message.message_type == "EVIDENCE")
    .subquery()
)
_LATEST_EVIDENCE = (
    sql.select(Message)
    .where(Message.id.in_(sql.select(_RANKED.c.id).where(_RANKED.c.place <= _NEWEST_EVIDENCE)))
    .order_by(Message.id.desc())
)
_REVISION_IDS = sql.select(Revision.id).where(Revision.plan_id.in_(_ONLY))
_RUNS = (
    sql.select(Verification)
    .where(Verification.plan_revision_id.in_(_REVISION_IDS))
    .order_by(Verification.attempt)
)
_FLAGS = sql.select(Approval).where(Approval.plan_revision_id.in_(_REVISION_IDS), approvals.IS_OPEN)
_OPEN_FINDINGS = (
    sql.select(Verification.plan_revision_id, Finding.id, Finding.finding, Finding.subject, Finding.locations)
    .join(Finding)
    .where(Finding.state == "open", Verification.plan_revision_id.in_(_REVISION_IDS))
    .order_by(*verification.OLDEST_FIRST)
)
_PLANS = (
    sql.select(Plan.plan_id, Plan.title, Plan.task_id, Revision.id, Revision.revision)
    .add_columns(Revision.approved_at, Revision.approved_by, Revision.landed_at)
    .join(Revision)
    .where(Revision.plan_id.in_(_ONLY))
    .order_by(Revision.revision.desc())
)
_COUNT = sql.select(sql.func.count()).select_from(Lane)
_RUNNING = _COUNT.where(Lane.status == LaneStatus.RUNNING)
_UNAPPROVED = _COUNT.where(
    Lane.status == LaneStatus.PENDING,
    sql.exists().where(Revision.id == Lane.plan_revision_id, Revision.approved_at.is_(None)),
)


def _rows(hub: Hub, statement: sql.Executable, only: Collection[str]) -> Sequence[Any]:
    return hub.db.rows(statement, {"only": list(only)})


def listing(hub: Hub, only: Collection[str]) -> list[Json]:
    return as_dicts(_rows(hub, _LISTED, only))


async def every_lane(hub: Hub) -> AsyncIterator[list[Json]]:
    """By id, in pages. The hub does its other work between two of them."""
    after = ""
    while page := as_dicts(hub.db.rows(_NEXT_PAGE, {"after": after, "size": lists.PAGE})):
        yield page
        after = page[-1]["lane_id"]
        await asyncio.sleep(0)


def counts(hub: Hub) -> Json:
    return {
        "lanes": hub.db.count(Lane),
        "running": hub.db.scalar(_RUNNING),
        "unapproved": hub.db.scalar(_UNAPPROVED),
    }


def overview(hub: Hub, only: Collection[str]) -> list[Json]:
    asked = {each.lane_id: each for each in _rows(hub, _ASKED, only) if not each.resolved_at}
    rows = {lane.lane_id: lane for lane in hub.db.all(Lane, Lane.lane_id.in_(only))}
    obstacles: dict[tuple[str | None, ...], gate.Obstacle | None] = {}
    found, full = listing(hub, only), gate.limit_reached(hub)
    for shown in found:
        lane, approval = rows[shown["lane_id"]], asked.get(shown["lane_id"])
        if approval:
            reason = approval.question
        elif lane.status in records.STARTABLE:
            # Thousands of lanes tend to wait for the same few things.
            needs = (lane.plan_revision_id, *lane.depends_on)
            if needs not in obstacles:
                obstacles[needs] = gate.obstacle(hub, lane)
            obstacle = obstacles[needs]
            reason = obstacle.reason if obstacle else full or gate.closed_because(hub, lane)
        else:
            reason = (
                "waiting for the provider's usage limit to reset" if lane.waits_for_quota else lane.failure
            )
        shown |= {"task_id": lane.task_id, "approval_id": approval and approval.id, "reason": reason}
    return found


def dispatchable(hub: Hub) -> list[Json]:
    waiting = sql.exists().where(Approval.lane_id == Lane.lane_id, approvals.IS_OPEN)
    found = hub.db.all(
        Lane, Lane.status.in_(records.STARTABLE), Lane.task_id.is_(None), ~waiting, order=Lane.created_at
    )
    fields = ("lane_id", "owned_paths", "lane_type", "model", "depends_on", "worktree_path", "original_brief")
    return [
        # A retry is told again what was decided. A lane with no message was never asked anything.
        {
            **as_dict(lane, *fields),
            **_decided(approvals.decisions(hub, lane.lane_id) if lane.last_message_at else []),
        }
        for lane in sorted(found, key=lambda lane: lane.status != LaneStatus.PENDING)
    ]


def _decided(decisions: list[str]) -> Json:
    return {"resume_decision": decisions[-1] if decisions else None, "decisions": decisions}


def evidence(hub: Hub, lane_id: str) -> Json:
    records.find(hub, lane_id)
    return {"lane_id": lane_id, "evidence": list(map(_evidence, records.messages(hub, lane_id, "EVIDENCE")))}


def _evidence(message: Message) -> Json:
    return as_dict(message, "id", "created_at", "evidence_refs")


def lanes(hub: Hub, only: Collection[str]) -> list[Json]:
    """These lanes, as the event stream shows them."""
    asked: defaultdict[str | None, list[Approval]] = defaultdict(list)
    for approval in _rows(hub, _ASKED, only):
        asked[approval.lane_id].append(approval)
    shown = defaultdict(list)
    for message in _rows(hub, _LATEST_EVIDENCE, only):
        shown[message.lane_id].append(_evidence(message))
    sizes = logs.sizes(hub, only)
    found = as_dicts(_rows(hub, _LANES, only))
    for lane in found:
        lane_id = lane["lane_id"]
        question = next((each for each in asked[lane_id] if not each.resolved_at), None)
        lane |= {
            "approval_id": question and question.id,
            "pending_question": question and question.question,
            "evidence": shown[lane_id],
            "approvals": [as_dict(each, *_APPROVAL) for each in asked[lane_id]],
            "log_bytes": sizes.get(lane_id, 0),
        }
    return found


def latest_message_first(lane: Json) -> tuple[float, str]:
    return -lane["last_message_at"].timestamp() if lane["last_message_at"] else 0, lane["lane_id"]


def plan(hub: Hub, plan_id: str) -> Json:
    return {
        **as_dict(plans.find(hub, plan_id), "plan_id", "title", "created_at"),
        "revisions": [as_dict(revision, *_REVISION) for revision in plans.revisions(hub, plan_id)],
    }


def plan_snapshots(hub: Hub, only: Collection[str]) -> list[Json]:
    """These plans, as the event stream shows them."""
    latest = {(run.plan_revision_id, run.layer): run for run in _rows(hub, _RUNS, only)}
    flagged = {approval.plan_revision_id: approval.id for approval in _rows(hub, _FLAGS, only)}
    still_open = defaultdict(list)
    for row in _rows(hub, _OPEN_FINDINGS, only):
        still_open[row.plan_revision_id].append(as_dict(row, "id", "finding", "subject", "locations"))
    found: dict[str, Json] = {}
    for row in _rows(hub, _PLANS, only):
        shown = found.setdefault(
            row.plan_id, {**as_dict(row, "plan_id", "title", "task_id"), "revisions": []}
        )
        construction = latest.get((row.id, "construction"))
        shown["revisions"].append(
            {
                **as_dict(row, "id", "revision", "approved_at", "approved_by", "landed_at"),
                "approved": row.approved_at is not None,
                "is_newest": not shown["revisions"],
                "approval_id": flagged.get(row.id),
                "pending_question": construction_question(construction) if row.id in flagged else None,
                **{layer: _layer(latest.get((row.id, layer))) for layer in verification.LAYERS},
                "findings": still_open[row.id],
            }
        )
    return [found[plan_id] for plan_id in sorted(found)]


def _layer(run: Verification | None) -> Json | None:
    if not run:
        return None
    shown = as_dict(run, "status", "attempt")
    if run.layer == "clean_run":
        # An outside conductor may have put anything in `detail`.
        listed = (run.detail or {}).get("expectations")
        shown["unmet_expectations"] = [
            each.get("name")
            for each in (listed if isinstance(listed, list) else [])
            if isinstance(each, dict) and not each.get("met")
        ]
    return shown


def construction_question(run: Verification | None) -> str:
    detail = run.detail or {} if run and run.status == "failed" else {}
    if detail.get("step") and detail.get("message"):
        return f"Candidate construction failed during {detail['step']}: {detail['message']}"
    return "Candidate construction failed and needs attention."


def finding(row: Finding) -> Json:
    return {name: value for name, value in as_dict(row).items() if name != "position"}


def findings(hub: Hub, revision_id: str) -> list[Json]:
    plans.find_revision(hub, revision_id)
    runs = {run.id: run for run in hub.db.all(Verification, Verification.plan_revision_id == revision_id)}
    return [
        {**finding(row), **as_dict(runs[row.verification_run_id], "layer", "attempt")}
        for row in verification.findings(hub, revision_id)
    ]
