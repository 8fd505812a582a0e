"""The verification layers that goals and hand-written plans share."""

import asyncio
from collections.abc import Mapping, Sequence

from sqlalchemy import select

from graphlemon.domain import paths
from graphlemon.domain.jobs import Place, RunClean
from graphlemon.domain.outcomes import Observed
from graphlemon.domain.project import ProjectConfig
from graphlemon.domain.values import Json
from graphlemon.domain.verdicts import Remark
from graphlemon.engine import checking
from graphlemon.engine.briefing import clip
from graphlemon.engine.hub import Hub
from graphlemon.engine.owner import Owner
from graphlemon.engine.verification import records
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.lanes import Finding, Revision, Verification

MOST_DIFF = 80_000


class LaneConflict(Exception):
    def __init__(self, lane_id: str, conflicts: list[str], merged: str) -> None:
        super().__init__(
            f"The work of lane {lane_id} conflicts with the other lanes' in {', '.join(conflicts)}."
        )
        self.lane_id = lane_id
        self.paths = conflicts
        self.merged = merged  # The lanes before it.


async def merge_lanes(repo: Repo, base: str, commits: Mapping[str, str]) -> str:
    merged = base
    for lane_id in sorted(commits):
        merge = await repo.merge(merged, commits[lane_id], f"Merge lane/{lane_id}")
        if merge.conflicts:
            raise LaneConflict(lane_id, merge.conflicts, merged)
        merged = merge.commit
    return merged


def current(hub: Hub, revision_id: str, layer: str) -> Verification:
    """The layer's open run. A step that starts again after a restart goes on with the one it had."""
    run = records.latest(hub, revision_id, layer)
    return run if run and run.status == "running" else records.open_run(hub, revision_id, layer)


def skip_after(hub: Hub, revision_id: str, layer: str) -> None:
    with hub.db.transaction():
        for later in records.LAYERS[records.LAYERS.index(layer) + 1 :]:
            records.close_run(
                hub, current(hub, revision_id, later).id, "skipped", {"blocked_by_layer": layer}
            )


async def clean_run(
    hub: Hub, owner: Owner, revision_id: str, place: Place, config: ProjectConfig
) -> Observed | None:
    """Run and record the layer. Undeclared, it is skipped, which stops nothing."""
    detail: Json = {"schema_version": 1, "source": "clean_run", "manifest_path": config.path}
    if not config.clean_run:
        with hub.db.transaction():
            run = current(hub, revision_id, "clean_run")
            records.close_run(
                hub, run.id, "skipped", detail | {"status": "not_configured", "expectations": []}
            )
        return None
    run = current(hub, revision_id, "clean_run")
    key = f"{owner.key}:clean_run:{place.commit}"
    ran = await checking.settle(
        hub, owner.verifying(run.id), key, place, RunClean(clean_run=config.clean_run)
    )
    seen = ran.result.outcome
    if not isinstance(seen, Observed):
        seen = Observed(status="unrunnable", error=getattr(seen, "detail", seen.kind))
    detail |= seen.model_dump(exclude={"kind", "output"}) | {
        "output_path": str(hub.home.log_of(ran.attempt_id))
    }
    records.close_run(hub, run.id, "succeeded" if seen.status == "passed" else "failed", detail)
    return seen


async def split_diff(repo: Repo, base: str, commit: str, test_paths: Sequence[str]) -> tuple[str, str]:
    """The change to the tests, and to everything else."""
    changed = await repo.changed(base, commit)
    tests = paths.Owned(test_paths).among(changed)
    # A lock file's diff is long and says nothing that its manifest's does not.
    rest = [path for path in sorted(set(changed) - set(tests)) if not paths.is_lock_file(path)]
    test_diff, source_diff = await asyncio.gather(*(repo.diff(base, commit, each) for each in (tests, rest)))
    return clip(test_diff, MOST_DIFF), clip(source_diff, MOST_DIFF)


def close_reader(
    hub: Hub, run_id: str, findings: Sequence[Json], detail: Json, *, failed: bool = False
) -> None:
    with hub.db.transaction():
        plan_id = hub.db.need(Revision, hub.db.need(Verification, run_id).plan_revision_id).plan_id
        rejected = {_gist(finding.finding) for finding in records.rejected(hub, plan_id)}
        fresh = [each for each in map(Remark.model_validate, findings) if _gist(each.finding) not in rejected]
        for remark in fresh:
            locations = [
                place.model_dump() | {"end_line": max(place.start_line, place.end_line)}
                for place in remark.locations
            ]
            records.add_finding(hub, run_id, remark.finding, remark.subject, remark.out_of_change, locations)
        status = "failed" if failed else "succeeded" if fresh else "no_findings"
        said = {"schema_version": 1, "source": "reader", "status": status, "exit_code": 0, "error": None}
        records.close_run(
            hub, run_id, status, said | detail | {"findings": [each.model_dump() for each in fresh]}
        )


def settle_findings(hub: Hub, plan_id: str, state: str, note: str, *, sparing: str | None = None) -> None:
    """Adjudicate what is still open of a goal's findings, except those of the reader's run `sparing`."""
    runs = select(Verification.id).join(Revision).where(Revision.plan_id == plan_id)
    for finding in hub.db.all(Finding, Finding.verification_run_id.in_(runs), Finding.state == "open"):
        if finding.verification_run_id != sparing:
            records.adjudicate(hub, finding.id, state, note)


def _gist(finding: str) -> str:
    return " ".join(finding.casefold().split()).rstrip(".")
