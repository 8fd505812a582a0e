"""A task's summary in words: its nodes, its plan, its outcome and what to do next."""

import shlex
from datetime import UTC, datetime
from typing import Any

from graphlemon.cli.output import count, dollars, duration, one_line, say

Summary = dict[str, Any]
BLOCKED = "blocked_pending_human"
SETTLED = ("done", "cancelled", BLOCKED)
_STATES = {"planning_brd_prd_sdd": "planning", "routed_fast_lane": "coding", "routed_full_replan": "planning"}
_NEXT = {
    "question": 'graphlemon resume {id} --note "your answer"',
    "plan_review": 'graphlemon approve {id}, or graphlemon revise {id} "your comment"',
    "inconclusive_escalate": "graphlemon route {id} fast_lane, or full_replan",
    "budget_exceeded": "graphlemon budget shows the limits, and raises one",
    "dependency_cancelled": "graphlemon resume {id}, or graphlemon cancel {id}",
}
_UNPASSED = ("failed", "missing", "excused")
MOST_FILES = 20


def state(task: dict[str, Any]) -> str:
    if task["status"] == BLOCKED:
        return f"blocked: {task['blocked_reason']}"
    return "undone" if task["undone_at"] else str(_STATES.get(task["status"], task["status"]))


def stage(node: dict[str, Any]) -> str:
    return str(node["purpose"]) + (f" {node['loop_round'] + 1}" if node["loop_round"] else "")


def took(node: dict[str, Any]) -> str:
    if not node["started_at"] or node["status"] in ("pending", "blocked"):
        return ""
    ended = datetime.fromisoformat(node["finished_at"]) if node["finished_at"] else datetime.now(UTC)
    return duration(max(0, (ended - datetime.fromisoformat(node["started_at"])).total_seconds()))


def node_line(node: dict[str, Any]) -> str:
    notes = [
        took(node) if node["status"] != "running" else "",
        node["cost_usd"] and dollars(node["cost_usd"]),
        one_line(node["detail"] or ""),
    ]
    head = f"{stage(node):<9}{one_line(node['node_id'], 40):<16} {node['status']:<8}"
    return "  ".join(filter(None, [head, *notes])).rstrip()


def spending(spend: dict[str, Any]) -> str:
    calls = count(spend["calls"], "agent call")
    if not spend["tokens"] and not spend["cost_usd"]:
        return f"{calls}; no tokens or cost reported"
    used = f"{calls}, {count(spend['tokens'], 'token')}"
    if not spend["cost_usd"]:
        return f"{used}; no cost reported"
    return f"{used}, {dollars(spend['cost_usd'])} at list price"


def print_plan(summary: Summary) -> None:
    plan = summary["plan"]
    say(f"\nPlan, revision {plan['revision']}: {one_line(plan['title'] or '')}", bold=True)
    for lane in plan["lanes"] or ():
        after = f", after {', '.join(lane['depends_on'])}" if lane.get("depends_on") else ""
        say(f"  Lane {lane['id']} owns {', '.join(lane['owned_paths'])}{after}")
        say(f"    {one_line(lane['brief'], 400)}")
    for check in (plan["acceptance"] or {}).get("checks", ()):
        say(
            f"  {'Guard' if check.get('guards') else 'Check'} {check['name']}: {shlex.join(check['command'])}"
        )
    for test in plan["retires"] or ():
        say(f"  Retires {test}")
    say(f"  Its documents: graphlemon artifacts {summary['task']['short_id']} prd (or brd, sdd, benchmark)")


def print_outcome(summary: Summary) -> None:
    task, landing = summary["task"], summary["landing"]
    say()
    if task["status"] == "done" and landing:
        verb = "Landed" if task["land"] else "Verified, and left as"
        say(f"{verb} {landing['commit'][:10]} on {landing['branch']}", "green", bold=True)
        if task["undone_at"]:
            say("It has since been undone.")
    else:
        say(f"Task {task['short_id']} is {state(task)}", "yellow", bold=True)
    _section("Diff", _diff(summary["diff"] or {}))
    _section("Proof", _proof(summary["proof"] or {}))
    if (review := summary["review"] or {}).get("verdict"):
        findings = [f"note: {one_line(each['finding'], 200)}" for each in review.get("findings") or ()]
        _section("Review", [f"{review['verdict']}: {one_line(review['reason'], 300)}", *findings])
    rounds = f", with {count(task['loop_round'], 'repair round')}" if task["loop_round"] else ""
    _section("Time", [duration(summary["seconds"]) + rounds])
    _section("Cost", [spending(summary["spend"])])
    if task["status"] == BLOCKED:
        if task["blocked_reason"] == "plan_review":
            print_plan(summary)
        say(f"\n{task['blocked_detail']}\n")
        _section(
            "Next", [_NEXT.get(task["blocked_reason"], "graphlemon resume {id}").format(id=task["short_id"])]
        )
    elif task["status"] == "cancelled" and summary["spend"]["calls"]:
        _section("Kept", [f"graphlemon restore {task['short_id']} lists what its agents left"])
    elif task["status"] == "queued":
        say(f"\n{why_queued(task)}")


def why_queued(task: dict[str, Any]) -> str:
    if task["after_task_id"]:
        return "Waiting for the task that it comes after."
    return "Waiting for its turn. `graphlemon settings --max-goals N` runs more goals at once."


def _section(title: str, lines: list[str]) -> None:
    for number, line in enumerate(lines):
        say(f"{'' if number else title:<8}{line}")


def _diff(diff: dict[str, Any]) -> list[str]:
    if not (files := diff.get("files")):
        return []
    added, removed = (sum(file[key] or 0 for file in files) for key in ("added", "removed"))
    lines = [f"  {one_line(file['path'])}  +{file['added'] or 0} -{file['removed'] or 0}" for file in files]
    more = [f"  and {len(files) - MOST_FILES} more"] if len(files) > MOST_FILES else []
    return [f"{count(len(files), 'file')}, +{added} -{removed}", *lines[:MOST_FILES], *more]


def _proof(proof: dict[str, Any]) -> list[str]:
    lines = []
    for check in proof.get("checks", ()):
        tests = f", {count(check['passed'], 'test')}" if check["passed"] else ""
        if check["verdict"] != "passed":
            counts = {"passed": check["passed"]} | {key: len(check[key]) for key in _UNPASSED}
            tally = ", ".join(f"{number:,} {key}" for key, number in counts.items() if number)
            tests = f" ({tally})" if tally else ""
        name = f"{one_line(check['name'])} ({check['purpose'].replace('_', ' ')})"
        lines.append(f"{name}: {check['verdict'].replace('_', ' ')}{tests}")
    # A problem's first line says what is wrong; the check's output follows it.
    problems = [problem.partition("\n")[0] for problem in proof.get("problems", ())]
    return lines + [one_line(line, 300) for line in (*problems, *proof.get("remarks", ()))]
