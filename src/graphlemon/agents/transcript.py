"""Any agent's log as a conversation."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from graphlemon.agents.protocol import TERMINAL_CODES, event_of
from graphlemon.domain.values import Json

Kind = Literal["message", "thinking", "tool_call", "tool_result", "notice", "result", "text"]
LONGEST_TEXT = 20_000
LONGEST_TITLE = 160
PATH_PARTS = 2
RESULT_LINES = 12
# Events that tell a reader nothing. Any other line that is not understood is shown as it is.
SILENT = ("stream_event", "tool_progress", "turn.started", "item.updated", "acp.usage")


@dataclass(frozen=True)
class Entry:
    kind: Kind
    title: str = ""
    text: str = ""
    is_error: bool = False


def entries(lines: Iterable[str]) -> Iterator[Entry]:
    """Plain lines that follow one another make one `text` entry."""
    plain: list[str] = []
    size = 0
    for line in lines:
        understood = _understand(line)
        if understood is None:
            plain.append(TERMINAL_CODES.sub("", line.rstrip("\r\n")))
            size += len(line) + 1
        if plain and (understood or size >= LONGEST_TEXT):
            yield Entry("text", text=_cut("\n".join(plain), 2 * LONGEST_TEXT))
            plain, size = [], 0
        yield from understood or ()
    if plain:
        yield Entry("text", text="\n".join(plain))


def abridged(lines: Iterable[str]) -> Iterator[Entry]:
    """What is shown where nothing folds: each entry has a title or a text, and long output is cut."""
    for entry in entries(lines):
        if entry.title:
            yield replace(entry, title=f"> {entry.title}", text="")
        shown = entry.text.split("\n")
        if entry.kind in ("tool_result", "thinking") and len(shown) > RESULT_LINES:
            shown[RESULT_LINES:] = [f"({len(shown) - RESULT_LINES} more lines with --raw)"]
        if entry.kind == "text" or (entry.text and entry.kind != "tool_call"):
            yield replace(entry, title="", text="\n".join(shown))


def as_text(log: str) -> str:
    return "\n".join(entry.title or entry.text for entry in abridged(log.split("\n")))


def _understand(line: str) -> list[Entry] | None:
    if (event := event_of(line)) is None:
        return None
    if event["type"] in SILENT:
        return []
    try:
        for dialect in (_claude, _codex, _acp):
            if (found := dialect(event)) is not None:
                return found
    except (AttributeError, KeyError, TypeError):
        pass  # Any program may print JSON with a familiar `type`.
    return None


def _claude(event: Json) -> list[Entry] | None:
    match event:
        case {"type": "assistant" | "user", "message": {"content": content}}:
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            return [entry for block in blocks if (entry := _claude_block(block, event))]
        case {"type": "system", "subtype": "init", "model": model}:
            return [_entry("notice", f"Started on {model}")]
        case {"type": "system", "subtype": "api_retry"}:
            return [_entry("notice", f"Retrying the request: {event.get('error', 'it failed')}")]
        case {"type": "system", "subtype": "permission_denied"}:
            return [_entry("notice", f"Blocked: {event.get('tool_name')}", event.get("message", ""), True)]
        case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}}:
            return [_entry("notice", "Rate limit reached", is_error=True)]
        case {"type": "system", "subtype": _} | {"type": "rate_limit_event"}:
            return []
        case {"type": "result", "is_error": True}:
            return [
                _entry("result", "Failed", event.get("result") or "\n".join(event.get("errors", [])), True)
            ]
        case {"type": "result", "is_error": False}:
            return [_entry("result", "Finished", event.get("structured_output", ""))]
    return None


def _claude_block(block: Json, event: Json) -> Entry | None:
    match block:
        case {"type": "text", "text": text} if text.strip():
            kind: Kind = "message" if event["type"] == "assistant" else "notice"
            return _entry(kind, "", text, "error" in event)
        case {"type": "thinking", "thinking": text} if text:
            return _entry("thinking", "", text)
        case {"type": "tool_use", "name": name, "input": given}:
            subject = given.get("command") or _end_of(given.get("file_path", "")) or given.get("pattern", "")
            title = "Answer" if name == "StructuredOutput" else f"{name} {subject}"
            return _entry("tool_call", title, given.get("command") or given)
        case {"type": "tool_result"}:
            content = block.get("content", "")
            if isinstance(content, list):
                content = "\n".join(part.get("text", "") for part in content)
            return _entry("tool_result", "", content, bool(block.get("is_error")))
    return None


def _codex(event: Json) -> list[Entry] | None:
    match event:
        case {"type": "thread.started"}:
            return [_entry("notice", "Started")]
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            return [_entry("tool_call", f"Run {command}", command)]
        case {"type": "item.completed", "item": {"type": "command_execution"} as item}:
            return [_entry("tool_result", "", item.get("aggregated_output", ""), item.get("exit_code") != 0)]
        case {"type": "item.completed", "item": {"type": "file_change", "changes": changes} as item}:
            failed = item.get("status") == "failed"
            return [
                _entry("tool_call", f"{each['kind'].title()} {_end_of(each['path'])}", each["path"], failed)
                for each in changes
            ]
        case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
            return [_entry("message", "", text)]
        case {"type": "item.completed", "item": {"type": "reasoning", "text": text}}:
            return [_entry("thinking", "", text)]
        case {"type": "item.completed", "item": {"message": text}} | {"type": "error", "message": text}:
            return [_entry("notice", "", text, True)]
        case {"type": "item.started" | "item.completed", "item": _}:
            return []
        case {"type": "turn.completed"}:
            return [_entry("result", "Finished")]
        case {"type": "turn.failed", "error": {"message": text}}:
            return [_entry("result", "Failed", text, True)]
    return None


def _acp(event: Json) -> list[Entry] | None:
    text = event.get("text", "")
    match event["type"]:
        case "acp.session":
            return [_entry("notice", "Started")]
        case "acp.message":
            return [_entry("message", "", text)]
        case "acp.thought":
            return [_entry("thinking", "", text)]
        case "acp.tool_call":
            return [_entry("tool_call", event["title"], event.get("input") or "")]
        case "acp.tool_result":
            return [_entry("tool_result", "", text, event["failed"])]
        case "acp.refused":
            return [_entry("notice", f"Blocked: {event['title']}", is_error=True)]
        case "acp.result":
            finished = event["stop_reason"] == "end_turn"
            return [_entry("result", "Finished" if finished else event["stop_reason"], is_error=not finished)]
        case "acp.error":
            return [_entry("result", "Failed", text, True)]
    return None


def _entry(kind: Kind, title: str, text: Any = "", is_error: bool = False) -> Entry:
    if not isinstance(text, str):
        text = json.dumps(text, indent=2, ensure_ascii=False)
    title = " ".join(title[: 4 * LONGEST_TITLE].split())[:LONGEST_TITLE]
    return Entry(kind, _printable(title), _printable(_cut(text, LONGEST_TEXT)), is_error)


def _end_of(path: str) -> str:
    """Agents name files in full, and the worktree's own path would leave a title no room for the name."""
    parts = path.split("/")
    return "/".join(["…", *parts[-PATH_PARTS:]]) if len(parts) > PATH_PARTS + 1 else path


def _printable(text: str) -> str:
    # JSON can carry half of a surrogate pair, which no page or terminal can.
    return TERMINAL_CODES.sub("", text).encode(errors="replace").decode()


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]}\n[{len(text) - limit:,} characters left out]\n{text[-limit // 2 :]}"
