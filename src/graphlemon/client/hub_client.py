"""Talks to the hub. Every command imports this, so it needs the standard library alone."""

import json as jsonlib
import sys
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPException, HTTPResponse
from typing import Any, Self
from urllib.parse import quote, unquote, urlencode, urlsplit

from graphlemon.client.connection import Connection
from graphlemon.domain.errors import Unavailable, refusal_with_status
from graphlemon.home import Home

_FRESH_SECONDS = 0.05
Params = Mapping[str, Any] | None
Exchange = tuple[Connection, HTTPResponse]


class NoHub(Unavailable):
    code = "NO_HUB"


def segment(text: str) -> str:
    """A name or an id as one part of a path."""
    return quote(text, safe="", errors="replace")


def _close_all(connections: list[Connection]) -> None:
    with suppress(IndexError):  # Another thread may take the last.
        while True:
            connections.pop().close()


class HubClient:
    """One client serves many threads, and outlasts a restart of the hub."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.started = False  # Whether `connect` had to start the hub.
        self._told: str | None = None
        self._idle: list[Connection] = []  # The connection that was used last, if it is still open.
        weakref.finalize(self, _close_all, self._idle)

    @classmethod
    def connect(cls, home: Home, start: bool) -> Self:
        """With `start`, a hub is started if none runs. It outlives this process."""
        client = cls(home)
        try:
            client.greet()
        except NoHub:
            if not start:
                raise
            from graphlemon.client.launch import start_hub

            client.started = start_hub(home)
        return client

    def greet(self) -> None:
        """Open the connection that the next request will use. Raises `NoHub`."""
        self._keep(self._open())

    @property
    def is_connected(self) -> bool:
        return any(connection.is_open() for connection in self._idle[:])

    @property
    def url(self) -> str:
        try:
            return str(jsonlib.loads(self.home.address.read_bytes())["url"])
        except (OSError, ValueError, KeyError):
            raise self._no_hub() from None

    def link(self, path: str = "/") -> str:
        """A console address that signs its visitor in."""
        return f"{self.url}{path}?token={self.home.token()}"

    def request(self, method: str, path: str, json: Any = None, params: Params = None) -> Any:
        """The answer's JSON, or its text if it is not JSON. Raises the hub's refusal."""
        with self._exchange(method, path, json, params) as (connection, response):
            body = response.read()
        self._keep(connection)
        if response.headers.get_content_type() == "application/json":
            return jsonlib.loads(body)
        return body.decode(errors="replace")

    def stream(self, path: str, params: Params = None, *, seconds: float | None = None) -> Iterator[Any]:
        """The data of each server-sent event, until the stream ends or `seconds` have passed."""
        began = time.monotonic()
        exchange = self._exchange("GET", path, None, params)
        with exchange as (connection, response), closing(connection), suppress(TimeoutError):
            while True:
                if seconds is not None and connection.sock:
                    connection.sock.settimeout(max(0.001, began + seconds - time.monotonic()))
                if not (line := response.readline()):
                    return
                if line.startswith(b"data:") and line.endswith(b"\n"):
                    yield jsonlib.loads(line[5:])

    @contextmanager
    def _exchange(self, method: str, path: str, json: Any, params: Params) -> Iterator[Exchange]:
        """The connection is left open only if all goes well."""
        given = {name: value for name, value in (params or {}).items() if value is not None}
        target = f"{path}?{urlencode(given, errors='replace')}" if given else path
        body = None if json is None else jsonlib.dumps(json, ensure_ascii=False).encode(errors="replace")
        try:
            connection, response = self._send(method, target, body)
            with ExitStack() as unfinished:
                unfinished.callback(connection.close)
                self._tell(response.getheader("graphlemon-notice"))
                if response.status >= 400:
                    details = jsonlib.loads(response.read())
                    raise refusal_with_status(response.status, details.pop("error"), **details)
                yield connection, response
                unfinished.pop_all()
        except (OSError, HTTPException, jsonlib.JSONDecodeError) as error:
            raise NoHub(f"The hub went away while it was answering: {error}") from None

    def _send(self, method: str, target: str, body: bytes | None) -> Exchange:
        """A hub that stops or hands over closes idle connections, perhaps just as a request sets out.

        A read can be sent again. A write cannot, so it takes only a new connection, which the hub waits for.
        """
        with suppress(IndexError):
            connection = self._idle.pop()
            if method == "GET":
                with suppress(OSError, HTTPException):
                    return connection, connection.ask(method, target, body)
            elif time.monotonic() - connection.opened < _FRESH_SECONDS and connection.is_open():
                return connection, connection.ask(method, target, body)
            connection.close()
        connection = self._open()
        return connection, connection.ask(method, target, body)

    def _keep(self, connection: Connection) -> None:
        _close_all(self._idle)
        self._idle.append(connection)

    def _open(self) -> Connection:
        address = urlsplit(self.url).netloc
        try:
            return Connection(address, self.home.token())
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            raise self._no_hub() from None

    def _no_hub(self) -> NoHub:
        return NoHub(f"No hub is running on {self.home.root}. Start one with `graphlemon serve --detach`.")

    def _tell(self, notice: str | None) -> None:
        if notice and notice != self._told:
            print("Warning:", "".join(filter(str.isprintable, unquote(notice))), file=sys.stderr)
        self._told = notice
