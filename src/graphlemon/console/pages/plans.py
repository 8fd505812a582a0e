"""Plans, their revisions and their verification."""

from fastapi import Response
from sqlalchemy import select

from graphlemon.console.pages.lanes import gate_reasons
from graphlemon.console.text import diff
from graphlemon.console.visit import PAGE_SIZE, Visit
from graphlemon.console.work import attempts_of
from graphlemon.domain.errors import NotFound, Refusal
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import plans, views
from graphlemon.engine.verification import candidates, verifying
from graphlemon.engine.verification import records as verification
from graphlemon.store.database import Where
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.lanes import Finding, Lane, Plan, Revision, Verification

LANES = 200
FINDINGS = 200


async def listing(visit: Visit) -> Response:
    hub = visit.hub
    # Most people write no plan by hand, and should not be met by an empty list.
    usual = "hand" if hub.db.first(Plan, Plan.task_id.is_(None)) else "goals"
    of_goals = visit.choice("of", ["goals", "hand"], usual) == "goals"
    # A goal's plan has its task's id, and those sort by time.
    where, order = (
        (Plan.task_id.is_not(None), Plan.task_id) if of_goals else (Plan.task_id.is_(None), Plan.created_at)
    )
    page = hub.db.all(Plan, where, order=order.desc(), limit=PAGE_SIZE, offset=visit.offset)
    snapshots = {each["plan_id"]: each for each in views.plan_snapshots(hub, [plan.plan_id for plan in page])}
    found = [(plan, snapshots[plan.plan_id]["revisions"][0]) for plan in page]
    return visit.page("plans", found=found, of_goals=of_goals, layers=verification.LAYERS)


async def detail(visit: Visit, plan_id: str) -> Response:
    hub, db = visit.hub, visit.hub.db
    plan = plans.find(hub, plan_id)
    revisions = views.plan_snapshots(hub, [plan_id])[0]["revisions"]
    number = visit.number("revision") or revisions[0]["revision"]
    if not (shown := next((each for each in revisions if each["revision"] == number), None)):
        raise NotFound(f"This plan has no revision {number}.")
    lanes = db.all(Lane, Lane.plan_revision_id == shown["id"], order=Lane.lane_id, limit=LANES)
    layers = {layer: verification.latest(hub, shown["id"], layer) for layer in verification.LAYERS}
    ran = attempts_of(hub, Attempt.verification_run_id.in_([run.id for run in layers.values() if run]))
    findings = findings_of(hub, Revision.id == shown["id"])

    row = db.need(Revision, shown["id"])
    built = candidates.of(row)
    changed = await change(visit, built.repo, built.base, built.commit, row.id, findings) if built else {}
    return visit.page(
        "plan",
        plan=plan,
        revisions=revisions,
        revision=shown,
        row=row,
        state=None if plan.task_id else verifying.state_of(hub, row),
        lanes=lanes,
        gates=gate_reasons(hub, lanes),
        layers=layers,
        logs={attempt.verification_run_id: attempt for attempt in ran},
        **{"findings": findings, **changed},
    )


def findings_of(hub: Hub, revisions: Where) -> list[Finding]:
    runs = select(Verification.id).join(Revision).where(revisions)
    order = Finding.raised_at.desc(), Finding.position
    return hub.db.all(Finding, Finding.verification_run_id.in_(runs), order=order, limit=FINDINGS)


async def change(
    visit: Visit, folder: str, base: str, commit: str, revision_id: str, findings: list[Finding]
) -> Json:
    """What parts/change.html shows. The line numbers in an earlier review are not those of this candidate."""
    built, review = (
        verification.latest(visit.hub, revision_id, layer) for layer in ("construction", "reader")
    )
    read = review.id if built and review and review.started_at >= built.started_at else None
    try:
        changed = await diff.between(folder, base, commit, visit.text("file"))
    except Refusal as refusal:
        return {"findings": findings, "unreadable": refusal.message}
    notes = diff.place([each for each in findings if each.verification_run_id == read], changed.files)
    notes.elsewhere.extend(each for each in findings if each.verification_run_id != read)
    return {"findings": findings, "diff": changed, "notes": notes}
