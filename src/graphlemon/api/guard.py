"""The one middleware: access, the limits on a body, fresh settings, and the end of streams."""

import asyncio
import codecs
from urllib.parse import quote

from fastapi.requests import HTTPConnection, Request
from pydantic_core import from_json
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphlemon.api.access import OPEN_PATH, admit
from graphlemon.api.context import read_body
from graphlemon.api.errors import error_response, is_api
from graphlemon.domain.errors import Refusal
from graphlemon.engine.live_settings import LiveSettings

BODY_LIMIT = 32 * 1024 * 1024


class Streams:
    """The event streams that are open. None of them would ever end by itself."""

    def __init__(self) -> None:
        self.open: set[asyncio.Timeout] = set()

    def end(self) -> None:
        for limit in self.open:
            if not limit.expired():
                limit.reschedule(0)


class Guard:
    def __init__(self, app: ASGIApp, *, token: str | None, settings: LiveSettings, streams: Streams) -> None:
        self.app = app
        self.token = token
        self.settings = settings
        self.streams = streams

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        self.settings.refresh()
        if is_api(scope["path"]):
            # A client with a filter left blank sends `?status=`, which means the same as leaving it out.
            pairs = scope["query_string"].split(b"&")
            scope["query_string"] = b"&".join(pair for pair in pairs if pair.partition(b"=")[2])
        try:
            answer = admit(HTTPConnection(scope), self.token, self.settings.current.allowed_hosts)
            if scope.get("method") in ("POST", "PUT", "PATCH", "DELETE"):
                receive = await _checked_body(scope, receive)
        except Refusal as refusal:
            answer = error_response(scope["path"], refusal)
            if refusal.status == 401:
                answer.headers["www-authenticate"] = "Bearer"
        if answer:
            return await answer(scope, receive, send)
        return await self._pass_on(scope, receive, send)

    async def _pass_on(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = asyncio.timeout(None)

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message["headers"] = list(message.get("headers", ()))
                known = dict(headers)
                if known.get(b"content-type", b"").startswith(b"text/event-stream"):
                    self.streams.open.add(limit)
                if b"x-content-type-options" not in known:
                    headers.append((b"x-content-type-options", b"nosniff"))
                if self.settings.notice and scope["path"] != OPEN_PATH:
                    headers.append((b"graphlemon-notice", quote(self.settings.notice[:2000]).encode()))
            await send(message)

        try:
            async with limit:
                await self.app(scope, receive, watch)
        except TimeoutError:
            if not limit.expired():
                raise
            await send({"type": "http.response.body"})
        finally:
            self.streams.open.discard(limit)


async def _checked_body(scope: Scope, receive: Receive) -> Receive:
    """Read the whole body, and give back a `receive` that repeats it."""
    whole = (await read_body(Request(scope, receive), BODY_LIMIT)).removeprefix(codecs.BOM_UTF8)
    if whole and is_api(scope["path"]):
        try:
            # Stricter than the parser behind the routes: no lone surrogates, NaN or endless nesting.
            from_json(whole, allow_inf_nan=False)
        except ValueError as error:
            raise Refusal(f"The body is not valid JSON: {error}.") from None
    unread = [{"type": "http.request", "body": whole}]

    async def repeat() -> Message:
        return unread.pop() if unread else await receive()

    return repeat
