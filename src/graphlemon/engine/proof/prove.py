"""A lane's self-test, and the proof of a candidate."""

import asyncio
from collections.abc import Sequence

from graphlemon.checks.declared import CONFIG_FILES, InvalidConfig, parse
from graphlemon.domain.evidence import Evidence
from graphlemon.domain.plans import Acceptance
from graphlemon.domain.project import Check
from graphlemon.engine.proof.acceptance import Trial, needs_what_lanes_added
from graphlemon.engine.proof.bench import Bench, project_file
from graphlemon.engine.proof.red_first import NO_RED_CHECK, RedFirst
from graphlemon.engine.proof.regression import Comparison, Rules, compare, run_on_base
from graphlemon.engine.proof.report import RETIRE, Report, what_went_wrong
from graphlemon.engine.proof.runs import listing, run_check, without
from graphlemon.engine.proof.selection import Selection, file_of, holders_of
from graphlemon.engine.proof.trees import Change, Derived


async def self_test(bench: Bench, commit: str, acceptance: Acceptance, retires: Sequence[str]) -> Evidence:
    """The project's checks, less the acceptance files, the base's failures and retired tests."""
    report = Report()
    if (await bench.config(commit)).checks:
        change = await Change.of(bench, commit, acceptance)
        tree = await change.without_acceptance(retires)
        retired = await Selection.of(bench.repo, bench.base, retires)
        rules = Rules(retired, retired_may_fail=True, withheld=tree.restored)
        checks = (await bench.config(tree.commit)).checks
        results = await asyncio.gather(*(compare(bench, tree.commit, check, rules) for check in checks))
        for result in results:
            report.add("project", result)
        # The Planner may have rewritten a test that it did not retire, which no lane can put right.
        if suspects := [result for result in results if result.failed and tree.restored]:
            rewritten = await Selection.of(bench.repo, bench.base, tree.restored)
            for result in suspects:
                if failed := rewritten.among(result.failed):
                    own = await run_check(bench, commit, result.run.check)
                    report.outdated += _passing(failed, own.having("passed"))
    return report.evidence(commit, await bench.repo.tree_of(commit))


async def prove(
    bench: Bench,
    commit: str,
    acceptance: Acceptance,
    retires: Sequence[str],
    red: RedFirst | None = None,
    owned: Sequence[str] = (),
) -> Evidence:
    """The acceptance checks, the project's checks, and the base's tests against the candidate's code.

    `owned` is what the plan gives its lanes.
    """
    checks = (await bench.config(commit)).checks
    change = await Change.of(bench, commit, acceptance)
    retired = await Selection.of(bench.repo, bench.base, retires)
    parts = await asyncio.gather(
        _accept(change, retired, red, owned), _regress(change, checks, retired), _later_goals(change)
    )
    report = Report(
        checks=[check for part in parts for check in part.checks],
        problems=[problem for part in parts for problem in part.problems],
        remarks=[*(red.remarks if red else ()), *(remark for part in parts for remark in part.remarks)],
        outdated=[name for part in parts for name in part.outdated],
    )
    if all(check.guards for check in acceptance.checks):
        report.remarks.append(NO_RED_CHECK)
    if not report.checks:
        report.remarks.append("There was no check to run, so nothing here was proved by running it.")
    if retires:
        report.remarks.append(
            f"The plan retires {', '.join(retires)}. Judge whether the goal calls for that."
        )
    return report.evidence(commit, await bench.repo.tree_of(commit))


async def _later_goals(change: Change) -> Report:
    repo, edited = change.bench.repo, [path for path in CONFIG_FILES if path in change.paths]
    remark = "This change edits {}. That had no effect here, but it will on later goals."
    report = Report(remarks=[remark.format(path) for path in edited])
    if edited and (path := await project_file(repo, change.commit)):
        try:
            parse(path, await repo.read(change.commit, path) or b"")
        except InvalidConfig as refusal:
            report.problems.append(f"{path} is invalid, so no later goal could start: {refusal.cause}.")
    return report


