"""Printing for people and for programs. No user's or agent's text reaches a terminal as control codes."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RawOption = Annotated[bool, typer.Option("--raw", help="Print agents' events as they wrote them.")]

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
# Control codes but for tab and newline, the overrides of text direction, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: object) -> str:
    return _UNSAFE.sub("\ufffd", _COLOURS.sub("", str(text)).replace("\r\n", "\n"))


def one_line(text: object, width: int = 100) -> str:
    line = " ".join(safe(str(text).lstrip()[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def say(text: object = "", colour: str | None = None, *, bold: bool = False, err: bool = False) -> None:
    """Colour shows in a terminal only."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    line = safe(text).encode(encoding, "replace").decode(encoding)
    typer.echo(typer.style(line, fg=colour, bold=bold or None) if colour or bold else line, err=err)


def warn(text: object) -> None:
    say(text, err=True)


def print_json(data: Any, indent: int | None = 2) -> None:
    typer.echo(json.dumps(data, indent=indent))


def show(data: Any, as_json: bool, for_people: Callable[[Any], object]) -> None:
    if as_json:
        print_json(data)
    else:
        for_people(data)


def tell(data: Any, as_json: bool, in_words: str) -> None:
    show(data, as_json, lambda _: say(in_words))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    """Aligned columns. In a terminal, the last is cut to fit."""
    cells = [["" if cell is None else one_line(cell, 200) for cell in row] for row in rows]
    if not cells:
        return say(empty)
    cells.insert(0, [heading.upper() for heading in headings])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)][:-1]
    room = shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths) if sys.stdout.isatty() else 200
    for number, row in enumerate(cells):
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=False)]
        say("  ".join([*padded, one_line(row[-1], max(room, 20))]).rstrip(), bold=number == 0)
    return None


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02d}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02d}m"


def moment(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime("%Y-%m-%d %H:%M")


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.3f}"


def cost(spent: dict[str, Any]) -> str:
    """Codex and plain programs report no cost, which is not the same as none."""
    return dollars(spent["cost_usd"]) if spent["cost_usd"] else "-"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
