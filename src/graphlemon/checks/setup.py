"""What to run in a worktree before anything else, and when to run it again."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from graphlemon.checks import python_env
from graphlemon.checks.commands import scripts_in, uses_pip
from graphlemon.checks.faults import is_environment_fault as is_environment_fault
from graphlemon.checks.manifests import json_table, node_manager, read_text, table
from graphlemon.domain.paths import LOCK_FILES
from graphlemon.domain.project import Setup

_MANIFESTS = {
    *("pyproject.toml", "setup.py", "setup.cfg", "uv.toml", "Pipfile", ".python-version"),
    *("package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"),
    *("Cargo.toml", "go.mod", "go.work", "Gemfile", "composer.json"),
    *("pom.xml", "build.gradle", "build.gradle.kts", *LOCK_FILES),
}
_PINS = re.compile("requirements|constraints")
_OUTPUT_FOLDERS = {"node_modules", "target", "build", "dist", "venv", "vendor", "__pycache__"}
_DEEPEST_MANIFEST = 3


def fingerprint(setup: Setup, worktree: Path) -> str:
    digest = hashlib.sha256(setup.model_dump_json().encode())
    if not (setup.commands or setup.python or setup.node):
        return digest.hexdigest()
    scripts = {worktree / name for command in setup.commands for name in scripts_in(" ".join(command))}
    if any(command[0] == "make" for command in setup.commands):
        scripts.add(worktree / "Makefile")
    # What setup itself wrote, such as .venv/bin/python, is not an input.
    scripts = {path for path in scripts if not any(map(_is_output, path.relative_to(worktree).parts[:-1]))}
    for path in sorted({*_manifests(str(worktree)), *scripts}):
        if path.is_file():
            digest.update(os.fsencode(path.relative_to(worktree)) + b"\0")
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    if setup.python:
        digest.update(repr(python_env.packages(worktree)).encode())
    return digest.hexdigest()


def setup_commands(setup: Setup, worktree: Path, env_dir: Path) -> list[list[str]]:
    commands = []
    if setup.python:
        commands += python_env.commands(worktree, env_dir, with_pip=any(map(uses_pip, setup.commands)))
    if setup.node:
        commands += _node_commands(worktree)
    return commands + setup.commands


def setup_environment(setup: Setup, env_dir: Path) -> tuple[list[Path], dict[str, str]]:
    if not setup.python:
        return [], {}
    return [env_dir / "bin"], python_env.variables(env_dir)


def describe(setup: Setup) -> list[str]:
    """Each step, for a person."""
    steps = [f"copy {name}" for name in setup.copied]
    if setup.python:
        steps.append("make a Python environment with pytest, the project and its test dependencies")
    if setup.node:
        steps.append("install the dependencies in package.json")
    return steps + [shlex.join(command) for command in setup.commands]


def _node_commands(worktree: Path) -> list[list[str]]:
    top = {path.name for path in worktree.iterdir()}
    manifest = json_table(read_text(worktree / "package.json"))
    listed = any(table(manifest, key) for key in ("dependencies", "devDependencies", "optionalDependencies"))
    if not (listed or "workspaces" in manifest or "pnpm-workspace.yaml" in top):
        return []
    manager = node_manager(top)
    if manager != "npm":
        return [[manager, "install", "--immutable" if ".yarnrc.yml" in top else "--frozen-lockfile"]]
    locked = top & {"package-lock.json", "npm-shrinkwrap.json"}
    install = ["ci"] if locked else ["install", "--no-package-lock"]
    return [["npm", *install, "--prefer-offline", "--no-audit", "--no-fund"]]


def _is_output(folder: str) -> bool:
    return folder.startswith(".") or folder in _OUTPUT_FOLDERS


def _manifests(folder: str, depth: int = 0) -> Iterator[Path]:
    all_count = folder.endswith("/requirements")
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if depth < _DEEPEST_MANIFEST and not _is_output(name):
                    yield from _manifests(entry.path, depth + 1)
            elif all_count or name in _MANIFESTS or (name.endswith((".txt", ".in")) and _PINS.search(name)):
                yield Path(entry.path)
