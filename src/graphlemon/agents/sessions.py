"""An agent's conversation across launches, and what each launch spent in it."""

from graphlemon.agents.adapter import Context
from graphlemon.domain.jobs import Call, Session, Usage


def resumable(call: Call) -> Session | None:
    return call.session if call.session and call.session.agent == call.agent else None


def session_after(call: Call, context: Context, session_id: str | None, usage: Usage) -> Session | None:
    """The conversation once this invocation has spent `usage` in it. With no id, it never began."""
    before = resumable(call)
    if not session_id:
        return before
    total = before.total if before and before.id == session_id else Usage()
    return Session(id=session_id, agent=call.agent, worktree=str(context.worktree), total=added(total, usage))


def share_of(total: Usage, call: Call, session_id: str | None) -> Usage:
    """This invocation's part of a running total. A total that fell was started afresh."""
    before = resumable(call)
    if not before or before.id != session_id:
        return total
    tokens, cost = total.tokens - before.total.tokens, total.cost_usd - before.total.cost_usd
    return Usage(tokens=total.tokens if tokens < 0 else tokens, cost_usd=total.cost_usd if cost < 0 else cost)


def added(first: Usage, second: Usage) -> Usage:
    return Usage(tokens=first.tokens + second.tokens, cost_usd=first.cost_usd + second.cost_usd)
