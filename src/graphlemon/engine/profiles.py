"""The roles' profiles and the org graph, and the import of a profile that was made for another tool."""

import asyncio
import os
from pathlib import Path

from graphlemon.domain.errors import Refusal
from graphlemon.domain.ids import is_slug
from graphlemon.domain.roles import ROLES, Role
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.library import persona_files, skill_file
from graphlemon.engine.library_files import broken, parse_skill, put_file, read_text, with_front_matter
from graphlemon.engine.library_index import GRAPH_ID, editing, graph_columns, reindex
from graphlemon.store.tables.base import as_dict
from graphlemon.store.tables.skills import AgentProfile, OrgGraphDefinition

FILE_LIMIT = 2000
BYTE_LIMIT = 50_000_000


def profiles(hub: Hub) -> list[Json]:
    return [as_dict(hub.db.need(AgentProfile, role)) for role in ROLES]


def org_graph(hub: Hub) -> Json:
    """As the file stands. `version` is its last commit."""
    graph = hub.library.org_graph()
    row = hub.db.get(OrgGraphDefinition, GRAPH_ID)
    return {
        "graph_id": GRAPH_ID,
        "version": row.version if row else "",
        "max_rounds": graph.max_rounds,
        **graph_columns(hub, graph),
    }


async def import_profile(hub: Hub, folder: Path | str, role: str) -> Json:
    """Copy in a profile's SOUL.md, AGENTS.md and skills, as one commit: all of them or none.

    Its persona goes after the role's own, which holds the rules of the engine.
    """
    if role not in ROLES:
        raise Refusal(f"The role must be one of: {', '.join(ROLES)}.", code="INVALID_INPUT", field="role")
    # Unlike Path's methods, these take an unknown `~user` or an overlong name for a missing folder.
    folder = Path(os.path.expanduser(folder))  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        raise Refusal(f"{folder} is not a folder.", code="PATH_NOT_FOUND", field="folder")
    async with editing(hub):
        persona = [file for name in ("SOUL.md", "AGENTS.md") if (file := folder / name).is_file()]
        files, skill_ids = await asyncio.to_thread(_skills, hub, folder, role)
        if persona:
            text = "\n\n".join(read_text(file).strip() for file in persona)
            files[persona_files(role)[1]] = f"{text}\n".encode()
        if not files:
            message = f"{folder} has no SOUL.md, AGENTS.md or skills/<name>/SKILL.md to import."
            raise Refusal(message, code="INVALID_INPUT", field="folder")
        history = hub.library.history
        if changed := {name: content for name, content in files.items() if history.read(name) != content}:
            for name, content in changed.items():
                put_file(history.root / name, content)
            await history.commit_all(f"Import a profile for the {role}")
            await reindex(hub)
        commit = await history.head()
    return {"role": role, "persona": [file.name for file in persona], "skills": skill_ids, "commit": commit}


def _skills(hub: Hub, folder: Path, role: Role) -> tuple[dict[str, bytes], list[str]]:
    files: dict[str, bytes] = {}
    skill_ids: list[str] = []
    size = 0
    for path in sorted(folder.glob("skills/**/SKILL.md")):
        if _hidden(path.relative_to(folder)):
            continue
        skill_id = _free_id(hub, path, role, skill_ids)
        skill_ids.append(skill_id)
        for file in path.parent.rglob("*"):
            inside = file.relative_to(path.parent)
            if file.is_file() and not file.is_symlink() and not _hidden(inside):
                size += file.stat().st_size
                if len(files) >= FILE_LIMIT or size > BYTE_LIMIT:
                    message = f"{folder} has over {FILE_LIMIT} files or {BYTE_LIMIT // 10**6} MB of skills."
                    raise Refusal(f"{message} Import a smaller copy.", code="INVALID_INPUT", field="folder")
                files[f"skills/{skill_id}/{inside.as_posix()}"] = _read(file)
        files[skill_file(skill_id)] = _as_imported(path, skill_id, role)
    return files, skill_ids


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise broken(file, error.strerror) from None


def _as_imported(path: Path, skill_id: str, role: Role) -> bytes:
    fixed = {"name": skill_id, "role": role, "origin": "imported"}
    try:
        return parse_skill(path, with_front_matter(read_text(path), {}, fixed)).text.encode()
    except ValueError as error:
        raise broken(path, error) from None


def _hidden(path: Path) -> bool:
    """A profile keeps its keys in files such as `.env`."""
    return any(part.startswith(".") for part in path.parts)


def _free_id(hub: Hub, path: Path, role: Role, taken: list[str]) -> str:
    """An import replaces only what an earlier import for the same role brought."""
    name = "-".join(path.parent.name.split())
    for skill_id in (name, f"{role}-{name}", f"{path.parent.parent.name}-{name}"):
        if is_slug(skill_id) and skill_id not in taken:
            old = hub.library.skill(skill_id) if hub.library.has_skill(skill_id) else None
            if old is None or (old.origin and old.role == role):
                return skill_id
    raise broken(path, "its folder needs a name of its own, of letters, digits, `.`, `_` and `-`")
