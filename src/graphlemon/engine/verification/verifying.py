"""Takes a hand-written plan's revision through the three layers, when it falls due or on request."""

import logging
from functools import partial
from itertools import pairwise
from pathlib import Path

from graphlemon.domain.errors import Conflict
from graphlemon.domain.states import LaneStatus
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, events, plans, workshop
from graphlemon.engine.lanes.folders import FOLDER_FAULTS
from graphlemon.engine.owner import Halt, Owner
from graphlemon.engine.proof.bench import config_for
from graphlemon.engine.verification import candidates, layers, reader, records
from graphlemon.repo.repository import Repo
from graphlemon.store.database import Where
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.lanes import Revision, Verification

log = logging.getLogger(__name__)


def job_name(plan_id: str) -> str:
    return f"plan:{plan_id}"


def begin_due(hub: Hub, *where: Where) -> None:
    """Verify each approved revision that was never built, or whose candidate has other lanes."""
    idle = (Revision.approved_at.is_not(None), Revision.verifying.is_(None), Revision.landed_at.is_(None))
    for revision in records.completed(hub, *where, *idle):
        if not records.latest(hub, revision.id, "construction") or _has_other_lanes(hub, revision):
            begin(hub, revision)


def _has_other_lanes(hub: Hub, revision: Revision) -> bool:
    if not (candidate := candidates.of(revision)) or approvals.open_on_revision(hub, revision.id):
        return False
    return candidate.lanes.keys() != {lane.lane_id for lane in candidates.lanes_of(hub, revision.id)}


def begin(hub: Hub, revision: Revision) -> None:
    with hub.db.transaction():
        records.open_run(hub, revision.id, "construction")
        revision = hub.db.put(Revision, revision.id, verifying="construction")
    carry_on(hub, revision)


def carry_on(hub: Hub, revision: Revision) -> None:
    """The revision says which layer it has reached, so this also picks up after a restart."""
    hub.background.start(f"verify:{revision.id}", partial(_verify, hub, revision.id))


async def request(hub: Hub, plan_id: str, rebuild: bool) -> Revision:
    """Build the plan's highest revision that has lanes."""
    plans.hand_written(hub, plan_id)
    refuse_while_verifying(hub, plan_id)
    async with hub.locks[job_name(plan_id)]:
        if not (revision := records.newest_with_lanes(hub, plan_id)):
            raise Conflict(f"Plan {plan_id} has no lanes. Give a lane its revision's id, or move one to it.")
        lanes = candidates.lanes_of(hub, revision.id)
        if unfinished := [lane.lane_id for lane in lanes if lane.status != LaneStatus.COMPLETED]:
            raise Conflict(f"These lanes are not completed: {', '.join(unfinished)}.")
        last = records.latest(hub, revision.id, "construction")
        if last:
            await _check_rebuild(hub, revision, last, rebuild)
        if records.latest(hub, revision.id, "construction") != last:
            raise Conflict("Another construction has just begun.")
        begin(hub, revision)
        return revision


def refuse_while_verifying(hub: Hub, plan_id: str) -> None:
    if busy := hub.db.first(Revision, Revision.plan_id == plan_id, records.BEING_VERIFIED):
        raise Conflict(f"Revision {busy.revision} of {plan_id} is being verified now. Wait for that to end.")


async def _check_rebuild(hub: Hub, revision: Revision, last: Verification, rebuild: bool) -> None:
    name = f"Revision {revision.revision} of {revision.plan_id}"
    state = state_of(hub, revision)
    if state == "verifying":
        raise Conflict(
            f"{name} has an open run. If its conductor is gone, run `graphlemon lane reset-stranded`."
        )
    if state == "landed":
        raise Conflict(f"{name} has landed. Revise the plan for more work.")
    if not rebuild:
        raise Conflict(f"{name} has a construction run already, which {last.status}. Use --rebuild.")
    if approval := approvals.open_on_revision(hub, revision.id):
        raise Conflict(
            f"{name} waits for a decision. Answer approval {approval.id} first.", approval_id=approval.id
        )
    read = records.latest(hub, revision.id, "reader")
    if (
        state == "verified"
        and (candidate := candidates.of(revision))
        and not (read and read.status == "failed")
    ):
        repo = await Repo.open(candidate.repo)
        found = (await repo.branch(), await repo.resolve("HEAD"), await repo.tip(candidate.branch))
        as_built = found == (candidate.target, candidate.base, candidate.commit)
        if as_built and not await candidates.outdated(hub, revision.id, candidate):
            raise Conflict(f"{name} is verified, and neither its lanes nor its base have changed since.")


