"""`graphlemon eval`."""

import asyncio
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from graphlemon import signals
from graphlemon.attempts import sandbox
from graphlemon.cli import output
from graphlemon.domain.budgets import DEFAULT_LIMITS
from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.domain.roles import Tier
from graphlemon.domain.values import Json
from graphlemon.engine.budgets import MAX_LIMIT
from graphlemon.evaluation.instances import Instance, read_instances
from graphlemon.evaluation.results import SIDES, Contestants, Outcome, Results, report
from graphlemon.evaluation.running import Evaluation, Terms, contestants, own_settings
from graphlemon.evaluation.sides import Paused
from graphlemon.home import Home
from graphlemon.settings import load_settings

EXIT_UNFINISHED = 3
_USUAL_CALLS = 4  # One for the plain agent; a plan, a lane and a review for graphlemon.


def evaluate(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Tasks as JSON Lines, in SWE-bench's fields.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where results go. The default is in the home.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take this instance_id alone. It can be repeated.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Take only the first so many tasks.")] = None,
    max_cost: Annotated[
        float, typer.Option(metavar="USD", help="The most that one side may spend on one task.")
    ] = DEFAULT_LIMITS["per_task", "cost_usd"],
    budget: Annotated[
        float | None, typer.Option(metavar="USD", help="Pause once this much is spent, over all reruns.")
    ] = None,
    plain_tier: Annotated[Tier, typer.Option(help="The class of model for the plain agent.")] = "standard",
    keep: Annotated[bool, typer.Option("--keep", help="Keep the repositories of scored tasks.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file, say what would be spent, and stop.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Start without asking.")] = False,
    as_json: output.JsonOption = False,
) -> None:
    """Run each task through graphlemon and through the plain agent, and score both on hidden tests.

    Results are saved as they come. Run it again to go on where it stopped, or to see them again.
    It exits 3 if it stopped before the end.
    """
    for option, amount in (("--max-cost", max_cost), ("--budget", budget)):
        if amount is not None and not 0 < amount <= MAX_LIMIT:
            raise Refusal(f"`{option}` must be a number of dollars above 0.")
    home, everything = Home(), read_instances(file)
    settings = own_settings(load_settings(home), home, file, everything)
    terms, results = Terms(plain_tier, max_cost, budget, keep), Results(out or _usual_folder(home, file))
    results.check(who := contestants(settings, terms))
    chosen = _choose(everything, only or [], limit, results)
    # The one that was under way goes first: its goal resumes as soon as the hub starts.
    pending = [each for each in chosen if not _outcome(results, each).is_final]
    pending.sort(key=lambda each: not _is_under_way(results, each))

    if dry_run:
        plan = _plan(chosen, pending, terms, who, results)
        return output.tell(plan, as_json, _in_words(plan))
    stopped = None
    if pending:
        confinement = sandbox.describe(home, settings)
        if settings.sandbox.enabled and not sandbox.mechanism():
            raise Unavailable(confinement.summary)
        output.warn(_in_words(_plan(chosen, pending, terms, who, results)))
        if not settings.sandbox.enabled:
            output.warn(
                "Warning: the sandbox is off, so an agent that looks for the hidden tests can read them."
            )
        _confirm(yes)

        def tell(instance: Instance, news: str) -> None:
            place = f"[{pending.index(instance) + 1}/{len(pending)}]"
            output.warn(f"{place} {output.one_line(f'{instance.instance_id}: {news}', 200)}")

        stopped = asyncio.run(_run(Evaluation(results, settings, terms, tell), pending))
    found = report([_outcome(results, each) for each in chosen])
    output.show(found | {"folder": str(results.root), "stopped": stopped}, as_json, _show)
    if stopped:
        raise typer.Exit(EXIT_UNFINISHED)
    return None


def _usual_folder(home: Home, file: Path) -> Path:
    digest = hashlib.sha256(bytes(file.resolve())).hexdigest()[:8]
    name = "".join(letter for letter in file.stem if letter.isascii() and letter.isalnum())[:40]
    return home.root / "evaluations" / f"{name or 'tasks'}-{digest}"


def _outcome(results: Results, instance: Instance) -> Outcome:
    return results.load(instance.key) or Outcome(instance_id=instance.instance_id)


def _is_under_way(results: Results, instance: Instance) -> bool:
    outcome = results.load(instance.key)
    return outcome is not None and outcome.status == "unfinished"


def _choose(
    instances: list[Instance], only: list[str], limit: int | None, results: Results
) -> list[Instance]:
    """A task that an earlier run began is always finished, since it is partly paid for."""
    if unknown := sorted(set(only) - {each.instance_id for each in instances}):
        raise Refusal(f"No task in the file has the instance_id {unknown[0]!r}.")
    asked = set([each.instance_id for each in instances if not only or each.instance_id in only][:limit])
    return [each for each in instances if each.instance_id in asked or _is_under_way(results, each)]


