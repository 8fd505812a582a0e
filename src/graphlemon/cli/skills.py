"""Commands for the skill library."""

from pathlib import Path
from typing import Annotated, Any

import typer

from graphlemon.cli import connection, inputs, output
from graphlemon.cli.output import JsonOption
from graphlemon.client.hub_client import HubClient, segment
from graphlemon.domain.errors import NotFound

skills = typer.Typer(no_args_is_help=True)
SkillArgument = Annotated[str, typer.Argument(metavar="SKILL", help="A skill, as `skills list` names it.")]
IterationArgument = Annotated[
    str | None, typer.Argument(metavar="ITERATION", help="Its number or id. The default is the newest.")
]


@skills.command("list")
def list_skills(as_json: JsonOption = False) -> None:
    """List the skills, with how often each was edited."""
    found = connection.hub_for_reading().request("GET", "/api/skills")
    rows = [
        (
            each["skill_id"],
            each["owner_org_node"],
            each["iteration_count"],
            each["error"] or each["description"],
        )
        for each in found
    ]
    output.show(found, as_json, lambda _: output.table(("skill", "role", "edits", "description"), rows))


@skills.command()
def audit(skill: SkillArgument, as_json: JsonOption = False) -> None:
    """List a skill's edits, each with the bug that caused it."""
    found = _iterations(connection.hub_for_reading(), skill)
    rows = [
        (
            each["number"],
            output.moment(each["applied_at"]),
            each["triggered_by_bug_id"],
            each["change_summary"],
        )
        for each in found
    ]
    headings = ("iteration", "when", "bug", "change")
    output.show(found, as_json, lambda _: output.table(headings, rows, "It has never been edited."))


@skills.command()
def diff(skill: SkillArgument, iteration: IterationArgument = None, as_json: JsonOption = False) -> None:
    """Show what one edit changed."""
    client = connection.hub_for_reading()
    edit = _iteration(client, skill, iteration)
    commits = {side: edit[f"{side}_git_commit_sha"] for side in ("before", "after")}
    found = client.request("GET", "/api/skills/diff", params=commits)
    output.tell(found, as_json, found["diff_text"])


@skills.command()
def rollback(skill: SkillArgument, iteration: IterationArgument = None, as_json: JsonOption = False) -> None:
    """Return a skill to its text before an edit."""
    client = connection.hub()
    edit = _iteration(client, skill, iteration)
    done = client.request(
        "POST", f"/api/skills/{segment(skill)}/rollback", {"iteration_id": edit["iteration_id"]}
    )
    output.tell(done, as_json, f"{skill} is as it was before iteration {edit['number']}.")


@skills.command("import")
def import_profile(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds SOUL.md, AGENTS.md or skills/.")],
    role: Annotated[str, typer.Option(help="planner, coder or validator.")],
    as_json: JsonOption = False,
) -> None:
    """Import another tool's profile for one role."""
    body = {"folder": str(inputs.existing_folder(folder)), "role": role}
    done = connection.hub().request("POST", "/api/skills/import", body)
    names = ", ".join(done["persona"] + done["skills"])
    output.tell(done, as_json, f"Imported for the {role}: {names}")


def _iterations(client: HubClient, skill: str) -> Any:
    return client.request("GET", f"/api/skills/{segment(skill)}/audit")


def _iteration(client: HubClient, skill: str, which: str | None) -> Any:
    for each in reversed(_iterations(client, skill)):
        if which in (None, str(each["number"]), each["iteration_id"]):
            return each
    message = f"The skill {skill} has no such edit. `graphlemon skills audit {skill}` lists its edits."
    raise NotFound(message, code="ITERATION_NOT_FOUND")
