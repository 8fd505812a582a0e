"""The three limits that a person sets while the hub runs."""

from typing import NamedTuple

from fastapi import Response

from graphlemon.console.visit import Visit
from graphlemon.domain.budgets import LIMIT_TYPES, SCOPES
from graphlemon.engine import budgets, limits
from graphlemon.engine.hub import Hub
from graphlemon.engine.tasks import slots
from graphlemon.engine.views import spend, tasks


class Slots(NamedTuple):
    taken: int
    total: int


def goal_slots(hub: Hub) -> Slots:
    return Slots(len(slots.holders(hub)), limits.concurrency(hub)["max_concurrent_goals"])


async def budget(visit: Visit) -> Response:
    hub = visit.hub
    return visit.page(
        "settings_budget",
        budgets=budgets.listing(hub),
        scopes=SCOPES,
        limit_types=LIMIT_TYPES,
        spending=spend.overview(hub, days=7, tasks=0),
    )


async def concurrency(visit: Visit) -> Response:
    hub = visit.hub
    return visit.page(
        "settings_concurrency", slots=goal_slots(hub), queued=tasks.counts(hub).get("queued", 0)
    )


async def log_retention(visit: Visit) -> Response:
    return visit.page("settings_retention", config=limits.log_retention(visit.hub))
