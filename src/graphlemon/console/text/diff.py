"""A git diff as numbered, highlighted lines, with findings placed at the lines that they name."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from markupsafe import Markup

from graphlemon.console.text.code import highlight_lines, lexer_for
from graphlemon.console.words import clip
from graphlemon.domain.errors import Gone
from graphlemon.repo.git import GitError
from graphlemon.repo.repository import Repo
from graphlemon.store.tables.lanes import Finding

# What one page holds. A file that does not fit is listed, and opens on a page of its own.
PAGE_LINES = 1_500
PAGE_FILES = 40
LISTED_FILES = 300
FILE_LINES = 5_000
READ_LINES = 200_000  # A file that changed more than this is not even read.
LINE_CHARS = 1_000
_KEPT = 6

_HUNK = re.compile(r"^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@.*\n", re.MULTILINE)
_KINDS = {"+": "add", "-": "del", " ": "same"}


class Line(NamedTuple):
    kind: str  # add, del, same or hunk
    base: int | None
    head: int | None
    html: str


@dataclass
class File:
    path: str
    added: int
    removed: int
    lines: list[Line] = field(default_factory=list)
    note: str = ""  # Why there are no lines, or fewer than it has.
    read: bool = False


@dataclass(frozen=True)
class Diff:
    base: str
    commit: str
    files: list[File]
    total: int
    added: int
    removed: int


_recent: dict[tuple[str, str, str, str], Diff] = {}


async def between(folder: str, base: str, commit: str, only: str = "") -> Diff:
    """Commits never change, and a live page asks again and again, so the last few are kept."""
    key = (folder, base, commit, only)
    if key not in _recent:
        try:
            diff = await _load(await Repo.open(Path(folder)), base, commit, only)
        except GitError as error:
            raise Gone(f"Git can no longer show this change: {error}") from None
        if len(_recent) >= _KEPT:
            del _recent[next(iter(_recent))]
        _recent[key] = diff
    return _recent[key]


async def _load(repo: Repo, base: str, commit: str, only: str) -> Diff:
    stats = await repo.diffstat(base, commit)
    files = [File(each.path, each.added, each.removed) for each in stats if only in ("", each.path)]
    files, chosen, room = files[:LISTED_FILES], list[File](), READ_LINES if only else PAGE_LINES
    for file in files:
        if file.added + file.removed <= room and len(chosen) < PAGE_FILES:
            room -= file.added + file.removed
            chosen.append(file)
    text = await repo.diff(base, commit, [file.path for file in chosen])
    await asyncio.to_thread(_fill, chosen, text)
    added, removed = sum(each.added for each in stats), sum(each.removed for each in stats)
    return Diff(base, commit, files, len(stats), added, removed)


def of_text(text: str) -> list[tuple[str, list[Line]]] | None:
    """Each file of a stored diff. None if that is too much for a page."""
    if text.count("\n") > PAGE_LINES:
        return None
    paths = ((patch.partition("\n")[0].rpartition(" b/")[2], patch) for patch in _patches(text))
    return [(path, parse(patch, path)) for path, patch in paths]


def _patches(text: str) -> Iterator[str]:
    """One for each file. A file that became a link has two sections, with the same header."""
    sections = re.split(r"^(?=diff --git )", text, flags=re.MULTILINE)[1:]
    return ("".join(group) for _, group in groupby(sections, lambda each: each[: each.find("\n")]))


def _fill(files: list[File], text: str) -> None:
    # Git lists them in the same order both times.
    for file, patch in zip(files, _patches(text), strict=False):
        file.read = True
        file.lines = parse(patch, file.path)
        if len(file.lines) >= FILE_LINES:
            file.note = f"Only the first {FILE_LINES:,} lines are shown."
        elif not file.lines:
            file.note = "A binary file." if "\nBinary files " in patch else "No line changed."


def parse(patch: str, path: str) -> list[Line]:
    """The first `FILE_LINES` lines of one file's patch."""
    lexer = lexer_for(PurePosixPath(path).name)
    hunks = list(_HUNK.finditer(patch))
    lines: list[Line] = []
    for hunk, following in zip(hunks, [*hunks[1:], None], strict=False):
        if (room := FILE_LINES - len(lines)) <= 0:
            break
        body = patch[hunk.end() : following.start() if following else None].partition("\ndiff --git ")[0]
        rows = [clip(row.removesuffix("\r"), LINE_CHARS) for row in body.split("\n", room)[:room]]
        rows = [row for row in rows if row[:1] in _KINDS]
        old = iter(highlight_lines([row[1:] for row in rows if row[0] != "+"], lexer))
        new = iter(highlight_lines([row[1:] for row in rows if row[0] != "-"], lexer))
        base, head = int(hunk[1]), int(hunk[2])
        lines.append(Line("hunk", None, None, Markup.escape(clip(hunk[0].rstrip(), 200))))
        for row in rows:
            in_base, in_head = row[0] != "+", row[0] != "-"
            before, after = next(old) if in_base else "", next(new) if in_head else ""
            lines.append(
                Line(_KINDS[row[0]], base if in_base else None, head if in_head else None, after or before)
            )
            base, head = base + in_base, head + in_head
    return lines


@dataclass(frozen=True)
class Notes:
    below: dict[tuple[str, int], list[Finding]]  # By path and row.
    marked: set[tuple[str, int]]
    elsewhere: list[Finding]


def place(findings: Sequence[Finding], files: Sequence[File]) -> Notes:
    """Each finding goes under the last line of the first of its locations that the page shows."""
    lines = {file.path: file.lines for file in files}
    notes = Notes(defaultdict(list), set(), [])
    for finding in findings:
        spans = [
            [
                (where["path"], row)
                for row, line in enumerate(lines.get(where["path"], ()))
                if where["start_line"] <= (getattr(line, where["side"]) or 0) <= where["end_line"]
            ]
            for where in finding.locations
        ]
        notes.marked.update(*spans)
        first = next(filter(None, spans), None)
        (notes.below[first[-1]] if first else notes.elsewhere).append(finding)
    return notes
