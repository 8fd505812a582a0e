import os
import subprocess

import pytest
from support.repos import write

from graphlemon.checks.pip_settings import uv_variables
from graphlemon.checks.setup import fingerprint, is_environment_fault, setup_commands, setup_environment
from graphlemon.domain.project import Setup

PYTHON = Setup(python=True)
PACKAGE = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "calc"
version = "1"
scripts = {calc = "calc:main"}
optional-dependencies = {test = ["six"], docs = ["no-such-package-is-wanted"]}
"""


@pytest.fixture
def sh(tmp_path):
    """Sets the worktree up, then runs a shell command there."""
    worktree, env_dir = tmp_path / "it's a tree", tmp_path / "its env"
    path, variables = setup_environment(PYTHON, env_dir)
    env = os.environ | variables | {"PATH": os.pathsep.join([*map(str, path), os.environ["PATH"]])}

    def run(files, script, env=env, **changed):
        write(worktree, files)
        for command in [*setup_commands(PYTHON, worktree, env_dir), ["sh", "-c", script]]:
            done = subprocess.run(command, cwd=worktree, env=env | changed, capture_output=True, text=True)
            if done.returncode:
                break
        return done

    return run


def test_a_package_is_installed_before_and_after_it_exists(sh):
    later = "mkdir -p src/calc; echo 'def main(): print(42)' > src/calc/__init__.py"
    done = sh({"pyproject.toml": PACKAGE}, f"{later}; cd /; python -c 'import calc, pytest, six'")
    assert done.returncode == 0, done.stderr
    assert sh({}, "calc").stdout == "42\n"


def test_requirements_and_groups_are_installed(sh):
    files = {"requirements-test.txt": "six\n", "pyproject.toml": '[dependency-groups]\ndev = ["idna"]'}
    done = sh(files, "python -c 'import six, idna'")
    assert done.returncode == 0, done.stderr


def test_a_poetry_application_gets_its_dependencies_at_the_locked_versions(sh):
    files = {
        "pyproject.toml": '[tool.poetry]\npackage-mode = false\ndependencies = {python = "^3", six = "^1"}\n'
        '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n',
        "poetry.lock": '[[package]]\nname = "six"\nversion = "1.15.0"\n',
    }
    done = sh(files, "python -c 'import six; print(six.__version__)'")
    assert done.stdout == "1.15.0\n", done.stderr


def test_a_broken_manifest_is_the_fault_of_the_tree(sh):
    done = sh({"pyproject.toml": PACKAGE.replace('["six"]', '["six<1", "six>1"]')}, "true")
    assert done.returncode != 0
    assert not is_environment_fault(done.stderr)


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("sh: 1: pnpm: not found", True),
        ("setup.sh: line 3: poetry: command not found", True),
        ("make: gcc: No such file or directory", True),
        ("npm error code ENOTFOUND", True),
        ("sh: 1: ./scripts/setup: not found", False),
        ("npm error code E404", False),
        ("Because nope was not found in the package registry", False),
    ],
)
def test_environment_faults_are_told_from_bad_trees(output, expected):
    assert is_environment_fault(output) is expected


def test_the_fingerprint_follows_manifests_and_setup_scripts_only(tmp_path):
    setup = Setup(python=True, commands=[["sh", "bin/setup.sh"]])
    write(tmp_path, {"pyproject.toml": PACKAGE, "bin/setup.sh": ""})
    seen = [fingerprint(setup, tmp_path)]
    write(tmp_path, {"app.py": "", "node_modules/a/package.json": "", ".venv/pyproject.toml": ""})
    assert fingerprint(setup, tmp_path) == seen[0]
    for name in ("uv.lock", "web/package.json", "requirements/test.txt", "bin/setup.sh", "calc/__init__.py"):
        write(tmp_path, {name: "changed"})
        seen.append(fingerprint(setup, tmp_path))
    assert len({*seen, fingerprint(PYTHON, tmp_path)}) == 7


@pytest.mark.parametrize(
    ("lock", "start"),
    [("README", "npm install"), ("package-lock.json", "npm ci"), ("pnpm-lock.yaml", "pnpm install")],
)
def test_node_installs_only_when_there_is_something_to_install(tmp_path, lock, start):
    write(tmp_path, {"package.json": "{}", lock: ""})
    assert setup_commands(Setup(node=True), tmp_path, tmp_path / "env") == []
    write(tmp_path, {"package.json": '{"devDependencies": {"jest": "29"}}'})
    assert setup_commands(Setup(node=True), tmp_path, tmp_path / "env")[0][:2] == start.split()


def test_pip_index_settings_reach_uv(tmp_path):
    write(
        tmp_path, {"pip.conf": "[global]\nindex-url = https://a.test/%20\nextra-index-url = https://b.test"}
    )
    environ = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_EXTRA_INDEX_URL": "https://c.test /gone"}
    variables = uv_variables(environ)
    assert variables["UV_DEFAULT_INDEX"] == "https://a.test/%20"
    assert variables["UV_EXTRA_INDEX_URL"] == "https://c.test"
    assert (
        uv_variables(environ | {"UV_DEFAULT_INDEX": "https://d.test"})["UV_DEFAULT_INDEX"] == "https://d.test"
    )
