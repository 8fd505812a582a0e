"""Giving a goal, and following it."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from graphlemon.cli import connection, inputs, output, progress
from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.domain import tokens
from graphlemon.domain.errors import Refusal
from graphlemon.domain.roles import ROLES
from graphlemon.domain.wording import some_of
from graphlemon.home import Home, expand

MOST_NAMED = 10


def run(
    goal: Annotated[str | None, typer.Argument(metavar="GOAL", help="The goal; - reads stdin.")] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="Read the goal from this file.")] = None,
    repo: inputs.RepoOption = Path(),
    review_plan: Annotated[
        bool, typer.Option("--review-plan", help="Hold the plan for your approval.")
    ] = False,
    no_land: Annotated[bool, typer.Option("--no-land", help="Leave the commit on its own branch.")] = False,
    after: Annotated[str | None, typer.Option(metavar="TASK", help="Wait until this task is done.")] = None,
    graph: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=FILE", help="A role's work graph: a JSON file, or a template's name."),
    ] = None,
    init: Annotated[bool, typer.Option("--init", help="Make a plain folder a git repository.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Queue the goal and return.")] = False,
    as_json: output.JsonOption = False,
) -> None:
    """Take a goal to a verified commit on the branch that is checked out.

    Exits 0 once it has landed, and 1 if it was refused, cancelled or needs you. Ctrl-C only stops watching.
    """
    if after is not None and not after.strip():
        raise Refusal("`--after` is empty. Give it a task's id, as `graphlemon status` lists it.")
    body = {
        "goal_text": _goal(goal, file),
        "target_folder_path": str(inputs.existing_folder(repo)),
        "init_git_if_missing": init,
        "review_plan": review_plan,
        "land": not no_land,
        "after": after,
        "graphs": dict(map(_graph, graph or ())),
    }
    client = _hub_with_an_agent()
    try:
        started = client.request("POST", "/api/goals", body)
    except Refusal as refusal:
        if refusal.code != "GIT_INIT_DECLINED":
            raise
        plain = f"{output.safe(body['target_folder_path'])} is not a git repository."
        question = f"{plain} Make it one, and commit its files (less ignored ones and .env*)?"
        if not output.is_interactive() or not typer.confirm(question):
            raise Refusal(
                f"{plain} Add --init to make it one, with its files as the first commit.", code=refusal.code
            ) from None
        started = client.request("POST", "/api/goals", {**body, "init_git_if_missing": True})
    _announce(client, started, err=as_json)
    see_through(client, started["task"], detach, as_json)


def watch(task: connection.TaskOrNewest = None, as_json: output.JsonOption = False) -> None:
    """Follow a task until it lands or needs you. Exits 0 once it has landed."""
    client = connection.hub()
    if not progress.follow(client, connection.task_path(client, task), as_json):
        raise typer.Exit(1)


def see_through(client: HubClient, task: dict[str, Any], detach: bool, as_json: bool) -> None:
    if detach:
        output.tell(task, as_json, how_to_follow(task))
    elif not progress.follow(client, connection.task_path(client, task["task_id"]), as_json):
        raise typer.Exit(1)


def how_to_follow(task: dict[str, Any]) -> str:
    return f"Follow it with `graphlemon watch {task['short_id']}`."


def _announce(client: HubClient, started: dict[str, Any], err: bool) -> None:
    task = started["task"]
    output.say(
        f"Task {task['short_id']} on {task['branch']}: {output.one_line(task['goal_text'])}",
        bold=True,
        err=err,
    )
    for line in started["billing"]:
        output.say(line, err=err)
    if files := started["uncommitted"]:
        named = some_of(list(map(output.one_line, files)), MOST_NAMED)
        output.say(f"Agents start from the last commit, so they will not see: {named}", "yellow", err=err)
    mine = tokens.variable_digests(client.home.token(), os.environ)
    if stale := ", ".join(name for name in mine if mine[name] != started["variables"].get(name)):
        output.warn(f"Warning: the running hub does not have your {stale}. `graphlemon stop` ends that hub.")


def _hub_with_an_agent() -> HubClient:
    """No hub is started for a goal that it could only refuse."""
    home = Home()
    try:
        return HubClient.connect(home, start=False)
    except NoHub:
        from graphlemon.settings import load_settings

        settings = load_settings(home)
        for role in ROLES:
            settings.agent_for(role)
        return connection.hub()


def _goal(goal: str | None, file: Path | None) -> str:
    if goal is not None and file:
        raise Refusal("Give the goal as an argument or with --file, not both.")
    if file or goal == "-" or (goal is None and not sys.stdin.isatty()):
        goal = inputs.read_text(file or inputs.STDIN)
    if not goal or not goal.strip():
        raise Refusal('The goal is empty. Say what should be true afterwards: graphlemon run "your goal".')
    if goal.encode(errors="replace").decode() != goal:
        raise Refusal("The goal is not UTF-8 text. Check your terminal's encoding, or use --file.")
    return goal


def _graph(option: str) -> tuple[str, Any]:
    role, _, source = option.partition("=")
    if role not in ROLES or not source:
        raise Refusal(f"--graph takes ROLE=FILE, where ROLE is one of {', '.join(ROLES)}.")
    file = expand(Path(source))
    if source.isidentifier() and not file.exists():
        return role, source
    manifest = inputs.parse_json(inputs.read_text(file), file)
    if not isinstance(manifest, dict):
        raise Refusal(f"{source} is not a work graph, which is a JSON object with `nodes` and `edges`.")
    return role, manifest
