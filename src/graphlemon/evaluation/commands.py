"""What runs a task's hidden tests. Published tasks name the tests, but give no command."""

import posixpath
from collections.abc import Collection

from graphlemon.checks.harness import kind_of
from graphlemon.checks.inference import PYTEST
from graphlemon.domain.project import Check
from graphlemon.engine.proof.selection import file_of
from graphlemon.evaluation.instances import Instance
from graphlemon.evaluation.names import unittest_id
from graphlemon.evaluation.results import Excluded

_NAME = "hidden tests"
# Django has the most tasks in SWE-bench, and its tests run only under its own runner.
_DJANGO_FILES = {"django/__init__.py", "tests/runtests.py"}
_DJANGO = ["python", "tests/runtests.py", "--verbosity=2", "--parallel=1"]


def checks_for(
    instance: Instance, own: list[Check], present: Collection[str], patched: Collection[str]
) -> list[Check]:
    """The task's command; else Django's runner or pytest on the files concerned; else the project's `own`."""
    if instance.test_cmd:
        return [Check(name=_NAME, command=["sh", "-c", instance.test_cmd])]
    files = _concerned(instance, present, patched)
    pytest = next((check.command for check in own if _is_pytest(check.command)), None)
    if files and _DJANGO_FILES.issubset(present):
        modules = [file.removeprefix("tests/").removesuffix(".py").replace("/", ".") for file in files]
        return [Check(name=_NAME, command=[*_DJANGO, *modules])]
    if files and (pytest or any(file_of(name).endswith(".py") for name in instance.tests)):
        return [Check(name=_NAME, command=[*(pytest or PYTEST), *(f"./{file}" for file in files)])]
    if not own:
        raise Excluded("environment", "No way to run its tests was found. Give the task a test_cmd.")
    return own


def _concerned(instance: Instance, present: Collection[str], patched: Collection[str]) -> list[str]:
    """The Python files that the names point to and, if a name points to none, those of the test patch."""
    files = {file_of(name) for name in instance.tests if file_of(name).endswith(".py")}
    # A runner may start from any folder, such as tests/, so a module's name gives only a path's end.
    modules = {dotted.rsplit(".", 2)[0] for dotted in map(unittest_id, instance.tests) if dotted}
    endings = tuple(f"/{module.replace('.', '/')}.py" for module in modules)
    files.update(path for path in present if f"/{path}".endswith(endings))
    if not files or not all(unittest_id(name) or "::" in name for name in instance.tests):
        files.update(path for path in patched if path.endswith(".py") and kind_of(path) == "case")
    return sorted(files.intersection(present))


def _is_pytest(command: list[str]) -> bool:
    """Whether it takes test files as further arguments, as a shell's `-c` text would not."""
    return any(posixpath.basename(word) == "pytest" for word in command) and command[0] not in ("sh", "bash")
