"""Poetry's own tables and its lock file, as the requirements that uv reads."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from graphlemon.checks.manifests import table
from graphlemon.domain.values import Json

_CLAUSE = re.compile(r"(\^|~=?|[<>!=]=?|)\s*v?(\d[\w.*+!]*)")


def requirements(dependencies: Json) -> list[str]:
    """Those of one table, less the optional ones."""
    return [
        _requirement(name, case)
        for name, given in dependencies.items()
        for case in map(_as_table, given if isinstance(given, list) else [given])
        if name != "python" and name[:1].isalnum() and not case.get("optional")
    ]


def pins(lock: Json, wanted: Iterable[str]) -> list[str]:
    """The locked versions; none if the manifest has moved on, and now asks for another."""
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    listed = [table(each) for each in lock.get("package", ())]
    locked = [
        (canonicalize_name(str(each.get("name"))), str(each.get("version")))
        for each in listed
        if table(each, "source").get("type") in (None, "legacy")  # From an index.
    ]
    # A package that is locked more than once, for several Pythons, is left to its requirement.
    counts = Counter(name for name, _ in locked)
    versions = {name: version for name, version in locked if counts[name] == 1}
    for text in wanted:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            continue
        version = versions.get(canonicalize_name(requirement.name))
        if version and not requirement.specifier.contains(version, prereleases=True):
            return []
    return [f"{name}=={version}" for name, version in versions.items()]


def _as_table(given: Any) -> Json:
    return given if isinstance(given, dict) else {"version": given}


def _requirement(name: str, case: Json) -> str:
    if "path" in case:
        return str(case["path"] if str(case["path"]).startswith("/") else f"./{case['path']}")
    if extras := case.get("extras"):
        name += f"[{','.join(map(str, extras))}]"
    if "git" in case:
        revision = next((f"@{case[key]}" for key in ("rev", "tag", "branch") if key in case), "")
        address = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", str(case["git"]))
        folder = f"#subdirectory={case['subdirectory']}" if "subdirectory" in case else ""
        name += f" @ git+{address}{revision}{folder}"
    elif "url" in case:
        name += f" @ {case['url']}"
    else:
        name += ",".join(sign + version for sign, version in _clauses(case.get("version")))
    markers = [f"python_version {sign} '{version}'" for sign, version in _clauses(case.get("python"))]
    markers += [f"sys_platform == '{case['platform']}'"] if "platform" in case else []
    markers += [f"({case['markers']})"] if "markers" in case else []
    return f"{name} ; {' and '.join(markers)}" if markers else name


def _clauses(constraint: object) -> Iterator[tuple[str, str]]:
    """A requirement cannot say "or", so a constraint with alternatives gives none."""
    if not isinstance(constraint, str) or "|" in constraint:
        return
    for sign, version in _CLAUSE.findall(constraint):
        if sign not in ("^", "~"):
            yield sign if sign not in ("", "=") else "==", version
            continue
        release = [int(number) for number in re.split(r"[^\d.]", version)[0].split(".") if number]
        # `^` holds the first part that is not 0, and `~` the first two.
        held = next((at for at, part in enumerate(release) if part), len(release)) if sign == "^" else 1
        held = min(held, len(release) - 1)
        yield ">=", version
        yield "<", ".".join(map(str, [*release[:held], release[held] + 1]))
