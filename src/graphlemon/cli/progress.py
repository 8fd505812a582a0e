"""Follows a task: live in a terminal, as plain lines elsewhere, and across restarts of the hub."""

import sys
import time
from collections.abc import Iterator
from contextlib import suppress

import typer

from graphlemon.cli import output, report
from graphlemon.cli.report import Summary
from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.domain.errors import Conflict

RESTART_SECONDS = 15


def follow(client: HubClient, path: str, as_json: bool = False) -> bool:
    """Until the task ends, or needs a person who is not here. True if it is done."""
    shown: dict[str, str] = {}
    try:
        while True:
            summaries = _summaries(client, path)
            if sys.stdout.isatty() and not as_json:
                from graphlemon.cli.live import draw

                summary = draw(summaries)
            else:
                for summary in summaries:
                    _print_changes(summary, shown, err=as_json)
            if as_json or not output.is_interactive() or not _ask(client, path, summary):
                break
    except (KeyboardInterrupt, typer.Abort):
        output.warn(
            "\nNo longer watching. `graphlemon status` lists the task, and `graphlemon cancel` ends it."
        )
        raise typer.Exit(130) from None
    output.show(summary, as_json, report.print_outcome)
    return bool(summary["task"]["status"] == "done")


def _summaries(client: HubClient, path: str) -> Iterator[Summary]:
    lost_at = None
    while True:
        with suppress(NoHub):
            for summary in client.stream(f"{path}/progress"):
                lost_at = None
                yield summary
                if summary["task"]["status"] in report.SETTLED:
                    return
        if lost_at is None:
            lost_at = time.monotonic()
            output.warn("The hub went away. Waiting for it to come back.")
        elif time.monotonic() - lost_at > RESTART_SECONDS:
            # A hub that was stopped removes its address; one that crashed could not.
            if not client.home.address.exists():
                raise NoHub("The hub was stopped. Nothing is lost: `graphlemon watch` resumes the task.")
            # A stream cannot say why it broke, so a hub that is up is asked in a way that can.
            HubClient.connect(client.home, start=True)
            with suppress(NoHub):
                client.request("GET", f"{path}/summary")
        time.sleep(0.2)


def _print_changes(summary: Summary, shown: dict[str, str], err: bool) -> None:
    if summary["task"]["status"] == "queued" and summary["task"]["after_task_id"] and not shown:
        shown["task"] = "queued"
        output.say(report.why_queued(summary["task"]), err=err)
    for node in summary["nodes"]:
        if node["status"] != shown.get(node["node_exec_id"], "pending"):
            shown[node["node_exec_id"]] = node["status"]
            output.say(report.node_line(node), err=err)


def _ask(client: HubClient, path: str, summary: Summary) -> bool:
    """Put a question or a plan to the person. False if there is neither, or they leave it for later."""
    reason = summary["task"]["blocked_reason"]
    if reason == "question":
        output.say(f"\n{summary['task']['blocked_detail']}", "yellow")
        answer = typer.prompt("Your answer (empty: later)", default="", show_default=False).strip()
        action, body = "resume", {"note": answer}
    elif reason == "plan_review":
        report.print_plan(summary)
        question = "Type y to approve, or what to change (empty: later)"
        answer = typer.prompt(question, default="", show_default=False).strip()
        if answer.lower() in ("n", "no"):
            answer = typer.prompt("What should change?", default="", show_default=False).strip()
        action, body = ("approve", {}) if answer.lower() in ("y", "yes") else ("revise", {"comment": answer})
    else:
        return False
    if answer:
        try:
            HubClient.connect(client.home, start=True).request("POST", f"{path}/{action}", body)
        except Conflict as settled_elsewhere:
            output.warn(settled_elsewhere.message)
    return bool(answer)
