"""One attempt as a value: a tree and some work in, an outcome and a tree out.

Nothing here names a pooled worktree or a process, so any host can run a job.
"""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from graphlemon.domain.outcomes import Outcome
from graphlemon.domain.project import Check, CleanRun, Setup
from graphlemon.domain.roles import Role, Tier
from graphlemon.domain.values import Json, Value


class Usage(Value):
    tokens: int = 0
    cost_usd: float = 0.0


class Session(Value):
    """An agent's conversation, and where it was held."""

    id: str
    agent: str
    worktree: str
    total: Usage = Usage()  # All that the conversation has reported, so a resume counts only the rest.


class Call(Value):
    kind: Literal["agent"] = "agent"
    role: Role
    step: str
    node: str
    agent: str  # A name that `Settings.agent_named` knows.
    tier: Tier = "standard"
    system: str = ""  # The persona and the skill: the same in every worktree, for the provider's cache.
    prompt: str  # Complete by itself.
    verbatim: bool = False  # A plain program gets `prompt` alone on stdin, as the lane protocol promises.
    answer_schema: Json | None = None
    writes: bool = False
    session: Session | None = None
    follow_up: str = ""  # Sent in place of `prompt` by an agent that can resume `session`.
    avoid_opus: bool = False
    max_cost_usd: float | None = None


class RunCheck(Value):
    kind: Literal["check"] = "check"
    check: Check


class RunClean(Value):
    kind: Literal["clean_run"] = "clean_run"
    clean_run: CleanRun


class RunSetup(Value):
    kind: Literal["setup"] = "setup"


Work = Annotated[Call | RunCheck | RunClean | RunSetup, Field(discriminator="kind")]


class Place(Value):
    """Where work runs: a pooled worktree at `commit`, or `folder` as it stands."""

    repo: Path | None  # The user's checkout; None for a folder outside any repository.
    commit: str | None = None
    folder: Path | None = None
    setup: Setup = Setup()


class Job(Value):
    attempt_id: str
    token: str
    place: Place
    work: Work


class Result(Value):
    outcome: Outcome
    # The tree that a writing agent left, as a commit whose parent is the one it started on.
    # It is that very commit if nothing changed, and is kept at `snapshot_ref`.
    snapshot: str | None = None
    usage: Usage = Usage()
    session: Session | None = None
    model: str | None = None
    host: str = ""
    worktree: str | None = None
    duration_ms: int = 0
    log_bytes: int = 0


def snapshot_ref(attempt_id: str) -> str:
    return f"refs/graphlemon/attempts/{attempt_id}"
