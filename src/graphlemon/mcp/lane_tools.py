"""The tools for hand-written plans. None is for the conductor's side: start, messages, result."""

from typing import Annotated, Any, Literal
from uuid import uuid4

from pydantic import Field

from graphlemon.agents.transcript import as_text
from graphlemon.domain.errors import Conflict
from graphlemon.mcp.session import Session
from graphlemon.mcp.tool import Answer, Tools, Wait

Actor = Annotated[Literal["human", "claude"], Field(description="Who really decided.")]
Content = Annotated[
    dict[str, Any], Field(description="Any JSON object. `retires` may list tests that can go.")
]

tools = Tools()


@tools.add("reads")
async def laneward_status(hub: Session, wait_seconds: Wait = 0) -> Answer:
    """Start here: what waits for a person, with the ids to act on. With `wait_seconds`, it first waits until
    a question is open, or no lane and no verification is under way."""
    pending = await hub.get("/pending", wait=wait_seconds or None)
    counts = await hub.get("/lanes/counts")
    return (
        f"Of {counts['lanes']} lanes, {counts['unapproved']} are unapproved, {counts['running']} running, "
        f"{len(pending['waiting_approval'])} waiting for a decision and {len(pending['failed'])} failed."
    ), pending


@tools.add("reads")
async def lane_list(hub: Session) -> Answer:
    """Every lane, with its status, worktree and plan revision."""
    lanes = await hub.get("/lanes")
    return f"Lanes: {len(lanes)}.", lanes


@tools.add("reads")
async def lane_gate(hub: Session, lane_id: str) -> Answer:
    """Whether a lane may start, and if not, why. A closed gate is normal."""
    gate = await hub.get("/lanes/{}/gate", lane_id)
    return f"The gate of {lane_id} is {'open' if gate['allowed'] else 'closed: ' + gate['reason']}.", gate


@tools.add("reads")
async def lane_log(hub: Session, lane_id: str, lines: Annotated[int, Field(ge=1, le=10_000)] = 60) -> Answer:
    """The end of what a lane's agent printed."""
    return f"The log of {lane_id} ends:", as_text(await hub.get("/lanes/{}/log", lane_id, lines=lines))


@tools.add("reads")
async def lane_evidence(hub: Session, lane_id: str) -> Answer:
    """What a lane's checks showed, newest first."""
    found = await hub.get("/lanes/{}/evidence", lane_id)
    return f"Evidence records of {lane_id}: {len(found['evidence'])}.", found


@tools.add("reads")
async def plan_show(hub: Session, plan_id: str) -> Answer:
    """A plan's revisions, newest first, and under `verification` its candidate and each layer's result."""
    plan, standing = await hub.get("/plans/{}", plan_id), await hub.get("/plans/{}/candidate", plan_id)
    return _standing(standing), {**plan, "verification": standing}


@tools.add("reads")
async def findings_list(hub: Session, plan_revision_id: str) -> Answer:
    """The reader's findings on a revision, in any state."""
    found = await hub.get("/plan-revisions/{}/findings", plan_revision_id)
    return f"Findings: {len(found)}, of which {sum(each['state'] == 'open' for each in found)} open.", found


@tools.add("reads")
async def candidates_due(hub: Session) -> Answer:
    """The revisions whose lanes have all completed and that were never built."""
    due = await hub.get("/candidates/due")
    return f"Revisions due for a candidate: {len(due)}.", due


@tools.add("writes")
async def plan_submit(hub: Session, title: str, content: Content, plan_id: str | None = None) -> Answer:
    """Create a plan with its revision 1, not yet approved. The title becomes the subject of the landing
    commit."""
    made = await hub.post("/plans", plan_id=plan_id or str(uuid4()), title=title, content=content)
    return f"Plan {made['plan_id']} has its revision 1; give its lanes this revision_id.", made


@tools.add("writes")
async def plan_revise(hub: Session, plan_id: str, content: Content) -> Answer:
    """Add a revision. From then on, no lane on an older revision starts."""
    made = await hub.post("/plans/{}/revisions", plan_id, content=content)
    return f"Plan {plan_id} has a revision {made['revision']}, not yet approved.", made


