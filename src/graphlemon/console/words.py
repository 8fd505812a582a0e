"""How states, times and amounts read on a page."""

import json
import re
import shlex
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from markupsafe import Markup, escape

# A tone picks the colour and the icon. `warn` means that a person is needed; `info` heals by itself.
_STATES = {
    "live": "planning_brd_prd_sdd coding validating routed_fast_lane routed_full_replan planning running "
    "merging verifying reflecting retrying triaging staged candidate_starting health_check_running "
    "cutover_in_progress live monitoring rollback_in_progress",
    "good": "done completed succeeded passed pass approved resolved ok answered prepared finalized "
    "health_check_passed monitoring_window_clean verified landed red_on_the_base",
    "bad": "failed fail planning_failed coding_failed unrunnable crashed violated bad_answer cannot_meet "
    "setup_failed health_check_failed anomaly_detected rollback_failed",
    "warn": "blocked blocked_pending_human waiting_approval open degraded asked unapproved rolled_back "
    "no_evidence login_failed credit_exhausted actions_blocked cap_reached environment_fault",
    "info": "waiting_for_quota quota_exhausted overloaded routed deferred",
    "off": "cancelled skipped not_run rejected superseded interrupted excused undone session_lost "
    "no_findings",
}
TONES = {state: tone for tone, states in _STATES.items() for state in states.split()}

LABELS = {
    "planning_brd_prd_sdd": "Planning",
    "blocked_pending_human": "Needs you",
    "routed_fast_lane": "Repairing",
    "routed_full_replan": "Replanning",
    "waiting_approval": "Needs you",
    "blocked": "Needs you",
    "red_on_the_base": "Red, as it must be",
    "brd": "BRD",
    "prd": "PRD",
    "sdd": "SDD",
    "ok": "OK",
    "http_health": "HTTP health",
    "per_task": "Each task",
    "per_day": "Each day",
    "global": "All time",
    "token_count": "Tokens",
    "call_count": "Agent calls",
    "cost_usd": "Cost",
    "unbuilt": "Not built yet",
    "unapproved": "Awaits approval",
}

REASONS = {
    "question": "An agent has a question",
    "plan_review": "A plan awaits your approval",
    "planning_failed": "Planning failed",
    "coding_failed": "Coding failed",
    "node_failed": "A step failed",
    "loop_limit_reached": "Repairs did not fix it",
    "inconclusive_escalate": "The root cause is disputed",
    "core_engine": "The fault is in graphlemon",
    "landing_blocked": "Proved, but it cannot land",
    "dependency_cancelled": "The task it follows was cancelled",
    "budget_exceeded": "Your budget is spent",
    "platform_quota_exhausted": "The provider's credit has run out",
    "usage_limit_wait_timeout": "The provider's quota did not come back",
    "classifier_blocked": "The agent's actions were refused",
    "login_required": "The agent is not logged in",
    "environment_fault": "Something is missing on this machine",
    "corrupt_state": "Its stored state is damaged",
    "rollback_failed": "Automatic recovery itself failed",
}


def tone(state: str | None) -> str:
    return TONES.get(state or "", "idle")


def label(name: str | None) -> str:
    return LABELS.get(name or "") or str(name or "").replace("_", " ").capitalize()


def step_name(node_id: str, kind: str) -> str:
    """Ids that a planner or a person chose are shown as they are."""
    return node_id if kind in ("agent", "lane", "merge") else label(node_id)


def clip(text: object, length: int) -> str:
    text = str(text or "")
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def clip_middle(name: str, length: int) -> str:
    """Long ids in one plan tend to start alike, and to differ at the end."""
    return name if len(name) <= length else f"{name[: length // 2]}…{name[-((length - 1) // 2) :]}"


def headline(text: str | None, length: int = 140) -> str:
    return clip((text or "").strip().partition("\n")[0].strip(), length)


def one_line(text: str | None, length: int) -> str:
    """For a text whose first line only leads up to the point, as a failure's does."""
    return clip(" ".join((text or "").split()), length)


def with_code(text: str) -> Markup:
    """A title is not Markdown, but people put commands in backticks there too."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def duration(span: timedelta | float) -> str:
    """Keep in step with `duration` in static/times.js, which ticks the running ones."""
    seconds = max(span.total_seconds() if isinstance(span, timedelta) else span, 0)
    if seconds < 1:
        return f"{int(seconds * 1000)}ms"
    if seconds < 10:
        return f"{int(seconds * 10) / 10}s"
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d {hours % 24}h"
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def money(usd: float) -> str:
    return "<$0.01" if 0 < usd < 0.005 else f"${usd:,.2f}"


def amount(count: float) -> str:
    for scale, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= scale:
            return f"{count / scale:.1f}".removesuffix(".0") + suffix
    return f"{count:.0f}"


def size(count: int) -> str:
    for scale, unit in ((1 << 30, "GB"), (1 << 20, "MB"), (1 << 10, "KB")):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count} B"


def number(count: int) -> str:
    return f"{count:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def pretty(value: object, length: int = 20_000) -> str:
    return clip(json.dumps(value, indent=2, ensure_ascii=False, default=str), length)


def instant(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds")


FILTERS: dict[str, Callable[..., Any]] = {
    "command": shlex.join,
    **{each.__name__: each for each in (tone, label, step_name, with_code, pretty)},
    **{each.__name__: each for each in (clip, clip_middle, headline, one_line)},
    **{each.__name__: each for each in (duration, instant, money, amount, number, size, plural)},
}
