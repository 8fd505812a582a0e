"""Owned paths. One rule serves matching and overlap: a path owns itself and all below it, by whole
segments, and globs are git's."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain, takewhile

Segments = tuple[str, ...]

# A manifest's owner owns its lock file.
_MANIFESTS_OF_LOCK = {
    "package-lock.json": ("package.json",),
    "npm-shrinkwrap.json": ("package.json",),
    "pnpm-lock.yaml": ("package.json",),
    "yarn.lock": ("package.json",),
    "bun.lock": ("package.json",),
    "bun.lockb": ("package.json",),
    "Cargo.lock": ("Cargo.toml",),
    "go.sum": ("go.mod",),
    "uv.lock": ("pyproject.toml",),
    "poetry.lock": ("pyproject.toml",),
    "pdm.lock": ("pyproject.toml",),
    "Pipfile.lock": ("Pipfile",),
    "Gemfile.lock": ("Gemfile",),
    "composer.lock": ("composer.json",),
}
LOCK_FILES = frozenset(_MANIFESTS_OF_LOCK)


def is_inside(path: str) -> bool:
    """Whether `path` names something in a repository's tree."""
    parts = _segments(path)
    return bool(path.strip()) and "\0" not in path and path[0] != "/" and not {"..", ".git"} & set(parts)


def is_lock_file(path: str) -> bool:
    return posixpath.basename(path) in LOCK_FILES


class Owned:
    """Entries, indexed by the segments before their first glob, so that a look-up costs only its depth."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._by_stem: dict[Segments, list[str]] = {}
        for entry in entries:
            self._by_stem.setdefault(stem(entry), []).append(entry)

    def __contains__(self, path: str) -> bool:
        return next(self.entries_for(path), None) is not None

    def entries_for(self, path: str) -> Iterator[str]:
        parts = tuple(path.split("/"))
        return (entry for entry in self._along(parts) if _covers(_segments(entry), parts))

    def among(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path in self]

    def without(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path not in self]

    def meeting(self, entry: str) -> Iterator[str]:
        """Those that could own a file that `entry` owns, and whose stem is no longer than its own."""
        return (each for each in self._along(stem(entry)) if _meet(_segments(each), _segments(entry)))

    def _along(self, parts: Segments) -> Iterator[str]:
        for depth in range(len(parts) + 1 if self._by_stem else 0):
            yield from self._by_stem.get(parts[:depth], ())


def strays(owned: Iterable[str], changed: Iterable[str]) -> list[str]:
    """The changed paths that `owned` does not cover."""
    entries = Owned(owned)

    def has_owned_manifest(path: str) -> bool:
        folder, name = posixpath.split(path)
        return any(posixpath.join(folder, each) in entries for each in _MANIFESTS_OF_LOCK.get(name, ()))

    return [path for path in entries.without(changed) if not has_owned_manifest(path)]


def covered(owned: Iterable[str], changed: Collection[str]) -> list[str]:
    """The changed paths that are not strays."""
    outside = set(strays(owned, changed))
    return [path for path in changed if path not in outside]


def overlap(ours: Collection[str], theirs: Collection[str]) -> tuple[str, str] | None:
    """One of our entries and one of theirs that could both own one file."""
    our_index, their_index = Owned(ours), Owned(theirs)
    above = ((a, b) for b in theirs for a in our_index.meeting(b))
    below = ((a, b) for a in ours for b in their_index.meeting(a))
    return next(chain(above, below), None)


@lru_cache(maxsize=16384)
def stem(entry: str) -> Segments:
    """The segments before its first glob. All that it owns is at or below them."""
    return tuple(takewhile(_is_plain, _segments(entry)))


@lru_cache(maxsize=16384)
def _segments(entry: str) -> Segments:
    return tuple(part for part in posixpath.normpath(entry).split("/") if part not in ("", "."))


def _is_plain(segment: str) -> bool:
    return set(segment).isdisjoint("*?[")


def _matches(pattern: str, name: str) -> bool:
    # Like git, try the text itself first: `[id].tsx` is a real file name.
    return pattern == name or fnmatchcase(name, pattern.replace("[^", "[!"))


def _covers(entry: Segments, path: Segments) -> bool:
    reached = {0}
    for part in entry:
        if part == "**":
            reached = set(range(min(reached), len(path) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(path) and _matches(part, path[at])}
        if not reached:
            return False
    return True


def _meet(a: Segments, b: Segments) -> bool:
    for ours, theirs in zip(a, b, strict=False):
        # `**` reaches below whatever the other entry names, and that entry owns all below it.
        if "**" in (ours, theirs):
            return True
        if not _names_meet(ours, theirs):
            return False
    return True


def _names_meet(a: str, b: str) -> bool:
    """Whether one name could match both segments."""
    if _matches(a, b) or _matches(b, a):
        return True
    ours, theirs = _atoms(a), _atoms(b)
    seen, todo = set(), [(0, 0)]
    while todo:
        i, j = state = todo.pop()
        if state in seen:
            continue
        seen.add(state)
        x, y = ours[i : i + 1], theirs[j : j + 1]
        if not x and not y:
            return True
        if "*" in x + y:
            todo += [(i + len(x), j), (i, j + len(y))]
        elif x and y and _atoms_meet(x[0], y[0]):
            todo.append((i + 1, j + 1))
    return False


def _atoms(segment: str) -> list[str]:
    """A segment as single characters, `*`, `?` and whole `[...]` classes."""
    atoms, at = [], 0
    while at < len(segment):
        first = at + (3 if segment[at + 1 : at + 2] in ("!", "^") else 2)
        end = max(segment.find("]", first) if segment[at] == "[" else at, at) + 1
        atoms.append(segment[at:end])
        at = end
    return atoms


def _atoms_meet(a: str, b: str) -> bool:
    # Two sets of ranges that share a character share one at, or next to, an end of a range.
    near = {chr(min(max(ord(char) + step, 1), 0x10FFFF)) for char in a + b for step in (-1, 0, 1)}
    return any(_matches(a, char) and _matches(b, char) for char in near)