def state_of(hub: Hub, revision: Revision) -> str:
    """The reader only advises, so its ending does not count."""
    construction, clean_run = (records.latest(hub, revision.id, layer) for layer in records.LAYERS[:2])
    if revision.landed_at:
        return "landed"
    if not construction:
        return "unbuilt"
    if revision.verifying or "running" in (construction.status, clean_run and clean_run.status):
        return "verifying"
    if construction.status != "succeeded" or (clean_run and clean_run.status == "failed"):
        return "failed"
    candidate = candidates.of(revision)
    ours = candidate and candidate.commit == (construction.detail or {}).get("commit")
    return "verified" if ours and clean_run else "built_elsewhere"


def standing(hub: Hub, plan_id: str) -> Json:
    """How far the plan's highest revision that has lanes has come."""
    plan = plans.find(hub, plan_id)
    revision = records.newest_with_lanes(hub, plan_id) or plans.newest(hub, plan_id)
    approval = approvals.open_on_revision(hub, revision.id)
    runs = {layer: records.latest(hub, revision.id, layer) for layer in records.LAYERS}
    return {
        **as_dict(revision, "plan_id", "revision", "candidate"),
        "revision_id": revision.id,
        "state": "goal" if plan.task_id else state_of(hub, revision),
        "lanes": [as_dict(lane, "lane_id", "status") for lane in candidates.lanes_of(hub, revision.id)],
        **{layer: run and as_dict(run, "id", "attempt", "status", "detail") for layer, run in runs.items()},
        "approval_id": approval and approval.id,
        "open_findings": sum(finding.state == "open" for finding in records.findings(hub, revision.id)),
        "landed_commit": revision.landing_commit if revision.landed_at else None,
    }


async def _verify(hub: Hub, revision_id: str) -> None:
    async with hub.locks[job_name(plans.find_revision(hub, revision_id).plan_id)]:
        while layer := plans.find_revision(hub, revision_id).verifying:
            run = records.latest(hub, revision_id, layer)
            assert run
            if run.status == "running":
                await _run_layer(hub, Owner(f"verification:{run.id}", verification_run_id=run.id), run)
            _go_on(hub, hub.db.need(Verification, run.id))


def _go_on(hub: Hub, ended: Verification) -> None:
    revision_id = ended.plan_revision_id
    following = None if ended.status == "failed" else dict(pairwise(records.LAYERS)).get(ended.layer)
    with hub.db.transaction():
        hub.db.update(Revision, revision_id, verifying=following)
        events.revision_changed(hub, revision_id)
        if following:
            records.open_run(hub, revision_id, following)
            return
        layers.skip_after(hub, revision_id, ended.layer)
        if ended.layer == "construction" and (skipped := records.latest(hub, revision_id, "clean_run")):
            hub.db.update(
                Verification, skipped.id, detail={**(skipped.detail or {}), "construction_status": "failed"}
            )
            approvals.flag_revision(hub, revision_id)


async def _run_layer(hub: Hub, owner: Owner, run: Verification) -> None:
    """However it goes, the run is closed."""
    revision = plans.find_revision(hub, run.plan_revision_id)
    try:
        if run.layer == "construction":
            records.close_run(hub, run.id, "succeeded", await candidates.construct(hub, owner, revision))
            return
        if not (candidate := candidates.of(revision)):
            raise Conflict("There is no candidate.")
        repo = await Repo.open(candidate.repo)
        config = await config_for(repo, candidate.base, candidate.commit)
        if run.layer == "clean_run":
            place = workshop.place_in(repo, Path(candidate.worktree_path), config)
            await layers.clean_run(hub, owner, revision.id, place, config)
        else:
            await reader.read(hub, owner, run, revision, candidate, config)
    except Exception as error:
        if not isinstance(error, (candidates.ConstructionFailed, Halt, *FOLDER_FAULTS)):
            log.exception("The %s of plan %s could not be run", run.layer, revision.plan_id)
        if hub.db.need(Verification, run.id).status == "running":
            records.close_run(hub, run.id, "failed", _failure(run.layer, error))


def _failure(layer: str, error: Exception) -> Json:
    if isinstance(error, candidates.ConstructionFailed):
        return error.detail
    if layer == "construction":
        return {"step": "construction", "message": repr(error)}
    if layer == "reader":
        return reader.detail("failed", str(error))
    return {
        "schema_version": 1,
        "source": layer,
        "status": "unrunnable",
        "expectations": [],
        "error": str(error),
    }
