"""What the attempt runner needs from an agent program. An adapter starts nothing itself."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from graphlemon.domain.jobs import Call, Session, Usage
from graphlemon.domain.outcomes import Outcome
from graphlemon.settings import AgentSettings

# "finished": the result is out, so end the agent after a grace period. "stop": end it now.
Cue = Literal["finished", "stop"]


@dataclass
class Context:
    worktree: Path
    scratch: Path  # Private to the attempt, and writable by the agent.
    confined: bool
    environ: Mapping[str, str]  # The hub's own.


@dataclass
class Launch:
    argv: list[str]
    stdin: str
    env: dict[str, str] = field(default_factory=dict)  # Added to the allow-listed environment.
    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)


@dataclass
class Report:
    outcome: Outcome
    usage: Usage = field(default_factory=Usage)  # Of this invocation alone.
    session: Session | None = None
    model: str | None = None


class Reader(Protocol):
    def feed(self, line: bytes) -> Cue | None:
        """Take the log's next line, with or without its line ending."""

    def report(self, exit_code: int | None) -> Report:
        """`exit_code` is None if we ended the agent, or it died and left no status."""


@dataclass
class Adapter(ABC):
    agent: AgentSettings

    async def prepare(self, context: Context) -> None:  # noqa: B027
        """Do what cannot be done inside the sandbox. It is called before each launch."""

    @abstractmethod
    def launch(self, call: Call, context: Context) -> Launch: ...

    @abstractmethod
    def reader(self, call: Call, context: Context) -> Reader:
        """A later process may ask for it, with the arguments that `launch` had."""
