"""Putting comparisons into words that an agent can act on and a reviewer can weigh."""

from dataclasses import dataclass, field

from graphlemon.domain.evidence import CheckEvidence, Evidence, Purpose
from graphlemon.engine.proof.regression import Comparison
from graphlemon.engine.proof.runs import listing

RETIRE = (
    "Only the plan can retire a test or a test file: if the goal really outdates it, "
    "say `CANNOT MEET:` and why."
)


@dataclass
class Report:
    checks: list[CheckEvidence] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)

    def add(self, purpose: Purpose, result: Comparison) -> None:
        self.note(purpose, result)
        kind = "acceptance check" if purpose == "acceptance" else "check"
        if result.run.setup_failed and not result.holds:
            self.problems.append(f"Setup fails on this tree.{result.run.tail()}")
        elif not result.holds:
            self.problems.append(f"The {kind} {result.run.title} {_complaint(purpose, result)}")

    def note(self, purpose: Purpose, result: Comparison) -> None:
        """Record a run, and what a reviewer should know of it, without blaming it."""
        run = result.run
        self.checks.append(result.evidence(purpose))
        if run.flaky:
            self.remarks.append(
                f"Flaky in `{run.check.name}`: {listing(run.flaky)} failed once and passed once on the same "
                "tree. It is not counted as a failure, but this change may be what made it unreliable."
            )
        if result.excused and purpose != "base_tests":
            self.remarks.append(
                f"Excused in `{run.check.name}` (red on the base, or retired): {listing(result.excused)}."
            )
        if result.blind and purpose != "base_tests":
            self.remarks.append(
                f"{run.title} is red ({run.ending()}) with no per-test results, and nothing on the base "
                "says that it should pass: it is no evidence either way."
            )

    def evidence(self, commit: str, tree: str) -> Evidence:
        return Evidence(
            commit=commit,
            tree=tree,
            checks=self.checks,
            problems=list(dict.fromkeys(self.problems)),
            remarks=list(dict.fromkeys(self.remarks)),
            outdated=sorted(set(self.outdated)),
        )


def what_went_wrong(result: Comparison) -> str:
    run, parts = result.run, []
    if result.failed:
        parts.append(f"fails {listing(result.failed)}")
    if result.missing:
        parts.append(
            f"does not run {listing(result.missing)}" + ("" if run.tests else " (it reports no tests)")
        )
    if result.broken:
        parts.append("exits 0 without running a test" if run.green else f"fails ({run.ending()})")
    return ", and ".join(parts)


def _complaint(purpose: Purpose, result: Comparison) -> str:
    advice = ""
    if result.missing and purpose == "acceptance":
        advice = " Every acceptance test must run and pass; a skip is not a pass."
    elif result.missing:
        advice = (
            " A test that passed on the base must not be deleted, renamed, skipped or deselected. "
            f"Put it back. {RETIRE}"
        )
    return f"{what_went_wrong(result)}.{advice}{result.run.tail()}"
