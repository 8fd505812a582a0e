"""What an operator watches: pending decisions, the event stream and logs."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Annotated

from fastapi import Path, Request, Response
from fastapi.responses import StreamingResponse

from graphlemon.api.context import HubDep, event_stream, new_router, reply
from graphlemon.api.lanes import shapes
from graphlemon.api.lanes.shapes import answers
from graphlemon.domain.errors import NotFound, Refusal
from graphlemon.domain.ids import is_slug
from graphlemon.domain.values import Json
from graphlemon.engine.lanes import logs, stream
from graphlemon.engine.lanes.registration import invalid
from graphlemon.engine.pending import pending, settled

router = new_router("lanes")

_PIECE = 1 << 18
_PLAIN = "text/plain; charset=utf-8"
_LINES = {"name": "lines", "in": "query", "schema": shapes.NUMBER | {"maximum": 999_999}}
_WAIT = {"name": "wait", "in": "query", "schema": shapes.NUMBER | {"maximum": 300}}


def _count(request: Request, parameter: Json) -> int | None:
    if (given := request.query_params.get(parameter["name"])) is None:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,8}", given) or int(given) > parameter["schema"]["maximum"]:
        raise invalid(parameter["name"])
    return int(given)


@router.get("/pending", responses=answers(shapes.PENDING), openapi_extra={"parameters": [_WAIT]})
async def get_pending(hub: HubDep, request: Request) -> Response:
    """Everything that waits for a person.

    With `wait`, the answer is held for up to that many seconds: until a question is open, or this hub has no
    hand-written lane and no verification under way.
    """
    if seconds := _count(request, _WAIT):
        await settled(hub, seconds)
    return reply(pending(hub))


@router.get(
    "/events",
    response_class=StreamingResponse,
    responses=answers(shapes.STRING, media_type="text/event-stream"),
)
async def follow_lanes(hub: HubDep) -> Response:
    """Server-sent events: `lanes` and `plans` snapshots, and the `log` of each running lane."""

    async def frames() -> AsyncIterator[bytes]:
        async with aclosing(stream.follow(hub)) as events:
            async for event in events:
                yield (
                    b"event: %b\ndata: %b\n\n" % (event[0].encode(), event[1])
                    if event
                    else b": keep-alive\n\n"
                )

    return event_stream(frames())


# `:path`, so that an id with a slash in it is refused like any other bad one.
@router.get(
    "/lanes/{lane_id:path}/log",
    response_class=StreamingResponse,
    responses=answers(shapes.STRING, media_type="text/plain"),
    openapi_extra={"parameters": [_LINES]},
)
async def get_lane_log(
    hub: HubDep, lane_id: Annotated[str, Path(json_schema_extra=shapes.SLUG)], request: Request
) -> Response:
    """The lane's whole log, or its last `lines`."""
    if not is_slug(lane_id):
        raise Refusal("invalid lane id")
    lines = _count(request, _LINES)
    log = logs.find(hub, lane_id)
    if not log.exists():
        raise NotFound("log not found")
    size = log.size()
    if lines:
        return Response(log.tail(lines, size), media_type=_PLAIN)

    async def pieces() -> AsyncIterator[bytes]:
        for offset in range(0, size, _PIECE):
            yield await asyncio.to_thread(log.read, offset, min(_PIECE, size - offset))

    return StreamingResponse(pieces(), media_type=_PLAIN)
