"""The parts of a launch that do not depend on the kind of agent."""

import asyncio
import fnmatch
import json
import os
import re
import shutil
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from graphlemon.agents.adapter import Context
from graphlemon.domain.errors import Unavailable
from graphlemon.domain.jobs import Call
from graphlemon.settings import AgentSettings

PLACEHOLDER = re.compile(r"\{(worktree|model|bin)\}")


def command_for(agent: AgentSettings, call: Call, context: Context, model: str) -> list[str]:
    command = agent.read_command if agent.read_command and not call.writes else agent.command
    if not agent.bin and any("{bin}" in word for word in command):
        raise Unavailable(
            f"The command of [agents.{call.agent}] uses {{bin}}, but the section sets no `bin`."
        )
    values = {"worktree": str(context.worktree), "model": model, "bin": agent.bin or ""}
    words = (PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in command)
    return [expand_home(word, context.environ) for word in words]


def program_of(agent: AgentSettings) -> str:
    return agent.command[0].replace("{bin}", agent.bin or "{bin}")


def bare_command(agent: AgentSettings) -> list[str]:
    """For a question about the program itself, which has no worktree or model."""
    return [program_of(agent), *agent.command[1:]]


def expand_home(word: str, environ: Mapping[str, str]) -> str:
    return f"{user_home(environ)}{word[1:]}" if word.startswith("~/") else word


def user_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def own_environment(agent: AgentSettings, environ: Mapping[str, str], *provider: str) -> dict[str, str]:
    """The variables that this agent alone gets. Names may be patterns, such as `OPENAI_*`."""
    if not (patterns := (*provider, *agent.pass_env)):
        return dict(agent.env)
    return {name: environ[name] for name in filter(_any_of(patterns).match, environ)} | agent.env


@lru_cache(maxsize=64)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


def describe_call(call: Call, context: Context) -> dict[str, str]:
    """The variables that tell any program which step it is running."""
    schema = context.scratch / "schema.json"
    schema.write_text(json.dumps(call.answer_schema or {}))
    return {
        "GRAPHLEMON_ROLE": call.role,
        "GRAPHLEMON_STEP": call.step,
        "GRAPHLEMON_NODE": call.node,
        "GRAPHLEMON_SCHEMA": str(schema),
    }


def existing_state(agent: AgentSettings, *folders: Path) -> list[Path]:
    """The agent's writable state. A sandbox can allow only what exists, so missing folders are made."""
    paths = [*folders, *agent.state]
    for path in paths:
        if not path.exists():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return paths


def installed(command: list[str], environ: Mapping[str, str], hint: str) -> list[str]:
    """The command with its program's full path, so that nothing a worktree puts on PATH can stand in."""
    program = shutil.which(expand_home(command[0], environ), path=environ.get("PATH", os.defpath))
    if not program:
        raise Unavailable(f"The agent's program, {command[0]}, is not installed or not on PATH. {hint}")
    return [str(Path(program).absolute()), *(expand_home(word, environ) for word in command[1:])]


async def ask(command: list[str], env: Mapping[str, str], seconds: float = 30) -> tuple[int, str, str]:
    """Put a question that costs nothing to a CLI, away from any repository: its status, stdout and stderr."""
    process = await asyncio.create_subprocess_exec(
        *command, env=env, cwd="/", stdin=DEVNULL, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        out, err = await asyncio.wait_for(process.communicate(), seconds)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        status = await process.wait()
    return status, out.decode(errors="replace").strip(), err.decode(errors="replace").strip()
