"""Commands that steer a task."""

import json
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from graphlemon.cli import connection, inputs, output, report
from graphlemon.cli.connection import TaskArgument
from graphlemon.cli.output import JsonOption
from graphlemon.cli.run import how_to_follow, see_through
from graphlemon.client.hub_client import segment
from graphlemon.domain.errors import NotFound

NoteOption = Annotated[str | None, typer.Option("--note", "-m", help="Agents read it from now on.")]
NodeArgument = Annotated[str, typer.Argument(metavar="NODE", help="A node's name, as `show` lists it.")]
DetachOption = Annotated[bool, typer.Option("--detach", help="Queue the task and return.")]


class Route(StrEnum):
    FAST_LANE = "fast_lane"
    FULL_REPLAN = "full_replan"
    MANUAL_RESUME = "manual_resume"


def _post(task: str, action: str, **body: Any) -> Any:
    client = connection.hub()
    return client.request("POST", f"{connection.task_path(client, task)}/{action}", body)


def _print_state(task: dict[str, Any]) -> None:
    follow = "" if task["status"] in report.SETTLED else f" {how_to_follow(task)}"
    output.say(f"Task {task['short_id']} is {report.state(task)}.{follow}")


def approve(task: TaskArgument, as_json: JsonOption = False) -> None:
    output.show(_post(task, "approve"), as_json, _print_state)


def revise(
    task: TaskArgument,
    comment: Annotated[str, typer.Argument(metavar="COMMENT", help="What the Planner should change.")],
    as_json: JsonOption = False,
) -> None:
    if not comment.strip():
        raise typer.BadParameter("The comment is empty. Say what the Planner should change.")
    output.show(_post(task, "revise", comment=comment), as_json, _print_state)


def resume(task: TaskArgument, note: NoteOption = None, as_json: JsonOption = False) -> None:
    """Resume a blocked task. If it asked a question, --note is your answer."""
    output.show(_post(task, "resume", note=note), as_json, _print_state)


def cancel(task: TaskArgument, as_json: JsonOption = False) -> None:
    """Stop a task for good. `restore` can still bring back what its agents wrote."""
    output.show(_post(task, "cancel"), as_json, _print_state)


def route(
    task: TaskArgument,
    to: Annotated[Route, typer.Argument(metavar="ROUTE", help="fast_lane, full_replan or manual_resume.")],
    note: NoteOption = None,
    as_json: JsonOption = False,
) -> None:
    routed = _post(task, "route", decided_route=to, note=note)
    output.tell(routed, as_json, f"Task {task} is with the {routed['new_assigned_org_node']}.")


def undo(task: TaskArgument, as_json: JsonOption = False) -> None:
    """Revert a task's landing, with a new commit."""
    undone = _post(task, "undo")
    output.tell(undone, as_json, f"Reverted by {undone['undo_commit'][:10]} on {undone['branch']}.")


def retry(
    task: TaskArgument, node: NodeArgument, note: NoteOption = None, as_json: JsonOption = False
) -> None:
    client = connection.hub()
    node_exec_id = connection.find_node(client, task, node)["node_exec_id"]
    retried = client.request("POST", f"/api/work-nodes/{node_exec_id}/retry", {"note": note})
    output.tell(retried, as_json, f"Node {node} runs again.")


def fork(
    task: TaskArgument,
    node: NodeArgument,
    change: Annotated[
        str, typer.Argument(metavar="INPUT", help="What to do differently: text, or a JSON object.")
    ],
    land: Annotated[bool, typer.Option("--land", help="Land it, and do not leave it on a branch.")] = False,
    detach: DetachOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rerun a finished node with a changed input, in a new task that reuses everything upstream."""
    changed: Any = change
    with suppress(ValueError):
        changed = json.loads(change) if change.lstrip().startswith("{") else change
    client = connection.hub()
    node_exec_id = connection.find_node(client, task, node)["node_exec_id"]
    forked = client.request(
        "POST", f"/api/work-nodes/{node_exec_id}/fork", {"changed_input": changed, "land": land}
    )
    output.say(f"Task {forked['short_id']} is forked from {node}.", err=as_json)
    see_through(client, forked, detach, as_json)


def restore(
    which: Annotated[
        str, typer.Argument(metavar="ATTEMPT", help="An attempt, as `logs` names it; or a task.")
    ],
    to: Annotated[Path | None, typer.Option(metavar="DIR", help="A new folder for the files.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Bring back the files that an attempt left, in a new worktree. Given a task, list such attempts."""

    def print_attempts(attempts: list[dict[str, Any]]) -> None:
        rows = [(each["attempt_id"], each["name"], each["outcome"], each["lane_id"]) for each in attempts]
        output.table(("attempt", "step", "outcome", "lane"), rows, "No attempt of that task left files.")

    client = connection.hub_for_reading()
    try:
        attempts = client.request("GET", f"{connection.task_path(client, which)}/attempts")
    except NotFound:
        body = {"folder": to and str(to.absolute())}
        restored = client.request("POST", f"/api/attempts/{segment(which)}/restore", body)
        output.tell(restored, as_json, f"Restored to {restored['path']}")
    else:
        output.show([each for each in attempts if each["snapshot"]], as_json, print_attempts)


def bug(
    description: Annotated[str, typer.Argument(metavar="DESCRIPTION", help="What goes wrong.")],
    steps: Annotated[str | None, typer.Option(help="How to reproduce it.")] = None,
    task: Annotated[
        str | None, typer.Option("--task", metavar="TASK", help="The task that may have caused it.")
    ] = None,
    repo: inputs.RepoOption = Path(),
    detach: DetachOption = False,
    as_json: JsonOption = False,
) -> None:
    """Report a bug. A new task traces it, writes a check that reproduces it, and fixes it."""
    if not description.strip():
        raise typer.BadParameter("The description is empty. Say what goes wrong.")
    folder = inputs.existing_folder(repo)
    client = connection.hub()
    if task:
        project = connection.summary(client, task)["project"]
    else:
        project = client.request("POST", "/api/projects", {"target_folder_path": str(folder)})
    body = {"project_id": project["project_id"], "description": description, "repro_steps": steps}
    reported = client.request("POST", "/api/bug-reports", {**body, "related_task_id": task})
    fix = connection.summary(client, reported["fix_task_id"])["task"]
    output.say(f"Task {fix['short_id']} fixes bug {reported['bug_id']}.", err=as_json)
    see_through(client, fix, detach, as_json)
