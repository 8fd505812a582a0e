"""Budgets: what has been spent, what running calls have reserved, and the limits on both."""

from datetime import datetime

from sqlalchemy import select

from graphlemon.domain import budgets as rules
from graphlemon.domain.budgets import (
    DEFAULT_LIMITS,
    LIMIT_TYPES,
    SCOPES,
    Allowance,
    Estimate,
    Exceeded,
    Reservation,
)
from graphlemon.domain.errors import Refusal
from graphlemon.domain.jobs import Call, Result
from graphlemon.domain.states import BlockedReason
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.owner import Halt
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.limits import Budget, Spend

MAX_LIMIT = 10**15
# These end a call. After any other outcome the same call is made or resumed, and is counted then.
_WHOLE_CALLS = {"answered", "bad_answer", "asked", "cannot_meet", "violated", "crashed", "actions_blocked"}
_COLUMN = {"call_count": "calls", "token_count": "tokens", "cost_usd": "cost_usd"}
_UNIT = {"call_count": "calls", "token_count": "tokens", "cost_usd": "USD"}

_BUDGETS = Prepared(select(Budget.__table__))
_RUNNING = Prepared(
    select(Attempt.task_id, Attempt.reserved_tokens, Attempt.reserved_usd).where(
        Attempt.status == "running", Attempt.kind == "agent"
    )
)
_RECENT = select(Attempt.tokens).where(Attempt.tokens > 0).order_by(Attempt.attempt_id.desc()).limit(20)


def reserve(hub: Hub, task_id: str | None, call: Call) -> Reservation | None:
    """What to set aside for `call`; None if it must wait for running calls to end."""
    held = hub.db.rows(_RUNNING)
    allowances = []
    for (scope, limit_type), limit in _limits(hub).items():
        if account := _accounts(task_id, hub.clock.now()).get(scope):
            mine = [each for each in held if scope != "per_task" or each.task_id == task_id]
            reserved = {
                "call_count": len(mine),
                "token_count": sum(each.reserved_tokens for each in mine),
                "cost_usd": sum(each.reserved_usd for each in mine),
            }
            used = _used(hub, account, limit_type)
            allowances.append(Allowance(scope, limit_type, limit, used, reserved[limit_type]))

    estimate = None
    if hub.settings.agent_named(call.agent).kind != "command":
        counts_tokens = any(each.limit_type == "token_count" for each in allowances)
        likely = max(hub.db.scalars(_RECENT), default=None) if counts_tokens else None
        estimate = Estimate((len(call.system) + len(call.prompt)) // 4, likely)

    match rules.reserve(allowances, estimate):
        case Exceeded(spent):
            raise Halt(
                BlockedReason.BUDGET_EXCEEDED,
                f"The {spent.scope} budget has no room for another call: {spent.used:.10g} of "
                f"{spent.limit:.10g} {_UNIT[spent.limit_type]} are used. All work so far is kept. "
                "Raise the limit with `graphlemon budget` and the work goes on by itself.",
            )
        case reservation:
            return reservation if len(held) < hub.settings.max_active_agents else None


def has_room(hub: Hub, task_id: str | None) -> bool:
    accounts = _accounts(task_id, hub.clock.now())
    return all(
        _used(hub, accounts[scope], limit_type) < limit
        for (scope, limit_type), limit in _limits(hub).items()
        if scope in accounts
    )


def charge(hub: Hub, attempt: Attempt, result: Result) -> None:
    calls = int(result.outcome.kind in _WHOLE_CALLS)
    for account in _accounts(attempt.task_id, hub.clock.now()).values():
        hub.db.add(Spend, {"account": account}, calls=calls, tokens=attempt.tokens, cost_usd=attempt.cost_usd)


def listing(hub: Hub) -> list[Json]:
    return [_config(hub, scope, limit_type) for scope, limit_type in _limits(hub)]


def set_budget(hub: Hub, scope: str, limit_type: str, limit_value: float | None) -> Json:
    """None lifts the limit."""
    for field, value, allowed in (("scope", scope, SCOPES), ("limit_type", limit_type, LIMIT_TYPES)):
        if value not in allowed:
            raise Refusal(f"{field} must be one of {', '.join(allowed)}.", field=field)
    if limit_value is not None and not (
        0 < limit_value <= MAX_LIMIT and (limit_type == "cost_usd" or limit_value == int(limit_value))
    ):
        raise Refusal("limit_value must be above 0, and whole unless it is in dollars.", field="limit_value")
    with hub.db.transaction():
        values = {"scope": scope, "limit_type": limit_type, "limit_value": limit_value}
        hub.db.put(Budget, f"{scope}:{limit_type}", **values, updated_by="human", updated_at=hub.clock.now())
        hub.db.emit("budget_updated", values)
    return _config(hub, scope, limit_type)


def _config(hub: Hub, scope: str, limit_type: str) -> Json:
    row = hub.db.get(Budget, f"{scope}:{limit_type}")
    limit = _limits(hub).get((scope, limit_type))
    account = _accounts(None, hub.clock.now()).get(scope)
    return {
        "config_id": f"{scope}:{limit_type}",
        "scope": scope,
        "limit_type": limit_type,
        "limit_value": int(limit) if limit and limit == int(limit) else limit,
        "current_usage": _used(hub, account, limit_type) if account else 0,
        "on_exceed_action": "pause_and_notify",
        **(
            as_dict(row, "updated_by", "updated_at") if row else {"updated_by": "default", "updated_at": None}
        ),
    }


def _limits(hub: Hub) -> dict[tuple[str, str], float]:
    limits = DEFAULT_LIMITS | {(row.scope, row.limit_type): row.limit_value for row in hub.db.rows(_BUDGETS)}
    return {key: limit for key, limit in limits.items() if limit is not None}


def _accounts(task_id: str | None, now: datetime) -> dict[str, str]:
    return {"global": "global", "per_day": f"day:{now.date()}"} | (
        {"per_task": f"task:{task_id}"} if task_id else {}
    )


def _used(hub: Hub, account: str, limit_type: str) -> float:
    spend = hub.db.get(Spend, account)
    return getattr(spend, _COLUMN[limit_type]) if spend else 0
