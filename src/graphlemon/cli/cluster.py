"""Commands for more than one machine."""

import os
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from graphlemon.cli import connection, output
from graphlemon.domain.errors import Refusal
from graphlemon.home import Home

if TYPE_CHECKING:
    from graphlemon.attempts.remote.link import Link

_TOKEN_VARIABLE = "GRAPHLEMON_WORKER_TOKEN"


def worker(
    hub: Annotated[str, typer.Option(metavar="URL", help="Where this host reaches the hub.")],
    slots: Annotated[int, typer.Option(min=1, max=1000, help="How many attempts to run at once.")] = 2,
    name: Annotated[str | None, typer.Option(help="The default is this host's name.")] = None,
) -> None:
    """Run attempts for a hub on another host, with this host's agents, login and sandbox.

    It needs what `graphlemon workers --token` prints on the hub, in the file `worker-token` of its own home
    or in GRAPHLEMON_WORKER_TOKEN. SIGINT and SIGTERM stop its agents, and hand their work so far to the hub.
    """
    import asyncio
    import logging
    import socket

    from graphlemon.attempts.remote.link import Link
    from graphlemon.attempts.remote.messages import NAME
    from graphlemon.domain import extras

    extras.require("temporal", "Running on workers")
    name = socket.gethostname()[:63] if name is None else name
    if not re.fullmatch(NAME, name):
        raise Refusal("Give a `--name` of at most 63 letters, digits, dots, dashes and underscores.")
    home = Home()
    link = Link(hub, _credential(home))
    if link.is_exposed:
        output.warn(f"Warning: code and prompts travel to and from {link.url} unencrypted. Prefer https.")
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    logging.getLogger("graphlemon").setLevel(logging.INFO)
    asyncio.run(_work(home, link, name, slots))


async def _work(home: Home, link: "Link", name: str, slots: int) -> None:
    import asyncio

    from graphlemon import signals
    from graphlemon.attempts.remote.worker import work
    from graphlemon.settings import load_settings

    leaving = asyncio.Event()
    signals.on_stop(leaving.set)
    await work(home, load_settings(home), link, name, slots, leaving)


def _credential(home: Home) -> str:
    from graphlemon.attempts.remote.messages import credential_file

    file = credential_file(home)
    # Taken out of the environment, so that no `pass_env` pattern hands it to an agent.
    token = os.environ.pop(_TOKEN_VARIABLE, "")
    if not token and file.exists():
        token = file.read_text(encoding="utf-8-sig", errors="replace")
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise Refusal(
            f"Run `graphlemon workers --token` on the hub, and put its output in {file} or {_TOKEN_VARIABLE}."
        )
    return token.strip()


def workers(
    token: Annotated[bool, typer.Option("--token", help="Print the credential that workers need.")] = False,
    as_json: output.JsonOption = False,
) -> None:
    if token:
        from graphlemon.attempts.remote.messages import credential

        home = Home()
        home.create()
        return output.tell({"token": credential(home)}, as_json, credential(home))
    return output.show(connection.hub_for_reading().request("GET", "/api/workers"), as_json, _print_workers)


def _print_workers(found: list[dict[str, Any]]) -> None:
    output.table(
        ["name", "running", "slots", "last seen"],
        [[each["name"], each["running"], each["slots"], output.moment(each["last_seen"])] for each in found],
        "No worker is connected. With [temporal] set on the hub, `graphlemon worker --hub URL` starts one.",
    )


def move_store(
    url: Annotated[
        str | None,
        typer.Argument(metavar="[URL]", help="An empty PostgreSQL database. The default is `database_url`."),
    ] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Copy this home's SQLite store to PostgreSQL, and check every row. The original stays as it is."""
    from graphlemon.settings import load_settings
    from graphlemon.store.moving import move

    home = Home()
    configured = load_settings(home).database_url
    if not (url := url or configured):
        raise Refusal("Name the target: graphlemon move-store postgresql://user@host/database")
    counts = move(home, url)

    def print_it(_: object) -> None:
        output.say(f"Copied and checked {output.count(sum(counts.values()), 'row')} in {len(counts)} tables.")
        if url != configured:
            output.say(f"To use the copy, set `database_url` to that URL in {home.config}.")
        output.say(f"{home.database} is unchanged. Keep the home: it holds the logs and the library.")

    output.show({"rows": counts}, as_json, print_it)
