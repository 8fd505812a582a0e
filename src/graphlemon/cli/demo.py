"""The demo: a scripted agent's goal through the real engine, in a home and a repository of its own."""

import asyncio
import os
import shlex
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import tomlkit
import typer

from graphlemon.attempts import sandbox
from graphlemon.cli import output, progress
from graphlemon.cli.hub import browse
from graphlemon.client.hub_client import HubClient
from graphlemon.client.launch import spawn_hub
from graphlemon.demo import project
from graphlemon.home import Home

PACE_SECONDS = 0.6


def demo(
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Do not open the console.")] = False,
    as_json: output.JsonOption = False,
) -> None:
    """Watch a scripted agent, not a model, build a snake game. The engine, git and the tests are real.

    It needs no account or network, and touches nothing outside a new temporary folder.
    """
    watched = output.is_interactive() and not as_json
    folder = Path(tempfile.mkdtemp(prefix="graphlemon-demo-")).resolve()
    repo, home = asyncio.run(project.create(folder / "snake")), Home(folder / "home")
    _configure(home, watched)
    output.say(
        "This demo's agent is a script, not a model. The engine, git and the tests are real.", err=as_json
    )
    # The hub is detached from the terminal, so this process must live to end it.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GRAPHLEMON_")}
    hub, client = spawn_hub(home, environ=environ), HubClient(home)
    try:
        goal = {"target_folder_path": str(repo), "goal_text": project.GOAL}
        task_id = client.request("POST", "/api/goals", goal)["task"]["task_id"]
        output.say(f"Goal: {project.GOAL}", bold=True, err=as_json)
        if watched:
            link = client.link(f"/tasks/{task_id}")
            output.say(f"Console: {link}\n")
            if not no_browser:
                browse(link)
        landed = progress.follow(client, f"/api/tasks/{task_id}", as_json)
        output.say(f"\nRepository: {repo}\nHome:       {home.root}", err=as_json)
        if landed:
            output.say(f"Play it:    cd {shlex.quote(str(repo))} && python3 -m snake", err=as_json)
        if watched:
            with suppress(EOFError, KeyboardInterrupt):
                input("\nThe console stays open until you press Enter. ")
    finally:
        hub.terminate()
        hub.wait()
    if not landed:
        raise typer.Exit(1)


def _configure(home: Home, watched: bool) -> None:
    command = project.agent_settings(PACE_SECONDS if watched else 0, stumble=watched).command
    config = {
        "port": 0,
        "agents": {"demo": {"command": command}},
        "sandbox": {"enabled": bool(sandbox.mechanism())},
        "notify": {"desktop": False},
    }
    home.create()
    home.config.write_text(tomlkit.dumps(config), encoding="utf-8")
