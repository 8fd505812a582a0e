"""The task file: JSON Lines, in SWE-bench's fields."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from graphlemon.domain.errors import Refusal
from graphlemon.domain.values import Value, explain
from graphlemon.engine.tasks.intake import MAX_TEXT

LONGEST_LINE = 64_000_000
_PROBLEMS_SHOWN = 10
_URL = re.compile(r"[a-z][a-z+]*://\S+|\w[\w.-]*@\w[\w.-]*:\S+")
_OWNER_AND_NAME = re.compile(r"\w[\w-]*/[\w.-]+")


class Instance(Value):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    instance_id: str = Field(max_length=200)
    repo: str  # An absolute path or a URL, once read.
    base_commit: str
    problem_statement: str = Field(max_length=MAX_TEXT)
    test_patch: str
    fail_to_pass: list[str] = Field(alias="FAIL_TO_PASS")
    pass_to_pass: list[str] = Field(alias="PASS_TO_PASS")
    patch: str | None = None
    test_cmd: str | None = None

    @property
    def tests(self) -> list[str]:
        return [*self.fail_to_pass, *self.pass_to_pass]

    @property
    def reference(self) -> str | None:
        """The patch that is known to solve it, if the task gives one."""
        return self.patch if self.patch and self.patch.strip() else None

    @property
    def is_local(self) -> bool:
        return self.repo.startswith("/")

    @property
    def key(self) -> str:
        """A file name that changes with the task, so an edited task is a new one."""
        digest = hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:10]
        name = re.sub(r"[^A-Za-z0-9_-]", "_", self.instance_id)[:60].lstrip("-")
        return f"{name}-{digest}"

    @field_validator("instance_id", "problem_statement", "test_patch")
    @classmethod
    def _not_blank(cls, text: str, info: ValidationInfo) -> str:
        if not text.removeprefix("\ufeff").strip():
            raise ValueError("it is empty")
        return text.strip() if info.field_name == "instance_id" else text

    @field_validator("base_commit")
    @classmethod
    def _a_commit_id(cls, text: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{7,64}", commit := text.strip().lower()):
            raise ValueError(f"{text[:80]!r} is not a commit's id; `git rev-parse` gives it")
        return commit

    @field_validator("repo")
    @classmethod
    def _located(cls, text: str, info: ValidationInfo) -> str:
        name = text.strip()
        if _URL.fullmatch(name):
            return name
        try:
            folder = Path(info.context or ".") / Path(name).expanduser()
            if name and folder.is_dir():
                return str(folder.resolve())
        except (OSError, RuntimeError):
            pass
        if _OWNER_AND_NAME.fullmatch(name):
            return f"https://github.com/{name.removesuffix('.git')}.git"
        raise ValueError(f"{name[:200]!r} is not a folder (from the task file's own), a URL or owner/name")

    @field_validator("fail_to_pass", "pass_to_pass", mode="before")
    @classmethod
    def _listed(cls, names: object) -> object:
        """Some published sets store each list as JSON text."""
        if not isinstance(names, str):
            return [] if names is None else names
        try:
            return json.loads(names.strip() or "[]")
        except (ValueError, RecursionError):
            raise ValueError('it must be a list of test names, or JSON text such as ["a", "b"]') from None

    @field_validator("fail_to_pass", "pass_to_pass")
    @classmethod
    def _named(cls, names: list[str], info: ValidationInfo) -> list[str]:
        names = list(dict.fromkeys(filter(None, map(str.strip, names))))
        if not names and info.field_name == "fail_to_pass":
            raise ValueError("it names no test, so nothing could show that the task is solved")
        return names


def read_instances(file: Path) -> list[Instance]:
    """Every task, or a refusal that names each bad line."""
    instances: list[Instance] = []
    lines: dict[str, int] = {}
    problems: list[str] = []
    for number, line in _lines(file):
        try:
            instance = _parse(line, file.parent)
            if (first := lines.setdefault(instance.instance_id, number)) != number:
                raise ValueError(f"instance_id {instance.instance_id!r} is on line {first} too")
            instances.append(instance)
        except ValueError as error:
            problems.append(f"line {number}: {error}")
            if len(problems) == _PROBLEMS_SHOWN or not (instances or line.startswith('{"')):
                break
    if problems:
        raise _refusal(file, "\n  ".join(["mend these lines. Nothing was run.", *problems]))
    if not instances:
        raise _refusal(file, "it holds no task.")
    return instances


def _parse(line: str, folder: Path) -> Instance:
    if len(line) > LONGEST_LINE:
        raise ValueError(f"it is longer than {LONGEST_LINE:,} characters")
    if line.startswith("["):
        raise ValueError("it begins a JSON array; `jq -c '.[]'` writes one task to a line")
    if line == "{":
        raise ValueError("the object is spread over several lines; `jq -c .` writes one task to a line")
    try:
        return Instance.model_validate_json(line, context=folder)
    except ValidationError as error:
        raise ValueError(explain(error).replace(" at line 1 column", " at column")) from None


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    try:
        with file.open(encoding="utf-8-sig") as text:
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
                # Files that were joined end to end each bring their own byte-order mark.
                if line := line.removeprefix("\ufeff").strip():
                    yield number, line
    except UnicodeDecodeError:
        raise _refusal(file, "it is not UTF-8 text. Save or export it as JSON Lines, in UTF-8.") from None
    except OSError as error:
        raise _refusal(file, f"{error.strerror}.") from None


def _refusal(file: Path, cause: str) -> Refusal:
    return Refusal(f"{file}: {cause}", code="INVALID_INPUT")
