"""Commands that look at tasks, projects and artifacts."""

from typing import Annotated, Any

import typer

from graphlemon.cli import connection, output, report
from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.domain.errors import NotFound
from graphlemon.home import Home


def status(as_json: output.JsonOption = False) -> None:
    """List what is running, waiting and newly done, in every project. It never starts a hub."""
    client = HubClient(Home())
    try:
        about = {"running": True, **client.request("GET", "/api/hub"), "url": client.url}
    except NoHub:
        # A hub that was stopped removes its address; one that crashed could not.
        left = {"paused": client.home.paused.exists(), "crashed": client.home.address.exists()}
        about = {"running": False, **left, "counts": {}, "tasks": []}
    output.show(about, as_json, _print_status)


def _print_status(about: dict[str, Any]) -> None:
    if not about["running"]:
        if about["crashed"]:
            output.say(
                "The last hub ended without being stopped, so its agents may still be working.", "yellow"
            )
        work = " and resumes its unfinished work" if about["paused"] or about["crashed"] else ""
        return output.say(f"No hub is running. `graphlemon serve --detach` starts one{work}.")
    total = output.count(sum(about["counts"].values()), "task")
    output.say(f"Hub at {about['url']} (pid {about['pid']}), {total}")
    for wait in about["quota_waits"]:
        output.say(
            f"{wait['provider']} is at its usage limit; next try {output.moment(wait['wake_at'])}", "cyan"
        )
    rows = [
        (
            task["short_id"],
            task["project"],
            report.state(task),
            output.cost(task),
            task["goal_text"],
        )
        for task in about["tasks"]
    ]
    output.table(
        ("task", "project", "state", "cost", "goal"), rows, 'Give one with `graphlemon run "your goal"`.'
    )
    if about["counts"].get(report.BLOCKED):
        output.say("`graphlemon show TASK` says what a blocked task needs.")
    return None


def show(task: connection.TaskOrNewest = None, as_json: output.JsonOption = False) -> None:
    client = connection.hub_for_reading()
    output.show(connection.summary(client, task), as_json, _print_task)


def _print_task(summary: report.Summary) -> None:
    task = summary["task"]
    output.say(f"Task {task['short_id']} in {summary['project']['target_folder_path']}", bold=True)
    output.say(f"{task['goal_text']}\n")
    for node in summary["nodes"]:
        output.say(report.node_line(node))
    report.print_outcome(summary)


def projects(as_json: output.JsonOption = False) -> None:
    def print_them(items: list[dict[str, Any]]) -> None:
        rows = [(each["project_id"], each["name"], each["target_folder_path"]) for each in items]
        output.table(("project", "name", "folder"), rows, "No projects yet. `graphlemon run` makes one.")

    output.show(connection.hub_for_reading().request("GET", "/api/projects")["items"], as_json, print_them)


def artifacts(
    task: connection.TaskOrNewest = None,
    which: Annotated[
        str | None,
        typer.Argument(metavar="WHICH", help="Print the newest of this type, such as prd; or an id."),
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    def print_them(items: list[dict[str, Any]]) -> None:
        columns = ("artifact_id", "artifact_type", "validation_status", "file_path")
        output.table(
            ("artifact", "type", "status", "file"), [[each[key] for key in columns] for each in items]
        )

    client = connection.hub_for_reading()
    found = client.request("GET", connection.task_path(client, task))["artifacts"]
    if not which:
        return output.show(found, as_json, print_them)
    for each in reversed(found):
        if which.lower() in (each["artifact_type"], each["artifact_id"]):
            artifact = client.request("GET", f"/api/artifacts/{each['artifact_id']}")
            return output.tell(artifact, as_json, artifact["content"].rstrip("\n"))
    kinds = ", ".join(dict.fromkeys(each["artifact_type"] for each in found)) or "none yet"
    raise NotFound(f"That task has no artifact {which!r}. It has: {kinds}.")
