"""One call to an agent, carried through everything that is not the work's fault."""

from itertools import count
from typing import Any

from graphlemon.domain import outcomes as o
from graphlemon.domain.jobs import Call, Place, Result
from graphlemon.domain.roles import Role, Tier
from graphlemon.domain.states import BlockedReason
from graphlemon.domain.values import Json
from graphlemon.engine import attempts, quota
from graphlemon.engine.admission import admit
from graphlemon.engine.hub import Hub
from graphlemon.engine.owner import Halt, Owner
from graphlemon.engine.prompts import render
from graphlemon.store.tables.attempts import Attempt

ANSWER_REPAIRS = 2
_KEPT = "No retry was spent and all work so far is kept."
_MOST_RELAUNCHES = 25


def call_for(
    hub: Hub,
    step: str,
    node: str,
    prompt: str,
    *,
    schema: Json | None = None,
    tier: Tier | None = None,
    role: Role | None = None,
    skill: str | None = None,
    **fields: Any,
) -> Call:
    """The org graph says who takes a step, with which skill and model, unless the node says otherwise."""
    if role is None:
        usual = hub.library.step(step)
        role, skill, tier = usual.role, skill or usual.skill, tier or usual.tier
    if "system" not in fields:
        fields["system"] = hub.library.system(role, skill or hub.library.default_skill(role))
    return Call(
        role=role,
        step=step,
        node=node,
        agent=hub.settings.agent_for(role),
        tier=tier or "standard",
        prompt=prompt,
        answer_schema=schema,
        **fields,
    )


async def ask(hub: Hub, owner: Owner, place: Place, call: Call) -> Result:
    """The call's result: an answer, a question, or bad work. Anything else is waited out, or raises Halt.

    Each launch has its own key, so after a restart this walks through the launches that ended, and
    picks up at the one that had not.
    """
    repairs = relaunches = 0
    prompt = call.prompt
    for launch in count():
        key = f"{owner.key}:{call.step}:{launch}"
        if not (attempt := attempts.find(hub, key)):
            held = await admit(hub, owner, call)
            limits = {"avoid_opus": quota.avoids_opus(hub, call.agent), "max_cost_usd": held.cost_usd}
            reserved = {"reserved_tokens": held.tokens, "reserved_usd": held.cost_usd or 0.0}
            attempt = attempts.begin(hub, owner, key, place, call.model_copy(update=limits), **reserved)
        result = (await attempts.finished(hub, attempt)).result

        # The model may never have seen what this launch was to tell it, so that is said again.
        follow_up = call.follow_up
        session = result.session or call.session
        match result.outcome:
            case o.BadAnswer(detail=detail) if repairs < ANSWER_REPAIRS:
                repairs += 1
                follow_up = render("follow_up", feedback=[f"Your answer did not fit: {detail}"])
                call = call.model_copy(update={"prompt": f"{prompt}\n\n{follow_up}"})
            case o.Answered() | o.BadAnswer() | o.Asked() | o.CannotMeet() | o.Violated() | o.Crashed():
                return result
            case o.QuotaExhausted() | o.Overloaded():
                relaunches = 0
            case o.Interrupted() | o.CapReached() | o.SessionLost() if relaunches < _MOST_RELAUNCHES:
                relaunches += 1
                session = None if isinstance(result.outcome, o.SessionLost) else session
            case fault if not attempt.reported:
                hub.db.update(Attempt, attempt.attempt_id, reported=True)
                raise _halt(call, fault)
            case _:
                relaunches = 0
        follow_up = follow_up or render("follow_up", feedback=[])
        call = call.model_copy(update={"session": session, "follow_up": follow_up})
        if result.snapshot and place.commit:
            place = place.model_copy(update={"commit": result.snapshot})
    raise AssertionError("count() has no end")


def _halt(call: Call, fault: o.Outcome) -> Halt:
    match fault:
        case o.LoginFailed(detail=detail):
            advice = f"{call.agent} is not logged in: {detail} {_KEPT} Log in, then resume."
            return Halt(BlockedReason.LOGIN_REQUIRED, advice)
        case o.CreditExhausted(detail=detail):
            advice = (
                f"The account behind {call.agent} is out of credit: {detail} {_KEPT} Add credit, then resume."
            )
            return Halt(BlockedReason.PLATFORM_QUOTA_EXHAUSTED, advice)
        case o.ActionsBlocked(actions=actions):
            listed = "".join(f"\n- {action}" for action in actions)
            advice = f"{call.agent}'s safety check kept blocking these actions. {_KEPT} Resume with a note."
            return Halt(BlockedReason.CLASSIFIER_BLOCKED, advice + listed)
        case o.EnvironmentFault(detail=detail) | o.SetupFailed(detail=detail):
            return Halt(BlockedReason.ENVIRONMENT_FAULT, f"{detail}\n{_KEPT} Mend that, then resume.")
    advice = (
        f"{call.agent} was cut short {_MOST_RELAUNCHES} times in a row. {_KEPT} Read its log, then resume."
    )
    return Halt(BlockedReason.ENVIRONMENT_FAULT, advice)
