"""`graphlemon plan`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from graphlemon.cli import inputs, lane_api
from graphlemon.cli.lane_api import Actor, By, RevisionOption
from graphlemon.cli.output import JsonOption, count, moment, say, show, table, tell

plan = typer.Typer(no_args_is_help=True)

PlanId = Annotated[str, typer.Argument(metavar="PLAN")]
ContentFile = Annotated[Path, typer.Argument(help="A .json file with an object, or any text; - for stdin.")]

_NEXT = {
    "verified": "Land it with: graphlemon plan land {plan_id}",
    "failed": "Mend that, then: graphlemon plan build {plan_id} --rebuild",
    "built_elsewhere": "To land it from here: graphlemon plan build {plan_id} --rebuild",
    "goal": "It belongs to a goal: graphlemon show {plan_id}",
    "landed": "Landed as {landed_commit:.12}.",
}


def _content(file: Path) -> Any:
    text = inputs.read_text(file)
    if file.suffix.lower() != ".json" and not text.lstrip().startswith("{"):
        return {"text": text}
    return inputs.parse_json(text, file)


@plan.command()
def submit(
    plan_id: PlanId,
    file: ContentFile,
    title: Annotated[
        str | None, typer.Option(help="The subject of the landing commit. Default: the id.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Create a plan with its first revision."""
    made = lane_api.post("/plans", plan_id=plan_id, title=title or plan_id, content=_content(file))
    advice = (
        f"Add lanes with `graphlemon lane new --plan {plan_id}`, then `graphlemon plan approve {plan_id}`."
    )
    tell(made, as_json, f"Plan {plan_id} has its revision 1. {advice}")


@plan.command()
def revise(plan_id: PlanId, file: ContentFile, as_json: JsonOption = False) -> None:
    """Add a revision. Lanes on older ones no longer start."""
    made = lane_api.post("/plans/{}/revisions", plan_id, content=_content(file))
    advice = "Bring lanes along with `graphlemon lane move`, then approve it."
    tell(made, as_json, f"Plan {plan_id} has a revision {made['revision']}. {advice}")


@plan.command("list")
def list_plans(as_json: JsonOption = False) -> None:
    """List the hand-written plans."""
    plans = [each for each in lane_api.get("/plans") if not each["task_id"]]

    def row(found: Any) -> tuple[object, ...]:
        newest = found["revisions"][0]
        state = "landed" if newest["landed_at"] else "approved" if newest["approved"] else "unapproved"
        return found["plan_id"], newest["revision"], state, found["title"]

    show(
        plans, as_json, lambda _: table(("plan", "revision", "state", "title"), map(row, plans), "No plans.")
    )


@plan.command("show")
def show_plan(plan_id: PlanId, as_json: JsonOption = False) -> None:
    """Show a plan's revisions, lanes and candidate."""
    found, standing = lane_api.get("/plans/{}", plan_id), lane_api.get("/plans/{}/candidate", plan_id)

    def print_it(_: object) -> None:
        say(f"{plan_id}: {found['title']}", bold=True)
        for each in found["revisions"]:
            approved = f"approved by {each['approved_by']}" if each["approved_at"] else "not approved"
            say(f"Revision {each['revision']}, {moment(each['created_at'])}, {approved}")
        content = found["revisions"][0]["content"]
        text = content.get("text") if len(content) == 1 else None
        say(f"\n{str(text or json.dumps(content, indent=2, ensure_ascii=False)).strip()}\n")
        _print_standing(standing)

    show({**found, "verification": standing}, as_json, print_it)


@plan.command()
def approve(
    plan_id: PlanId, revision: RevisionOption = None, by: By = Actor.HUMAN, as_json: JsonOption = False
) -> None:
    """Let a revision's lanes start. This cannot be undone."""
    number = lane_api.revision_of(plan_id, revision)["revision"]
    done = lane_api.post("/plans/{}/revisions/{}/approve", plan_id, number, approved_by=by)
    tell(done, as_json, f"Revision {number} of {plan_id} is approved.")


@plan.command()
def build(
    plan_id: PlanId,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Replace a failed or outdated candidate.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Merge the completed lanes and verify the result. Exits 1 if refused, 2 if a layer fails."""
    standing = lane_api.post("/plans/{}/build", plan_id, rebuild=rebuild)
    show(standing, as_json, _print_standing)
    raise typer.Exit(0 if standing["state"] == "verified" else 2)


@plan.command()
def land(plan_id: PlanId, as_json: JsonOption = False) -> None:
    """Put the verified candidate, as one commit, on the branch that it was built from."""

    def print_it(standing: Any) -> None:
        say(f"Landed on {standing['candidate']['target']} as {standing['landed_commit'][:12]}.")
        _print_findings(standing)

    show(lane_api.post("/plans/{}/land", plan_id), as_json, print_it)


def _print_standing(standing: Any) -> None:
    say(f"Revision {standing['revision']}: {standing['state']}", bold=True)
    say(
        "Lanes: "
        + (", ".join(f"{each['lane_id']} ({each['status']})" for each in standing["lanes"]) or "none")
    )
    if (candidate := standing["candidate"]) and standing["state"] != "landed":
        say(f"Candidate: {candidate['branch']} in {candidate['worktree_path']}")
    for layer in ("construction", "clean_run", "reader"):
        if run := standing[layer]:
            say(f"{layer}: {run['status']}{_cause(run['detail'] or {})}")
    _print_findings(standing)
    if standing["approval_id"]:
        say(f"It waits for a decision: graphlemon lane answer {standing['plan_id']} DECISION")
    if advice := _NEXT.get(standing["state"]):
        say(advice.format(**standing))


def _cause(detail: dict[str, Any]) -> str:
    listed = detail.get("expectations")
    unmet = [
        f"{each.get('name')} was not met"
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict) and not each.get("met")
    ]
    causes = [detail.get("step"), detail.get("message"), detail.get("error"), ", ".join(unmet)]
    return "".join(f": {cause}" for cause in causes if cause)


def _print_findings(standing: Any) -> None:
    if number := standing["open_findings"]:
        say(f"{count(number, 'open finding')}: graphlemon finding list {standing['plan_id']}")
