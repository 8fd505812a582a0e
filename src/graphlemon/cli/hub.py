"""Commands about the hub itself."""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from graphlemon.cli import connection, inputs, output
from graphlemon.client.hub_client import HubClient, NoHub
from graphlemon.domain.errors import Refusal
from graphlemon.home import Home


def serve(
    port: inputs.PortOption = None,
    host: inputs.HostOption = inputs.LOOPBACK,
    no_conductor: Annotated[
        bool, typer.Option("--no-conductor", help="Start nothing until a client asks for it.")
    ] = False,
    standby: Annotated[
        bool, typer.Option("--standby", help="Answer requests, but adopt and run nothing.")
    ] = False,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Ask for no token. Loopback only.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Run in the background.")] = False,
    fd: Annotated[int | None, typer.Option(min=0, help="Use this inherited, listening socket.")] = None,
    ready_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the hub: API, conductor and console.

    SIGINT and SIGTERM stop it and its agents, which resume at the next start. SIGUSR1 stops it and leaves the
    agents running for the next hub to adopt.
    """
    home = Home()

    def ready(url: str) -> None:
        if ready_fd is not None:
            return _report(ready_fd, url=url)
        output.say(f"graphlemon is serving {home.root}")
        return output.say(f"Console: {url}/" + ("" if no_auth else f"?token={home.token()}"))

    if detach:
        from graphlemon.client.launch import spawn_hub

        if fd is not None:
            raise Refusal("`--fd` cannot go with `--detach`: a detached hub inherits no socket.")
        flags = {"no_conductor": no_conductor, "no_auth": no_auth, "standby": standby}
        spawn_hub(home, inputs.passed_on(host=host, port=port, **flags))
        return ready(HubClient(home).url)

    from graphlemon.server import process

    if ready_fd is not None:
        os.set_inheritable(ready_fd, False)
    options = process.Options(
        host,
        port,
        fd,
        conducts=not no_conductor,
        auth=not no_auth,
        detached=ready_fd is not None,
        standby=standby,
    )
    try:
        return process.serve(home, options, ready)
    except Refusal as refusal:
        if ready_fd is not None:
            _report(ready_fd, error=refusal.message, code=refusal.code)
        raise


def _report(fd: int, **news: str) -> None:
    with suppress(BrokenPipeError):  # The command that started us may have been interrupted.
        os.write(fd, json.dumps(news).encode() + b"\n")


def stop() -> None:
    """Stop the hub and its agents. Nothing is lost: they resume at the next start."""
    from graphlemon.client.launch import stop_hub

    try:
        client = HubClient.connect(Home(), start=False)
    except NoHub:
        return output.say("No hub is running.")
    stop_hub(client)
    paused = " Its unfinished work resumes at the next start." if client.home.paused.exists() else ""
    return output.say(f"The hub has stopped.{paused}")


def token(as_json: output.JsonOption = False) -> None:
    home = Home()
    home.create()
    output.tell({"token": home.token()}, as_json, home.token())


def open_console(
    task: Annotated[str | None, typer.Argument(metavar="TASK", help="Open this task's page.")] = None,
) -> None:
    """Open the console in a browser, signed in, and print its link. It opens on this folder's project."""
    client = connection.hub_for_reading()
    if task:
        link = client.link(f"/tasks/{connection.summary(client, task)['task']['task_id']}")
    elif project_id := _project_here(client):
        link = f"{client.link()}&project={project_id}"
    else:
        link = client.link()
    output.say(link)
    browse(link)


def _project_here(client: HubClient) -> str | None:
    """Left to itself the console shows the project that it last showed, and a new goal would go there."""
    projects = client.request("GET", "/api/projects")["items"]
    ids = {Path(each["target_folder_path"]): each["project_id"] for each in projects}
    here = Path.cwd()
    return next((ids[folder] for folder in (here, *here.parents) if folder in ids), None)


def browse(link: str) -> None:
    import webbrowser

    # With no desktop, `webbrowser` would run a text browser in this very terminal.
    desktop = ("DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME", "BROWSER")
    if sys.platform == "darwin" or any(map(os.environ.get, desktop)):
        webbrowser.open(link)
