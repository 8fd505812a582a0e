"""The last node: the verified tree lands, and the task is done."""

from graphlemon.domain import paths
from graphlemon.domain.states import BlockedReason, Route, RunStatus, TaskStatus
from graphlemon.domain.values import Json
from graphlemon.engine import artifacts, bugs, landing
from graphlemon.engine.graphs.step import Step
from graphlemon.engine.owner import Halt
from graphlemon.engine.steps import validating
from graphlemon.engine.tasks import lifecycle, openings, work
from graphlemon.repo.landing import LandingRefused, landing_commit
from graphlemon.store.tables.tasks import Task


class _SentBack(Exception):
    """The merge with the branch's new commits failed its checks, and the task has been routed."""


async def land(step: Step) -> None:
    hub, task, repo = step.hub, step.task, step.repo
    base, candidate = step.base, str(task.candidate_commit)
    output: Json = {"branch": task.branch if task.land else f"graphlemon/{task.short_id}"}

    def intend(commit: str) -> None:
        # With the commit goes what it was proved against, which is what a restart must go on from.
        now = hub.db.need(Task, task.task_id)
        lifecycle.change(hub, now, landing_commit=commit, base_commit=base, candidate_commit=candidate)

    async def recheck(tip: str, merged: str) -> None:
        nonlocal base, candidate
        evidence = await validating.proved(step, tip, merged)
        if not evidence or not await validating.runs_clean(step, tip, merged):
            raise _SentBack
        await work.keep(repo, task.task_id, step.run.number, merged)
        base, candidate, output["evidence"] = tip, merged, evidence.model_dump(mode="json")

    try:
        if task.land:
            commit = await landing.land(
                hub,
                repo,
                task.branch,
                base=base,
                candidate=candidate,
                message=_message(step),
                intended=task.landing_commit,
                intend=intend,
                recheck=recheck,
            )
        else:
            parent = None if base == await repo.empty_commit() else base
            commit = await landing_commit(repo, candidate, parent, _message(step))
            await repo.keep(f"refs/heads/{output['branch']}", commit)
    except _SentBack:
        return None
    except landing.MergeConflict as conflict:
        return await _resolve(step, conflict)
    except LandingRefused as refusal:
        raise Halt(BlockedReason.LANDING_BLOCKED, str(refusal)) from None

    with hub.db.transaction():
        step.done(output | {"commit": commit})
        step.phase(RunStatus.DONE)
        artifacts.settle(hub, task.task_id, "passed")
        bugs.resolve(hub, task)
        lifecycle.move(hub, hub.db.need(Task, task.task_id), TaskStatus.DONE, landing_commit=commit)
    return None


async def _resolve(step: Step, conflict: landing.MergeConflict) -> None:
    """A conflict goes to the lanes that own it. One in a frozen or unowned file needs a new plan."""
    plan = openings.published(step.hub, step.task)
    owned, frozen = openings.owned_paths(step.hub, step.task, plan), paths.Owned(plan.acceptance.paths)
    mendable = not paths.strays(owned, conflict.paths) and not frozen.among(conflict.paths)
    commit, route = conflict.commit, Route.FAST_LANE
    advice = (
        "The files hold conflict markers. Keep what both sides meant: nothing of the branch's may be undone."
    )
    if not mendable:
        commit = await step.repo.overlay(commit, conflict.tip, conflict.paths, "Take the branch's side")
        route, advice = (
            Route.FULL_REPLAN,
            "Those files are now as the branch has them, so that part is to do again.",
        )
    await work.keep(step.repo, step.task.task_id, f"{step.run.number}-conflict", commit)
    lanes = validating.owners_of(step, conflict.paths)
    validating.send_back(
        step, conflict.tip, commit, f"{conflict} {advice}", route, lanes=lanes, conflicts=conflict.paths
    )


def _message(step: Step) -> str:
    title, goal = openings.published(step.hub, step.task).title, step.task.goal_text
    first, _, rest = goal.partition("\n")
    body = rest.strip() if first.lstrip("# ").strip() == title else goal
    return "\n\n".join(filter(None, [title, body[:2000], f"Graphlemon-Task: {step.task.task_id}\n"]))
