"""What proof works with: a repository, a base, and a way to run a check on any commit."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from graphlemon.checks.config import complete, could_grow, declared_config, is_settled
from graphlemon.checks.declared import CONFIG_FILES
from graphlemon.domain.outcomes import Checked, Prepared, SetupFailed
from graphlemon.domain.project import Check, ProjectConfig, Setup
from graphlemon.engine.proof.files import files_under
from graphlemon.repo.repository import Repo

_REMEMBERED = 512
_configs: dict[tuple[Path, str, str], ProjectConfig] = {}


@dataclass(frozen=True)
class Ran:
    attempt_id: str
    outcome: Checked | SetupFailed | Prepared
    duration_ms: int


@dataclass(frozen=True)
class Bench:
    repo: Repo
    base: str
    # (commit, setup, check or None for setup alone, rerun number from 0). Cached by tree, setup, command
    # and rerun number, so asking again is free. Raises on an environment fault in setup.
    run: Callable[[str, Setup, Check | None, int], Awaitable[Ran]]

    async def config(self, commit: str | None = None) -> ProjectConfig:
        return await config_for(self.repo, self.base, commit or self.base)

    async def base_setup_fails(self) -> bool:
        ran = await self.run(self.base, (await self.config()).setup, None, 0)
        return isinstance(ran.outcome, SetupFailed)


async def project_file(repo: Repo, commit: str) -> str | None:
    """The one that is read."""
    present = await files_under(repo, commit, CONFIG_FILES)
    return next((name for name in CONFIG_FILES if name in present), None)


async def config_for(repo: Repo, base: str, commit: str) -> ProjectConfig:
    """The base's configuration, with what it lacks inferred from `commit`, whose own file is never read."""
    key = (repo.git_dir, base, commit)
    if config := _configs.get(key):
        return config
    read = partial(repo.read, commit)
    # A large tree is slow to list, so that is done only where it can make a difference.
    if commit == base:
        config = await declared_config(await project_file(repo, base), read)
        config = await complete(config, [] if is_settled(config) else await repo.files(base), read)
    elif could_grow(config := await config_for(repo, base, base), await repo.changed(base, commit)):
        config = await complete(config, await repo.files(commit), read)
    if len(_configs) >= _REMEMBERED:
        del _configs[next(iter(_configs))]
    _configs[key] = config
    return config
