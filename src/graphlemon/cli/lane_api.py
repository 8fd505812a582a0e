"""How the lane, plan and finding commands ask the lane API, and the options that they share."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from graphlemon.cli import connection
from graphlemon.client.hub_client import segment
from graphlemon.domain.errors import NotFound, Refusal

# The lane API's own errors are terse, for programs.
_ADVICE = {
    "invalid lane_id": "Use up to 64 letters, digits, `.`, `_` or `-`, the first a letter or a digit.",
    "invalid owned_paths": "Give up to 1,000 paths inside the repository: no `..`, no leading `/`.",
    "invalid original_brief": "The brief is empty.",
    "invalid content": "A plan's JSON must be an object.",
    "lane not found": "`graphlemon lane list` shows the lanes.",
    "plan not found": "`graphlemon plan list` shows the plans.",
    "log not found": "Its agent has not run yet; `graphlemon lane gate` says why.",
    "plan already exists": "Add a revision with `graphlemon plan revise`.",
    "owned_paths conflict": "Narrow the paths, or wait for the lane that holds them:",
}
_ADVICE["invalid plan_id"] = _ADVICE["invalid lane_id"]


class Actor(StrEnum):
    HUMAN = "human"
    CLAUDE = "claude"


By = Annotated[Actor, typer.Option("--by", help="Who decided.")]
RevisionOption = Annotated[int | None, typer.Option("--revision", help="Default: the newest.")]


def get(route: str, *ids: object, **params: Any) -> Any:
    return _request("GET", route, ids, None, params)


def post(route: str, *ids: object, **body: Any) -> Any:
    return _request("POST", route, ids, {name: value for name, value in body.items() if value is not None})


def delete(route: str, *ids: object) -> Any:
    return _request("DELETE", route, ids, None)


def _request(method: str, route: str, ids: tuple[object, ...], body: Any, params: Any = None) -> Any:
    path = route.format(*(segment(str(each)) for each in ids))
    try:
        client = connection.hub_for_reading() if method == "GET" else connection.hub()
        return client.request(method, path, body, params)
    except Refusal as refusal:
        more = [
            _ADVICE.get(refusal.message),
            refusal.extra.get("conflicting_lane_id"),
            refusal.extra.get("reason"),
        ]
        if any(more):
            refusal.message = f"{refusal.message}. {' '.join(filter(None, more))}"
        raise


def revision_of(plan_id: str, number: int | None = None) -> dict[str, Any]:
    """The newest, unless one is named."""
    for revision in get("/plans/{}", plan_id)["revisions"]:
        if number in (None, revision["revision"]):
            return dict(revision)
    raise NotFound(f"Plan {plan_id} has no revision {number}.")
