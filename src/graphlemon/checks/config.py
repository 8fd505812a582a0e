"""A project's configuration: what it declares, completed by what its files imply."""

from collections.abc import Sequence

from graphlemon.checks.commands import needs_pytest, uses_pip
from graphlemon.checks.declared import CONFIG_FILES, Declared, parse
from graphlemon.checks.inference import (
    Read,
    has_python_manifest,
    infer_checks,
    is_manifest,
    is_python_project,
    python_tests,
)
from graphlemon.domain.project import ProjectConfig, Setup

_WRAPPERS = ("make", "sh", "bash")


async def load_config(files: Sequence[str], read: Read) -> ProjectConfig:
    path = next((name for name in CONFIG_FILES if name in files), None)
    return await complete(await declared_config(path, read), files, read)


async def declared_config(path: str | None, read: Read) -> ProjectConfig:
    declared = parse(path, await read(path) or b"") if path else Declared()
    return ProjectConfig.model_validate(
        {
            "path": path,
            "setup": Setup(commands=declared.setup or [], copied=declared.copied),
            "setup_declared": declared.setup is not None,
            "checks": declared.checks.model_dump()["lane"] if declared.checks else [],
            "checks_source": "declared" if declared.checks else "none",
            "test_paths": declared.reader.test_paths,
            **declared.model_dump(include={"clean_run", "database"}),
        }
    )


def is_settled(config: ProjectConfig) -> bool:
    """Whether no tree's files could add anything to it."""
    return config.setup_declared and config.checks_source != "none"


def could_grow(config: ProjectConfig, changed: Sequence[str]) -> bool:
    """Whether changing these files could add anything to a completed configuration."""
    has_python = config.setup.python and config.checks_source != "none"
    return not is_settled(config) and any(
        is_manifest(path) or (path.endswith(".py") and not has_python) for path in changed
    )


async def complete(config: ProjectConfig, files: Sequence[str], read: Read) -> ProjectConfig:
    """Add what `files` imply and `config` lacks. Nothing that it already has is taken away."""
    if config.checks_source == "none" and (checks := await infer_checks(files, read)):
        config = config.model_copy(update={"checks": checks, "checks_source": "inferred"})
    setup = config.setup
    python = setup.python or _wants_python(config, files)
    node = setup.node or (not config.setup_declared and "package.json" in files)
    return config.model_copy(update={"setup": setup.model_copy(update={"python": python, "node": node})})


def _wants_python(config: ProjectConfig, files: Sequence[str]) -> bool:
    commands = [check.command for check in config.checks]
    if config.setup_declared:
        # An inferred check brings its own runner, and pip must not write to the user's environment.
        inferred = config.checks_source == "inferred" and any(each[0] == "python" for each in commands)
        return inferred or any(map(uses_pip, config.setup.commands))
    if config.checks_source != "declared":
        return is_python_project(files)
    wrapped = any(command[0] in _WRAPPERS for command in commands) and bool(python_tests(files))
    return wrapped or has_python_manifest(files) or any(map(needs_pytest, commands))
