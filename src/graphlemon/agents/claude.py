"""Claude Code, run headless as a plain subprocess."""

import json
import re
import time
import uuid
from contextlib import suppress
from pathlib import Path

from graphlemon.agents.adapter import Adapter, Context, Launch, Reader
from graphlemon.agents.claude_account import Account
from graphlemon.agents.claude_reader import ClaudeReader
from graphlemon.agents.claude_schema import tool_schema
from graphlemon.agents.launching import ask, bare_command, command_for, existing_state, installed
from graphlemon.agents.protocol import follow_up
from graphlemon.agents.sessions import resumable
from graphlemon.domain.errors import Unavailable
from graphlemon.domain.jobs import Call
from graphlemon.domain.roles import Tier

INSTALL = "Install it with `npm install -g @anthropic-ai/claude-code`, then run `claude` once to log in."
MODELS: dict[Tier, str] = {"cheap": "haiku", "standard": "sonnet", "premium": "opus"}
FLAGS = (
    *("-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
    # The user's login, provider and permission rules stay. Hooks, plugins, MCP servers and skills do not.
    *("--safe-mode", "--setting-sources", "user", "--strict-mcp-config", "--disable-slash-commands"),
)
WRITING_TOOLS = "Read,Edit,Write,Bash"
READING_TOOLS = "Read,Glob,Grep"
PERMISSIONS = {
    "auto": ("--tools", WRITING_TOOLS),
    "acceptEdits": ("--tools", WRITING_TOOLS, "--allowedTools", "Bash"),
    "dontAsk": ("--tools", READING_TOOLS),
}
DEFAULTS = {"CLAUDE_CODE_MAX_RETRIES": "4"}  # The engine waits out longer outages, holding no process.
# This block comes first and varies with the prompt, so a gateway could cache nothing after it.
PER_TOKEN_DEFAULTS = {"CLAUDE_CODE_ATTRIBUTION_HEADER": "0"}
ALWAYS = {
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "DISABLE_AUTOUPDATER": "1",
}
# Its Bash tool is a login shell, whose profile resets PATH: the git shim and the project's tools would go.
KEEP_PATH = ("/bin/sh", "-c", 'export GRAPHLEMON_PATH="$PATH"; exec "$@"', "sh")
RESTORE_PATH = 'export PATH="$GRAPHLEMON_PATH"\n'
LONGEST_ARGUMENT = 120_000
LONGEST_FOLDER_NAME = 200
WITHOUT_AUTO_SECONDS = 6 * 3600

# When auto mode last proved unavailable, by agent and model.
_without_auto: dict[tuple[str, str], float] = {}


class Claude(Adapter):
    async def prepare(self, context: Context) -> None:
        """Renewing a login takes locks beside the user's settings, which a confined agent may not write."""
        account = Account(self.agent, context.environ)
        if context.confined and account.uses_stored_login:
            with suppress(Unavailable, OSError):  # The launch will say what is wrong.
                command = installed(bare_command(self.agent), context.environ, INSTALL)
                await ask([*command, "auth", "status"], {**context.environ, **account.env})

    def launch(self, call: Call, context: Context) -> Launch:
        account = Account(self.agent, context.environ)
        model, session = self._model(call), resumable(call)
        mode = self._mode(call, context)
        (context.scratch / "permission-mode").write_text(mode)
        (context.scratch / "shell-env").write_text(RESTORE_PATH)
        # Its own sandbox needs mounts, which ours forbids.
        settings = {"attribution": {"commit": "", "pr": ""}} | (
            {"sandbox": {"enabled": False}} if context.confined else {}
        )
        argv = [
            *KEEP_PATH,
            *installed(command_for(self.agent, call, context, model), context.environ, INSTALL),
            *FLAGS,
            *PERMISSIONS[mode],
            *("--permission-mode", mode, "--model", model, "--settings", json.dumps(settings)),
            *(("--resume", session.id) if session else ("--session-id", str(uuid.uuid4()))),
            *_system_flags(call, context),
            *_limit_flags(call),
        ]
        # `client_composed` delivers the text as written: no slash command, and no @file is inlined.
        message = {"role": "user", "content": follow_up(call) if session else call.prompt}
        stdin = json.dumps({"type": "user", "client_composed": True, "message": message}) + "\n"
        private = {
            "CLAUDE_CODE_TMPDIR": str(context.scratch),
            "CLAUDE_ENV_FILE": f"{context.scratch}/shell-env",
        }
        per_token = PER_TOKEN_DEFAULTS if account.key or account.cloud else {}
        writable = existing_state(self.agent, *_conversation_folders(account, call, context))
        return Launch(
            argv, stdin, DEFAULTS | per_token | account.env | ALWAYS | private, writable, account.readable
        )

    def reader(self, call: Call, context: Context) -> Reader:
        asked = context.scratch / "permission-mode"
        key = self._key(call)

        def give_up_auto() -> None:
            _without_auto[key] = time.monotonic()

        return ClaudeReader(
            call,
            context,
            model=self._model(call),
            mode=lambda: asked.read_text() if asked.is_file() else self._mode(call, context),
            give_up_auto=give_up_auto,
            renewable=context.confined and Account(self.agent, context.environ).uses_stored_login,
        )

    def _model(self, call: Call) -> str:
        models = MODELS | self.agent.models
        choices = (models[call.tier], models["standard"], MODELS["standard"])
        return next(model for model in choices if not (call.avoid_opus and "opus" in model.lower()))

    def _key(self, call: Call) -> tuple[str, str]:
        return self.agent.model_dump_json(), self._model(call)

    def _mode(self, call: Call, context: Context) -> str:
        if not call.writes:
            return "dontAsk"
        since = _without_auto.get(self._key(call))
        unavailable = since is not None and time.monotonic() - since < WITHOUT_AUTO_SECONDS
        return "acceptEdits" if unavailable and context.confined else "auto"


def _system_flags(call: Call, context: Context) -> list[str]:
    if not call.system:
        return ["--exclude-dynamic-system-prompt-sections"]
    path = context.scratch / "system.md"
    path.write_text(call.system, encoding="utf-8")
    return ["--system-prompt-file", str(path)]


def _limit_flags(call: Call) -> list[str]:
    flags = []
    if call.answer_schema is not None:
        schema = json.dumps(tool_schema(call.answer_schema), separators=(",", ":"))
        if len(schema) > LONGEST_ARGUMENT:
            raise Unavailable(f"The answer's schema is over {LONGEST_ARGUMENT:,} bytes. Make it smaller.")
        flags += ["--json-schema", schema]
    if call.max_cost_usd is not None:
        flags += ["--max-budget-usd", f"{max(call.max_cost_usd, 0.0001):.4f}"]
    return flags


def _conversation_folders(account: Account, call: Call, context: Context) -> list[Path]:
    """Where this worktree's transcripts go. The user's other projects and their memory stay read-only."""
    projects = account.folder / "projects"
    name = re.sub(r"[^A-Za-z0-9]", "-", str(context.worktree.resolve()))
    if len(name) > LONGEST_FOLDER_NAME or not str(context.worktree).isascii():
        return [projects]  # Claude Code names such a folder in its own way.
    session = resumable(call)
    began_in = [path.parent for path in projects.glob(f"*/{session.id}.jsonl")] if session else []
    return [projects / name, *began_in]
