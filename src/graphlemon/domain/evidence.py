"""What running the checks on one tree showed."""

from typing import Literal

from graphlemon.domain.values import Value

Purpose = Literal["project", "acceptance", "base_tests"]
# What a run counts for: `excused` failed only where the base did; `no_evidence` was red on the base too.
Verdict = Literal["passed", "failed", "excused", "no_evidence"]


class CheckEvidence(Value):
    name: str
    command: list[str]
    purpose: Purpose
    status: Literal["passed", "failed", "unrunnable"]  # How the process ended.
    verdict: Verdict
    attempt_id: str
    exit_code: int | None = None
    duration_ms: int = 0
    error: str | None = None
    output: str = ""  # Kept only when it did not pass.
    guards: bool = False
    passed: int | None = None  # A count of tests; None without per-test results.
    failed: list[str] = []
    excused: list[str] = []
    missing: list[str] = []  # Passed on the base; now deleted, skipped or deselected.
    flaky: list[str] = []
    skipped: list[str] = []  # Kept only by red first: a test that was skipped then may be skipped later.


class Evidence(Value):
    commit: str
    tree: str
    checks: list[CheckEvidence] = []
    problems: list[str] = []  # Why the tree is not proved, in words that an agent can act on.
    remarks: list[str] = []  # For the review: retired, excused and flaky tests, and missing evidence.
    outdated: list[str] = []  # Base tests that fail, though the tree's own versions of them pass.

    @property
    def passed(self) -> bool:
        return not self.problems
