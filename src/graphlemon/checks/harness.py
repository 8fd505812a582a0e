"""Which files are tests, or decide how tests run, rather than the code under test."""

import configparser
import io
import json
import posixpath
import re
from collections.abc import Sequence
from typing import Literal

from graphlemon.checks.commands import scripts_in, words
from graphlemon.checks.inference import Read
from graphlemon.checks.manifests import MAKEFILES, json_table, table, text_of, toml_table
from graphlemon.domain.paths import Owned
from graphlemon.domain.project import Check
from graphlemon.domain.values import Json

# A `hook` is code that a runner loads unasked; `support` is a helper, a fixture or a golden file.
Kind = Literal["hook", "config", "case", "support"]

_KINDS: dict[Kind, re.Pattern[str]] = {
    "hook": re.compile(
        r"(^|/)(conftest\.py|(site|user)customize(\.py|/.*)|__mocks__/.*|[^/]+\.(dist|egg)-info/.*)$"
        r"|^(src/)?(_?pytest|pluggy|unittest|graphlemon_pytest)(\.pyc?$|/)|^node_modules/"
        r"|(^|/)(tests?|__tests__)/(.*/)?__init__\.py$"
    ),
    "config": re.compile(
        r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.npmrc|bunfig\.toml"
        r"|(jest|vitest)[.-][\w.-]*\.(json|[cm]?[jt]sx?)|vite\.config\.\w+|setupTests\.\w+|\.mocharc\.\w+"
        r"|\.cargo/config(\.toml)?|\.config/nextest\.toml)$"
    ),
    "case": re.compile(r"(^|/)(test_[^/]*\.\w+|tests?\.(py|sh|[cm]?js)|[^/]*[_.](test|spec)\.\w+)$"),
    "support": re.compile(
        r"(^|/)(tests?|__tests__|spec|e2e|test[_-]?data|(__)?(fixtures|snapshots)(__)?|goldens?)/"
        r"|\.(snap|golden)$"
    ),
}
# They say where code is and what marks exist. None can turn a failure into a pass.
_HARMLESS_PYTEST_KEYS = ("pythonpath", "markers", "asyncio_mode", "anyio_mode")
_TOML_SECTIONS = {
    "pyproject.toml": [
        ("tool", "pytest"),
        ("tool", "tox"),
        ("project", "entry-points", "pytest11"),
        ("tool", "poetry", "plugins", "pytest11"),
    ],
    "Cargo.toml": [("test",), ("profile", "test")],
}
_PACKAGE_KEYS = ("jest", "mocha", "ava", "vitest")
_NODE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
MIXED_FILES = (*_TOML_SECTIONS, "package.json", "setup.cfg")


def kind_of(path: str, test_paths: Owned | None = None) -> Kind | None:
    if posixpath.basename(path) in MIXED_FILES and not _KINDS["hook"].search(path):
        return None
    if path.endswith("/tests.rs") or (path.endswith(".rs") and re.search(r"(^|/)src/", path)):
        return None  # A module that `mod` names: an inline test, compared by name.
    kind = next((kind for kind, pattern in _KINDS.items() if pattern.search(path)), None)
    return kind or ("support" if test_paths and path in test_paths else None)


def loads_plugin(settings: bytes | None) -> bool:
    return bool(re.search(r"""["'=\s]-p[\s"',]*(?!no:)\w|pytest11""", text_of(settings)))


async def new_plugin_manifests(paths: Sequence[str], read: Read, read_base: Read) -> set[str]:
    """The setuptools files that begin to install a pytest plugin, which then loads into every run."""
    return {
        path
        for path in paths
        if posixpath.basename(path) in ("setup.py", "setup.cfg")
        and "pytest11" in text_of(await read(path))
        and "pytest11" not in text_of(await read_base(path))
    }


async def entry_points(checks: Sequence[Check], read: Read) -> tuple[set[str], set[str]]:
    """The files, and the package.json scripts, through which these checks reach their tests."""
    files: set[str] = set()
    scripts: set[str] = set()
    listed: Json | None = None
    texts = [" ".join(check.command) for check in checks]
    while texts:
        text = texts.pop()
        named = set(words(text))
        found = scripts_in(text) | {word for word in named if word.endswith(".mk")}
        if named & {"make", "gmake"}:
            found |= set(MAKEFILES)
        for path in found - files:
            files.add(path)
            if path in MAKEFILES or path.endswith((".sh", ".mk")) or "." not in posixpath.basename(path):
                texts.append(text_of(await read(path)))
        if named & _NODE_MANAGERS or scripts:
            if listed is None:
                listed = table(json_table(text_of(await read("package.json"))), "scripts")
            for name in named & listed.keys():
                for script in {f"pre{name}", name, f"post{name}"} - scripts:
                    scripts.add(script)
                    texts.append(str(listed.get(script, "")))
    return files, scripts


def with_test_settings(path: str, ours: bytes, base: bytes | None, scripts: set[str]) -> bytes:
    """A manifest with its test settings as `base` has them, and all else, such as dependencies, kept."""
    name, old, new = posixpath.basename(path), text_of(base), text_of(ours)
    if name == "package.json":
        restored = _package(json_table(new), json_table(old), scripts)
    elif name == "setup.cfg":
        restored = _setup_cfg(new, old)
    else:
        restored = _toml(new, toml_table(old), _TOML_SECTIONS[name])
    return ours if restored is None else restored.encode()


def _package(ours: Json, base: Json, scripts: set[str]) -> str | None:
    restored = _taking(ours, base, _PACKAGE_KEYS)
    if "scripts" in ours or "scripts" in base:
        restored["scripts"] = _taking(table(ours, "scripts"), table(base, "scripts"), sorted(scripts))
    return None if restored == ours or not ours else json.dumps(restored, indent=2) + "\n"


def _taking(ours: Json, theirs: Json, keys: Sequence[str]) -> Json:
    kept = {key: value for key, value in ours.items() if key not in keys}
    return kept | {key: theirs[key] for key in keys if key in theirs}


def _toml(text: str, base: Json, sections: Sequence[tuple[str, ...]]) -> str | None:
    ours = toml_table(text)
    restored = ours
    for keys in sections:
        restored = _with_section(restored, base, keys)
    for keys in (("tool", "pytest"), ("tool", "pytest", "ini_options")):
        for key in table(ours, *keys).keys() & _HARMLESS_PYTEST_KEYS:
            restored = _with_section(restored, ours, (*keys, key))
    if restored == ours or not ours:
        return None
    import tomlkit

    return tomlkit.dumps(restored)


def _with_section(ours: Json, theirs: Json, keys: tuple[str, ...]) -> Json:
    key, *rest = keys
    if not rest:
        return _taking(ours, theirs, [key])
    inner = _with_section(table(ours, key), table(theirs, key), tuple(rest))
    return ours | {key: inner} if inner or key in ours else ours


def _setup_cfg(new: str, old: str) -> str | None:
    ours, base = configparser.RawConfigParser(), configparser.RawConfigParser()
    try:
        ours.read_string(new)
        base.read_string(old)
    except configparser.Error:
        return None
    section = "tool:pytest"
    before, after = (dict(parser[section]) if section in parser else None for parser in (base, ours))
    if before == after:
        return None
    ours.remove_section(section)
    if before is not None:
        ours[section] = before
    text = io.StringIO()
    ours.write(text)
    return text.getvalue()
