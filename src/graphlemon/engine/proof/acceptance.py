"""Judging an acceptance check on a candidate: its tests must really run, and pass."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphlemon.domain.evidence import CheckEvidence
from graphlemon.domain.outcomes import TestStatus
from graphlemon.domain.project import Check
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.regression import Comparison
from graphlemon.engine.proof.runs import Run, give_second_chance, run_all, run_check, without
from graphlemon.engine.proof.selection import Selection, holders_of


@dataclass(frozen=True)
class Trial:
    """One acceptance check, and what is known of it."""

    bench: Bench
    check: Check
    own: Selection  # The tests in the acceptance files.
    retired: Selection
    red: CheckEvidence | None

    async def on(self, commit: str) -> Comparison:
        run = await run_check(self.bench, commit, self.check)
        before = await self._base_statuses() if set(run.tests.values()) - {"passed"} else {}
        first = self._judge(run, before)
        if run.green or not (first.failed or first.broken):
            return first
        return self._judge(await give_second_chance(self.bench, run, first.failed), before)

    async def on_both(self, commit: str, planned: str) -> tuple[Comparison, Comparison]:
        if planned == commit:
            return (result := await self.on(commit)), result
        return await asyncio.gather(self.on(commit), self.on(planned))

    async def _base_statuses(self) -> dict[str, TestStatus]:
        runs = await run_all(self.bench, self.bench.base, (await self.bench.config()).checks)
        return {name: status for run in runs for name, status in run.tests.items()}

    def _judge(self, run: Run, before: dict[str, TestStatus]) -> Comparison:
        own = set(self.own.among(run.tests))
        # With no tests of its own, a check is there to turn the base's failures green.
        lenient = bool(own) or self.check.guards
        failing = run.having("failed")
        excused = [name for name in failing if lenient and name not in own and before.get(name) == "failed"]
        failed = without(failing, excused)
        if run.result.status == "unrunnable" or not (run.green or failing):
            return Comparison(run, None, failed, excused, broken=True)

        passed = run.having("passed")
        always_skipped = {
            *(self.red.skipped if self.red else ()),
            *(n for n in before if before[n] == "skipped"),
        }
        missing = {name for name in run.having("skipped") if name in own and name not in always_skipped}
        missing.update(name for name in self._unanswered(run) if name in self.own or not lenient)
        reported = run.result.tests is not None or (self.red is not None and self.red.passed is not None)
        empty = reported and not passed and not failed and not missing
        return Comparison(run, None, failed, excused, sorted(missing), broken=empty)

    def _unanswered(self, run: Run) -> Iterator[str]:
        """What failed before the work, and has not run now."""
        was_red = self.red.failed if self.red else []
        if all(run.tests.get(name) in ("passed", "failed") for name in was_red):
            return
        holders = {holder for test in run.tests for holder in holders_of(test)}
        # Ids can vary from run to run, by a parameter or a number in a title.
        wanted = Counter(map(_shape, was_red))
        ran = Counter(_shape(test) for test, status in run.tests.items() if status != "skipped")
        for name in was_red:
            if name in run.tests:
                answered = run.tests[name] != "skipped"
            elif name in self.retired and name not in self.own:
                answered = True
            elif "::" in name:
                answered = ran[_shape(name)] >= wanted[_shape(name)]
            else:  # A file that did not load. If it holds no tests itself, any will do.
                holds_tests = name.endswith(".py") and "conftest" not in name and "/" in name
                answered = name in holders if holds_tests else bool(run.tests)
            if not answered:
                yield name


def _shape(test: str) -> str:
    return re.sub(r"\[.*|\w*\d\w*(?!.*::)", "", test)


def needs_what_lanes_added(planned: Comparison, removed: Sequence[str], *, first_tests: bool) -> bool:
    """Whether the check could not even start without the lanes' test files, as opposed to failing."""
    run = planned.run
    if re.search(r"^E +fixture '\w+' not found", run.result.output, re.MULTILINE):
        return not re.search(r"^FAILED ", run.result.output, re.MULTILINE)
    found = re.findall(r"No module named '([\w.]+)'|import name '(\w+)' from '([\w.]+)'", run.result.output)
    wanted = [(module or f"{package}.{name}").replace(".", "/") for module, name, package in found]
    modules = [f"/{path.removesuffix('.py')}/" for path in removed if path.endswith(".py")]
    if wanted and all(any(f"/{name}/" in module for module in modules) for name in wanted):
        return True
    return first_tests and bool(planned.failed) and not any("::" in name for name in run.tests)