@tools.add("writes")
async def lane_answer(
    hub: Session,
    approval_id: str,
    decision: str,
    resolved_by: Actor = "human",
    verified_by: Actor | None = None,
) -> Answer:
    """Pass on the human's answer to a question from `laneward_status`. The lane runs again, and is told
    it."""
    done = await hub.post(
        "/approvals/{}", approval_id, decision=decision, resolved_by=resolved_by, verified_by=verified_by
    )
    return "The approval is resolved.", done


@tools.add("writes")
async def finding_adjudicate(
    hub: Session, finding_id: str, state: Literal["accepted", "rejected", "deferred"], note: str | None = None
) -> Answer:
    """Record the human's ruling on a finding. It is final, and a rejected finding is not raised again."""
    return f"The finding is {state}.", await hub.post(
        "/verification-findings/{}/adjudication", finding_id, state=state, note=note
    )


@tools.add("writes")
async def lane_create(
    hub: Session,
    lane_id: Annotated[str, Field(description="Up to 64 letters, digits, dots, underscores and hyphens.")],
    brief: Annotated[str, Field(description="All that the worker will see.")],
    owned_paths: Annotated[list[str], Field(description="The files, folders or globs that it may change.")],
    lane_type: Literal["write", "read_review"] = "write",
    model: Literal["fast", "balanced", "deep"] = "balanced",
    depends_on: list[str] | None = None,
    plan_revision_id: str | None = None,
    repo: Annotated[
        str | None, Field(description="Default: the project that this server was started in.")
    ] = None,
) -> Answer:
    """Make a lane with a worktree and a branch of its own. Its agent starts as soon as its gate opens."""
    made = await hub.post(
        "/lane-worktrees",
        lane_id=lane_id,
        original_brief=brief,
        owned_paths=owned_paths,
        lane_type=lane_type,
        model=model,
        depends_on=depends_on,
        plan_revision_id=plan_revision_id,
        repo=hub.repo(repo),
    )
    return f"Lane {lane_id} is registered, in {made['worktree_path']}.", made


@tools.add("destructive")
async def plan_approve(hub: Session, plan_id: str, revision: int, approved_by: Actor = "human") -> Answer:
    """Approve a revision, which starts its lanes' agents and cannot be undone."""
    done = await hub.post("/plans/{}/revisions/{}/approve", plan_id, revision, approved_by=approved_by)
    return f"Revision {revision} of {plan_id} is approved.", done


@tools.add("destructive")
async def build_candidate(hub: Session, plan_id: str, rebuild: bool = False) -> Answer:
    """Merge a plan's completed lanes and verify the result, which the hub normally does by itself. `rebuild`
    first removes the old candidate's database, worktree and branch."""
    standing = await hub.post("/plans/{}/build", plan_id, rebuild=rebuild)
    if standing["state"] == "failed":
        raise Conflict(_standing(standing), verification=standing)
    return _standing(standing), standing


@tools.add("destructive")
async def reset_stranded(
    hub: Session, dry_run: bool = True, failed: bool = False, lane_id: str | None = None
) -> Answer:
    """Return to pending the running lanes that nothing works on, or with `failed` the failed ones. They then
    run again. By default it only lists them."""
    done = await hub.post("/lanes/reset-stranded", dry_run=dry_run, failed=failed, lane_id=lane_id)
    return f"Lanes that {'would be' if dry_run else 'were'} reset: {len(done['lanes'])}.", done


@tools.add("destructive")
async def lane_teardown(hub: Session, lane_id: str) -> Answer:
    """Remove a lane's database, worktree and branch. It refuses to lose work, and a refusal is final: tell
    the human, and do not remove them another way."""
    return f"Lane {lane_id} is torn down; its record stays.", await hub.post("/lanes/{}/teardown", lane_id)


def _standing(standing: dict[str, Any]) -> str:
    name = f"Revision {standing['revision']} of {standing['plan_id']}"
    if standing["state"] == "verified":
        land = f"graphlemon plan land {standing['plan_id']}"
        return f"{name} has a verified candidate on {standing['candidate']['branch']}, which `{land}` lands."
    return f"{name} is in the state `{standing['state']}`."
