"""The routes that workers use, behind a credential of their own."""

from importlib.metadata import version
from typing import Annotated, TypeVar

from fastapi import Depends, FastAPI, Header, Query, Request, Response
from pydantic import Field, TypeAdapter, ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from graphlemon.api.context import HubDep, read_body, reply
from graphlemon.api.errors import error_response, handle_errors
from graphlemon.attempts.remote import messages
from graphlemon.attempts.remote.messages import PREFIX, TRY_HEADER, Claim, Greeting, LogPart, Over, Superseded
from graphlemon.domain import tokens
from graphlemon.domain.errors import Refusal, refusal_with_status
from graphlemon.domain.jobs import Result
from graphlemon.domain.values import explain
from graphlemon.engine import workers
from graphlemon.engine.hub import Hub

T = TypeVar("T")

RESULT_LIMIT = 1 << 30
_SMALL = 1 << 16
_BINARY = "application/octet-stream"
Token = Annotated[str, Header(alias=TRY_HEADER)]
_Haves = list[Annotated[str, Field(pattern="^[0-9a-f]{40,64}$")]]


class Door:
    """Takes /worker/ away from the API, so that neither credential opens anything of the other's."""

    def __init__(self, app: ASGIApp, *, hub: Hub) -> None:
        self.app = app
        self.hub = hub
        self._inside: FastAPI | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(f"{PREFIX}/"):
            return await self.app(scope, receive, send)
        self._inside = self._inside or _for_workers(self.hub)
        return await self._inside(scope, receive, send)


def _for_workers(hub: Hub) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False, dependencies=[Depends(_admit)])
    app.state.hub = hub
    handle_errors(app)
    for dismissal in (Superseded, Over):
        app.add_exception_handler(dismissal, _dismiss)
    app.get(f"{PREFIX}/hello")(hello)
    attempt = PREFIX + "/attempts/{attempt_id}"
    app.post(attempt + "/claim")(claim)
    app.post(attempt + "/code")(code)
    app.post(attempt + "/copies")(copies)
    app.post(attempt + "/logs/{part}")(append)
    app.post(attempt + "/result")(finish)
    return app


async def _admit(hub: HubDep, authorization: Annotated[str, Header()] = "") -> None:
    workers.executor(hub)
    expected = messages.credential(hub.home)
    if not expected or not tokens.same(authorization, f"Bearer {expected}"):
        message = "That is not the workers' credential. `graphlemon workers --token` on the hub prints it."
        raise refusal_with_status(401, message, code="UNAUTHORIZED")


async def _dismiss(request: Request, error: Exception) -> Response:
    assert isinstance(error, Refusal)
    response = error_response(request.url.path, error)
    response.headers[TRY_HEADER] = error.code
    return response


async def hello(hub: HubDep) -> Response:
    shared = hub.settings.temporal.model_dump(include={"address", "namespace", "task_queue", "tls"})
    return reply(Greeting(version=version("graphlemon"), **shared))


async def claim(hub: HubDep, attempt_id: str, request: Request) -> Response:
    return reply(await workers.claim(hub, attempt_id, _parsed(Claim, await read_body(request, _SMALL))))


async def code(hub: HubDep, attempt_id: str, token: Token, request: Request) -> Response:
    haves = _parsed(_Haves, await read_body(request, _SMALL))
    return Response(await workers.executor(hub).desk.code(attempt_id, token, haves), media_type=_BINARY)


async def copies(hub: HubDep, attempt_id: str, token: Token) -> Response:
    return Response(await workers.executor(hub).desk.copies(attempt_id, token), media_type=_BINARY)


async def append(
    hub: HubDep,
    attempt_id: str,
    token: Token,
    part: LogPart,
    offset: Annotated[int, Query(ge=0)],
    request: Request,
) -> Response:
    data = await read_body(request, messages.LOG_CHUNK)
    return reply(workers.executor(hub).desk.append(attempt_id, token, part, offset, data))


async def finish(hub: HubDep, attempt_id: str, token: Token, request: Request) -> Response:
    """The body is the result on one line, then the pack of its snapshot."""
    result, _, pack = (await read_body(request, RESULT_LIMIT)).partition(b"\n")
    await workers.executor(hub).desk.finish(attempt_id, token, _parsed(Result, result), pack)
    return reply({})


def _parsed(kind: type[T], data: bytes) -> T:
    try:
        return TypeAdapter(kind).validate_json(data)
    except ValidationError as error:
        raise Refusal(f"The body does not fit: {explain(error)}.") from None
