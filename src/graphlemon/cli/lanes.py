"""`graphlemon lane`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from graphlemon.cli import inputs, lane_api
from graphlemon.cli.lane_api import Actor, By, RevisionOption
from graphlemon.cli.output import JsonOption, RawOption, moment, say, show, table, tell
from graphlemon.domain.errors import NotFound, Refusal

lane = typer.Typer(no_args_is_help=True)

LaneId = Annotated[str, typer.Argument(metavar="LANE")]


class Model(StrEnum):
    FAST = "fast"
    BALANCED = "balanced"
    DEEP = "deep"


@lane.command()
def new(
    lane_id: LaneId,
    brief: Annotated[Path, typer.Argument(help="A file with all that the agent will see; - for stdin.")],
    owned_paths: Annotated[
        list[str], typer.Argument(help="What it may change, from the top of the repository.")
    ],
    plan: Annotated[str | None, typer.Option(help="Bind it to this plan's newest revision.")] = None,
    depends_on: Annotated[
        list[str] | None, typer.Option(help="A lane whose code it needs. Repeatable.")
    ] = None,
    model: Annotated[Model, typer.Option(help="The model tier.")] = Model.BALANCED,
    review: Annotated[bool, typer.Option("--review", help="It need not change anything.")] = False,
    repo: Annotated[Path | None, typer.Option(help="Default: this repository, or else lane_repo.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a lane in a worktree of its own. It starts as soon as its gate opens."""
    made = lane_api.post(
        "/lane-worktrees",
        lane_id=lane_id,
        original_brief=inputs.read_text(brief),
        owned_paths=owned_paths,
        lane_type="read_review" if review else "write",
        model=model,
        depends_on=depends_on,
        plan_revision_id=lane_api.revision_of(plan)["id"] if plan else None,
        repo=_repository(repo),
    )

    def print_it(made: Any) -> None:
        say(f"Worktree: {made['worktree_path']}")
        say(f"Lane: {made['lane_id']} (branch {made['branch']}; owns {', '.join(made['owned_paths'])})")
        say(f"Database: {made['database_name'] or 'none'}")

    show(made, as_json, print_it)


def _repository(given: Path | None) -> str | None:
    """None leaves it to the hub's setting."""
    here = (folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / ".git").exists())
    found = given or os.environ.get("GRAPHLEMON_LANE_REPO") or next(here, None)
    return str(inputs.existing_folder(Path(found))) if found else None


