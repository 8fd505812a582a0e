"""`graphlemon service`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from graphlemon.cli import inputs, output
from graphlemon.domain.errors import Refusal
from graphlemon.domain.values import Json
from graphlemon.home import Home
from graphlemon.service import operations
from graphlemon.service.definition import define
from graphlemon.settings import load_settings

EXIT_NOT_RUNNING = 3

service = typer.Typer(no_args_is_help=True)


@service.command()
def install(
    supervise: Annotated[
        bool, typer.Option("--supervise", help="Run `graphlemon supervise` in place of `serve`.")
    ] = False,
    checkout: Annotated[Path | None, typer.Option(metavar="DIR", help="The checkout to supervise.")] = None,
    port: inputs.PortOption = None,
    print_only: Annotated[
        bool, typer.Option("--print", help="Print the unit or the plist, and install nothing.")
    ] = False,
    as_json: output.JsonOption = False,
) -> None:
    """Run this home's hub as a user service.

    It starts now and at each login, and again after a crash. Run this again when your PATH changes.
    """
    if checkout and not supervise:
        raise Refusal("`--checkout` goes with `--supervise`.")
    home = Home()
    options = inputs.passed_on(checkout=checkout and inputs.existing_folder(checkout), port=port)
    definition = define(
        home, load_settings(home), ["supervise" if supervise else "serve", *options], os.environ
    )
    manager = operations.manager_for(home)
    if definition.left_out:
        output.warn(
            f"The service will not have these variables, since they may hold secrets: "
            f"{', '.join(definition.left_out)}.\nPut what it needs in {home.config} (an agent's go in `env` "
            "under [agents.NAME]), or in the tool's own settings file."
        )
    if print_only:
        return typer.echo(manager.render(definition), nl=False)
    operations.install(home, manager, definition)
    return output.show(operations.status(home, manager) | {"left_out": definition.left_out}, as_json, _show)


@service.command()
def uninstall(as_json: output.JsonOption = False) -> None:
    """Stop the service and remove it.

    The home is kept, and its work resumes at the hub's next start.
    """
    manager = operations.manager_for(Home())
    removed = operations.uninstall(manager)
    said = f"Removed {manager.file}." if removed else "This home has no service."
    output.tell({"removed": removed, "file": str(manager.file)}, as_json, said)


@service.command()
def status(as_json: output.JsonOption = False) -> None:
    """Say whether the service is running.

    It exits 3 if it is not.
    """
    home = Home()
    found = operations.status(home, operations.manager_for(home))
    output.show(found, as_json, _show)
    if found["state"] != "running":
        raise typer.Exit(EXIT_NOT_RUNNING)


def _show(found: Json) -> None:
    if found["installed"]:
        output.say(f"The {found['manager']} service is installed. Its state: {found['state']}.", bold=True)
        output.say(f"File: {found['file']}\nLog:  {found['log']}\nHub:  {found['url'] or 'none answers'}")
    else:
        output.say("This home has no service. `graphlemon service install` makes one.")
    for advice in found["advice"]:
        output.say(advice)
