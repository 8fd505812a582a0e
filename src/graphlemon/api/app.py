"""The JSON API as one application."""

import asyncio
from importlib.metadata import version

from fastapi import FastAPI

from graphlemon.api.errors import handle_errors
from graphlemon.api.guard import Guard, Streams
from graphlemon.api.lanes import lanes, plans, verification, watching
from graphlemon.api.openapi import describe
from graphlemon.api.routes import (
    artifacts,
    attempts,
    bugs,
    deployments,
    projects,
    settings,
    skills,
    stages,
    steering,
    streams,
    system,
    tasks,
)
from graphlemon.api.worker_door import Door
from graphlemon.engine.hub import Hub
from graphlemon.engine.live_settings import LiveSettings

_MODULES = (
    *(system, tasks, projects, attempts, artifacts, skills, settings, steering, stages, bugs, deployments),
    *(streams, lanes, plans, verification, watching),
)


def create_app(hub: Hub, *, token: str | None) -> FastAPI:
    """With no token, anyone on loopback is let in. `state.stopping` is set when a client asks for the end."""
    app = FastAPI(
        title="graphlemon",
        version=version("graphlemon"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.hub = hub
    app.state.token = token
    app.state.settings = LiveSettings(hub)
    app.state.streams = Streams()
    app.state.stopping = asyncio.Event()
    app.add_middleware(Guard, token=token, settings=app.state.settings, streams=app.state.streams)
    handle_errors(app)
    app.add_middleware(Door, hub=hub)
    for module in _MODULES:
        # Not `include_router`: a request would try each router in turn, and build its route a second time.
        app.router.routes += module.router.routes
    describe(app)
    return app
