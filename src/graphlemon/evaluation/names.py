"""Finding a task's test names among the ids that a check reported.

Published tasks name a test as its runner's log did, so the same test has several spellings.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise

from graphlemon.domain.outcomes import TestStatus
from graphlemon.engine.proof.selection import file_of

_UNITTEST_NAME = re.compile(r"(\w+) \(([\w.]+)\)")
_PATH_CASE = re.compile(r"\[/(?!/).*(/[^/]*\])$")
_WORST_FIRST: tuple[TestStatus, ...] = ("failed", "passed", "skipped")


def unittest_id(name: str) -> str | None:
    """`module.Class.test_x`, if the name is `test_x (module.Class)` or, from Python 3.11, holds it whole."""
    # A test that prints no result leaves its own name at the start of the next one's line.
    parts = _UNITTEST_NAME.fullmatch(name.rpartition(" ... ")[2])
    return f"{parts[2].removesuffix(f'.{parts[1]}')}.{parts[1]}" if parts else None


def docstrings(log: Iterable[str]) -> Iterator[tuple[str, str]]:
    """(first line of the docstring, test). unittest prints the result on that line, so it became a name."""
    for line, following in pairwise(log):
        if _UNITTEST_NAME.fullmatch(line) and " ... " in following:
            yield following.rpartition(" ... ")[0].strip(), "::".join(str(unittest_id(line)).rsplit(".", 1))


class Reported:
    def __init__(
        self,
        tests: Mapping[str, TestStatus],
        hidden_files: Collection[str],
        described: Iterable[tuple[str, str]] = (),
    ) -> None:
        self.tests = tests
        self._hidden_files = set(hidden_files)
        self._by_spelling: defaultdict[str, list[str]] = defaultdict(list)
        for test in tests:
            for spelling in set(_spellings(test)):
                self._by_spelling[spelling].append(test)
        for docstring, test in described:
            if test in tests:
                self._by_spelling[docstring].append(test)

    def ids(self, name: str) -> list[str]:
        if name in self.tests:
            return [name]
        found = self._by_spelling.get(unittest_id(name) or name, [])
        # A bare name may also be that of an unrelated test, or of one that an agent wrote.
        return [test for test in found if file_of(test) in self._hidden_files] or found

    def status(self, name: str) -> TestStatus | None:
        """None if no such test ran."""
        statuses = {self.tests[test] for test in self.ids(name)}
        return next((status for status in _WORST_FIRST if status in statuses), None)

    def could_not_load(self, name: str) -> bool:
        """Whether a file or a package that may hold this test failed to load or to compile."""
        broken = [test for test, status in self.tests.items() if "::" not in test and status == "failed"]
        if file_of(name).endswith(".py"):
            return any(test == file_of(name) or test.endswith("conftest.py") for test in broken)
        return bool(broken)


def _spellings(test: str) -> Iterator[str]:
    parts = test.split("::")
    for at in range(len(parts)):
        tail = "::".join(parts[at:])
        yield tail
        if "[" in tail:
            yield tail.partition("[")[0]
            yield tail.split()[0]  # SWE-bench cuts a pytest id at its first space.
            yield _PATH_CASE.sub(r"[\1", tail)  # It keeps only the last part of a case that is a full path.
    dotted = ".".join([parts[0].removesuffix(".py").replace("/", "."), *parts[1:]]).split(".")
    for at in range(len(dotted) - 1):
        yield ".".join(dotted[at:])
