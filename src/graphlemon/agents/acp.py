"""Any agent that speaks the Agent Client Protocol.

The protocol needs a client for as long as the agent runs, and an attempt outlives the hub. So the attempt
is a bridge process, which is that client and logs what happens as JSON lines.
"""

import sys
from pathlib import Path

from graphlemon.agents.acp_turn import Turn
from graphlemon.agents.adapter import Adapter, Context, Cue, Launch, Reader, Report
from graphlemon.agents.launching import command_for, describe_call, existing_state, own_environment
from graphlemon.agents.protocol import (
    Blocks,
    EventReader,
    Tail,
    conclude,
    follow_up,
    whole_prompt,
    with_output,
)
from graphlemon.agents.sessions import resumable, session_after, share_of
from graphlemon.domain import outcomes as o
from graphlemon.domain.jobs import Call, Usage
from graphlemon.domain.values import Json

AUTH_REQUIRED, QUOTA_EXCEEDED, OVERLOADED = -32000, -32003, -32004


class Acp(Adapter):
    def launch(self, call: Call, context: Context) -> Launch:
        model, session = self.agent.models.get(call.tier), resumable(call)
        turn = Turn(
            command=command_for(self.agent, call, context, model or ""),
            model=model,
            writes=call.writes,
            prompt=whole_prompt(call),
            session_id=session.id if session else None,
            follow_up=follow_up(call),
        )
        return Launch(
            # -P keeps the worktree's own modules off the bridge's import path.
            argv=[sys.executable, "-P", "-m", "graphlemon.agents.acp_bridge"],
            stdin=turn.model_dump_json(),
            env=own_environment(self.agent, context.environ) | describe_call(call, context),
            writable=existing_state(self.agent),
            readable=[Path(sys.prefix), Path(__file__).parents[1]],
        )

    def reader(self, call: Call, context: Context) -> Reader:
        return AcpReader(call, context)


class AcpReader(EventReader):
    def __init__(self, call: Call, context: Context) -> None:
        super().__init__()
        self._call, self._context = call, context
        self._session_id: str | None = None
        self._model: str | None = None
        self._said = Tail()
        self._blocks = Blocks()
        self._total: Json = {}
        self._ending: Json | None = None
        self._over_budget = False

    def take(self, event: Json) -> Cue | None:
        match event["type"]:
            case "acp.session":
                self._session_id, self._model = event["id"], event["model"]
            case "acp.message":
                self._said.add(event["text"].encode(errors="replace"))
            case "acp.tool_call":
                self._said.add(b"\n")
            case "acp.tool_result" if not event["failed"]:
                self._blocks.allowed()
            case "acp.refused":
                self._blocks.refused(event["title"])
            case "acp.usage":
                self._total |= {name: event[name] for name in ("tokens", "cost_usd") if event.get(name)}
                cap = self._call.max_cost_usd
                self._over_budget = cap is not None and self._usage().cost_usd > cap
            case "acp.result" | "acp.error":
                self._ending = event
                return "finished"
        return "stop" if self._blocks.too_many or self._over_budget else None

    def report(self, exit_code: int | None) -> Report:
        usage = self._usage()
        session = session_after(self._call, self._context, self._session_id, usage)
        return Report(self._outcome(exit_code), usage, session, self._model)

    def _usage(self) -> Usage:
        return share_of(Usage(**self._total), self._call, self._session_id)

    def _outcome(self, exit_code: int | None) -> o.Outcome:
        if self._blocks.too_many:
            return o.ActionsBlocked(actions=self._blocks.actions)
        match self._ending:
            case {"stop_reason": "end_turn"}:
                return conclude(self._call, self._said.text())
            case _ if self._over_budget:
                return o.CapReached()
            case {"stop_reason": "max_tokens"} if self._call.answer_schema is not None:
                return o.BadAnswer(
                    detail="The answer was cut off at the model's output limit. Make it shorter."
                )
            case {"stop_reason": reason} if exit_code is not None or reason != "cancelled":
                return o.Crashed(detail=with_output(f"The agent stopped early: {reason}.", self._said.text()))
            case {"code": int(code), "text": text}:
                return self._refusal(code, text)
            case {"text": text} if exit_code is not None:
                return self._failure(text)
        return self.without_result(exit_code, started=self._session_id is not None)

    def _refusal(self, code: int, text: str) -> o.Outcome:
        if code == AUTH_REQUIRED:
            return o.LoginFailed(detail=f"{self._call.agent}: {text}. Log in with the agent's own command.")
        if code == QUOTA_EXCEEDED:
            return o.QuotaExhausted(limit="session")
        return o.Overloaded(detail=text) if code == OVERLOADED else self._failure(text)

    def _failure(self, text: str) -> o.Outcome:
        if self._session_id:
            return o.Crashed(detail=with_output(f"The agent failed: {text}.", self.noise.text()))
        advice = f"The agent did not start: {text}. Check [agents.{self._call.agent}] in config.toml."
        return o.EnvironmentFault(detail=with_output(advice, self.noise.text()))
