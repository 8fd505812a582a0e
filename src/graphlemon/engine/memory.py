"""Each role's short memory of a project: a Markdown list in the home, which a person may edit."""

from pathlib import Path
from urllib.parse import quote

from graphlemon.domain.roles import Role
from graphlemon.engine.library_files import put_file
from graphlemon.home import Home

# Every prompt pays for the memory, so the oldest notes make way.
NOTE_CHARACTERS = 300
MEMORY_CHARACTERS = 2000


def recall(home: Home, project_id: str, role: Role) -> str:
    return _listed(_newest(_read(_file(home, project_id, role))))


def remember(home: Home, project_id: str, role: Role, notes: str | list[str]) -> None:
    if fresh := _notes(notes.splitlines() if isinstance(notes, str) else notes):
        file = _file(home, project_id, role)
        put_file(file, _listed(_newest(_read(file) + fresh)).encode(errors="replace") + b"\n")


def _file(home: Home, project_id: str, role: Role) -> Path:
    return home.memory / f"{quote(project_id, safe='')}.{role}.md"


def _read(file: Path) -> list[str]:
    return _notes(file.read_text("utf-8-sig", "replace").splitlines()) if file.exists() else []


def _notes(lines: list[str]) -> list[str]:
    notes = (" ".join(line.split()).removeprefix("- ")[:NOTE_CHARACTERS] for line in lines)
    return [note for note in notes if note]


def _newest(notes: list[str]) -> list[str]:
    """The last notes that fit, each once. A note that is said again counts as new."""
    kept: dict[str, str] = {}
    room = MEMORY_CHARACTERS
    for note in reversed(notes):
        key = note.casefold().rstrip(".")
        if key not in kept:
            room -= len(f"- {note}\n")
            if room < 0:
                break
            kept[key] = note
    return list(reversed(kept.values()))


def _listed(notes: list[str]) -> str:
    return "\n".join(f"- {note}" for note in notes)
