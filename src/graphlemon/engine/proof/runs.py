"""One check's run, as proof reads it."""

import asyncio
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from graphlemon.checks.commands import needs_pytest
from graphlemon.domain.evidence import CheckEvidence, Purpose, Verdict
from graphlemon.domain.outcomes import Checked, SetupFailed, TestStatus
from graphlemon.domain.project import Check
from graphlemon.domain.wording import some_of
from graphlemon.engine.proof.bench import Bench

SETUP_FAILED = "setup failed"
_NAMES_SHOWN = 10
_OUTPUT_SHOWN = 4000


@dataclass(frozen=True)
class Run:
    check: Check
    commit: str
    attempt_id: str
    duration_ms: int
    result: Checked
    setup_failed: bool = False
    flaky: list[str] = field(default_factory=list)

    @property
    def tests(self) -> dict[str, TestStatus]:
        return self.result.tests or {}

    @property
    def green(self) -> bool:
        """A wrapper can swallow the exit status, so the tests have a say too."""
        return self.result.status == "passed" and "failed" not in self.tests.values()

    @property
    def title(self) -> str:
        return f"`{self.check.name}` ({shlex.join(self.check.command)})"

    def having(self, status: TestStatus) -> list[str]:
        return [name for name, each in self.tests.items() if each == status]

    def ending(self) -> str:
        return self.result.error or f"exit code {self.result.exit_code}"

    def tail(self) -> str:
        output = self.result.output.strip()[-_OUTPUT_SHOWN:]
        return f"\nIts output ends:\n{output}" if output else ""

    def evidence(self, purpose: Purpose, verdict: Verdict, **lists: list[str]) -> CheckEvidence:
        return CheckEvidence(
            name=self.check.name,
            command=self.check.command,
            guards=self.check.guards,
            purpose=purpose,
            status=self.result.status,
            verdict=verdict,
            attempt_id=self.attempt_id,
            exit_code=self.result.exit_code,
            duration_ms=self.duration_ms,
            error=self.result.error,
            output="" if verdict == "passed" else self.result.output,
            passed=None if self.result.tests is None else len(self.having("passed")),
            flaky=self.flaky,
        ).model_copy(update=lists)


async def run_check(bench: Bench, commit: str, check: Check, rerun: int = 0) -> Run:
    config = await bench.config(commit)
    setup = config.setup
    if needs_pytest(check.command) and not config.setup_declared:
        setup = setup.model_copy(update={"python": True})
    ran = await bench.run(commit, setup, check, rerun)
    if isinstance(ran.outcome, Checked):
        return Run(check, commit, ran.attempt_id, ran.duration_ms, ran.outcome)
    detail = ran.outcome.detail if isinstance(ran.outcome, SetupFailed) else ""
    result = Checked(status="unrunnable", error=SETUP_FAILED, output=detail)
    return Run(check, commit, ran.attempt_id, ran.duration_ms, result, setup_failed=True)


async def run_all(bench: Bench, commit: str, checks: Sequence[Check]) -> list[Run]:
    return await asyncio.gather(*(run_check(bench, commit, check) for check in checks))


async def give_second_chance(bench: Bench, first: Run, blamed: Collection[str]) -> Run:
    """Run a failed check once more. What passes in either run has passed, and is named as flaky."""
    # A timeout or a file that cannot load will do the same again.
    if first.result.status == "unrunnable" or (blamed and not any("::" in name for name in blamed)):
        return first
    second = await run_check(bench, first.commit, first.check, rerun=1)
    tests = first.tests | dict.fromkeys(second.having("passed"), "passed")
    if blamed:
        flaky = [name for name in blamed if tests.get(name) == "passed"]
    else:
        flaky = [first.check.name] if second.green else []
    if not flaky:
        return first

    cleared = "failed" not in tests.values()
    settled = second if cleared or second.result.status == "failed" else first
    status = settled.result.status
    if blamed and cleared and (others := second.having("failed")):
        # Each run failed tests that the other did not. Those that the first never ran stay failed.
        flaky += others
        unseen = without(others, tests)
        tests |= dict.fromkeys(unseen, "failed")
        status = status if unseen else "passed"
    result = settled.result.model_copy(update={"status": status, "tests": tests or first.result.tests})
    duration_ms = first.duration_ms + second.duration_ms
    return Run(first.check, first.commit, settled.attempt_id, duration_ms, result, flaky=flaky)


def without(names: Iterable[str], unwanted: Iterable[str]) -> list[str]:
    dropped = set(unwanted)
    return [name for name in names if name not in dropped]


def listing(names: Collection[str]) -> str:
    return some_of(sorted(names), _NAMES_SHOWN)
