"""Verification runs and the findings that a reader raises."""

from collections.abc import Sequence
from uuid import uuid4

import sqlalchemy as sql

from graphlemon.domain.errors import Conflict
from graphlemon.domain.states import LaneStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import events, plans
from graphlemon.store.database import Where
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.lanes import Finding, Lane, Plan, Revision, Verification

LAYERS = ("construction", "clean_run", "reader")
BEING_VERIFIED = Revision.verifying.in_(LAYERS)
OLDEST_FIRST = (Finding.raised_at, Finding.position)
_REVISION = sql.bindparam("revision", type_=sql.String)
_LATEST = Prepared(
    sql.select(Verification.__table__)
    .where(Verification.plan_revision_id == _REVISION, Verification.layer == sql.bindparam("layer"))
    .order_by(Verification.attempt.desc())
    .limit(1)
)
_FINDINGS = Prepared(
    sql.select(Finding.__table__)
    .join(Verification.__table__)
    .where(Verification.plan_revision_id == _REVISION)
    .order_by(*OLDEST_FIRST, Finding.id)
)
_NEWER = Revision.__table__.alias()
_HAS_LANES = sql.exists().where(Lane.plan_revision_id == Revision.id)
_COMPLETED = sql.select(Revision.__table__).where(
    Plan.plan_id == Revision.plan_id,  # As a join, so that the plans of goals are never read.
    Plan.task_id.is_(None),
    ~sql.exists().where(_NEWER.c.plan_id == Revision.plan_id, _NEWER.c.revision > Revision.revision),
    _HAS_LANES,
    ~_HAS_LANES.where(Lane.status.in_(sorted(set(LaneStatus) - {LaneStatus.COMPLETED}))),
)
_CONSTRUCTED = sql.exists().where(
    Verification.plan_revision_id == Revision.id, Verification.layer == "construction"
)
_DUE = Prepared(_COMPLETED.where(~_CONSTRUCTED))
_NEWEST_WITH_LANES = Prepared(
    sql.select(Revision.__table__)
    .where(Revision.plan_id == sql.bindparam("plan"), _HAS_LANES)
    .order_by(Revision.revision.desc())
    .limit(1)
)


def open_run(hub: Hub, revision_id: str, layer: str) -> Verification:
    with hub.db.transaction():
        events.plan_changed(hub, plans.find_revision(hub, revision_id).plan_id)
        before = latest(hub, revision_id, layer)
        return hub.db.insert(
            Verification,
            id=str(uuid4()),
            plan_revision_id=revision_id,
            layer=layer,
            attempt=before.attempt + 1 if before else 1,
            status="running",
            started_at=hub.clock.now(),
        )


def close_run(hub: Hub, run_id: str, status: str, detail: Json | None = None) -> Verification:
    with hub.db.transaction():
        run = _find(hub, run_id)
        if status == "no_findings" and run.layer != "reader":
            raise Conflict("only a reader run can report no findings", field="status")
        closed = hub.db.update(
            Verification,
            run_id,
            {"status": "running"},
            status=status,
            detail=detail,
            finished_at=hub.clock.now(),
        )
        if not closed:
            raise Conflict("verification run already closed")
        events.revision_changed(hub, run.plan_revision_id)
        return closed


def latest(hub: Hub, revision_id: str, layer: str) -> Verification | None:
    return hub.db.row(_LATEST, {"revision": revision_id, "layer": layer})


def newest_with_lanes(hub: Hub, plan_id: str) -> Revision | None:
    return hub.db.row(_NEWEST_WITH_LANES, {"plan": plan_id})


def due(hub: Hub) -> list[Revision]:
    """Those of `completed` that were never built."""
    return list(hub.db.rows(_DUE))


def completed(hub: Hub, *where: Where) -> list[Revision]:
    """Each hand-written plan's newest revision, if it has lanes and they are all completed."""
    return list(hub.db.rows(_COMPLETED.where(*where)))


def add_finding(
    hub: Hub,
    run_id: str,
    finding: str,
    subject: str,
    out_of_change: bool = False,
    locations: Sequence[Json] = (),
) -> Finding:
    with hub.db.transaction():
        run = _find(hub, run_id)
        if run.layer != "reader":
            raise Conflict("verification run is not a reader run")
        if run.status != "running":
            raise Conflict("verification run already closed")
        events.revision_changed(hub, run.plan_revision_id)
        return hub.db.insert(
            Finding,
            id=str(uuid4()),
            verification_run_id=run_id,
            position=hub.db.count(Finding, Finding.verification_run_id == run_id),
            finding=finding,
            subject=subject,
            out_of_change=out_of_change,
            locations=list(locations),
            raised_at=hub.clock.now(),
        )


def adjudicate(hub: Hub, finding_id: str, state: str, note: str | None = None) -> Finding:
    with hub.db.transaction():
        hub.db.need(Finding, finding_id, "verification finding not found")
        finding = hub.db.update(
            Finding,
            finding_id,
            {"state": "open"},
            state=state,
            adjudicated_at=hub.clock.now(),
            adjudication_note=note,
        )
        if not finding:
            raise Conflict("verification finding already adjudicated")
        events.revision_changed(hub, _find(hub, finding.verification_run_id).plan_revision_id)
        return finding


def findings(hub: Hub, revision_id: str) -> list[Finding]:
    return list(hub.db.rows(_FINDINGS, {"revision": revision_id}))


def rejected(hub: Hub, plan_id: str) -> list[Finding]:
    runs = sql.select(Verification.id).join(Revision).where(Revision.plan_id == plan_id)
    return hub.db.all(
        Finding, Finding.verification_run_id.in_(runs), Finding.state == "rejected", order=OLDEST_FIRST
    )


def _find(hub: Hub, run_id: str) -> Verification:
    return hub.db.need(Verification, run_id, "verification run not found")
