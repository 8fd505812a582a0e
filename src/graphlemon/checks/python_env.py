"""The commands that make a worktree's Python environment."""

import os
import platform
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from graphlemon.checks import pip_settings, poetry
from graphlemon.checks.manifests import read_text, table, toml_table
from graphlemon.checks.reporting import REPORTS_VARIABLE
from graphlemon.domain.values import Json

_FOR_TESTS = ("test", "tests", "testing")
_FOR_DEVELOPMENT = ("dev", "develop", "development")
_LOAD_PYTEST = "import pytest, pdb, _pytest.config as config; config.get_config()"
_NOT_INSTALLED = "The project itself did not install, so its code is imported straight from the worktree."


def variables(env_dir: Path) -> dict[str, str]:
    own = {"VIRTUAL_ENV": str(env_dir), "UV_PYTHON_DOWNLOADS": "never"}
    return pip_settings.uv_variables(os.environ) | own


def packages(worktree: Path) -> list[str]:
    """An editable install knows only the packages that existed when it was made."""
    if not _is_package(worktree, _pyproject(worktree)):
        return []
    found = (
        path.parent for pattern in ("*/__init__.py", "src/*/__init__.py") for path in worktree.glob(pattern)
    )
    return sorted(str(path.relative_to(worktree)) for path in found if path.name not in _FOR_TESTS)


def commands(worktree: Path, env_dir: Path, *, with_pip: bool) -> list[list[str]]:
    from uv import find_uv_bin

    uv, pyproject = find_uv_bin(), _pyproject(worktree)
    steps = [
        _create(uv, worktree, env_dir, pyproject),
        *_install(uv, worktree, env_dir, pyproject, ["pytest", "pip"] if with_pip else ["pytest"]),
        # Checks cannot write here, so without this each run would compile pytest again.
        f"{shlex.join([str(env_dir / 'bin' / 'python'), '-I', '-c', _LOAD_PYTEST])} || true",
        _link(worktree, env_dir),
        shlex.join(["ln", "-sf", uv, str(env_dir / "bin" / "uv")]),  # So that an agent can add a package.
    ]
    return [["sh", "-c", " &&\n".join(f"{{ {step}; }}" for step in steps)]]


def _create(uv: str, worktree: Path, env_dir: Path, pyproject: Json) -> str:
    venv = [uv, "venv", "--quiet", "--clear", "--no-python-downloads", str(env_dir)]
    ours = shlex.join([*venv, "--no-project", "--python", sys.executable])
    if (worktree / ".python-version").is_file() or not _suits(table(pyproject, "project")):
        return f"{shlex.join(venv)} 2>/dev/null || {ours}"
    return ours


def _suits(project: Json) -> bool:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return platform.python_version() in SpecifierSet(str(project.get("requires-python", "")))
    except InvalidSpecifier:
        return True


def _install(uv: str, worktree: Path, env_dir: Path, pyproject: Json, tools: list[str]) -> list[str]:
    steps = []
    install = [uv, "pip", "install", "--python", str(env_dir / "bin" / "python")]
    if pip_settings.index_is_off(os.environ):
        install.append("--no-index")
    pins = env_dir / "locked.txt"
    if write_pins := _pins(uv, worktree, pyproject):
        steps.append(f"{shlex.join(write_pins)} >{shlex.quote(str(pins))} || true")
        install += ["--constraints", str(pins)]
    for group in _for_tests(table(pyproject, "dependency-groups")):
        install += ["--group", group]
    for name in _requirement_files(worktree):
        install += ["--requirements", name]
    install += tools + _tool_dependencies(pyproject)

    project = table(pyproject, "project")
    extras = _for_tests(table(project, "optional-dependencies"))
    plain = [*install, *poetry.requirements(table(pyproject, "tool", "poetry", "dependencies"))]
    if "dependencies" in project or extras:
        plain += ["--requirements", "pyproject.toml", *(f"--extra={extra}" for extra in extras)]
    if not _is_package(worktree, pyproject):
        return [*steps, _cache_first(plain)]
    if not project:  # setup.py names its extras in code; uv only warns of one that it lacks.
        declared = read_text(worktree / "setup.py") + read_text(worktree / "setup.cfg")
        extras = _for_tests(re.findall(r"""(\w+)["']?\s*[:=]""", declared.partition("extras_require")[2]))
    editable = [*install, "--editable", f".[{','.join(extras)}]" if extras else "."]
    # A manifest often names a package that a lane has yet to write.
    without = f"{{ {_fallback(plain, install, project)}; }} && echo {shlex.quote(_NOT_INSTALLED)}"
    return [*steps, f"{_cache_first(editable)} || {{ {without}; }}"]


