"""What the agent of a hand-written lane is told."""

import shlex
from functools import partial

from graphlemon.domain.jobs import Call, Result
from graphlemon.domain.project import Check
from graphlemon.domain.roles import TIER_OF_LANE_MODEL
from graphlemon.engine import calls
from graphlemon.engine.briefing import briefing
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, logs
from graphlemon.engine.lanes.folders import Folder, GitFolder
from graphlemon.engine.prompts import render
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.lanes import Approval, Lane

DECISION = "\n\n--- APPROVAL DECISION ---\n"


async def call_for(hub: Hub, lane: Lane, folder: Folder, state: str, checks: list[Check]) -> Call:
    decisions = approvals.decisions(hub, lane.lane_id) if lane.last_message_at else []
    prompt = "".join([lane.original_brief, *(DECISION + decision for decision in decisions)])
    ask = partial(calls.call_for, hub, "code", lane.lane_id, prompt, writes=True, verbatim=True)
    if is_plain_program(hub):
        return ask(tier=TIER_OF_LANE_MODEL[lane.model], role="coder", system="")
    call = ask(tier=TIER_OF_LANE_MODEL[lane.model])
    parts = [call.system, _terms(lane, checks)]
    if isinstance(folder, GitFolder) and (
        told := (await briefing(hub, folder.repo, state, "coder"))["instructions"]
    ):
        parts.insert(1, f"The repository's instructions:\n\n{told}")
    return _continued(hub, lane, call.model_copy(update={"system": "\n\n".join(parts)}))


def is_plain_program(hub: Hub) -> bool:
    """Such an agent gets the brief alone."""
    return hub.settings.agent_named(hub.settings.agent_for("coder")).kind == "command"


def _terms(lane: Lane, checks: list[Check]) -> str:
    def listed(lead: str, items: list[str]) -> str:
        return "\n- ".join([lead, *items]) if items else ""

    terms = [
        f"You are working on lane {lane.lane_id}. A person wrote its brief, and there is no other plan.",
        "It is a review: report what you find in your last message. You need not change anything."
        if lane.lane_type == "read_review"
        else "",
        listed("Change only these paths and what is below them, or the lane fails:", lane.owned_paths),
        listed("These checks run when you stop:", [shlex.join(check.command) for check in checks]),
        "Use git only to read: your work is committed for you. If the brief is unclear or wrong, stop, "
        "and end with a line that starts `APPROVAL REQUIRED:` and gives your question. If you are done but "
        "could not check something, end with a line that starts `HOST VERIFICATION REQUIRED:` and says what.",
    ]
    return "\n\n".join(filter(None, terms))


def _continued(hub: Hub, lane: Lane, call: Call) -> Call:
    """An answer goes into the conversation that asked, which need not then find its way again."""
    if lane.last_message_type != "APPROVAL_REQUEST":
        return call
    last = hub.db.first(
        Attempt, *logs.of_lane(lane), Attempt.status == "ended", order=Attempt.attempt_id.desc()
    )
    answered = hub.db.first(Approval, Approval.lane_id == lane.lane_id, order=Approval.requested_at.desc())
    if not last or not answered or last.outcome not in ("answered", "asked", "cannot_meet"):
        return call
    session = Result.model_validate(last.result).session
    if not session or session.agent != call.agent:
        return call
    said = f"A person was asked: {answered.question}\nTheir decision: {answered.decision or 'Go on.'}"
    return call.model_copy(update={"session": session, "follow_up": render("follow_up", feedback=[said])})
