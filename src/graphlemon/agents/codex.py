"""Codex, run as `codex exec`."""

import json
import re
import tomllib
import uuid
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path

from graphlemon.agents.adapter import Adapter, Context, Cue, Launch, Reader, Report
from graphlemon.agents.launching import (
    command_for,
    existing_state,
    installed,
    own_environment,
    user_home,
)
from graphlemon.agents.protocol import EventReader, conclude, follow_up, whole_prompt
from graphlemon.agents.sessions import resumable, session_after, share_of
from graphlemon.domain import outcomes as o
from graphlemon.domain.jobs import Call, Usage
from graphlemon.domain.values import Json
from graphlemon.settings import AgentSettings

INSTALL = "Install it with `npm install -g @openai/codex`, then run `codex login`."
VARIABLES = ("OPENAI_*", "CODEX_HOME", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE")
EFFORTS = {"cheap": "low", "premium": "high"}
BUSY = re.compile(
    r"status:? (408|429|5\d\d)|retry limit|rate limit|high demand|at capacity|overloaded|stream disconnected"
    r"|error sending request|connection failed|timed out"
)
NO_LOGIN = re.compile(
    r"status:? 40[13]|refresh token|access token|(log|sign) in again|missing environment var"
)
NO_CREDIT = re.compile(r"quota exceeded|out of credits|status:? 402")
RESET = re.compile(r"try again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", re.I)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
SESSION_WINDOW = timedelta(hours=5, minutes=5)


class Account:
    """The user's own Codex set-up."""

    def __init__(self, agent: AgentSettings, environ: Mapping[str, str]) -> None:
        own = own_environment(agent, environ, *VARIABLES)
        self.folder = Path(own.get("CODEX_HOME") or user_home({**environ, **own}) / ".codex")
        config: Json = {}
        with suppress(OSError, ValueError):  # Codex says what is wrong with it.
            config = tomllib.loads((self.folder / "config.toml").read_text(encoding="utf-8-sig"))
        self.model: str | None = config.get("model")
        provider = config.get("model_providers", {}).get(config.get("model_provider"), {})
        self.key_name: str = provider.get("env_key", "CODEX_API_KEY")
        headers = provider.get("env_http_headers", {}).values()
        self.env = own | own_environment(agent, environ, self.key_name, *headers)
        self.key = self.key_name if self.env.get(self.key_name) else None


class Codex(Adapter):
    def launch(self, call: Call, context: Context) -> Launch:
        account = Account(self.agent, context.environ)
        model, session = self.agent.models.get(call.tier), resumable(call)
        worktree = json.dumps(str(context.worktree), ensure_ascii=False)
        options = [
            'approval_policy="never"',
            "allow_login_shell=false",  # A login shell's profile resets PATH, and the git shim with it.
            # No configuration, hooks or MCP servers come from the repository.
            f'projects={{{worktree}={{trust_level="untrusted"}}}}',
        ]
        if not call.verbatim:
            options.append("project_doc_max_bytes=0")  # The prompt has the base commit's AGENTS.md.
        if not model and call.tier in EFFORTS:
            options.append(f'model_reasoning_effort="{EFFORTS[call.tier]}"')
        argv = [
            *installed(command_for(self.agent, call, context, model or ""), context.environ, INSTALL),
            *("exec", "--json", "--skip-git-repo-check", "--cd", str(context.worktree)),
            *("--sandbox", _sandbox(call, context)),
            *(word for option in options for word in ("--config", option)),
            *(("--model", model) if model else ()),
            *(("resume", session.id) if session else ()),
            "-",
        ]
        # Its databases are made beside its settings unless they are given a folder of their own.
        databases = account.folder / "graphlemon"
        folders = (databases, account.folder / "sessions", account.folder / "thread-writer-locks")
        writable = existing_state(self.agent, *folders) + _login_files(account.folder)
        stdin = follow_up(call) if session else whole_prompt(call)
        return Launch(
            argv, stdin, account.env | {"CODEX_SQLITE_HOME": str(databases)}, writable, [account.folder]
        )

    def reader(self, call: Call, context: Context) -> Reader:
        model = self.agent.models.get(call.tier) or Account(self.agent, context.environ).model
        return CodexReader(call, context, model)


def _sandbox(call: Call, context: Context) -> str:
    if context.confined:
        # Its own sandbox needs mounts, which ours forbids, so every command would fail.
        return "danger-full-access"
    return "workspace-write" if call.writes else "read-only"


def _login_files(folder: Path) -> list[Path]:
    """Codex opens these for writing in place, so the folder around them can stay read-only."""
    with suppress(FileExistsError), (folder / "installation_id").open("x") as file:
        file.write(str(uuid.uuid4()))
    return [path for path in (folder / "installation_id", folder / "auth.json") if path.exists()]


class CodexReader(EventReader):
    def __init__(self, call: Call, context: Context, model: str | None) -> None:
        super().__init__()
        self._call, self._context, self._model = call, context, model
        self._thread: str | None = None
        self._said = ""
        self._total: Usage | None = None
        self._failure: str | None = None

    def take(self, event: Json) -> Cue | None:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                self._thread = thread
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self._said = text
            case {"type": "turn.completed"}:
                used = event.get("usage") or {}
                self._total = Usage(tokens=used.get("input_tokens", 0) + used.get("output_tokens", 0))
                return "finished"
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                self._failure = message[:2000]
                return "finished"
        return None

    def report(self, exit_code: int | None) -> Report:
        usage = share_of(self._total, self._call, self._thread) if self._total else Usage()
        outcome = self._outcome(exit_code)
        session = session_after(self._call, self._context, self._thread, usage)
        return Report(outcome, usage, None if isinstance(outcome, o.SessionLost) else session, self._model)

    def _outcome(self, exit_code: int | None) -> o.Outcome:
        if self._total is not None:
            return conclude(self._call, self._said)
        if self._failure is not None:
            return self._failed(self._failure)
        if exit_code and resumable(self._call) and not self._thread:
            return o.SessionLost()
        return self.without_result(exit_code, started=self._thread is not None)

    def _failed(self, message: str) -> o.Outcome:
        """Codex says why in words only."""
        words = message.lower()
        if "usage limit" in words:
            return usage_limit(message, datetime.now(UTC))
        if NO_CREDIT.search(words):
            return o.CreditExhausted(detail=message)
        if NO_LOGIN.search(words):
            return o.LoginFailed(detail=f"Codex: {message}. Run `codex login`, or correct the API key.")
        if "context window" in words and resumable(self._call):
            return o.SessionLost()
        if BUSY.search(words):
            return o.Overloaded(detail=message)
        if re.search(r"status:? 404|model_not_found|model is not supported", words):
            return o.EnvironmentFault(detail=f"Codex's provider refused the request: {message}")
        return o.Crashed(detail=f"Codex failed: {message}")


def usage_limit(message: str, now: datetime) -> o.QuotaExhausted:
    """The reset is given in local time, to the minute, and has a date unless it is today."""
    if not (match := RESET.search(message)):
        return o.QuotaExhausted(limit="session")
    month, day, year, hour, minute, half = match.groups()
    try:
        on = date(int(year), MONTHS.index(month.lower()) + 1, int(day)) if month else now.astimezone().date()
        at = time(int(hour) % 12 + (12 if half.upper() == "P" else 0), int(minute))
    except ValueError:
        return o.QuotaExhausted(limit="session")
    resets_at = datetime.combine(on, at).astimezone(UTC) + timedelta(minutes=1)
    return o.QuotaExhausted(
        limit="weekly" if resets_at - now > SESSION_WINDOW else "session", resets_at=resets_at
    )
