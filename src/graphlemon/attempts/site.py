"""Where an attempt runs, and starting a confined process there."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphlemon.attempts import environment, policy, sandbox
from graphlemon.attempts.launcher import Command, Process
from graphlemon.attempts.masking import Mask, in_variables
from graphlemon.attempts.policy import Policy
from graphlemon.attempts.record import Record, load, save
from graphlemon.attempts.watch import Limits, Stop
from graphlemon.checks.setup import setup_environment
from graphlemon.domain.jobs import Place
from graphlemon.domain.outcomes import EnvironmentFault
from graphlemon.domain.project import Setup
from graphlemon.home import Home
from graphlemon.repo.git import threaded
from graphlemon.repo.pool import Kind, Worktree
from graphlemon.repo.repository import Repo
from graphlemon.settings import Settings

OUTPUT_KEPT = 6000


@dataclass(frozen=True)
class Rights:
    """What one process may do beyond what all may."""

    writes_tree: bool = True
    writes_env: bool = False
    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    agent_kind: str | None = None


@dataclass
class Site:
    home: Home
    settings: Settings
    record: Record
    stop: Stop
    place: Place
    kind: Kind
    path: Path
    repo: Repo | None
    worktree: Worktree | None  # None in `place.folder`, or if the pool's was deleted under a process.
    mask: Mask = field(init=False)

    def __post_init__(self) -> None:
        self.mask = load(self.record.secrets, Mask) or Mask()

    @property
    def confined(self) -> bool:
        return self.settings.sandbox.enabled and sandbox.mechanism() is not None

    @property
    def slot(self) -> Path | None:
        """Where setup keeps what is not part of the tree. A folder with no setup has nothing beside it."""
        if self.worktree:
            return self.worktree.slot
        if (folder := self.place.folder) and self.place.setup != Setup():
            return folder.parent.resolve() / ".slots" / folder.name
        return None

    def limits(self, wall: float, idle: float = float("inf")) -> Limits:
        return Limits(wall, int(self.settings.log_limit_mb * 2**20), idle)

    def process(self, name: str) -> Process | None:
        return Process.find(self.record.folder / name)

    async def launch(
        self,
        name: str,
        argv: Sequence[str],
        rights: Rights,
        env: Mapping[str, str],
        *,
        first: Sequence[Path] = (),
        stdin: str | None = None,
        log: Path | None = None,
    ) -> Process:
        record, slot = self.record, self.slot
        caches, temporary = environment.cache_root(self.home, self.kind), record.temporary()
        folders, variables = setup_environment(self.place.setup, slot / "env") if slot else ([], {})
        whole = environment.for_child(
            self.settings.pass_env, self.path, caches, temporary, [*first, *folders]
        )
        whole |= {**variables, **env}
        # A check that names its interpreter passes over the environment that setup made.
        if name != "setup" and (not folders or (not rights.agent_kind and argv[0].startswith("/"))):
            whole |= environment.importing_from(self.path, whole)
        self.hide(in_variables({key: whole[key] for key in whole if not key.startswith("GRAPHLEMON_")}))
        source = Path(os.devnull)
        if stdin is not None:
            source = record.scratch / "stdin"
            source.write_text(stdin, encoding="utf-8", errors="replace")
        rules = self._policy(rights, [caches, temporary]) if self.confined else None
        command = Command(argv, self.path, whole, rules, source)
        launch = threaded(Process.launch)  # It waits for two programs to load.
        return await launch(record.folder / name, command, log or record.log, self.limits(0).log_bytes)

    def hide(self, secrets: Iterable[str]) -> None:
        """They are on disk before any process can print them, for whoever reads the log meanwhile."""
        if (mask := self.mask.joined_by(secrets)) != self.mask:
            save(self.record.secrets, mask)
            self.mask = mask

    def tail(self, log: Path, *, since: int = 0, until: int | None = None) -> str:
        end = log.stat().st_size if until is None else until
        start = max(since, end - OUTPUT_KEPT)
        with log.open("rb") as file:
            return self.mask.read(file, start, end - start).decode(errors="replace")

    def log_fault(self) -> EnvironmentFault:
        return EnvironmentFault(detail=f"A log could not be written. Free some space in {self.home.root}.")

    def _policy(self, rights: Rights, own: list[Path]) -> Policy:
        home, granted, slot = self.home, self.settings.sandbox, self.slot
        # Our own paths are real ones already; only those from elsewhere may hold links.
        writable = [self.record.scratch, *own, *policy.devices(), *_real(*rights.writable, *granted.writable)]
        readable = [home.root / "shims", home.library, *_real(*rights.readable, *granted.readable)]
        hidden = [home.root, *_real(*policy.secrets_of_hub(home, self.settings.database_url))]
        hidden += _real(*policy.credential_stores(rights.agent_kind), *granted.hidden)
        if rights.writes_tree:
            writable.append(self.path)
        if slot:
            readable.append(slot)
            writable += [slot / "env"] if rights.writes_env else []
        if self.repo and self.repo.path != self.path:
            hidden += _real(*policy.env_files(self.repo.path))
        sources = [self.path, *policy.installation()]
        sources += [self.repo.git_dir] if self.repo else []
        return Policy(tuple(writable), tuple(readable), tuple(hidden), tuple(sources))


def _real(*paths: Path) -> list[Path]:
    return [path.resolve() for path in paths]
