"""An acceptance check proves something only if it fails before the work is done, and for the right reason."""

import ast
import json
import posixpath
import re

from graphlemon.checks.commands import script_of
from graphlemon.domain.evidence import CheckEvidence
from graphlemon.domain.plans import Acceptance
from graphlemon.domain.values import Value
from graphlemon.engine.proof.bench import Bench
from graphlemon.engine.proof.files import files_under
from graphlemon.engine.proof.rehearsal import absent_program
from graphlemon.engine.proof.runs import Run, listing, run_all
from graphlemon.engine.proof.selection import Selection

NO_RED_CHECK = "No acceptance check had to fail first, which is right only if the goal changes no behaviour."

_NOTHING_TO_RUN = re.compile(
    r"Missing script: |npm (ERR!|error) (code )?ENOENT|No rule to make target [`'][^']*'\.  Stop"
    r"|no test target named|^Could not find '|no Go files in|directory not found|matched no packages"
    r"|Start directory is not importable|^ERROR: file or directory not found",
    re.MULTILINE,
)
# How each toolchain reports a syntax error in the file FILE. Python's are found by parsing.
_SYNTAX_ERRORS = (
    r"SyntaxError: \S*FILE: ",  # Babel, for Jest
    r"FILE:\d+\n.*\n.*\n+.*SyntaxError: (?!The requested module|Named export)",  # Node
    r"FILE:\d+:\d+: (ERROR: |expected |syntax error|missing ',')",  # esbuild, Go
    # Vite, then Rust
    r"FILE \[.*\n.*(Parse failure|Parse failed|invalid JS syntax|Expression expected|Unexpected token)",
    r"error: (expected |unexpected |mismatched closing|this file contains an unclosed).*\n *--> \S*FILE",
    r"FILE: (line )?\d+: [Ss]yntax error",  # shells
)


class RedFirst(Value):
    problems: list[str] = []
    checks: list[CheckEvidence] = []
    remarks: list[str] = []


async def red_first(bench: Bench, commit: str, acceptance: Acceptance) -> RedFirst:
    """`commit` is the base with the acceptance files."""
    remarks = [NO_RED_CHECK] if all(check.guards for check in acceptance.checks) else []
    if not acceptance.checks:
        return RedFirst(remarks=remarks)
    runs = await run_all(bench, commit, acceptance.checks)
    own = await Selection.of(bench.repo, commit, acceptance.paths)
    problems = []
    for run in runs:
        check = f"The acceptance check {run.title}"
        if run.setup_failed and await bench.base_setup_fails():
            remarks.append(f"{check} could not be tried on the base, where setup already fails.")
        elif cause := await _why_it_cannot_start(bench, run, acceptance):
            problems.append(f"{check} cannot start, so it is not red: {cause}.{run.tail()}")
        elif run.check.guards:
            if not run.green:
                remarks.append(f"{check} is a guard, yet it fails on the base.")
        elif cause := _why_it_is_not_red(run, own):
            problems.append(
                f"{check} {cause}, so it cannot show that the goal was met. Make it fail until the work is "
                "done, or mark it `guards: true` if it only protects behaviour that must not change."
            )
    checks = [
        run.evidence(
            "acceptance",
            "passed" if run.green else "failed",
            failed=run.having("failed"),
            skipped=run.having("skipped"),
        )
        for run in runs
    ]
    return RedFirst(problems=problems, checks=checks, remarks=remarks)


def _why_it_is_not_red(run: Run, own: Selection) -> str | None:
    failed = run.having("failed")
    if run.green:
        skipped = run.tests and not run.having("passed")
        return "skips all its tests on the base" if skipped else "already passes on the base"
    if run.tests and not failed:
        return f"is red on the base ({run.ending()}) though none of its tests fail"
    if own.among(run.tests) and not own.among(failed) and all("::" in name for name in failed):
        return f"fails on the base only in tests outside the acceptance files ({listing(failed)})"
    return None


async def _why_it_cannot_start(bench: Bench, run: Run, acceptance: Acceptance) -> str | None:
    result = run.result
    if run.setup_failed:
        return "setup fails once the acceptance files are added"
    if result.timed_out:
        return f"it {run.ending()}; give the test a time limit of its own, so that it fails"
    program = run.check.command[0]
    if (
        result.status == "unrunnable"
        and " " in program
        and await bench.repo.read(run.commit, program) is None
    ):
        return f"a command runs without a shell, so give each argument apart: {json.dumps(program.split())}"
    if tool := absent_program(run):
        return f"`{tool}` is not installed; use a program that the project already has"
    if result.tests == {}:
        return "it ran no tests; check the paths and the tests' names, and list the files in acceptance.paths"
    if run.green:
        return None
    # A program that started exists, even if it was setup that put it there.
    started = result.status != "unrunnable" and script_of([program])
    script = None if run.tests or started else script_of(run.check.command)
    if script and await bench.repo.read(run.commit, script) is None:
        return f"{script} does not exist; run an acceptance file, and list it in acceptance.paths"
    if result.status == "unrunnable":
        return run.ending()
    if all("::" in name for name in run.having("failed")) and run.tests:
        return None  # Everything loaded, and tests ran.
    for path in await files_under(bench.repo, run.commit, acceptance.paths):
        if await _has_syntax_error(bench, run, path):
            return f"{path} has a syntax error"
    if not run.tests and _NOTHING_TO_RUN.search(result.output):
        return "the script, target or file that it names does not exist"
    return None


async def _has_syntax_error(bench: Bench, run: Run, path: str) -> bool:
    output = run.result.output
    if not path.endswith(".py"):
        name = posixpath.basename(path)
        patterns = (pattern.replace("FILE", re.escape(name)) for pattern in _SYNTAX_ERRORS)
        return name in output and any(re.search(pattern, output) for pattern in patterns)
    # The project's interpreter may be newer than ours, so it has to have complained as well.
    if not re.search(r"(Syntax|Indentation|Tab)Error", output):
        return False
    try:
        ast.parse(await bench.repo.read(run.commit, path) or b"")
    except (SyntaxError, ValueError):
        return True
    return False