async def _accept(change: Change, retired: Selection, red: RedFirst | None, owned: Sequence[str]) -> Report:
    bench, checks, report = change.bench, change.acceptance.checks, Report()
    if not checks:
        return report
    own = await Selection.of(bench.repo, change.commit, change.acceptance.paths)
    planned = await change.as_planned(checks, [file_of(entry) for entry in retired.entries])
    before = {tuple(check.command): check for check in red.checks} if red else {}
    trials = [Trial(bench, check, own, retired, before.get(tuple(check.command))) for check in checks]
    first_tests = not (await bench.config()).checks
    for result, plain in await asyncio.gather(*(t.on_both(change.commit, planned.commit) for t in trials)):
        check, restored = f"The acceptance check {result.run.title}", listing(planned.restored)
        if not result.holds or plain.holds:
            report.add("acceptance", result)
        elif not needs_what_lanes_added(plain, planned.restored, first_tests=first_tests):
            report.note("acceptance", plain)
            report.problems.append(
                f"{check} passes only because of changes to {restored}. Without them it "
                f"{what_went_wrong(plain)}. Make the code pass; if the plan needs those changes, say "
                f"`CANNOT MEET:` and why.{plain.run.tail()}"
            )
        elif await _passes_without_code(change, result.run.check, planned.restored, owned):
            report.note("acceptance", plain)
            report.problems.append(
                f"{check} passes on the base's code, given only the changes to {restored}, so it tests "
                "nothing but test files. Move that work into the project's code; if the goal is those very "
                "files, say `CANNOT MEET:`, so that a plan names each in a lane's `owned_paths`."
            )
        else:
            report.add("acceptance", result)
            report.remarks.append(
                f"{check} cannot start without the lanes' changes to {restored}. "
                "Read those: they could sway its result."
            )
    return report


async def _passes_without_code(
    change: Change, check: Check, needed: Sequence[str], owned: Sequence[str]
) -> bool:
    """Whether the test files that lanes added are the feature itself, rather than helpers of its test."""
    if check.guards or not (commit := await change.without_code(needed, owned)):
        return False
    return (await run_check(change.bench, commit, check)).green


async def _regress(change: Change, checks: Sequence[Check], retired: Selection) -> Report:
    bench, report = change.bench, Report()
    if not checks:
        return report
    has_base = bool((await bench.config()).checks)
    tree = await change.with_base_tests(retired.entries) if has_base else Derived(change.commit, [])

    async def base_tests(check: Check) -> tuple[Comparison, Derived] | None:
        blend = tree
        if any("::" in entry for entry in retired.entries):
            base = await run_on_base(bench, check)
            if base and base.result.tests is None:  # It cannot tell tests apart, so their files retire.
                blend = await change.with_base_tests([file_of(entry) for entry in retired.entries])
        if not blend.restored:
            return None
        rules = Rules(retired, retired_may_fail=True, only_base_tests=True)
        return await compare(bench, blend.commit, check, rules), blend

    owns, olds = await asyncio.gather(
        asyncio.gather(*(compare(bench, change.commit, check, Rules(retired)) for check in checks)),
        asyncio.gather(*map(base_tests, checks)),
    )
    for own, old in zip(owns, olds, strict=True):
        report.add("project", own)
        if stale := retired.among(own.failed):
            report.problems.append(
                f"Retired tests must not be left failing: update or remove {listing(stale)}."
            )
        if old:
            await _add_base_tests(report, change, own, *old)
    return report


async def _add_base_tests(
    report: Report, change: Change, own: Comparison, old: Comparison, tree: Derived
) -> None:
    report.note("base_tests", old)
    unmet = {*old.failed, *old.missing}
    if old.holds or (not own.holds and unmet <= {*own.failed} and old.broken <= own.broken):
        return  # Nothing that the candidate's own run has not already shown.
    edited = without(tree.restored, change.added.intersection(change.acceptance_files))
    report.problems.append(
        f"With {listing(edited or tree.restored)} as the base has them, the check {old.run.title} "
        f"{what_went_wrong(old)}. The base's tests must pass unchanged, so fix the code. "
        f"{RETIRE}{old.run.tail()}"
    )
    if old.broken:
        report.outdated += edited if own.holds else []
    else:
        report.outdated += _passing(sorted(unmet), own.run.having("passed"))


def _passing(names: Sequence[str], passed: Sequence[str]) -> list[str]:
    """Those of these tests, or files, whose versions in the tree itself pass."""
    found = {*passed, *(holder for test in passed for holder in holders_of(test) if "::" not in holder)}
    return [name for name in names if name in found]
