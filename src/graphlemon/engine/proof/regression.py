"""Holding a project check's run against the same check's run on the base."""

import asyncio
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from graphlemon.domain.evidence import CheckEvidence, Purpose, Verdict
from graphlemon.domain.project import Check
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.runs import Run, give_second_chance, run_check, without
from graphlemon.engine.proof.selection import Selection, file_of, holders_of

_PYTEST_FOUND_NOTHING = 5


@dataclass(frozen=True)
class Comparison:
    run: Run
    base: Run | None  # None: the base has no such check.
    failed: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    broken: bool = False  # It is red, and neither a test nor the base accounts for that.
    blind: bool = False  # It is red, as on the base, and no test results tell the two apart.

    @property
    def holds(self) -> bool:
        return not (self.failed or self.missing or self.broken)

    def evidence(self, purpose: Purpose) -> CheckEvidence:
        verdict: Verdict = "passed" if self.run.green else "no_evidence" if self.blind else "excused"
        return self.run.evidence(
            purpose,
            verdict if self.holds else "failed",
            failed=self.failed,
            excused=self.excused,
            missing=self.missing,
        )


@dataclass(frozen=True)
class Rules:
    retired: Selection
    retired_may_fail: bool = False  # Not in the tree that lands: its suite must not be left red.
    only_base_tests: bool = False  # The tree is a blend, in which only the base's own tests mean anything.
    withheld: Sequence[str] = ()  # Acceptance files that were taken out of the tree.


async def run_on_base(bench: Bench, check: Check) -> Run | None:
    known = check in (await bench.config()).checks
    return await run_check(bench, bench.base, check) if known else None


async def compare(bench: Bench, commit: str, check: Check, rules: Rules) -> Comparison:
    base, run = await asyncio.gather(run_on_base(bench, check), run_check(bench, commit, check))
    renamed = await _renamed_by_chance(bench, base, run) if base else {}
    first = _compare(run, base, rules, renamed)
    if not (first.failed or first.broken):
        return first
    return _compare(await give_second_chance(bench, run, first.failed), base, rules, renamed)


def _compare(run: Run, base: Run | None, rules: Rules, renamed: dict[str, str]) -> Comparison:
    before = {renamed.get(name, name): status for name, status in base.tests.items()} if base else {}
    unloaded = {name for name, status in before.items() if status == "failed" and "::" not in name}

    def is_excused(name: str) -> bool:
        known = before.get(name) == "failed" or not unloaded.isdisjoint(holders_of(name))
        return known or (rules.retired_may_fail and name in rules.retired)

    failing = run.having("failed")
    excused = [name for name in failing if is_excused(name)]
    failed = without(failing, excused)
    gone = [
        name
        for name, status in before.items()
        if status == "passed" and run.tests.get(name, "skipped") == "skipped" and name not in rules.retired
    ]
    if rules.only_base_tests:
        silent = set(map(file_of, gone))
        failed = [name for name in failed if before.get(name) == "passed" or name in silent]
    elif rules.retired_may_fail and failed:
        # A file of nothing but retired tests may no longer even load.
        in_use = {file_of(name) for name in before if name not in rules.retired}
        failed = without(failed, set(map(file_of, before)) - in_use)
    # A file that does not load accounts for its tests, and a run that never began for all of them.
    began = run.result.status != "unrunnable" and (run.green or bool(run.tests))
    blamed = set(failed)
    missing = [name for name in gone if file_of(name) not in blamed] if began else []

    if run.green or (failing and run.result.status != "unrunnable"):
        return Comparison(run, base, failed, excused, missing)
    if (base and base.result.timed_out and run.result.timed_out) or _wants_withheld(run, base, rules):
        return Comparison(run, base, blind=True)
    if base and not base.green and not base.having("passed") and not run.tests:
        newly_stuck = run.result.status == "unrunnable" and base.result.status != "unrunnable"
        return Comparison(run, base, broken=newly_stuck, blind=not newly_stuck)
    # Red though no test failed: a coverage floor, say. That is excused only if the base ended the same way.
    alike = base and not base.having("failed") and base.ending() == run.ending() and run.tests
    emptied = run.result.tests == {} and not gone and (bool(before) or base is None)
    if emptied and run.result.exit_code == _PYTEST_FOUND_NOTHING:
        return Comparison(run, base, blind=True)
    return Comparison(run, base, failed, excused, missing, broken=not alike)


def _wants_withheld(run: Run, base: Run | None, rules: Rules) -> bool:
    """Whether the check has nothing to run but the acceptance files, which are not there."""
    if run.tests or run.setup_failed or not rules.withheld:
        return False
    names = list(rules.withheld)
    if base is None:
        if run.result.tests == {}:
            return True
        names += [f"/{folder}'" for folder in map(posixpath.dirname, names) if folder]
    return any(name in run.result.output for name in names)


async def _renamed_by_chance(bench: Bench, base: Run, run: Run) -> dict[str, str]:
    """Pair the base's ids that differ on every run, such as a random parameter, with this run's."""
    new: dict[str, list[str]] = {}
    for name in run.tests:
        if name not in base.tests:
            new.setdefault(_family(name), []).append(name)
    lost = [name for name in base.tests if name not in run.tests and _family(name) in new]
    if not lost:
        return {}
    # Only the base can show that an id varies by itself; otherwise a rename would pass for one.
    again = await run_check(bench, bench.base, base.check, rerun=1)
    varying = Counter(_family(name) for name in again.tests if name not in base.tests)
    pairs = {}
    for name in lost:
        family = _family(name)
        if name not in again.tests and varying[family] and new[family]:
            pairs[name] = new[family].pop(0)
    return pairs


def _family(test: str) -> str:
    """A parametrised test's function; for runners that put values in titles, its file."""
    file, _, name = test.partition("::")
    return f"{file}::{name.partition('[')[0]}" if file.endswith(".py") else file
