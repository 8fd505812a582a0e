"""Adds the console to the hub's web application."""

from collections.abc import Awaitable, Callable
from importlib import import_module

from fastapi import FastAPI, Request, Response, WebSocket

from graphlemon.console import assets
from graphlemon.domain.errors import Refusal
from graphlemon.engine.hub import Hub

# By name, so that a hub whose console nobody opens never loads it.
# `/lanes` and `/plans/:id` answer with JSON, so their pages are under `/board`.
PAGES = {
    "/": "home.overview",
    "/setup": "forms.setup",
    "/goals/new": "forms.goal",
    "/bugs/new": "forms.bug",
    "/tasks": "task_list.tasks",
    "/tasks/{task_id}": "task.detail",
    "/logs/{attempt_id}": "logs.viewer",
    "/artifacts": "artifacts.browser",
    "/artifacts/{artifact_id}": "artifacts.detail",
    "/board/lanes": "lanes.dashboard",
    "/board/lanes/{lane_id}": "lanes.detail",
    "/board/plans": "plans.listing",
    "/board/plans/{plan_id}": "plans.detail",
    "/skills": "skills.library",
    "/skills/{skill_id}/audit": "skills.audit",
    "/settings": "settings.budget",
    "/settings/budget": "settings.budget",
    "/settings/concurrency": "settings.concurrency",
    "/settings/log-retention": "settings.log_retention",
}


def install(app: FastAPI, hub: Hub) -> None:
    for path, name in PAGES.items():
        app.router.add_route(path, _page(hub, name), include_in_schema=False)
    app.router.add_route("/pico.css", assets.stylesheet, include_in_schema=False)
    app.router.add_route("/console/{version}/{name}", assets.serve, include_in_schema=False)

    async def live(socket: WebSocket) -> None:
        from graphlemon.console.live import stream

        await stream(hub, socket)

    app.router.add_websocket_route("/console/live", live)


def _page(hub: Hub, name: str) -> Callable[[Request], Awaitable[Response]]:
    module, function = name.split(".")

    async def endpoint(request: Request) -> Response:
        from graphlemon.console.visit import Visit

        show = getattr(import_module(f"graphlemon.console.pages.{module}"), function)
        visit = Visit(hub, request)
        try:
            visit.choose_project(request.query_params.get("project"))
            response: Response = await show(visit, **request.path_params)
        except Refusal as refusal:
            return visit.page("error", refusal.status, refusal=refusal)
        return response

    return endpoint
