"""The client of one ACP agent for one prompt. It reads a `Turn` on stdin and prints JSON lines."""

import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema, spawn_agent_process

from graphlemon.agents.acp_turn import Turn

READING = ("read", "search", "think")
LONGEST_OUTPUT = 20_000
# Speech arrives a few characters at a time. It is logged in whole lines, once there is this much.
ENOUGH_SPEECH = 2000


def emit(kind: str, **fields: Any) -> None:
    print(json.dumps({"type": f"acp.{kind}", **fields}, default=str), flush=True)


class Listener:
    def __init__(self, writes: bool) -> None:
        self.writes = writes
        self.replaying = True  # Loading a session repeats its history.
        self._calls: dict[str, schema.ToolCallStart] = {}
        self._speech = ("message", "")

    async def request_permission(
        self,
        session_id: str,
        tool_call: schema.ToolCallUpdate,
        options: list[schema.PermissionOption],
        **_: Any,
    ) -> schema.RequestPermissionResponse:
        announced = self._calls.get(tool_call.tool_call_id) or tool_call
        kind = tool_call.kind or announced.kind
        allow = (self.writes and kind != "switch_mode") or kind in READING
        if not allow:
            self.flush()
            emit("refused", title=tool_call.title or announced.title or kind or "an action")
        # Never "always": the agent would save that in the user's own settings.
        wanted = "allow_once" if allow else "reject_once"
        for option in options:
            if option.kind == wanted:
                chosen = schema.AllowedOutcome(outcome="selected", option_id=option.option_id)
                return schema.RequestPermissionResponse(outcome=chosen)
        return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if self.replaying:
            return
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._hear("message", text)
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                self._hear("thought", text)
            case schema.ToolCallStart():
                self.flush()
                self._calls[update.tool_call_id] = update
                emit("tool_call", title=update.title, input=update.raw_input)
                self._settle(update)
            case schema.ToolCallProgress():
                self._settle(update)
            case schema.UsageUpdate(cost=cost, cumulative_usage=total):
                dollars = cost.amount if cost and cost.currency == "USD" else None
                emit("usage", cost_usd=dollars, tokens=total.total_tokens if total else None)

    def flush(self) -> None:
        kind, text = self._speech
        if text:
            emit(kind, text=text)
        self._speech = (kind, "")

    def _hear(self, kind: str, text: str) -> None:
        if kind != self._speech[0]:
            self.flush()
        self._speech = (kind, heard := self._speech[1] + text)
        if len(heard) > (ENOUGH_SPEECH if text.endswith("\n") else LONGEST_OUTPUT):
            self.flush()

    def _settle(self, call: schema.ToolCallStart | schema.ToolCallProgress) -> None:
        if call.status in ("completed", "failed"):
            self._calls.pop(call.tool_call_id, None)
            texts = (getattr(getattr(part, "content", None), "text", "") for part in call.content or [])
            emit("tool_result", text="\n".join(texts)[-LONGEST_OUTPUT:], failed=call.status == "failed")


async def converse(agent: Agent, listener: Listener, turn: Turn) -> str:
    hello = await agent.initialize(protocol_version=PROTOCOL_VERSION)
    abilities = hello.agent_capabilities or schema.AgentCapabilities()
    cwd = str(Path.cwd())
    session: Any = None
    session_id, prompt = turn.session_id, turn.follow_up
    if session_id:
        with suppress(RequestError):  # The whole prompt in a new session will do as well.
            if abilities.session_capabilities and abilities.session_capabilities.resume:
                session = await agent.resume_session(session_id=session_id, cwd=cwd, mcp_servers=[])
            elif abilities.load_session:
                loaded = await agent.load_session(session_id=session_id, cwd=cwd, mcp_servers=[])
                session = loaded or schema.LoadSessionResponse()
    if session is None or session_id is None:
        session = await agent.new_session(cwd=cwd, mcp_servers=[])
        session_id, prompt = session.session_id, turn.prompt

    model = turn.model
    for option in session.config_options or []:
        if option.category == "model":
            if model and model != option.current_value:
                await agent.set_config_option(config_id=option.id, session_id=session_id, value=model)
            model = model or option.current_value
    emit("session", id=session_id, model=model)

    listener.replaying = False
    # An agent takes a prompt that starts with a slash for one of its commands.
    text = f"Task:\n{prompt}" if prompt.lstrip().startswith("/") else prompt
    reply = await agent.prompt(
        session_id=session_id, prompt=[schema.TextContentBlock(type="text", text=text)]
    )
    return reply.stop_reason


async def run(turn: Turn) -> int:
    listener = Listener(turn.writes)
    try:
        client = cast(Client, listener)  # The other methods serve abilities that we do not announce.
        async with spawn_agent_process(client, *turn.command, env=os.environ) as (agent, _):
            try:
                stop_reason = await converse(agent, listener, turn)
            finally:
                listener.flush()
            emit("result", stop_reason=stop_reason)
            return 0
    except RequestError as error:
        emit(
            "error",
            code=error.code,
            text=f"{error} {json.dumps(error.data) if error.data else ''}".strip()[:2000],
        )
    except (OSError, ValueError) as error:
        emit("error", text=str(error)[:2000])
    return 1


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        sys.exit(asyncio.run(run(Turn.model_validate_json(sys.stdin.buffer.read()))))
    sys.exit(130)
