"""The `doctor` command."""

import asyncio
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from graphlemon.cli import inputs, output
from graphlemon.home import Home

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(
    repo: inputs.RepoOption = Path(),
    live: Annotated[bool, typer.Option("--live", help="Spend one small call per agent to test it.")] = False,
    as_json: output.JsonOption = False,
) -> None:
    """Check git, the agent, its login and billing, the sandbox and the checks. Exits 1 on a problem."""
    from graphlemon.engine.doctor import examine

    findings = asyncio.run(examine(Home(), inputs.existing_folder(repo), live))
    if as_json:
        output.print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            typer.secho(f"{finding.status:<8}", fg=_COLOURS[finding.status], nl=False)
            output.say(f"{finding.name:<11}{finding.detail}")
    if any(finding.status == "problem" for finding in findings):
        raise typer.Exit(1)
