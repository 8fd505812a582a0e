"""The whole application, served by uvicorn with no timer of its own."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn
from fastapi import FastAPI

from graphlemon.api.app import create_app
from graphlemon.console.app import install
from graphlemon.engine.hub import Hub

# How long requests in flight get to finish when the hub stops.
GRACE_SECONDS = 3
HANDOVER_GRACE_SECONDS = 20
# An agent thinks between two calls of a tool, and each new connection costs it a greeting.
KEEP_ALIVE_SECONDS = 600


def whole_app(hub: Hub, token: str | None) -> FastAPI:
    app = create_app(hub, token=token)
    install(app, hub)
    return app


@asynccontextmanager
async def serving(app: FastAPI, listener: socket.socket) -> AsyncIterator[None]:
    """Only uvicorn's start and end are used: its main loop wakes ten times a second."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,  # A link carries the token.
        proxy_headers=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        ws_max_size=64 * 1024,
        ws_per_message_deflate=False,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        handing_over = app.state.hub.handing_over
        for accepting in server.servers:
            accepting.close()
        if handing_over:
            # A connection that was just accepted has a request on its way, which no later hub would see.
            await asyncio.sleep(0.1)
        app.state.streams.end()
        for connection in list(server.server_state.connections):
            connection.shutdown()
        if requests := set(server.server_state.tasks):
            _, late = await asyncio.wait(
                requests, timeout=HANDOVER_GRACE_SECONDS if handing_over else GRACE_SECONDS
            )
            for request in late:
                request.cancel()
            await asyncio.gather(*late, return_exceptions=True)