@lane.command("list")
def list_lanes(
    everything: Annotated[bool, typer.Option("--all", help="Include the lanes of goals.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List lanes, each with its question, its failure, or why it has not started."""
    lanes = [each for each in lane_api.get("/lanes/overview") if everything or not each["task_id"]]
    rows = (
        (
            each["lane_id"],
            each["status"],
            each["plan_id"] and f"{each['plan_id']} r{each['revision']}",
            each["reason"],
        )
        for each in lanes
    )
    show(lanes, as_json, lambda _: table(("lane", "status", "plan", "why"), rows, "No lanes."))


@lane.command()
def gate(lane_id: LaneId, as_json: JsonOption = False) -> None:
    """Say whether a lane may start. Exits 1 if not."""
    found = lane_api.get("/lanes/{}/gate", lane_id)
    tell(found, as_json, "Open." if found["allowed"] else f"Closed: {found['reason']}")
    raise typer.Exit(0 if found["allowed"] else 1)


@lane.command()
def log(
    lane_id: LaneId,
    lines: Annotated[
        int | None, typer.Option("--lines", "-n", min=1, max=999_999, help="Only the last lines.")
    ] = None,
    raw: RawOption = False,
    as_json: JsonOption = False,
) -> None:
    """Print what a lane's agent said."""
    from graphlemon.agents.transcript import as_text

    text = lane_api.get("/lanes/{}/log", lane_id, lines=lines)
    tell({"lane_id": lane_id, "log": text}, as_json, (text if raw else as_text(text)).removesuffix("\n"))


@lane.command()
def evidence(lane_id: LaneId, as_json: JsonOption = False) -> None:
    """Show what a lane's checks found, newest first."""

    def print_it(found: Any) -> None:
        for each in found["evidence"]:
            refs = each["evidence_refs"]
            try:
                rows = [
                    (check["name"], check["status"], check["error"] or check["output_path"])
                    for check in refs["checks"]
                ]
                say(f"{moment(each['created_at'])}: {refs['overall']}", bold=True)
                table(("check", "status", "output"), rows, refs.get("error") or "The project has no checks.")
            except (KeyError, TypeError):
                # An outside conductor's evidence can be any JSON.
                say(f"{moment(each['created_at'])}: {refs}")
        if not found["evidence"]:
            say("No evidence yet.")

    show(lane_api.get("/lanes/{}/evidence", lane_id), as_json, print_it)


@lane.command()
def answer(
    subject: Annotated[
        str, typer.Argument(help="A lane, a plan whose construction failed, or an approval's id.")
    ],
    decision: Annotated[str | None, typer.Argument(help="Without it, the question is only shown.")] = None,
    by: By = Actor.HUMAN,
    verified_by: Annotated[Actor | None, typer.Option(help="Who checked what the agent could not.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a lane's question. Whatever the answer, the lane runs again and is told it."""
    waiting = lane_api.get("/pending")["waiting_approval"]
    named = (
        each for key in ("lane_id", "plan_id", "approval_id") for each in waiting if each[key] == subject
    )
    if not (asked := next(named, None)):
        raise NotFound(f"{subject} has no open question. `graphlemon lane list` shows those that do.")
    if decision is None:
        return tell(asked, as_json, asked["question"] or "It asks for approval, with no question.")
    done = lane_api.post(
        "/approvals/{}", asked["approval_id"], resolved_by=by, verified_by=verified_by, decision=decision
    )
    after = (
        f"Lane {asked['lane_id']} runs again."
        if asked["lane_id"]
        else f"Next: graphlemon plan build {asked['plan_id']} --rebuild"
    )
    return tell(done, as_json, f"Answered. {after}")


@lane.command()
def move(
    lane_id: LaneId,
    plan: Annotated[str | None, typer.Option(help="Default: the plan that it is on.")] = None,
    revision: RevisionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bind a lane to another revision. A completed lane takes its work along."""
    plan = plan or next(
        (each["plan_id"] for each in lane_api.get("/lanes") if each["lane_id"] == lane_id), None
    )
    if not plan:
        raise Refusal(f"No lane {lane_id} is on a plan. Name one with --plan.")
    target = lane_api.revision_of(plan, revision)
    done = lane_api.post("/lanes/{}/move", lane_id, plan_revision_id=target["id"])
    tell(done, as_json, f"Lane {lane_id} is on revision {target['revision']} of {plan}.")


@lane.command()
def teardown(lane_id: LaneId, as_json: JsonOption = False) -> None:
    """Remove a lane's database, worktree and branch. It refuses to lose work."""
    done = lane_api.post("/lanes/{}/teardown", lane_id)
    removed = ", ".join(filter(None, [done["worktree_path"], done["branch"], done["database_name"]]))
    tell(done, as_json, f"Removed {removed}.")


@lane.command()
def delete(lane_id: LaneId, as_json: JsonOption = False) -> None:
    """Delete a lane's record, which frees its paths. Its worktree, branch and logs stay."""
    tell(lane_api.delete("/lanes/{}", lane_id), as_json, f"Deleted the record of {lane_id}.")


@lane.command("reset-stranded")
def reset_stranded(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Reset failed lanes instead.")] = False,
    lane_id: Annotated[str | None, typer.Option("--lane", help="Only this one.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Return to pending the running lanes that nothing works on. A live lane is never touched."""

    def print_it(done: Any) -> None:
        for each in done["lanes"]:
            say(f"{'Would reset' if dry_run else 'Reset'} {each}")
        for each in done["construction_runs"]:
            say(f"{'Would fail' if dry_run else 'Failed'} construction run {each}")
        for each in done["live"]:
            say(f"Left {each['lane_id']} alone: {each['reason']}")
        if not done["lanes"] and not done["construction_runs"]:
            say("Nothing to reset.")

    show(
        lane_api.post("/lanes/reset-stranded", dry_run=dry_run, failed=failed, lane_id=lane_id),
        as_json,
        print_it,
    )
