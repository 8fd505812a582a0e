"""Whether an agent is ready and who pays for it, found out without a call to any model."""

import asyncio
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from graphlemon.agents import claude, claude_account, codex
from graphlemon.agents.claude_account import Billing
from graphlemon.agents.launching import ask, bare_command, installed
from graphlemon.domain.errors import Unavailable
from graphlemon.settings import AgentSettings

HINTS = {"claude": claude.INSTALL, "codex": codex.INSTALL}
# The first release that takes a prompt as written.
OLDEST_CLAUDE = (2, 1, 248)


@dataclass(frozen=True)
class Diagnosis:
    program: str | None  # Its full path; None if it is not installed.
    version: str | None = None
    logged_in: bool | None = None  # Whether it has a login, not whether the provider still accepts it.
    billing: Billing = "unknown"
    advice: str | None = None  # What to do, if anything is wrong.


def billing_mode(agent: AgentSettings, environ: Mapping[str, str]) -> str | None:
    if agent.kind == "claude":
        return claude_account.Account(agent, environ).billing()[1]
    if agent.kind == "codex":
        if key := codex.Account(agent, environ).key:
            return f"Codex bills per token, because {key} is set. It reports tokens, but no cost."
        return "Codex uses the account you logged in with. It reports tokens, but no cost."
    return None


async def diagnose(agent: AgentSettings, environ: Mapping[str, str]) -> Diagnosis:
    try:
        hint = HINTS.get(agent.kind, "Install it, or correct `command` in config.toml.")
        command = installed(bare_command(agent), environ, hint)
    except Unavailable as missing:
        return Diagnosis(None, advice=missing.message)
    try:
        if agent.kind == "claude":
            return await _claude(command, claude_account.Account(agent, environ), environ)
        if agent.kind == "codex":
            return await _codex(command, codex.Account(agent, environ), environ)
    except OSError as error:
        cause = error.strerror or "it did not answer in time"
        return Diagnosis(command[0], advice=f"{command[0]} does not run: {cause}. {hint}")
    return Diagnosis(command[0])  # Running an unknown program could cost money.


async def _claude(
    command: list[str], account: claude_account.Account, environ: Mapping[str, str]
) -> Diagnosis:
    env = {**environ, **account.env}
    version = await _version(command, env)
    if not version or tuple(map(int, version.split("."))) < OLDEST_CLAUDE:
        # An old release would take `auth status` for a prompt.
        oldest = ".".join(map(str, OLDEST_CLAUDE))
        return Diagnosis(
            command[0], version, advice=f"Claude Code {oldest} or later is needed: `claude update`."
        )
    billing = account.billing()[0]
    try:
        status = json.loads((await ask([*command, "auth", "status"], env))[1])
    except ValueError:
        return Diagnosis(command[0], version, None, billing)
    if not status.get("loggedIn"):
        return Diagnosis(command[0], version, False, billing, "Run `claude auth login`.")
    if billing == "unknown":
        billing = "subscription" if status.get("authMethod") == "claude.ai" else "api_key"
    advice = None
    if account.key and status.get("storedClaudeAiLogin"):
        advice = f"You have a subscription, but {account.key} is set, so calls are billed per token."
    return Diagnosis(command[0], version, True, billing, advice)


async def _codex(command: list[str], account: codex.Account, environ: Mapping[str, str]) -> Diagnosis:
    env = {**environ, **account.env}
    if account.key:
        return Diagnosis(command[0], await _version(command, env), True, "api_key")
    version, (status, out, err) = await asyncio.gather(
        _version(command, env), ask([*command, "login", "status"], env)
    )
    if status != 0:
        return Diagnosis(command[0], version, False, advice=f"Run `codex login`, or set {account.key_name}.")
    return Diagnosis(command[0], version, True, "subscription" if "ChatGPT" in out + err else "api_key")


async def _version(command: list[str], env: Mapping[str, str]) -> str | None:
    match = re.search(r"\d+\.\d+\.\d+", (await ask([*command, "--version"], env))[1])
    return match[0] if match else None
