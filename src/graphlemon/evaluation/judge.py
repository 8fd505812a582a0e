"""The hidden tests: first whether they can tell a solution from none, then whether a tree is one."""

from dataclasses import dataclass, replace

from graphlemon.checks import logs
from graphlemon.domain.outcomes import TestStatus
from graphlemon.domain.project import Check
from graphlemon.engine import checking
from graphlemon.engine.hub import Hub
from graphlemon.engine.owner import Owner
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.rehearsal import absent_program
from graphlemon.engine.proof.runs import Run, listing, run_check
from graphlemon.evaluation.commands import checks_for
from graphlemon.evaluation.copies import Copies
from graphlemon.evaluation.instances import Instance
from graphlemon.evaluation.names import Reported, docstrings
from graphlemon.evaluation.results import Excluded
from graphlemon.repo.git import GitError


@dataclass(frozen=True)
class Marks:
    failing: list[str]
    detail: str = ""


@dataclass(frozen=True)
class Judge:
    hub: Hub
    bench: Bench
    tests_commit: str  # The base, with the test patch.
    files: list[str]  # Those that the test patch changes.
    checks: list[Check]
    required: list[str]
    by_exit_status: bool = False

    @classmethod
    async def of(cls, hub: Hub, instance: Instance, copies: Copies) -> "Judge":
        """Raises Excluded unless the tests run here, fail on the base, and pass with the reference patch."""
        owner = Owner(key=f"judge:{instance.key}", task_id=f"judge:{instance.key}")
        checking.forget_failures(hub, owner.key)
        bench = checking.bench(hub, owner, copies.judge, copies.base)
        commit = await _patched(copies, instance.test_patch, "test_patch")
        files = await copies.judge.changed(copies.base, commit)
        own = (await bench.config(commit)).checks
        checks = checks_for(instance, own, await copies.judge.files(commit), files)
        judge = await cls(hub, bench, commit, files, checks, required=[])._calibrated(instance)
        if instance.reference:
            marks = await judge.mark(await _patched(copies, instance.reference, "patch"))
            if marks.failing:
                raise Excluded("environment", f"Its reference patch does not pass here. {marks.detail}")
        return judge

    async def mark(self, commit: str) -> Marks:
        """A test that is skipped, or does not run, has not passed. One that fails has a second try."""
        tree = await self.bench.repo.overlay(commit, self.tests_commit, self.files, "Add the hidden tests")
        failing = self.required
        for rerun in range(2):
            runs, reported = await self._run(tree, rerun)
            if self.by_exit_status:
                failing = [] if all(run.green for run in runs) else failing
            else:
                failing = [name for name in failing if reported.status(name) != "passed"]
            if not failing:
                return Marks([])
            if unrunnable := next((run for run in runs if run.result.status == "unrunnable"), None):
                return Marks(failing, f"The hidden tests could not run: {unrunnable.ending()}.")
        if self.by_exit_status:
            return Marks(failing, f"Its test_cmd fails, with {runs[0].ending()}.")
        return Marks(failing, f"These do not pass: {listing(failing)}.")

    async def _calibrated(self, instance: Instance) -> "Judge":
        """With `required` set from a run on the base: FAIL_TO_PASS, and what passes of PASS_TO_PASS."""
        runs, reported = await self._run(self.tests_commit)
        wanted = instance.fail_to_pass
        for run in runs:
            if run.setup_failed:
                raise Excluded("environment", f"Its setup fails on the base.{run.tail()}")
            if not reported.tests and (program := absent_program(run)):
                raise Excluded("environment", f"Its tests need `{program}`, which is not on PATH.")
            if run.result.timed_out:
                advice = "Raise check_timeout_seconds, or give the task a narrower test_cmd."
                raise Excluded("environment", f"Its tests {run.ending()} on the base. {advice}")
        if instance.test_cmd and runs[0].result.tests is None and not reported.tests:
            if runs[0].green:
                raise Excluded("invalid", "Its test_cmd already passes on the base.")
            return replace(self, required=instance.tests, by_exit_status=True)

        if passing := [name for name in wanted if reported.status(name) == "passed"]:
            raise Excluded("invalid", f"These already pass on the base: {listing(passing)}.")
        tail = next((run.tail() for run in runs if not run.green), "")
        kept = [name for name in instance.pass_to_pass if reported.status(name) == "passed"]
        if not instance.reference:
            # With no reference patch to show that they can pass, they must at least be seen to fail.
            unseen = [
                name
                for name in wanted
                if reported.status(name) != "failed" and not reported.could_not_load(name)
            ]
            if unseen:
                advice = "Correct the names, or give the task a test_cmd that runs them."
                raise Excluded(
                    "environment", f"These did not run on the base: {listing(unseen)}. {advice}{tail}"
                )
            if instance.pass_to_pass and not kept:
                raise Excluded("environment", f"No test of PASS_TO_PASS passes on the base.{tail}")
        return replace(self, required=list(dict.fromkeys([*wanted, *kept])))

    async def _run(self, commit: str, rerun: int = 0) -> tuple[list[Run], Reported]:
        runs = [await run_check(self.bench, commit, check, rerun) for check in self.checks]
        tests: dict[str, TestStatus] = {}
        described: list[tuple[str, str]] = []
        for run in runs:
            tests |= run.tests
            if run.result.tests is None and (log := self.hub.home.log_of(run.attempt_id)).is_file():
                tests |= dict(logs.unittest(logs.lines_of(log)))  # A runner of its own, such as Django's.
                described += docstrings(logs.lines_of(log))
        return runs, Reported(tests, self.files, described)


async def _patched(copies: Copies, patch: str, field: str) -> str:
    try:
        return await copies.patched(copies.base, patch)
    except GitError as error:
        raise Excluded("invalid", f"Its {field} does not apply to the base: {error.stderr}") from None
