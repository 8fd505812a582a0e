"""One request for a page: its project, its query, and the frame that every page is drawn in."""

from collections.abc import Collection
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader

from graphlemon.console import assets, attention, words
from graphlemon.console.text.markdown import markdown
from graphlemon.domain.errors import NotFound, Refusal
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.tasks import Project

PAGE_SIZE = 50
PROJECT_COOKIE = "graphlemon_project"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache, private",
}


class Visit:
    def __init__(self, hub: Hub, request: Request) -> None:
        self.hub = hub
        self.request = request
        self.projects = {each.project_id: each for each in hub.db.all(Project, order=Project.created_at)}
        # graphlemon's own checkout becomes a project by itself, and must not take a goal meant for another.
        own = str(hub.settings.supervised_checkout)
        newest = max(
            reversed(self.projects.values()), key=lambda each: each.target_folder_path != own, default=None
        )
        self.project = self.projects.get(request.cookies.get(PROJECT_COOKIE, ""), newest)

    def choose_project(self, project_id: str | None) -> None:
        if not project_id:
            return
        if project_id not in self.projects:
            raise NotFound(f"No project has the id {project_id}.", code="PROJECT_NOT_FOUND")
        self.project = self.projects[project_id]

    def text(self, name: str) -> str:
        return self.request.query_params.get(name, "").replace("\0", "")

    def choice(self, name: str, among: Collection[str], default: str = "") -> str:
        value = self.text(name) or default
        if value != default and value not in among:
            raise Refusal(f"{name} must be one of: {', '.join(among)}.", field=name)
        return value

    def number(self, name: str) -> int | None:
        if not (value := self.text(name)):
            return None
        if not (value.isascii() and value.isdigit() and len(value) <= 15):
            raise Refusal(f"{name} must be a whole number of at most 15 digits.", field=name)
        return int(value)

    @property
    def offset(self) -> int:
        return self.number("offset") or 0

    def link(self, **changes: object) -> str:
        """This page's address with some parameters changed. None drops one."""
        query = {**self.request.query_params, **changes}
        kept = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        return quote(self.request.scope["path"]) + (f"?{kept}" if kept else "")

    def within_project(self, path: str) -> str:
        """Tabs share the cookie, so where there is a choice of project, links name theirs."""
        return (
            f"{path}?project={self.project.project_id}" if self.project and len(self.projects) > 1 else path
        )

    def page(self, template: str, status: int = 200, /, **context: Any) -> Response:
        html = (
            _templates()
            .get_template(f"{template}.html")
            .render(
                visit=self,
                project=self.project,
                now=self.hub.clock.now(),
                needs=attention.count(self.hub),
                **context,
            )
        )
        response = HTMLResponse(html.encode(errors="replace"), status, HEADERS)
        if self.project and "x-refresh" not in self.request.headers:
            response.set_cookie(PROJECT_COOKIE, self.project.project_id, max_age=2**25, samesite="strict")
        return response


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("graphlemon.console"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    templates.filters.update(words.FILTERS, markdown=markdown)
    templates.globals.update(version=assets.version(), page_size=PAGE_SIZE, reasons=words.REASONS)
    return templates