def _pins(uv: str, worktree: Path, pyproject: Json) -> list[str] | None:
    """The command that prints the locked versions."""
    if (worktree / "uv.lock").is_file():
        return [uv, "export", "--frozen", "--no-hashes", "--no-emit-local", "--all-extras", "--all-groups"]
    if not (lock := toml_table(read_text(worktree / "poetry.lock"))):
        return None
    project = table(pyproject, "project")
    lists = [
        project.get("dependencies"),
        *table(project, "optional-dependencies").values(),
        *table(pyproject, "dependency-groups").values(),
        poetry.requirements(table(pyproject, "tool", "poetry", "dependencies")),
        _tool_dependencies(pyproject),
    ]
    return ["printf", "%s\\n", *poetry.pins(lock, _listed(lists))]


def _listed(lists: Iterable[object]) -> list[str]:
    return [item for each in lists if isinstance(each, list) for item in each if isinstance(item, str)]


def _fallback(plain: list[str], install: list[str], project: Json) -> str:
    """Reading dynamic metadata needs the build that has just failed, so then name what is listed."""
    if not project.get("dynamic"):
        return shlex.join(plain)
    optional = table(project, "optional-dependencies")
    lists = [project.get("dependencies"), *(optional[extra] for extra in _for_tests(optional))]
    return shlex.join([*install, "--", *_listed(lists)])


def _cache_first(install: list[str]) -> str:
    offline = [*install[:3], "--offline", *install[3:]]
    return f"{shlex.join(offline)} 2>/dev/null || {shlex.join(install)}"


def _link(worktree: Path, env_dir: Path) -> str:
    """Make the worktree importable, and our reporter too, even for a command that resets PYTHONPATH."""
    reporter = f"import os, sys; sys.path.extend(filter(None, [os.environ.get({REPORTS_VARIABLE!r})]))"
    # Python 3.15 complains on stderr of a plain line whose folder is missing.
    sources = f"import os, sys; sys.path.extend(filter(os.path.isdir, [{str(worktree / 'src')!a}]))"
    lines = shlex.join([sources, str(worktree), reporter])
    site = f"{shlex.quote(str(env_dir))}/lib/*/site-packages"
    return f"for site in {site}; do printf '%s\\n' {lines} >\"$site/worktree.pth\"; done"


def _pyproject(worktree: Path) -> Json:
    return toml_table(read_text(worktree / "pyproject.toml"))


def _is_package(worktree: Path, pyproject: Json) -> bool:
    project = table(pyproject, "project")
    built = "build-system" in pyproject or any(
        key in project for key in ("scripts", "entry-points", "dynamic")
    )
    declared = built or (worktree / "setup.py").is_file() or bool(table(pyproject, "tool", "setuptools"))
    modes = (
        table(pyproject, "tool", "uv").get("package"),
        table(pyproject, "tool", "poetry").get("package-mode"),
    )
    return declared and False not in modes


def _for_tests(names: Iterable[str]) -> list[str]:
    """The sets meant for tests or, with none, those for development, which tend to be far larger."""
    names = set(names)
    return [name for name in _FOR_TESTS if name in names] or [n for n in _FOR_DEVELOPMENT if n in names]


def _requirement_files(worktree: Path) -> list[str]:
    by_purpose: dict[str, list[str]] = {}
    for pattern in ("*requirements*.txt", "requirements/*.txt", "test*/requirements.txt"):
        for path in sorted(worktree.glob(pattern)):
            name = str(path.relative_to(worktree))
            purpose = name.removesuffix(".txt").replace("requirements", "").strip("-_./")
            by_purpose.setdefault(purpose, []).append(name)
    return [name for key in ("", "base", *_for_tests(by_purpose)) for name in by_purpose.get(key, [])]


def _tool_dependencies(pyproject: Json) -> list[str]:
    """Test dependencies in the tables that uv and Poetry had before dependency groups."""
    own = table(pyproject, "tool", "poetry")
    groups = [table(own, "group", name, "dependencies") for name in _for_tests(table(own, "group"))]
    poetrys = [
        each for group in (table(own, "dev-dependencies"), *groups) for each in poetry.requirements(group)
    ]
    uvs = _listed([table(pyproject, "tool", "uv").get("dev-dependencies")])
    return poetrys + [name for name in uvs if name[:1].isalnum()]
