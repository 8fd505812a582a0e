"""Prints a task's logs, with agents' event streams shown as conversations."""

from collections import defaultdict
from typing import Annotated

import typer

from graphlemon.cli import connection, output


def logs(
    task: connection.TaskOrNewest = None,
    node: Annotated[str | None, typer.Argument(metavar="NODE", help="Only this node's logs.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until it ends or blocks.")] = False,
    raw: output.RawOption = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    client = connection.hub_for_reading()
    path = connection.task_path(client, task)
    if node and not follow:
        connection.find_node(client, task, node)
    printer = _Printer(raw)
    for piece in client.stream(f"{path}/log", {"node_id": node, "follow": follow}):
        if as_json:
            output.print_json(piece, indent=None)
        else:
            printer.take(f"{piece['label']} (attempt {piece['attempt_id']})", piece["text"], alone=not follow)
    printer.flush()
    if not printer.heading and not as_json:
        output.warn("There is no output: nothing has printed any yet, or its logs have been purged.")


class _Printer:
    """Prints whole lines only, under a heading whenever the log that they come from changes."""

    def __init__(self, raw: bool) -> None:
        self.raw = raw
        self.heading = ""
        self._unfinished: defaultdict[str, str] = defaultdict(str)

    def take(self, heading: str, text: str, alone: bool) -> None:
        if alone and heading not in self._unfinished:
            self.flush()
        *lines, self._unfinished[heading] = (self._unfinished[heading] + text).split("\n")
        self._print(heading, lines)

    def flush(self) -> None:
        for heading, rest in self._unfinished.items():
            self._print(heading, [rest] if rest else [])
        self._unfinished.clear()

    def _print(self, heading: str, lines: list[str]) -> None:
        from graphlemon.agents.transcript import abridged

        if not lines:
            return
        if heading != self.heading:
            self.heading = heading
            output.say(f"== {heading}", "cyan", bold=True)
        if self.raw:
            output.say("\n".join(lines))
            return
        for entry in abridged(lines):
            output.say(entry.title or entry.text, "red" if entry.is_error else None, bold=bool(entry.title))
