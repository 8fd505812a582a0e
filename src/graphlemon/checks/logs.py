"""Per-test results from the output of runners that write no report: go, cargo and unittest."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from graphlemon.checks.manifests import json_table
from graphlemon.domain.outcomes import TestStatus

Result = tuple[str, TestStatus]

_LONGEST_LINE = 100_000
_COLOUR = re.compile(r"\x1b(\[[\d;]*m|\(B)")
_GO_STATUS: dict[str, TestStatus] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_GO_STARTED = re.compile(r"=== RUN +(\S+)$")
_GO_ENDED = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_GO_PACKAGE = re.compile(r"(ok|FAIL|\?) *\t(\S+)")
_CARGO_TARGET = re.compile(r" +Running (?:unittests )?(\S+) \(.*?([\w-]+?)(?:-[0-9a-f]{16})?\)$")
_CARGO_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
_UNITTEST_NAME = re.compile(r"(?:(FAIL|ERROR|UNEXPECTED SUCCESS): )?([\w.]+) \(([\w.]+)\)")


def lines_of(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace") as file:
        while line := file.readline(_LONGEST_LINE):
            yield _COLOUR.sub("", line.rstrip("\n"))


def go(lines: Iterable[str]) -> list[Result] | None:
    """`go test -v` prints each package's tests together, and then the package's name."""
    results: list[Result] | None = None
    tests: dict[str, TestStatus] = {}
    for line in lines:
        if line.startswith('{"'):  # The project asked for -json, which wraps the same lines.
            line = str(json_table(line).get("Output", "")).rstrip("\n")
        if started := _GO_STARTED.search(line):
            tests[started[1]] = "failed"  # Until it is seen to end.
        elif (ended := _GO_ENDED.search(line)) and ended[2] in tests:
            tests[ended[2]] = _GO_STATUS[ended[1]]
        elif package := _GO_PACKAGE.match(line):
            results = results or []
            results += [(f"{package[2]}::{name}", status) for name, status in tests.items()]
            if package[1] == "FAIL" and "failed" not in tests.values():
                results.append((package[2], "failed"))
            tests = {}
    return results


def cargo(lines: Iterable[str]) -> list[Result] | None:
    results: list[Result] | None = None
    target, pending = "", None
    for line in lines:
        if running := _CARGO_TARGET.match(line):
            # Crates of a workspace share file names, so the target's own name goes in too.
            results, target, pending = results or [], f"{running[1]}::{running[2]}", None
        elif documented := re.match(r" +Doc-tests (\S+)$", line):
            results, target, pending = results or [], f"doc::{documented[1]}", None
        elif results is not None:
            ending = line
            if test := _CARGO_TEST.match(line):
                name = re.sub(r" ?\(line \d+\)", "", test[1]).removesuffix(" -")
                pending, ending = f"{target}::{name}", test[2]
                results.append((pending, "failed"))
            # With --nocapture, what a test prints comes between its name and its result.
            if pending and (word := re.match(r"(ok|FAILED)$|ignored", ending)):
                if word[0] != "FAILED":
                    results[-1] = (pending, "passed" if word[0] == "ok" else "skipped")
                pending = None
    return results


def unittest(lines: Iterable[str]) -> list[Result]:
    tests: dict[str, TestStatus] = {}
    current, finished = None, False
    for line in lines:
        if named := _UNITTEST_NAME.match(line):
            problem, name, owner = named.groups()
            owner = owner.removesuffix(f".{name}")
            current = name if "._FailedTest" in owner else f"{owner}::{name}"
            tests[current] = "failed" if problem else "passed"
        if current and re.search(r"(^|\.\.\. )(skipped ['\"]|expected failure$)", line):
            tests[current] = "skipped"
        finished = finished or bool(re.match(r"Ran \d+ tests? in ", line))
    # Failures are listed only at the end, so a run that was cut short shows nothing.
    return list(tests.items()) if finished else []
