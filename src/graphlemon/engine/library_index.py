"""Keeps the rows for skills, profiles and the org graph in step with the library's files."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256
from typing import Any

from graphlemon.domain.errors import Refusal
from graphlemon.domain.roles import ROLES, Role
from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.engine.library import ORG_GRAPH, persona_files, skill_file
from graphlemon.engine.library_files import OrgGraph, put_file
from graphlemon.store.tables.base import Record
from graphlemon.store.tables.skills import AgentProfile, OrgGraphDefinition, SkillEntry, SkillIteration

GRAPH_ID = "default"
PROFILE_OF_ROLE: dict[Role, str] = {"planner": "planning", "coder": "code", "validator": "qa"}
EDGES: list[Json] = [
    {"from": "planner", "to": "coder", "route": "plan"},
    {"from": "coder", "to": "validator", "route": "candidate"},
    {"from": "validator", "to": "coder", "route": "fast_lane"},
    {"from": "validator", "to": "planner", "route": "full_replan"},
]

log = logging.getLogger(__name__)


@asynccontextmanager
async def editing(hub: Hub) -> AsyncIterator[None]:
    """Sole use of the library's history, with hand edits safely committed first."""
    async with hub.library.history.lock:
        await settle(hub)
        await reindex(hub)
        yield


async def settle(hub: Hub) -> None:
    """Take back an edit that has no row. The caller holds the history's lock."""
    history = hub.library.history
    if not history.intent.exists():
        return
    intent = json.loads(history.intent.read_bytes())
    name, before = intent["name"], intent["before"]
    if hub.db.get(SkillIteration, intent["iteration_id"]) is None:
        # A file that differs from what was written has been edited by hand since, and stays.
        if digest_of(history.read(name)) == intent["content"]:
            put_file(history.root / name, await history.content_at(before, name))
        if intent["iteration_id"] in await history.git("log", "-1", "--format=%B"):
            await history.git("update-ref", "HEAD", before)
        await history.git("reset", "-q", "--", name)
    history.intent.unlink()


def digest_of(content: bytes | None) -> str | None:
    return None if content is None else sha256(content).hexdigest()


async def reindex(hub: Hub) -> None:
    """Commit what was edited by hand, and record each file's version. The caller holds the history's lock."""
    await hub.library.history.save_hand_edits()
    versions = await hub.library.history.versions()
    with hub.db.transaction():
        _index_skills(hub, versions)
        for role in ROLES:
            _index_profile(hub, role, versions)
        try:
            graph = graph_columns(hub, hub.library.org_graph())
        except Refusal as error:
            # Only the steps that need a broken file should stop. The hub must start, to show what is wrong.
            log.warning("%s", error)
        else:
            _put(hub, OrgGraphDefinition, GRAPH_ID, version=versions.get(ORG_GRAPH, ""), **graph)


def graph_columns(hub: Hub, graph: OrgGraph) -> Json:
    nodes = [
        {
            "id": role,
            "default_skill": graph.default_skills[role],
            "steps": {name: step.model_dump() for name, step in graph.steps.items() if step.role == role},
        }
        for role in ROLES
    ]
    return {
        "nodes": nodes,
        "edges": [
            {**edge, "max_rounds": graph.max_rounds} if edge["from"] == "validator" else edge
            for edge in EDGES
        ],
        "file_path": str(hub.library.root / ORG_GRAPH),
        "status": "active",
    }


def _index_skills(hub: Hub, versions: dict[str, str]) -> None:
    present = hub.library.skill_ids()
    iterated = {iteration.skill_id for iteration in hub.db.all(SkillIteration)}
    for skill_id in present:
        try:
            skill = hub.library.skill(skill_id)
        except Refusal as error:
            log.warning("%s", error)
            continue
        origin = "migrated_from_hermes" if skill.origin else "new"
        _put(
            hub,
            SkillEntry,
            skill_id,
            owner_org_node=skill.role,
            file_path=str(skill.path),
            current_git_commit_sha=versions.get(skill_file(skill_id), ""),
            source="auto_iterated" if skill_id in iterated else origin,
            migrated_from_profile=PROFILE_OF_ROLE[skill.role] if skill.origin else None,
            status="active",
        )
    gone = SkillEntry.skill_id.not_in(present)
    hub.db.update_all(SkillEntry, gone, SkillEntry.status == "active", status="archived")


def _index_profile(hub: Hub, role: Role, versions: dict[str, str]) -> None:
    names = persona_files(role)
    soul, agents = (hub.library.root / name for name in names)
    _put(
        hub,
        AgentProfile,
        role,
        soul_file_path=str(soul),
        agents_file_path=str(agents) if agents.exists() else None,
        migrated_from_profile=PROFILE_OF_ROLE[role],
        current_git_commit_sha=next((commit for name, commit in versions.items() if name in names), ""),
    )


def _put(hub: Hub, kind: type[Record], key: str, **columns: Any) -> None:
    """Write only what differs, so that an ordinary start writes nothing to disk."""
    row = hub.db.get(kind, key)
    if row is None or any(getattr(row, name) != value for name, value in columns.items()):
        hub.db.put(kind, key, **columns)
