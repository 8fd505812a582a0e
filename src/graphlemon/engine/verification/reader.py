"""The reader of a hand-written plan: an agent that reads the change's tests, and only advises."""

from graphlemon.domain.contracts import schema_of
from graphlemon.domain.errors import Unavailable
from graphlemon.domain.jobs import Call, Place
from graphlemon.domain.outcomes import Answered
from graphlemon.domain.project import ProjectConfig
from graphlemon.domain.roles import TIER_OF_LANE_MODEL
from graphlemon.domain.values import Json
from graphlemon.domain.verdicts import Reading
from graphlemon.engine import attempts, calls
from graphlemon.engine.briefing import briefing
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import plans
from graphlemon.engine.owner import Owner
from graphlemon.engine.prompts import render
from graphlemon.engine.verification import layers, records
from graphlemon.engine.verification.candidates import Candidate
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.lanes import Revision, Verification


def detail(status: str, error: str | None, **more: object) -> Json:
    blank: Json = {"findings": [], "output_path": None, "exit_code": None}
    return {"schema_version": 1, "source": "reader", "status": status, **blank, "error": error, **more}


async def read(
    hub: Hub, owner: Owner, run: Verification, revision: Revision, candidate: Candidate, config: ProjectConfig
) -> None:
    if reason := _skipped_because(hub, config):
        records.close_run(hub, run.id, "skipped", detail("skipped", reason))
        return
    repo = await Repo.open(candidate.repo)
    call = await _call(hub, repo, revision, candidate, config)
    # A pooled worktree, so that whatever the agent does, the candidate's own stays as it was verified.
    outcome = (await calls.ask(hub, owner, Place(repo=repo.path, commit=candidate.commit), call)).outcome
    log = str(hub.home.log_of(attempts.ids(hub, Attempt.verification_run_id == run.id)[-1]))
    if isinstance(outcome, Answered):
        layers.close_reader(hub, run.id, outcome.answer["findings"], {"output_path": log})
    else:
        cause = getattr(outcome, "detail", None) or getattr(outcome, "question", "")
        records.close_run(hub, run.id, "failed", detail("failed", cause, output_path=log))


def _skipped_because(hub: Hub, config: ProjectConfig) -> str | None:
    if not config.test_paths:
        return "The project declares no reader.test_paths."
    try:
        hub.settings.agent_for(hub.library.step("review").role)
    except Unavailable as missing:
        return missing.message
    return None


async def _call(
    hub: Hub, repo: Repo, revision: Revision, candidate: Candidate, config: ProjectConfig
) -> Call:
    test_diff, source_diff = await layers.split_diff(
        repo, candidate.base, candidate.commit, config.test_paths
    )
    prompt = render(
        "reader",
        title=plans.find(hub, revision.plan_id).title,
        test_diff=test_diff,
        source_diff=source_diff,
        rejected=[each.finding for each in records.rejected(hub, revision.plan_id)],
        **await briefing(hub, repo, candidate.base, "validator"),
    )
    return calls.call_for(
        hub,
        "reader",
        "reader",
        prompt,
        schema=schema_of(Reading),
        tier=TIER_OF_LANE_MODEL[hub.settings.reader_model],
        role=hub.library.step("review").role,
        system="",
    )
