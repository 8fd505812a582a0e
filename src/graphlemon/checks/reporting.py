"""Adding per-test reporting to a check, and reading what it reported.

A test's id is `<file or package>::<name>`. A file or package that fails to load is a failed id with no name.
Reporting travels in the environment, so it reaches a runner through any wrapper or script.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from graphlemon.checks import logs
from graphlemon.checks.commands import needs_pytest, programs
from graphlemon.checks.logs import Result
from graphlemon.checks.manifests import json_table, read_text, table
from graphlemon.domain.outcomes import TestStatus
from graphlemon.domain.project import Check

REPORTS_VARIABLE = "GRAPHLEMON_REPORTS"
_REPORTERS = Path(__file__).parent / "reporters"
_UNITTEST, _DJANGO = ["-m", "unittest"], ["manage.py", "test"]
_WORST_LAST: tuple[TestStatus, ...] = ("skipped", "passed", "failed")


@dataclass(frozen=True)
class Instrumented:
    argv: list[str]
    env: dict[str, str]


def instrument(check: Check, worktree: Path, scratch: Path) -> Instrumented:
    folder = scratch / "reports"
    _prepare(folder, worktree)
    node_options = [f"--require={_quoted(folder / 'node_hook.cjs')}"]
    scripts = " ".join(map(str, table(json_table(read_text(worktree / "package.json")), "scripts").values()))
    text = f"{' '.join(check.command)} {scripts}"
    # Node wants a destination for each reporter, so ours cannot join one that the project chose.
    if re.search(r"\b(node|tsx)\b[^&|;]* --test(\s|$)", text) and "--test-reporter" not in text:
        for reporter in ("spec", _quoted(folder / "node_reporter.cjs")):
            node_options += [f"--test-reporter={reporter}", "--test-reporter-destination=stdout"]
    env = {REPORTS_VARIABLE: str(folder), "PYTHONPATH": str(folder), "NODE_OPTIONS": " ".join(node_options)}
    if Path(check.command[0]).name.startswith("python") and "-m" not in check.command[1:3]:
        (folder / "guard").mkdir()
        shutil.copyfile(_REPORTERS / "exit_guard.py", folder / "guard" / "sitecustomize.py")
        env["PYTHONPATH"] += f"{os.pathsep}{folder / 'guard'}"
    if _may_run("go", "go.mod", check, worktree):
        env["GOFLAGS"] = f"{os.environ.get('GOFLAGS', '')} -v".strip()
    return Instrumented(_verbose(check.command), env)


def read_tests(check: Check, worktree: Path, scratch: Path, log: Path) -> dict[str, TestStatus] | None:
    """Each test's status; empty if a runner started and ran none; None if no runner reported."""
    folder, root = scratch / "reports", worktree.resolve()
    reports = [list(_lines(path)) for path in sorted(folder.glob("*.jsonl")) if path.is_file()]
    reports += [list(_jest(path, root)) for path in sorted(folder.glob("*.json"))]
    parsers = [
        (logs.go, _may_run("go", "go.mod", check, worktree)),
        (logs.cargo, _may_run("cargo", "Cargo.toml", check, worktree)),
        (logs.unittest, _runs_unittest(check.command)),
    ]
    for parser, applies in parsers:
        if applies and log.is_file() and (results := parser(logs.lines_of(log))) is not None:
            reports.append(results)
    if not reports:
        return None
    tests: dict[str, TestStatus] = {}
    real, given = str(root), str(worktree)
    for name, status in (result for report in reports for result in report):
        name = name.replace(real, ".").replace(given, ".").encode(errors="backslashreplace").decode()
        tests[name] = max(status, tests[name], key=_WORST_LAST.index) if name in tests else status
    return tests


def _prepare(folder: Path, worktree: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    # As an installed plugin rather than a named one, it is merely absent where a command resets the path.
    distribution = folder / "graphlemon_pytest-1.dist-info"
    distribution.mkdir(parents=True)
    (distribution / "METADATA").write_text("Metadata-Version: 2.1\nName: graphlemon-pytest\nVersion: 1\n")
    (distribution / "entry_points.txt").write_text("[pytest11]\ngraphlemon = graphlemon_pytest\n")
    for name in ("graphlemon_pytest.py", "node_hook.cjs", "node_reporter.cjs"):
        shutil.copyfile(_REPORTERS / name, folder / name)
    (folder / "worktree").write_bytes(os.fsencode(worktree.resolve()))


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def _may_run(program: str, manifest: str, check: Check, worktree: Path) -> bool:
    wrapped = (worktree / manifest).is_file() and not needs_pytest(check.command)
    return wrapped or program in programs(check.command)


def _runs_unittest(command: list[str]) -> bool:
    return command[1:3] in (_UNITTEST, _DJANGO)


def _verbose(command: list[str]) -> list[str]:
    """Have the runners whose output we read name every test, and go on after a failure."""
    if command[1:3] == _DJANGO:
        return [*(word for word in command if word != "--failfast"), "--verbosity=2"]
    if command[1:3] == _UNITTEST:
        at = 4 if command[3:4] == ["discover"] else 3
        rest = [word for word in command[at:] if word not in ("-q", "--quiet", "-f", "--failfast")]
        return [*command[:at], "-v", *rest]
    if Path(command[0]).name == "cargo" and "test" in command[1:3]:
        loud = [word for word in command if word not in ("-q", "--quiet", "--no-fail-fast")]
        at = loud.index("test") + 1
        return [*loud[:at], "--no-fail-fast", *loud[at:]]
    return command


def _lines(path: Path) -> Iterator[Result]:
    """Our own reporters' format. Within one run, the last word on a test stands."""
    latest: dict[str, TestStatus] = {}
    for line in logs.lines_of(path):
        entry = json_table(line)
        if isinstance(entry.get("id"), str) and entry.get("status") in _WORST_LAST:
            latest[entry["id"]] = entry["status"]
    yield from latest.items()


def _jest(path: Path, root: Path) -> Iterator[Result]:
    """Jest's JSON report, which Vitest also writes."""
    for suite in _tables(json_table(read_text(path)).get("testResults")):
        file = os.path.relpath(Path(str(suite.get("name"))).resolve(), root)
        cases = _tables(suite.get("assertionResults"))
        for case in cases:
            status: TestStatus = next((s for s in _WORST_LAST if s == case.get("status")), "skipped")
            yield f"{file}::{str(case.get('fullName')).strip()}", status
        if suite.get("status") == "failed" and not any(case.get("status") == "failed" for case in cases):
            yield file, "failed"


def _tables(value: object) -> list[dict[str, object]]:
    return [table(item) for item in value] if isinstance(value, list) else []
