"""What every agent is told and how it may end: exit codes, marker lines and the answer."""

import json
import re
from abc import ABC, abstractmethod
from collections import deque

from graphlemon.agents.adapter import Cue
from graphlemon.agents.answers import Found, find_answer, how_to_answer
from graphlemon.domain.jobs import Call
from graphlemon.domain.outcomes import (
    Answered,
    Asked,
    BadAnswer,
    CannotMeet,
    Crashed,
    EnvironmentFault,
    Interrupted,
    Outcome,
    Violated,
)
from graphlemon.domain.values import Json

EXIT_ASKS = 10
EXIT_VIOLATED = 30
QUESTION_MARKERS = ("APPROVAL REQUIRED", "HOST VERIFICATION REQUIRED")
CANNOT_MEET = "CANNOT MEET:"
MARKER_WINDOW = 64 * 1024
ANSWER_WINDOW = 8 * 1024 * 1024
LAST_WORDS = 4000
BLOCKS_IN_A_ROW = 3
BLOCKS_IN_ALL = 20
TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class Tail:
    """The end of an output, however long that is."""

    def __init__(self, limit: int = ANSWER_WINDOW) -> None:
        self._limit = limit
        self._blocks: deque[bytearray] = deque([bytearray()])
        self._size = 0

    def add(self, data: bytes) -> None:
        data = data[-self._limit :]
        if len(self._blocks[-1]) >= MARKER_WINDOW:
            self._blocks.append(bytearray())
        self._blocks[-1] += data
        self._size += len(data)
        while self._size - len(self._blocks[0]) >= self._limit:
            self._size -= len(self._blocks.popleft())

    def add_line(self, line: bytes) -> None:
        self.add(line)
        if not line.endswith(b"\n"):
            self.add(b"\n")

    def text(self) -> str:
        kept = b"".join(self._blocks)[-self._limit :]
        return TERMINAL_CODES.sub("", kept.decode(errors="replace")).replace("\r\n", "\n")


def event_of(line: bytes | str) -> Json | None:
    """The line as a JSON event. The log also holds stderr, so many lines are not one."""
    if line[:1] not in (b"{", "{"):
        return None
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return event if isinstance(event.get("type"), str) else None


class EventReader(ABC):
    """Splits a log into JSON events and everything else."""

    def __init__(self) -> None:
        self.noise = Tail(LAST_WORDS)

    def feed(self, line: bytes) -> Cue | None:
        if (event := event_of(line)) is None:
            self.noise.add_line(line)
            return None
        try:
            return self.take(event)
        except (AttributeError, KeyError, TypeError, ValueError):
            return None  # A known event in a shape that is new to us.

    @abstractmethod
    def take(self, event: Json) -> Cue | None: ...

    def without_result(self, exit_code: int | None, started: bool) -> Outcome:
        if exit_code is None:
            return Interrupted()
        if not started and exit_code >= 0:
            advice = "The agent did not start. Check its command in config.toml, and that it is up to date."
            return EnvironmentFault(detail=with_output(advice, self.noise.text()))
        if exit_code == 0:
            return Crashed(detail=with_output("The agent exited with no result.", self.noise.text()))
        return crashed(exit_code, self.noise.text())


def whole_prompt(call: Call) -> str:
    """The call as one text, for an agent with no place for a system prompt or a schema."""
    answer = how_to_answer(call.answer_schema) if call.answer_schema is not None else ""
    return "\n\n".join(filter(None, [call.system.strip(), call.prompt.strip(), answer])) + "\n"


def plain_input(call: Call) -> str:
    """What a program that is no known CLI reads on stdin."""
    return call.prompt if call.verbatim else whole_prompt(call)


def follow_up(call: Call) -> str:
    """What to say in a resumed conversation, which has heard the rest."""
    return call.follow_up or call.prompt


def conclude(call: Call, output: str, exit_code: int = 0, answer: Found | BadAnswer | None = None) -> Outcome:
    """The outcome of an agent that ended by itself. `answer` is one that did not come by way of `output`."""
    given = plain_input(call)
    said = output.replace(given.strip(), "") if call.answer_schema is not None else output
    said = said.encode(errors="replace").decode()
    last_words = said.strip()[-LAST_WORDS:]
    lines = _own_lines(said[-MARKER_WINDOW:], f"{given}\n{call.follow_up}")
    question = _first(lines, QUESTION_MARKERS)
    gives_up = _first(lines, (CANNOT_MEET,)) if call.role == "coder" else None

    if exit_code == EXIT_ASKS:
        return Asked(question=question or (lines[-1][-LAST_WORDS:] if lines else ""), exited=True)
    if exit_code == EXIT_VIOLATED:
        return Violated(detail=with_output("The agent exited 30 to report a policy violation.", last_words))
    if gives_up and (exit_code == 0 or not call.verbatim):
        return CannotMeet(detail=gives_up[len(CANNOT_MEET) :].strip() or last_words)
    if exit_code != 0:
        return crashed(exit_code, last_words)
    if question:
        return Asked(question=question)
    if call.answer_schema is None:
        return Answered(text=last_words)
    answer = answer or find_answer(said, call.answer_schema)
    return Answered(text=last_words, answer=answer.value) if isinstance(answer, Found) else answer


class Blocks:
    """Our own count of refused actions: an agent that is refused keeps trying, at a cost."""

    def __init__(self) -> None:
        self.actions: list[str] = []
        self._in_a_row = 0
        self.too_many = False

    def refused(self, action: str) -> None:
        if not self.too_many:
            self.actions.append(action[:500])
            self._in_a_row += 1
            self.too_many = self._in_a_row >= BLOCKS_IN_A_ROW or len(self.actions) >= BLOCKS_IN_ALL

    def allowed(self) -> None:
        self._in_a_row = 0


def crashed(exit_code: int, output: str) -> Crashed:
    ending = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited {exit_code}"
    return Crashed(detail=with_output(f"The agent {ending}.", output))


def with_output(sentence: str, output: str) -> str:
    return f"{sentence} Its output ends:\n{output.strip()[-LAST_WORDS:]}" if output.strip() else sentence


def _own_lines(said: str, heard: str) -> list[str]:
    """A marker in the prompt is not the agent's when it prints the prompt back."""
    lines = [line for line in map(str.strip, said.split("\n")) if line]
    echoes = set(map(str.strip, heard.split("\n"))) if lines else set()
    return [line for line in lines if line not in echoes]


def _first(lines: list[str], markers: tuple[str, ...]) -> str | None:
    return next((line[:LAST_WORDS] for line in lines if line[:40].upper().startswith(markers)), None)
