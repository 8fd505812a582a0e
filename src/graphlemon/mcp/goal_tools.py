"""The tools for goals, which graphlemon plans itself."""

from typing import Annotated

from pydantic import Field

from graphlemon.client.hub_client import segment
from graphlemon.domain.states import TASK_ENDED, TaskStatus
from graphlemon.mcp.session import Session, in_thread
from graphlemon.mcp.tool import Answer, Tools, Wait

_AT_REST = {*TASK_ENDED, TaskStatus.BLOCKED}

tools = Tools()


@tools.add("writes")
async def goal_submit(
    hub: Session,
    goal: Annotated[
        str,
        Field(
            description="What should be true afterwards. The agents see nothing else of this conversation."
        ),
    ],
    repo: Annotated[
        str | None, Field(description="Default: the project that this server was started in.")
    ] = None,
    review_plan: Annotated[
        bool, Field(description="Hold the plan for the human before any code is written.")
    ] = False,
    land: Annotated[
        bool, Field(description="If false, the verified work stays on a branch of its own.")
    ] = True,
) -> Answer:
    """Have graphlemon plan, code and verify a goal, and commit it on the checked-out branch. This spends the
    human's agent quota, so submit only what they asked for. It returns at once."""
    started = await hub.post(
        "/api/goals", goal_text=goal, target_folder_path=hub.repo(repo), review_plan=review_plan, land=land
    )
    task = {name: started["task"][name] for name in ("task_id", "short_id", "status", "branch")}
    shown = {
        **task,
        "uncommitted_files_that_agents_will_not_see": started["uncommitted"],
        "billing": started["billing"],
    }
    return f"The goal is task {task['short_id']}; follow it with goal_follow.", shown


@tools.add("reads")
async def goal_follow(
    hub: Session,
    task_id: str,
    wait_seconds: Wait = 0,
    last_status: Annotated[
        str | None, Field(description="Also stop waiting once the status is not this.")
    ] = None,
) -> Answer:
    """A task's progress, plan, diff, proof, review and cost. With `wait_seconds`, it first waits until the
    task ends or needs a person."""

    def wait() -> None:
        for summary in hub.client.stream(f"/api/tasks/{segment(task_id)}/progress", seconds=wait_seconds):
            status = summary["task"]["status"]
            if status in _AT_REST or last_status not in (None, status):
                return

    if wait_seconds:
        await in_thread(wait)
    summary = await hub.get("/api/tasks/{}/summary", task_id)
    task = summary["task"]
    why = (
        f" ({task['blocked_reason']}): put its blocked_detail to the human" if task["blocked_reason"] else ""
    )
    return f"Task {task['short_id']} is {task['status']}{why}.", summary


@tools.add("writes")
async def goal_resume(hub: Session, task_id: str, note: str | None = None) -> Answer:
    """Resume a blocked task once the human has dealt with its cause. `note` is their answer to its question,
    or their advice. For a plan held for review, no note approves it, and a note sends it back to the
    Planner."""
    if (await hub.get("/api/tasks/{}/summary", task_id))["task"]["blocked_reason"] != "plan_review":
        task = await hub.post("/api/tasks/{}/resume", task_id, note=note or None)
    elif note:
        task = await hub.post("/api/tasks/{}/revise", task_id, comment=note)
    else:
        task = await hub.post("/api/tasks/{}/approve", task_id)
    return f"Task {task['short_id']} is {task['status']}.", {
        name: task[name] for name in ("task_id", "status")
    }
