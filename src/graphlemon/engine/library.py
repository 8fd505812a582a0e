"""The personas, skills, templates and org graph in the home. They are read on every use, so an edit applies
at once."""

import json
from pathlib import Path

from graphlemon.domain.errors import NotFound
from graphlemon.domain.ids import is_slug
from graphlemon.domain.roles import Role
from graphlemon.domain.values import Json
from graphlemon.engine.library_files import (
    OrgGraph,
    Skill,
    Step,
    broken,
    parse_org_graph,
    parse_skill,
    read_text,
)
from graphlemon.engine.library_history import History
from graphlemon.engine.prompts import without_markers
from graphlemon.home import Home

PACKAGED = Path(__file__).parents[1] / "library"
ORG_GRAPH = "org-graph.toml"
# Prompts stay in the package: their variables change with the code.
_SEEDED = (ORG_GRAPH, "personas/*/*.md", "skills/*/SKILL.md", "templates/*.json")


def skill_file(skill_id: str) -> str:
    return f"skills/{skill_id}/SKILL.md"


def persona_files(role: Role) -> tuple[str, str]:
    """Who the role is, and optionally how it works."""
    return f"personas/{role}/SOUL.md", f"personas/{role}/AGENTS.md"


class Library:
    def __init__(self, home: Home, packaged: Path = PACKAGED) -> None:
        self.root = home.library
        self.history = History(self.root)
        self._packaged = packaged

    async def open(self) -> None:
        files = (file for pattern in _SEEDED for file in self._packaged.glob(pattern))
        release = {file.relative_to(self._packaged).as_posix(): read_text(file) for file in files}
        async with self.history.lock:
            # An unfinished edit would pass for one made by hand. `skills.sync` settles it, then opens again.
            if not self.history.intent.exists():
                await self.history.install(release)

    def skill_ids(self) -> list[str]:
        names = (file.parent.name for file in self.root.glob(skill_file("*")))
        return sorted(filter(is_slug, names))

    def has_skill(self, skill_id: str) -> bool:
        return is_slug(skill_id) and (self.root / skill_file(skill_id)).is_file()

    def skill(self, skill_id: str) -> Skill:
        if not self.has_skill(skill_id):
            raise NotFound(f"There is no skill {skill_id!r}. The library has: {', '.join(self.skill_ids())}.")
        path = self.root / skill_file(skill_id)
        try:
            return parse_skill(path, read_text(path))
        except ValueError as error:
            raise broken(path, error) from None

    def org_graph(self) -> OrgGraph:
        path = self.root / ORG_GRAPH
        try:
            return parse_org_graph(read_text(path))
        except ValueError as error:
            raise broken(path, error) from None

    def step(self, name: str) -> Step:
        step = self.org_graph().steps[name]
        self._named_by_org_graph(step.skill)
        return step

    def default_skill(self, role: Role) -> str:
        return self._named_by_org_graph(self.org_graph().default_skills[role])

    def _named_by_org_graph(self, skill_id: str) -> str:
        if not self.has_skill(skill_id):
            raise broken(self.root / ORG_GRAPH, f"it names the skill {skill_id!r}, which is not in skills/")
        return skill_id

    def max_rounds(self) -> int:
        return self.org_graph().max_rounds

    def system(self, role: Role, skill_id: str) -> str:
        soul, agents = (self.root / name for name in persona_files(role))
        skill = self.skill(skill_id)
        parts = [read_text(soul), read_text(agents) if agents.exists() else "", skill.body]
        if any(not file.name.startswith(".") and file != skill.path for file in skill.path.parent.iterdir()):
            parts.append(f"The files that this skill mentions are in {skill.path.parent}.")
        return without_markers("\n\n".join(part.strip() for part in parts if part.strip()))

    def template(self, name: str) -> Json:
        path = self.root / "templates" / f"{name}.json"
        if not is_slug(name) or not path.is_file():
            known = ", ".join(sorted(file.stem for file in self.root.glob("templates/*.json")))
            raise NotFound(f"There is no graph template {name!r}. The library has: {known}.")
        try:
            manifest = json.loads(read_text(path))
        except ValueError as error:
            raise broken(path, error) from None
        if not isinstance(manifest, dict):
            raise broken(path, "it is not a JSON object")
        return manifest
