"""The formats of the library's files. People edit them, so every error names the file."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

import yaml
from pydantic import ConfigDict, Field, ValidationError, model_validator

from graphlemon.domain.errors import Refusal
from graphlemon.domain.roles import ROLES, Role, Tier
from graphlemon.domain.values import Json, Value, explain
from graphlemon.files import write_whole

STEPS = ("plan", "code", "review", "trace", "fix_skill", "judge")
TEXT_LIMIT = 100_000  # Bytes. A persona or a skill is sent with every call.

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$\n?", re.S | re.M)


class Skill(Value):
    id: str
    role: Role
    description: str = ""
    body: str
    text: str
    path: Path
    origin: Literal["imported"] | None = None


class Step(Value):
    model_config = ConfigDict(extra="forbid")

    role: Role
    skill: str
    tier: Tier


class OrgGraph(Value):
    model_config = ConfigDict(extra="forbid")

    max_rounds: int = Field(ge=1, le=20)
    default_skills: dict[Role, str]
    steps: dict[str, Step]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        missing = [f"steps.{step}" for step in STEPS if step not in self.steps]
        missing += [f"default_skills.{role}" for role in ROLES if role not in self.default_skills]
        if missing:
            raise ValueError(f"it lacks {', '.join(missing)}")
        return self


def broken(path: Path, cause: object) -> Refusal:
    if isinstance(cause, ValidationError):
        cause = explain(cause)
    return Refusal(f"Cannot use {path}: {cause}. Correct that file and try again.", code="INVALID_CONFIG")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > TEXT_LIMIT:
            raise broken(path, f"it is over {TEXT_LIMIT:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise broken(path, "it is not UTF-8 text") from None
    except OSError as error:
        raise broken(path, error.strerror) from None


def put_file(path: Path, content: bytes | None) -> None:
    """None deletes it."""
    if content is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, content)


def split_front_matter(text: str) -> tuple[Json, str]:
    """The fields and the body. Raises ValueError."""
    if not (match := _FRONT_MATTER.match(text)):
        return {}, text
    try:
        fields = yaml.safe_load(match[1]) or {}
    except yaml.YAMLError as error:
        raise ValueError(f"its front matter is not YAML ({' '.join(str(error).split())})") from None
    if not isinstance(fields, dict):
        raise ValueError("its front matter is not a set of `key: value` lines")
    return fields, text[match.end() :]


def with_front_matter(text: str, defaults: Json, fixed: Json) -> str:
    """`text`, untouched if its front matter has all of these fields already. Raises ValueError."""
    given, body = split_front_matter(text)
    fields = {**defaults, **given, **fixed}
    if fields == given:
        return text
    return f"---\n{yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=1000)}---\n{body}"


@lru_cache(maxsize=256)
def parse_skill(path: Path, text: str) -> Skill:
    """Raises ValueError."""
    fields, body = split_front_matter(text)
    if "role" not in fields:
        raise ValueError("its front matter needs `role:` planner, coder or validator")
    if not body.strip():
        raise ValueError("it has no instructions")
    try:
        return Skill(
            id=path.parent.name,
            role=fields["role"],
            description=str(fields.get("description") or ""),
            origin="imported" if fields.get("origin") == "imported" else None,
            body=body.strip(),
            text=text,
            path=path,
        )
    except ValidationError as error:
        raise ValueError(explain(error)) from None


@lru_cache(maxsize=8)
def parse_org_graph(text: str) -> OrgGraph:
    """Raises ValueError."""
    return OrgGraph.model_validate(tomllib.loads(text))
