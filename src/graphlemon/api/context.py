"""What every route needs: the hub, a router, its body, and the ways to answer."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import StreamingResponse
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from graphlemon.domain.errors import Refusal, refusal_with_status
from graphlemon.engine.hub import Hub


async def _hub(connection: HTTPConnection) -> Hub:
    hub: Hub = connection.app.state.hub
    return hub


HubDep = Annotated[Hub, Depends(_hub)]


def new_router(tag: str, prefix: str = "") -> APIRouter:
    """In the OpenAPI document, an operation's id is the name of its function."""
    return APIRouter(prefix=prefix, tags=[tag], generate_unique_id_function=lambda route: route.name)


async def read_body(request: Request, limit: int) -> bytes:
    chunks, size = [], 0
    try:
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                amount = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
                raise refusal_with_status(
                    413, f"The body is over the limit of {amount}.", code="BODY_TOO_LARGE"
                )
    except ClientDisconnect:
        raise Refusal("The body was cut short.") from None
    return b"".join(chunks)


def reply(data: Any, status: int = 200) -> Response:
    return Response(encoded(data), status, media_type="application/json")


async def reply_list(pages: AsyncIterator[list[Any]]) -> Response:
    """One array, sent a page at a time, so that the longest list costs the hub no memory."""
    # Read now, while a failure can still be answered as one.
    first: list[Any] = await anext(pages, [])

    async def pieces() -> AsyncIterator[bytes]:
        yield encoded(first)[:-1]
        comma = b"," if first else b""
        async for page in pages:
            if page:
                yield comma + encoded(page)[1:-1]
                comma = b","
        yield b"]"

    return StreamingResponse(pieces(), media_type="application/json")


def encoded(data: Any) -> bytes:
    return to_json(data, inf_nan_mode="null")


def server_event(data: Any, event: str | None = None, event_id: str | None = None) -> bytes:
    fields = {"id": event_id, "event": event, "data": encoded(data).decode()}
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value).encode() + b"\n"


def event_stream(events: AsyncIterator[bytes]) -> Response:
    """Server-sent events. The guard ends every such stream when the hub stops."""
    return StreamingResponse(events, media_type="text/event-stream", headers={"cache-control": "no-store"})
