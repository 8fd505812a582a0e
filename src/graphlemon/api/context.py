"""What every route needs: the hub, a router, and the ways to answer."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response
from fastapi.requests import HTTPConnection
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from graphlemon.engine.hub import Hub


async def _hub(connection: HTTPConnection) -> Hub:
    hub: Hub = connection.app.state.hub
    return hub


HubDep = Annotated[Hub, Depends(_hub)]


def new_router(tag: str, prefix: str = "") -> APIRouter:
    """In the OpenAPI document, an operation's id is the name of its function."""
    return APIRouter(prefix=prefix, tags=[tag], generate_unique_id_function=lambda route: route.name)


def reply(data: Any, status: int = 200) -> Response:
    return Response(to_json(data, inf_nan_mode="null"), status, media_type="application/json")


async def reply_list(pages: AsyncIterator[list[Any]]) -> Response:
    """One array, encoded a page at a time."""
    items = [to_json(page, inf_nan_mode="null")[1:-1] async for page in pages if page]
    return Response(b"[%b]" % b",".join(items), media_type="application/json")


def server_event(data: Any, event: str | None = None, event_id: str | None = None) -> bytes:
    fields = {"id": event_id, "event": event, "data": to_json(data).decode()}
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value).encode() + b"\n"


def event_stream(events: AsyncIterator[bytes]) -> Response:
    """Server-sent events. The guard ends every such stream when the hub stops."""
    return StreamingResponse(events, media_type="text/event-stream", headers={"cache-control": "no-store"})
