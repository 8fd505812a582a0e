"""Running setup and the project's checks on the base, before any work is judged by them."""

from graphlemon.checks.commands import script_of
from graphlemon.checks.faults import is_registry_fault, missing_tool
from graphlemon.domain.outcomes import SetupFailed
from graphlemon.domain.values import Value
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.runs import Run, listing, run_all


class Rehearsal(Value):
    facts: list[str] = []
    fault: str | None = None  # A missing tool or registry, which no agent can put right.
    known_failures: list[str] = []
    setup_fails: bool = False


async def rehearse(bench: Bench) -> Rehearsal:
    config = await bench.config()
    if not config.checks:
        facts = ["The project has no checks, so only the acceptance checks will prove the work."]
        if config.setup.commands or config.setup.python or config.setup.node:
            outcome = (await bench.run(bench.base, config.setup, None, 0)).outcome
            if isinstance(outcome, SetupFailed):
                facts.append(f"Setup already fails on the base: {outcome.detail}")
                return Rehearsal(facts=facts, setup_fails=True)
        return Rehearsal(facts=facts)
    runs = await run_all(bench, bench.base, config.checks)
    if broken := next((run for run in runs if run.setup_failed), None):
        return Rehearsal(
            facts=[f"Setup already fails on the base, so no check could run.{broken.tail()}"],
            setup_fails=True,
        )
    return Rehearsal(
        facts=[_fact(run) for run in runs],
        fault=next(filter(None, map(_fault, runs)), None),
        known_failures=sorted({name for run in runs for name in run.having("failed")}),
    )


def absent_program(run: Run) -> str | None:
    """The tool whose absence kept the check from running. A path in the repository is not a tool."""
    result, program = run.result, run.check.command[0]
    if run.green or run.tests or run.setup_failed or result.timed_out:
        return None
    if result.status == "unrunnable":
        return None if script_of([program]) else program
    return missing_tool(result.output)


def _fault(run: Run) -> str | None:
    check = f"The check {run.title}"
    if program := absent_program(run):
        return (
            f"{check} needs `{program}`, which is not installed or not on PATH. Install it and resume, "
            "or commit other `setup` or `checks` in graphlemon.toml, cancel and give the goal again."
        )
    if not run.green and not run.having("passed") and is_registry_fault(run.result.output):
        return f"{check} could not reach its package registry. Restore the connection and resume.{run.tail()}"
    return None


def _fact(run: Run) -> str:
    check = run.title
    passed, failed = run.having("passed"), run.having("failed")
    if run.green:
        count = f"{len(passed)} passing" if run.result.tests is not None else "no per-test results"
        return f"{check} passes on the base in {run.duration_ms / 1000:.1f} s, with {count}."
    if failed:
        return (
            f"{check} has {len(passed)} passing and {len(failed)} failing on the base. "
            f"These known failures are excused: {listing(failed)}."
        )
    if passed:
        return f"{check} is red on the base ({run.ending()}), though none of its tests fail.{run.tail()}"
    return (
        f"{check} is red on the base ({run.ending()}) with no per-test results, "
        f"so it gives no evidence until it passes.{run.tail()}"
    )
