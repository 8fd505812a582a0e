"""Commands for spending and its limits, and for the settings that the hub stores."""

import math
from enum import StrEnum
from typing import Annotated, Any

import typer

from graphlemon.cli import connection, output, report
from graphlemon.cli.output import JsonOption
from graphlemon.domain.errors import Refusal

_UNITS = {"call_count": "calls", "token_count": "tokens", "cost_usd": "usd"}
LimitOption = Annotated[str | None, typer.Option(metavar="N", help="A number; `none` lifts the limit.")]


class Scope(StrEnum):
    GLOBAL = "global"
    PER_TASK = "per_task"
    PER_DAY = "per_day"


def cost(
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="Show this task, by node.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Show spending by day, task or node. Dollars are what the agents report, at list price."""
    client = connection.hub_for_reading()
    if task:
        summary = connection.summary(client, task)
        spent = {"total": summary["spend"], "nodes": [node for node in summary["nodes"] if node["calls"]]}
    else:
        spent = client.request("GET", "/api/spend")
    output.show(spent, as_json, _print_cost)


def _print_cost(spent: dict[str, Any]) -> None:
    output.say(f"In all: {report.spending(spent['total'])}")
    for kind, key in (("day", "day"), ("task", "short_id"), ("node", "node_id")):
        if items := spent.get(f"{kind}s"):
            output.say()
            rows = [(each[key], each["calls"], f"{each['tokens']:,}", output.cost(each)) for each in items]
            output.table((kind, "calls", "tokens", "cost"), rows)


def budget(
    scope: Annotated[
        Scope, typer.Argument(metavar="SCOPE", help="global, per_task or per_day.")
    ] = Scope.PER_TASK,
    usd: LimitOption = None,
    calls: LimitOption = None,
    tokens: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show or set the limits on spending, as in `budget per_day --usd 20`.

    Raising one resumes what it paused.
    """
    given = zip(_UNITS, (calls, tokens, usd), strict=True)
    limits = {kind: _limit(text, whole=kind != "cost_usd") for kind, text in given if text is not None}
    client = connection.hub() if limits else connection.hub_for_reading()
    for kind, limit in limits.items():
        client.request(
            "PUT", "/api/settings/budget", {"scope": scope, "limit_type": kind, "limit_value": limit}
        )
    budgets = client.request("GET", "/api/settings/budget")
    rows = [
        (
            each["scope"],
            _UNITS[each["limit_type"]],
            f"{each['limit_value']:,.10g}",
            "" if each["scope"] == "per_task" else f"{round(each['current_usage'], 2):,.10g}",
        )
        for each in budgets
    ]
    output.show(
        budgets, as_json, lambda _: output.table(("scope", "unit", "limit", "used"), rows, "No limits.")
    )


def _limit(text: str, whole: bool) -> float | None:
    if text.lower() == "none":
        return None
    try:
        if 0 < (number := int(text) if whole else float(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise Refusal(f"{text!r} is not a limit. Give a {'whole ' if whole else ''}number above 0, or `none`.")


def settings(
    max_goals: Annotated[int | None, typer.Option(min=1, max=50, help="How many goals run at once.")] = None,
    log_days: Annotated[int | None, typer.Option(min=1, help="How many days logs are kept.")] = None,
    log_mb: LimitOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show or set concurrency and log retention. Every other setting is in config.toml."""
    retention: dict[str, Any] = {"retention_days": log_days} if log_days else {}
    if log_mb is not None:
        retention["max_total_size_mb"] = _limit(log_mb, whole=True)
    client = connection.hub() if retention or max_goals else connection.hub_for_reading()
    logs = client.request("GET", "/api/settings/log-retention")
    if retention:
        logs = client.request("PUT", "/api/settings/log-retention", {**logs, **retention})
    if max_goals:
        client.request("PUT", "/api/settings/concurrency", {"max_concurrent_goals": max_goals})
    now = {
        "max_goals": client.request("GET", "/api/settings/concurrency")["max_concurrent_goals"],
        "log_days": logs["retention_days"],
        "log_mb": logs["max_total_size_mb"],
        "config": str(client.home.config),
    }
    rows = [(name.replace("_", "-"), value or "none") for name, value in now.items()]
    output.show(now, as_json, lambda _: output.table(("setting", "value"), rows))