def _plan(
    chosen: Sequence[Instance], pending: Sequence[Instance], terms: Terms, who: Contestants, results: Results
) -> Json:
    most = len(pending) * len(SIDES) * terms.max_cost_usd
    return {
        "to_run": [each.instance_id for each in pending],
        "done": len(chosen) - len(pending),
        "agents": who.agents,
        "usual_calls": len(pending) * _USUAL_CALLS,
        "most_calls": len(pending) * (1 + int(DEFAULT_LIMITS["per_task", "call_count"])),
        "max_cost_usd": terms.max_cost_usd,
        "most_cost_usd": min(most, terms.budget_usd or most),
        "downloads": len({each.repo for each in pending if not each.is_local}),
        "folder": str(results.root),
    }


def _in_words(plan: Json) -> str:
    agents = plan["agents"].values()
    names = " and ".join(dict.fromkeys(agent["name"] for agent in agents))
    done = f" ({plan['done']:,} done before)" if plan["done"] else ""
    lines = [
        f"{output.count(len(plan['to_run']), 'task')} to run{done}, with {names}, on your own account.",
        f"Agent calls: {plan['usual_calls']:,} if all is small and goes well, "
        f"{plan['most_calls']:,} at most.",
        f"Cost: up to {output.dollars(plan['most_cost_usd'])}, at no more than "
        f"{output.dollars(plan['max_cost_usd'])} for each side of each task. "
        "`--max-cost` and `--budget` lower that.",
    ]
    if any(agent["kind"] != "claude" for agent in agents):
        lines.append("An agent that reports no cost is held by the limit on calls alone.")
    if plan["downloads"]:
        lines.append(f"Repositories to clone, unless an earlier run did: {plan['downloads']:,}.")
    return "\n".join([*lines, f"Results: {plan['folder']}"])


def _confirm(yes: bool) -> None:
    if yes:
        return
    if not output.is_interactive():
        raise Refusal("Nothing was spent. Add `--yes` to start.", code="CONFIRMATION_REQUIRED")
    if not typer.confirm("Start?", err=True):
        raise typer.Exit(1)


async def _run(evaluation: Evaluation, instances: Sequence[Instance]) -> str | None:
    """Why it stopped early, if it did."""
    work = asyncio.create_task(evaluation.run(instances))

    def stop() -> None:
        if not work.cancelling():  # A second signal must not cut short the stopping of agents.
            work.cancel()

    signals.on_stop(stop)
    try:
        await work
    except asyncio.CancelledError:
        return "It was interrupted."
    except Paused as paused:
        return paused.message
    return None


def _show(found: Json) -> None:
    rows, notes = [], []
    for task in found["tasks"]:
        name, scores = task["instance_id"], task["scores"]
        if task["status"] == "scored":
            rows.append([name, *(cell for side in SIDES for cell in _cells(scores[side]))])
            notes += [f"{name}, {side}: {_why(scores[side])}" for side in SIDES if scores[side]["detail"]]
        else:
            rows.append([name, *[f"({task['status']})", "", ""] * len(SIDES)])
            notes += [f"{name}: {task['detail']}"] if task["detail"] else []
        if task["left_out"]:
            notes.append(
                f"{name}: {len(task['left_out']):,} of PASS_TO_PASS left out, not passing on the base."
            )
    output.table(["task", *(heading for side in SIDES for heading in (side, "time", "cost"))], rows)
    if notes:
        output.say("\n" + "\n".join(output.one_line(note, 240) for note in notes))

    counts = found["counts"]
    rest = "".join(
        f", {count:,} {status}" for status, count in counts.items() if count and status != "scored"
    )
    output.say(f"\n{output.count(counts['scored'], 'task')} scored{rest}.", bold=True)
    if counts["scored"]:
        headings = ["side", "solved", "alone", "wrongly landed", "blocked", "time", "calls", "tokens", "cost"]
        output.table(headings, [_total_row(side, found["totals"][side], counts["scored"]) for side in SIDES])
    output.say(f"\nResults and diffs: {found['folder']}")
    if found["stopped"]:
        output.say(f"\nStopped early. {found['stopped']}\nRun the same command to go on.", "yellow")


def _cells(score: Json) -> list[str]:
    return [score["verdict"].replace("_", " "), output.duration(score["seconds"]), output.cost(score)]


def _why(score: Json) -> str:
    if not score["blocked_reason"]:
        return str(score["detail"])
    though = ", though its work passes the hidden tests" if score["passes"] else ""
    return f"{score['blocked_reason']}{though}. {score['detail']}"


def _total_row(side: str, total: Json, scored: int) -> list[object]:
    solved, wrong, blocked = (
        f"{total[verdict]} ({total[verdict] / scored:.0%})"
        for verdict in ("solved", "wrongly_landed", "blocked")
    )
    spent = [
        output.duration(total["seconds"]),
        f"{total['calls']:,}",
        f"{total['tokens']:,}",
        output.cost(total),
    ]
    return [side, solved, total["solved_alone"], wrong, blocked, *spent]
