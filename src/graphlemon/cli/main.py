"""The command table. Only the module of the command that runs is imported."""

import os
import sys
from collections.abc import Collection
from importlib import import_module
from typing import Annotated

import typer

from graphlemon.cli import output
from graphlemon.domain.errors import Refusal

# name: (module:attribute in this package, summary). The attribute is a function or a Typer application.
COMMANDS = {
    "run": ("run:run", "Take a goal to a verified commit."),
    "demo": ("demo:demo", "Watch a scripted agent land a goal; needs no account."),
    "doctor": ("doctor:doctor", "Check git, the agent, its login and the sandbox."),
    "status": ("tasks:status", "List what is running, waiting and newly done."),
    "show": ("tasks:show", "Show one task: steps, diff, proof and cost."),
    "watch": ("run:watch", "Follow a task until it lands or needs you."),
    "logs": ("logs:logs", "Print what a task's agents and checks said."),
    "open": ("hub:open_console", "Open the console in a browser."),
    "approve": ("steering:approve", "Approve a plan that waits for review."),
    "revise": ("steering:revise", "Send a plan back with a comment."),
    "resume": ("steering:resume", "Resume a blocked task, or answer its question."),
    "cancel": ("steering:cancel", "Stop a task for good."),
    "route": ("steering:route", "Send a blocked task to the Coder or the Planner."),
    "retry": ("steering:retry", "Run one node of a task again."),
    "fork": ("steering:fork", "Start a new task from a node, with a changed input."),
    "undo": ("steering:undo", "Revert a task's landing."),
    "restore": ("steering:restore", "Bring back the files that an attempt left."),
    "bug": ("steering:bug", "Report a bug, to be reproduced and fixed."),
    "projects": ("tasks:projects", "List the repositories that the hub knows."),
    "artifacts": ("tasks:artifacts", "List a task's documents, or print one."),
    "skills": ("skills:skills", "List, audit, roll back and import skills."),
    "cost": ("limits:cost", "Show spending by day, task or node."),
    "budget": ("limits:budget", "Show or set the limits on spending."),
    "settings": ("limits:settings", "Show or set concurrency and log retention."),
    "lane": ("lanes:lane", "Work with hand-written lanes."),
    "plan": ("plans:plan", "Work with hand-written plans."),
    "finding": ("findings:finding", "List and adjudicate a reader's findings."),
    "mcp": ("mcp:mcp", "Serve the Model Context Protocol on stdio."),
    "serve": ("hub:serve", "Run the hub: API, conductor and console."),
    "stop": ("hub:stop", "Stop the hub; its work resumes at the next start."),
    "token": ("hub:token", "Print the API token."),
    "service": ("service:service", "Start the hub at login."),
    "supervise": ("supervise:supervise", "Run the hub with blue/green upgrades."),
    "deployments": ("supervise:deployments", "List the supervisor's deployments."),
    "worker": ("cluster:worker", "Run attempts for a hub on another host."),
    "workers": ("cluster:workers", "List the hosts that run attempts."),
    "move-store": ("cluster:move_store", "Copy the store to another database."),
    "eval": ("evaluate:evaluate", "Score graphlemon against the plain agent."),
}


def build(load: Collection[str]) -> typer.Typer:
    """The application. Commands not in `load` are there by name only, for the help text."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in [name for name in COMMANDS if name in load] or COMMANDS:
        target, summary = COMMANDS[name]
        module, attribute = target.split(":")
        command = getattr(import_module(f"graphlemon.cli.{module}"), attribute) if name in load else _unloaded
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            app.command(name, short_help=summary, help=None if command.__doc__ else summary)(command)
    return app


def _unloaded() -> None:
    raise typer.BadParameter("The command's name must come first.")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("graphlemon", version("graphlemon"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Give it a goal in a git repository. It plans, runs coding agents, proves the result and lands it."""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        if arguments in (["status"], ["status", "--json"]):
            # Typer loads pydantic to parse any option, which would double the time of the commonest command.
            from graphlemon.cli.tasks import status

            status(as_json="--json" in arguments)
            sys.exit(0)
        build(arguments[:1])(arguments, prog_name="graphlemon")
    except Refusal as refusal:
        if "--json" in arguments:
            output.print_json({"error": refusal.message, "code": refusal.code, **refusal.extra})
        output.warn(f"Error: {refusal.message}")
        sys.exit(1)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        output.warn(f"Error: {error}")
        sys.exit(1)
