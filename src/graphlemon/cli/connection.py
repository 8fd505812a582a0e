"""How commands reach the hub, and a task on it."""

from typing import Annotated, Any

import typer

from graphlemon.cli import output
from graphlemon.client.hub_client import HubClient, NoHub, segment
from graphlemon.domain.errors import NotFound, Refusal
from graphlemon.home import Home

TaskArgument = Annotated[str, typer.Argument(metavar="TASK", help="A task's id, as `status` lists it.")]
TaskOrNewest = Annotated[
    str | None, typer.Argument(metavar="TASK", help="A task's id. The default is the newest task.")
]


def hub() -> HubClient:
    """Starts a hub if none runs."""
    client = HubClient.connect(Home(), start=True)
    if client.started:
        output.warn(f"Started a hub at {client.url}. `graphlemon stop` ends it.")
    return client


def hub_for_reading() -> HubClient:
    """The same, unless that would resume work that a person has stopped: looking must not spend money."""
    home = Home()
    if not home.paused.exists():
        return hub()
    try:
        return HubClient.connect(home, start=False)
    except NoHub:
        raise NoHub(
            "The hub was stopped with work under way. `graphlemon serve --detach` resumes it."
        ) from None


def task_path(client: HubClient, task: str | None) -> str:
    """With None, the newest task's."""
    if task is not None and not task.strip():  # As from a script's unset variable.
        raise Refusal("The task's id is empty. `graphlemon status` lists the tasks.")
    if task is None:
        newest = client.request("GET", "/api/spend", params={"days": 1, "tasks": 1})["tasks"]
        if not newest:
            raise NotFound('There is no task yet. Give one with `graphlemon run "your goal"`.')
        task = newest[0]["task_id"]
    return f"/api/tasks/{segment(task)}"


def summary(client: HubClient, task: str | None) -> Any:
    return client.request("GET", f"{task_path(client, task)}/summary")


def find_node(client: HubClient, task: str | None, name: str) -> Any:
    """The task's newest node of that name or id."""
    nodes = summary(client, task)["nodes"]
    for node in reversed(nodes):
        if name in (node["node_id"], node["node_exec_id"]):
            return node
    names = ", ".join(dict.fromkeys(node["node_id"] for node in nodes)) or "none yet"
    raise NotFound(f"That task has no node {name!r}. Its nodes: {names}.")
