"""`graphlemon finding`."""

from enum import StrEnum
from typing import Annotated

import typer

from graphlemon.cli import lane_api
from graphlemon.cli.lane_api import RevisionOption
from graphlemon.cli.output import JsonOption, say, show, tell
from graphlemon.domain.errors import NotFound

finding = typer.Typer(no_args_is_help=True)


class Ruling(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    DEFERRED = "deferred"


@finding.command("list")
def list_findings(
    plan_id: Annotated[
        str | None, typer.Argument(metavar="[PLAN]", help="Default: the open ones of every plan.")
    ] = None,
    revision: RevisionOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the reader's findings."""
    if plan_id:
        found = lane_api.get("/plan-revisions/{}/findings", lane_api.revision_of(plan_id, revision)["id"])
    else:
        found = [
            {"id": each["finding_id"], "state": "open", **each}
            for each in lane_api.get("/pending")["findings"]
        ]

    def print_it(_: object) -> None:
        for each in found:
            places = ", ".join(f"{place['path']}:{place['start_line']}" for place in each["locations"])
            say(
                f"{each['id'][:8]}  {each['state']}  {each.get('plan_id', plan_id)}  {places}".rstrip(),
                bold=True,
            )
            say(f"  {each['finding']}")
        if not found:
            say("No findings.")

    show(found, as_json, print_it)


@finding.command()
def adjudicate(
    finding_id: Annotated[str, typer.Argument(metavar="FINDING", help="Its id, or the start of it.")],
    state: Ruling,
    note: Annotated[str | None, typer.Option(help="Why.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Rule on a finding, once. A rejected one is not raised again."""
    ids = [each["finding_id"] for each in lane_api.get("/pending")["findings"]]
    named = [each for each in ids if finding_id and each.startswith(finding_id)]
    if len(named) != 1:
        raise NotFound(f"{'More than one' if named else 'No'} open finding is named {finding_id}.")
    done = lane_api.post("/verification-findings/{}/adjudication", named[0], state=state, note=note)
    tell(done, as_json, f"The finding is {state}.")
