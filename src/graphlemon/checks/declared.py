"""The two files in which a repository declares its setup and checks."""

import json
import re
import shlex
import tomllib
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from graphlemon.domain.errors import Refusal
from graphlemon.domain.paths import is_inside
from graphlemon.domain.values import Value, explain

TOML_FILE = "graphlemon.toml"
JSON_FILE = ".laneward/project.json"
CONFIG_FILES = (TOML_FILE, JSON_FILE)  # The first that exists is read.
MAX_BYTES = 1_000_000


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        raise ValueError(
            f"a command is a list of arguments, such as {json.dumps(shlex.split(value) or ['pytest'])}, "
            'and runs without a shell; for one, use ["sh", "-c", "..."]'
        )
    if isinstance(value, list) and (not value or not str(value[0]).strip()):
        raise ValueError('a command starts with its program, such as ["pytest", "-q"]')
    if isinstance(value, list) and re.fullmatch(r"[^/\s]+ [^/]+", str(value[0])):
        raise ValueError(
            f"{value[0]!r} would be taken for one program's name; make each word its own argument"
        )
    if isinstance(value, list) and any("\0" in str(word) for word in value):
        raise ValueError("an argument cannot hold a NUL character; remove it")
    return value


def _commands(value: Any) -> Any:
    if isinstance(value, str) or (isinstance(value, list) and any(isinstance(v, str) for v in value)):
        raise ValueError('give a list of commands, each a list of arguments, such as [["npm", "ci"]]')
    return value


def _name(value: str) -> str:
    if not value.strip():
        raise ValueError("a name cannot be empty")
    return value


def _inside(path: str) -> str:
    if not is_inside(path):
        raise ValueError(f"{path!r} is not inside the repository; give a path relative to its top")
    return path


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression ({error}); escape literal signs with \\") from None
    return pattern


def _unique(items: Sequence[Any]) -> Sequence[Any]:
    for name, count in Counter(item.name for item in items).items():
        if count > 1:
            raise ValueError(f"the name {name!r} is used {count} times; give each its own")
    return items


Command = Annotated[list[str], BeforeValidator(_arguments)]
Commands = Annotated[list[Command], BeforeValidator(_commands)]
Name = Annotated[str, AfterValidator(_name)]
Paths = list[Annotated[str, AfterValidator(_inside)]]
Pattern = Annotated[str, AfterValidator(_pattern)]


class _Section(Value):
    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(data, dict):
            raise ValueError(f"expected a table with the keys {', '.join(known)}")
        for key in data:
            near = get_close_matches(key, known, 1, cutoff=0.75)
            # JSON has no comments and other tools share that file, so only a likely typo is refused there.
            if key not in known and (near or info.context == TOML_FILE):
                fix = f"the nearest is `{near[0]}`" if near else f"the keys here are {', '.join(known)}"
                raise ValueError(f"unknown key `{key}`; {fix}")
        return data


class _Check(_Section):
    name: Name
    command: Command


class _Expectation(_Section):
    name: Name
    must_appear: Pattern | None = None
    must_not_appear: Pattern | None = None

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if (self.must_appear is None) == (self.must_not_appear is None):
            raise ValueError("give exactly one of `must_appear` and `must_not_appear`")
        return self


class _CleanRun(_Section):
    shell: dict[str, Command] = Field(min_length=1)
    environment: dict[str, str]
    start: Name
    observation_window_ms: int = Field(gt=0)
    expectations: Annotated[list[_Expectation], Field(min_length=1), AfterValidator(_unique)]
    seed: str | None = None
    seed_timeout_ms: int = Field(30_000, gt=0)

    @field_validator("environment")
    @classmethod
    def _no_database(cls, environment: dict[str, str]) -> dict[str, str]:
        if "DATABASE_URL" in environment:
            raise ValueError("remove DATABASE_URL: a clean run must not be pointed at a shared database")
        return environment


class _Checks(_Section):
    lane: Annotated[list[_Check], AfterValidator(_unique)] = Field(default_factory=list)


class _Reader(_Section):
    test_paths: Paths = Field(default_factory=list)


class _Database(_Section):
    migrate: Commands = Field(default_factory=list)


class Declared(_Section):
    """What the file says. None means that it is silent, and the answer is inferred."""

    version: int = 1
    setup: Commands | None = None
    copied: Paths = Field(default_factory=list, alias="copy")
    checks: _Checks | None = None
    reader: _Reader = Field(default_factory=_Reader)
    clean_run: _CleanRun | None = None
    database: _Database | None = None

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version != 1:
            raise ValueError("must be 1")
        return version

    @field_validator("checks", mode="before")
    @classmethod
    def _plain_list(cls, checks: Any) -> Any:
        if isinstance(checks, str | int) or (isinstance(checks, dict) and "command" in checks):
            raise ValueError("give a list of checks; in TOML, a `[[checks]]` table with `name` and `command`")
        return {"lane": checks} if isinstance(checks, list) else checks


class InvalidConfig(Refusal):
    code = "INVALID_CONFIG"

    def __init__(self, path: str, cause: str) -> None:
        self.cause = cause.rstrip(".")
        advice = "Fix it and commit: only the committed file is read."
        super().__init__(f"{path} is invalid: {self.cause}. {advice}", manifest_path=path)


def parse(path: str, content: bytes) -> Declared:
    if len(content) > MAX_BYTES:
        raise InvalidConfig(path, f"it is larger than {MAX_BYTES:,} bytes")
    try:
        text = content.decode("utf-8-sig")
        data = tomllib.loads(text) if path == TOML_FILE else json.loads(text)
        if path == JSON_FILE and isinstance(data, dict) and "version" not in data:
            raise InvalidConfig(path, 'version: missing; add "version": 1')
        return Declared.model_validate(data, context=path)
    except UnicodeDecodeError:
        raise InvalidConfig(path, "it is not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        raise InvalidConfig(path, explain(error)) from None
    except (ValueError, RecursionError) as error:
        raise InvalidConfig(path, f"it is not {'TOML' if path == TOML_FILE else 'JSON'}: {error}") from None
