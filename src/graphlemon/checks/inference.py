"""The checks that a project's files imply."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence

from graphlemon.checks.manifests import MAKEFILES, json_table, node_manager, table, text_of, toml_table
from graphlemon.domain.project import Check

Read = Callable[[str], Awaitable[bytes | None]]

PYTEST = ["python", "-m", "pytest", "-q"]
_PYTHON_MANIFEST = re.compile(r"pyproject\.toml|setup\.py|[\w-]*requirements[\w/-]*\.txt")
_OTHER_MANIFESTS = ("package.json", "Cargo.toml", "go.mod")
_PYTHON_TEST = re.compile(r"(.*/)?(test[^/]*|[^/]*_test)\.py")
_COLLECTED = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test)\.py")
_NOT_THE_PROJECT = re.compile(r"(^|/)(\.[^/]+|docs?|node_modules|vendor|third_party|testdata|venv)/")


def python_tests(files: Sequence[str]) -> list[str]:
    """Files that pytest collects by itself or, with none, those that only unittest's discovery would."""
    tests = [name for name in _python_files(n for n in files if "test" in n) if _PYTHON_TEST.fullmatch(name)]
    return [name for name in tests if _COLLECTED.fullmatch(name)] or [
        name for name in tests if re.search(r"(^|/)tests?(\.py$|/)", name)
    ]


def is_manifest(path: str) -> bool:
    """Whether it is one of the files, other than Python's sources, from which anything is inferred."""
    return path in (*_OTHER_MANIFESTS, *MAKEFILES) or has_python_manifest([path])


def has_python_manifest(files: Sequence[str]) -> bool:
    return any(_PYTHON_MANIFEST.fullmatch(name) for name in files)


def is_python_project(files: Sequence[str]) -> bool:
    if not any(_python_files(files)):
        return "pyproject.toml" in files
    # A stray script does not make a project in another language a Python one.
    other = any(name in files for name in _OTHER_MANIFESTS)
    return not other or has_python_manifest(files) or bool(python_tests(files))


async def infer_checks(files: Sequence[str], read: Read) -> list[Check]:
    top = {name for name in files if "/" not in name}
    checks = []
    tests = python_tests(files)
    if tests and await _tests_with_django(files, read):
        checks.append(Check(name="django", command=["python", "manage.py", "test", "--noinput"]))
    elif tests:
        named = [] if _COLLECTED.fullmatch(tests[0]) else ["-o", "python_files=test*.py"]
        checks.append(Check(name="pytest", command=[*PYTEST, *named]))
    if "package.json" in top:
        script = table(json_table(text_of(await read("package.json"))), "scripts").get("test")
        if isinstance(script, str) and script.strip() and "no test specified" not in script:
            manager = node_manager(top)
            # `bun test` is bun's own runner rather than the script.
            run = ["run", "test"] if manager == "bun" else ["test"]
            checks.append(Check(name=manager, command=[manager, *run]))
    if "Cargo.toml" in top:
        workspace = ["--workspace"] if "workspace" in toml_table(text_of(await read("Cargo.toml"))) else []
        checks.append(Check(name="cargo", command=["cargo", "test", *workspace]))
    if "go.mod" in top:
        checks.append(Check(name="go", command=["go", "test", "./..."]))
    # Beside one of those, `make test` nearly always runs the same suite again.
    if not checks and (makefile := next((name for name in MAKEFILES if name in top), None)):
        rules = re.findall(r"^([\w .-]+):(?!:?=)", text_of(await read(makefile)), re.MULTILINE)
        targets = " ".join(rules).split()
        if target := next((name for name in ("test", "check", "tests") if name in targets), None):
            checks.append(Check(name="make", command=["make", target]))
    return checks


async def _tests_with_django(files: Sequence[str], read: Read) -> bool:
    """pytest cannot load a Django site's tests, unless the site has set it up to."""
    if "manage.py" not in files or "django" not in text_of(await read("manage.py")):
        return False
    if any(name.endswith(("conftest.py", "pytest.ini", "pytest.toml")) for name in files):
        return False
    settings = [name for name in files if name in ("setup.cfg", "tox.ini") or has_python_manifest([name])]
    return not any(["pytest" in text_of(await read(name)) for name in settings])


def _python_files(files: Iterable[str]) -> Iterator[str]:
    return (name for name in files if name.endswith(".py") and not _NOT_THE_PROJECT.search(name))
