"""Claude Code's stream of events, as an outcome."""

import json
from collections.abc import Callable
from datetime import UTC, datetime

from graphlemon.agents.adapter import Context, Cue, Report
from graphlemon.agents.answers import check_answer
from graphlemon.agents.claude_schema import WRAPPER, is_wrapped
from graphlemon.agents.protocol import Blocks, EventReader, conclude
from graphlemon.agents.sessions import added, resumable, session_after
from graphlemon.domain import outcomes as o
from graphlemon.domain.jobs import Call, Usage
from graphlemon.domain.values import Json

TOKEN_FIELDS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
# List prices of a million input tokens, only to estimate a run that died before it reported.
INPUT_PRICES = {"haiku": 0.1, "sonnet": 2.0, "opus": 4.0}
RELATIVE_PRICES = {"input_tokens": 1, "cache_creation_input_tokens": 1.25, "cache_read_input_tokens": 0.1}
OUTPUT_PRICE = 5
CHARACTERS_PER_TOKEN = 4
MOST_OPEN_CALLS = 256
LOG_IN = "Run `claude auth login`, or correct the API key and restart the hub."


class ClaudeReader(EventReader):
    def __init__(
        self,
        call: Call,
        context: Context,
        *,
        model: str,
        mode: Callable[[], str],
        give_up_auto: Callable[[], None],
        renewable: bool,
    ) -> None:
        super().__init__()
        self._call, self._context, self._model = call, context, model
        self._mode, self._give_up_auto, self._renewable = mode, give_up_auto, renewable
        self._session_id: str | None = None
        self._stopped: o.Outcome | None = None
        self._result: Json | None = None
        self._error: str | None = None
        self._limit: Json = {}
        self._blocks = Blocks()
        self._open_calls: dict[str, str] = {}
        self._last_reply: str | None = None
        self._reported = Usage()
        self._unreported = Usage()

    def take(self, event: Json) -> Cue | None:
        match event:
            case {"type": "system", "subtype": "init"}:
                self._began(event)
            case {"type": "system", "subtype": "permission_denied", "decision_reason_type": "classifier"}:
                self._refused(event)
            case {"type": "assistant", "error": str(error)}:
                self._error = error
            case {"type": "assistant", "message": message}:
                self._replied(message)
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if self._open_calls.pop(block.get("tool_use_id"), None):
                        self._blocks.allowed()
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"} as limit}:
                self._limit = limit
            case {"type": "result"}:
                self._result = event
                self._count(event)
                return "finished"
        return "stop" if self._stopped else None

    def report(self, exit_code: int | None) -> Report:
        outcome = self._stopped or self._outcome(exit_code)
        usage = added(self._reported, self._unreported)
        session = session_after(self._call, self._context, self._session_id, usage)
        return Report(outcome, usage, None if isinstance(outcome, o.SessionLost) else session, self._model)

    def _began(self, init: Json) -> None:
        self._model = init.get("model") or self._model
        mode = init.get("permissionMode")
        if self._call.writes and mode != self._mode():
            # Nothing has been done yet, so there is no conversation worth keeping.
            self._stopped = self._without_auto(f"on {self._model} it starts in {mode} mode")
        else:
            self._session_id = init["session_id"]

    def _refused(self, event: Json) -> None:
        action = self._open_calls.pop(event.get("tool_use_id", ""), event.get("tool_name", "an action"))
        if self._stopped:
            return
        if event.get("decision_reason_code", "").startswith("auto_mode_no_check"):
            self._stopped = self._without_auto("the provider or gateway does not run its safety check")
            return
        self._blocks.refused(action)
        if self._blocks.too_many:
            self._stopped = o.ActionsBlocked(actions=self._blocks.actions)

    def _without_auto(self, reason: str) -> o.Outcome:
        if self._mode() != "auto":
            return o.EnvironmentFault(
                detail=f"Claude Code allows neither auto nor acceptEdits mode: {reason}. "
                "Check its managed settings, or choose another agent."
            )
        if not self._context.confined:
            return o.EnvironmentFault(
                detail=f"Claude Code's auto mode is unavailable: {reason}. With no sandbox in force, nothing "
                "else would check its commands. Turn the sandbox on, or use a model and provider "
                "that have auto mode."
            )
        self._give_up_auto()
        return o.Interrupted()

    def _replied(self, message: Json) -> None:
        self._error = None
        self._model = message.get("model") or self._model
        for block in message["content"]:
            if block["type"] == "tool_use" and len(self._open_calls) < MOST_OPEN_CALLS:
                given = block["input"]
                subject = given.get("command") or given.get("file_path") or json.dumps(given)
                self._open_calls[block["id"]] = f"{block['name']}: {subject}"[:500]
        # A reply comes as one event per block. Each repeats the input count, and none has the output count.
        counts = {} if message["id"] == self._last_reply else message.get("usage", {})
        self._last_reply = message["id"]
        self._unreported = added(self._unreported, _estimate(self._model, counts, message["content"]))

    def _count(self, result: Json) -> None:
        # The other totals run on across resumes.
        if (models := result.get("model_usage_since_last_result")) is not None:
            self._unreported = Usage()
            for used in models.values():
                tokens = sum(used.get(field, 0) for field in TOKEN_FIELDS)
                self._reported = added(self._reported, Usage(tokens=tokens, cost_usd=used.get("costUSD", 0)))

    def _outcome(self, exit_code: int | None) -> o.Outcome:
        result = self._result
        if result is None:
            return self.without_result(exit_code, started=self._session_id is not None)
        if not result.get("is_error"):
            return self._answer(result)
        detail = "\n".join(map(str, result.get("errors") or [result.get("result") or "It gave no reason."]))
        detail = detail[:2000]
        match result.get("terminal_reason") or "":
            case reason if reason.startswith("aborted"):
                return o.Interrupted()
            case "budget_exhausted":
                return o.CapReached()
            case "structured_output_retry_exhausted":
                return o.BadAnswer(detail=detail)
            case "prompt_too_long" if resumable(self._call):
                return o.SessionLost()
            case "api_error":
                return self._api_failure(result, detail)
        if "[auto_mode_unchecked]" in detail:
            return self._without_auto("its safety check did not run")
        if resumable(self._call) and not self._session_id:
            return o.SessionLost()
        return o.Crashed(detail=f"Claude Code failed: {detail}")

    def _answer(self, result: Json) -> o.Outcome:
        schema, value, answer = self._call.answer_schema, result.get("structured_output"), None
        if schema is not None and isinstance(value, dict):
            answer = check_answer(value.get(WRAPPER) if is_wrapped(schema) else value, schema)
        return conclude(self._call, result.get("result") or "", answer=answer)

    def _api_failure(self, result: Json, detail: str) -> o.Outcome:
        status, cause = result.get("api_error_status"), result.get("api_error")
        if cause == "usage_limit_reached":
            return self._quota()
        if self._error == "billing_error":
            return o.CreditExhausted(detail=detail)
        if cause == "no_credential" or self._error == "authentication_failed" or status in (401, 403):
            if self._renewable and self._last_reply:
                return o.Interrupted()  # It expired on the way, and is renewed before the next launch.
            return o.LoginFailed(detail=f"Claude Code: {detail}. {LOG_IN}")
        if self._error in ("rate_limit", "server_error", "overloaded") or (status or 0) >= 500:
            return o.Overloaded(detail=detail)
        if status == 400 and resumable(self._call):
            return o.SessionLost()
        if status:
            return o.EnvironmentFault(
                detail=f"Claude's provider refused the request for {self._model}: {detail}"
            )
        return o.Crashed(detail=f"Claude Code failed: {detail}")

    def _quota(self) -> o.QuotaExhausted:
        window, reset = self._limit.get("rateLimitType") or "", self._limit.get("resetsAt")
        limit: o.QuotaLimit = "weekly" if window.startswith("seven_day") else "session"
        if window == "seven_day_opus" and not self._call.avoid_opus:
            limit = "opus"
        return o.QuotaExhausted(limit=limit, resets_at=datetime.fromtimestamp(reset, UTC) if reset else None)


def _estimate(model: str, counts: Json, content: list[Json]) -> Usage:
    price = next((price for name, price in INPUT_PRICES.items() if name in model), INPUT_PRICES["opus"])
    output = len(json.dumps(content)) // CHARACTERS_PER_TOKEN
    inputs = {field: counts.get(field) or 0 for field in RELATIVE_PRICES}
    weighted = OUTPUT_PRICE * output + sum(RELATIVE_PRICES[field] * count for field, count in inputs.items())
    return Usage(tokens=output + sum(inputs.values()), cost_usd=weighted * price / 1e6)
