"""Which tests a list of test names and paths stands for."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from graphlemon.checks.manifests import text_of
from graphlemon.domain.paths import Owned
from graphlemon.engine.proof.files import files_under
from graphlemon.repo.repository import Repo

# These runners name a test by its package or module, so a file's tests are found by reading it.
_DEFINITIONS = {
    ".go": re.compile(r"^func ((?:Test|Example|Fuzz)\w*)\(", re.MULTILINE),
    ".rs": re.compile(r"#\[[\w:]*test\b[^{]*?\bfn (\w+)"),
}
_SOURCES = (".py", ".go", ".rs")


def file_of(test: str) -> str:
    return test.partition("::")[0]


def holders_of(test: str) -> Iterator[str]:
    """The names that it is within: its folders, file and class, the test that it is a case of, and itself."""
    yield from (test[: boundary.start()] for boundary in re.finditer(r"::|[\[/]", test))
    yield test


class Selection:
    """Each kind of entry is indexed, so a test is looked up at the same cost however many there are."""

    def __init__(self, entries: Sequence[str], defined: Mapping[str, Sequence[str]]) -> None:
        """`defined` gives the Go and Rust files, among the entries' own, that define each function."""
        self.entries = [entry.removeprefix("./") for entry in entries]
        self._defined = defined
        self._names = set(self.entries)
        self._files = Owned(entry for entry in self.entries if "::" not in entry)
        self._modules: dict[str, list[str]] = {}
        self._functions: dict[str, list[tuple[str, str]]] = {}
        for path, _, name in (entry.partition("::") for entry in self.entries):
            if name:
                self._functions.setdefault(name.rpartition("::")[2], []).append((path, name))
            elif path.endswith(".py"):
                self._modules.setdefault(posixpath.basename(path)[:-3], []).append(path)

    @classmethod
    async def of(cls, repo: Repo, commit: str, entries: Sequence[str]) -> "Selection":
        defined: dict[str, list[str]] = {}
        for path in await files_under(repo, commit, entries) if entries else ():
            if pattern := _DEFINITIONS.get(posixpath.splitext(path)[1]):
                for name in pattern.findall(text_of(await repo.read(commit, path))):
                    defined.setdefault(name, []).append(path)
        return cls(entries, defined)

    def __contains__(self, test: str) -> bool:
        return bool(self.entries) and (
            file_of(test) in self._files
            or self._is_named(test)
            or any(_could_hold(path, test) for path in self._likely_files(test))
        )

    def among(self, tests: Iterable[str]) -> list[str]:
        return [test for test in tests if test in self]

    def _is_named(self, test: str) -> bool:
        parts = test.split("::")
        if any(not self._names.isdisjoint(holders_of("::".join(parts[at:]))) for at in range(len(parts))):
            return True
        # People write `file::function` whatever the runner calls the file, and whatever class is between.
        return any(
            "::" not in name if path == parts[0] else path.endswith(_SOURCES) and _could_hold(path, test)
            for function in holders_of(parts[-1])
            for path, name in self._functions.get(function, ())
        )

    def _likely_files(self, test: str) -> list[str]:
        """For runners that do not name a test by its file: unittest, go and cargo."""
        owner, _, name = test.partition("::")
        module = owner.rpartition(".")[0].rpartition(".")[2]
        function = name.rpartition("::")[2].partition("/")[0]
        return [*self._modules.get(module, ()), *self._defined.get(function, ())]


def _could_hold(path: str, test: str) -> bool:
    owner = file_of(test)
    stem, suffix = posixpath.splitext(path)
    if suffix == ".go":
        folder = posixpath.dirname(path)
        return not owner.endswith((".py", ".rs")) and (not folder or owner.endswith(f"/{folder}"))
    if suffix == ".rs":
        module = posixpath.basename(stem.removesuffix("/mod"))
        return path.endswith(owner) or (owner.endswith(".rs") and f"::{module}::" in test)
    module = owner.rpartition(".")[0].replace(".", "/")  # unittest: package.module.Class
    return not owner.endswith(".py") and bool(module) and f"/{stem}".endswith(f"/{module}")
