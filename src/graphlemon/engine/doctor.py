"""Whether this machine and a repository are ready for a goal. It needs no hub."""

import os
import re
import secrets
import shlex
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graphlemon.agents import claude
from graphlemon.agents.diagnosis import billing_mode, diagnose
from graphlemon.agents.launching import ask
from graphlemon.attempts import logs, sandbox
from graphlemon.attempts.local import LocalExecutor
from graphlemon.checks.commands import needs_pytest
from graphlemon.checks.declared import CONFIG_FILES
from graphlemon.checks.setup import describe
from graphlemon.domain.errors import Refusal
from graphlemon.domain.ids import new_id
from graphlemon.domain.jobs import Call, Job, Place
from graphlemon.domain.outcomes import Answered
from graphlemon.domain.project import Check, ProjectConfig
from graphlemon.domain.roles import ROLES
from graphlemon.domain.wording import some_of
from graphlemon.engine.prompts import render
from graphlemon.engine.proof.bench import config_for
from graphlemon.home import Home
from graphlemon.repo.git import GitError
from graphlemon.repo.repository import NotARepository, Repo
from graphlemon.settings import Settings, load_settings

OLDEST_GIT = (2, 38)
LIVE_CAP_USD = 0.25
_LIVE_SCHEMA = {
    "type": "object",
    "properties": {"reply": {"type": "string"}, "name": {"type": "string", "description": "Your name."}},
    "required": ["reply", "name"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "problem"]
    detail: str


async def examine(home: Home, folder: Path, live: bool = False) -> list[Finding]:
    """Spends nothing, unless `live`: then one small call to each agent that is ready."""
    findings = [git := await _git()]
    try:
        settings = load_settings(home)
        findings.append(
            Finding("config", "ok", str(home.config) + ("" if home.config.exists() else " (not there)"))
        )
        confinement = sandbox.describe(home, settings)
        unconfined: Literal["problem", "warning"] = "problem" if settings.sandbox.enabled else "warning"
        findings.append(Finding("sandbox", "ok" if confinement.in_force else unconfined, confinement.summary))
        for name in dict.fromkeys(settings.agent_for(role) for role in ROLES):
            findings += (found := await _agent(settings, name))
            if live and all(finding.status != "problem" for finding in found):
                findings += await _live(home, settings, name)
    except Refusal as refusal:
        findings.append(
            Finding("agent" if refusal.code == "NO_AGENT" else "config", "problem", refusal.message)
        )
    return findings + (await _project(folder) if git.status == "ok" else [])


async def _git() -> Finding:
    needed = f"git {OLDEST_GIT[0]}.{OLDEST_GIT[1]} or later is needed."
    try:
        version = (await ask(["git", "--version"], os.environ))[1]
    except OSError:
        return Finding("git", "problem", f"Not installed. {needed}")
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return Finding("git", "problem", f"{version}. {needed}")
    return Finding("git", "ok", version)


async def _agent(settings: Settings, name: str) -> list[Finding]:
    agent = settings.agent_named(name)
    found = await diagnose(agent, os.environ)
    if not found.program or (found.advice and found.logged_in is None):
        return [Finding("agent", "problem", f"{name}: {found.advice}")]
    findings = [Finding("agent", "ok", f"{name}: {found.program} {found.version or ''}".strip())]
    if found.logged_in is False:
        return [*findings, Finding("login", "problem", f"Not logged in. {found.advice}")]
    login = "Logged in." if found.logged_in else "Not known without a call; `--live` makes one."
    billing = found.advice or billing_mode(agent, os.environ) or "Not known: this agent has its own account."
    return [
        *findings,
        Finding("login", "ok", login),
        Finding("billing", "warning" if found.advice else "ok", billing),
    ]


async def _project(folder: Path) -> list[Finding]:
    try:
        repo = await Repo.open(folder)
        base = await repo.head()
        config = await config_for(repo, base, base)
        branch, unseen = await repo.branch(), await repo.uncommitted()
    except NotARepository:
        return [
            Finding("repository", "warning", f"{folder} is not a git repository; `run --init` makes it one.")
        ]
    except (Refusal, GitError) as error:
        return [Finding("repository", "problem", str(error))]
    findings = [
        Finding("repository", "ok", f"{repo.path}, on {branch}")
        if branch
        else Finding("repository", "problem", f"{repo.path} has a detached HEAD. Check out a branch."),
        *(Finding("setup", "ok", step) for step in describe(config.setup)),
        *(_check(config, check) for check in config.checks),
    ]
    if not config.checks:
        advice = "None found, so only a goal's own checks will run. Declare yours in graphlemon.toml."
        findings.append(Finding("check", "warning", advice))
    if unseen:
        named = some_of(sorted(unseen, key=lambda path: path not in CONFIG_FILES), 5)
        advice = f"Not committed, so neither the lines above nor agents see them: {named}"
        findings.append(Finding("files", "warning", advice))
    return findings


def _check(config: ProjectConfig, check: Check) -> Finding:
    shown, program = f"{check.name} ({config.checks_source}): {shlex.join(check.command)}", check.command[0]
    # A Python environment brings programs of its own, and a path may be made by setup.
    if config.setup.python or needs_pytest(check.command) or "/" in program or shutil.which(program):
        return Finding("check", "ok", shown)
    return Finding("check", "problem", f"{shown}. `{program}` is not on PATH; install it.")


async def _live(home: Home, settings: Settings, agent: str) -> list[Finding]:
    # Only the persona holds this name, so an answer that gives it shows that the persona arrived.
    name = f"lemon-{secrets.token_hex(3)}"
    call = Call(
        role="validator",
        step="live_check",
        node="live_check",
        agent=agent,
        tier="cheap",
        system=f"Your name is {name}. Give it wherever an answer asks for your name.",
        prompt=render("live_check"),
        answer_schema=_LIVE_SCHEMA,
        max_cost_usd=LIVE_CAP_USD,
    )
    home.create()
    executor, attempt_id = LocalExecutor(home, settings), new_id()
    with tempfile.TemporaryDirectory() as folder:
        job = Job(attempt_id=attempt_id, token=name, place=Place(repo=None, folder=Path(folder)), work=call)
        try:
            result = await executor.run(job)
        finally:
            await executor.stop(attempt_id)
            await executor.close()
            logs.purge(home, attempt_id)
    if not isinstance(outcome := result.outcome, Answered):
        cause = f"{outcome.kind.replace('_', ' ')}. {getattr(outcome, 'detail', '')}"
        return [Finding("live call", "problem", f"{agent}: {cause}".strip())]
    spent = f"{result.usage.tokens:,} tokens, ${result.usage.cost_usd:.4f}"
    configured = settings.agent_named(agent)
    wanted = ((claude.MODELS if configured.kind == "claude" else {}) | configured.models).get("cheap")
    return [
        Finding("live call", "ok", f"{agent} gave structured output ({spent})."),
        Finding("persona", "ok", "It answered as its persona.")
        if name in outcome.answer["name"]
        else Finding("persona", "problem", "It did not know the name that its persona gave it."),
        _model(wanted, result.model),
    ]


def _model(wanted: str | None, used: str | None) -> Finding:
    if not wanted:
        return Finding(
            "model", "ok", "No model is named for the cheap tier, so there is no override to test."
        )
    if not used:
        return Finding(
            "model", "warning", f"Asked for {wanted}; the agent does not say which model answered."
        )
    return Finding("model", "ok" if wanted in used else "warning", f"Asked for {wanted}; {used} answered.")
