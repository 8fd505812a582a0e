"""The limits that change while the hub runs, and the spending that they bound."""

from fastapi import Response

from graphlemon.api.bodies import Limit, NewBudget, NewConcurrency, NewRetention
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.engine import budgets, limits
from graphlemon.engine.views import spend

router = new_router("settings", "/api")


@router.get("/settings/concurrency")
async def get_concurrency(hub: HubDep) -> Response:
    return reply(limits.concurrency(hub))


@router.put("/settings/concurrency")
async def set_concurrency(hub: HubDep, body: NewConcurrency) -> Response:
    return reply(limits.set_concurrency(hub, body.max_concurrent_goals))


@router.get("/settings/budget")
async def list_budgets(hub: HubDep) -> Response:
    return reply(budgets.listing(hub))


@router.put("/settings/budget")
async def set_budget(hub: HubDep, body: NewBudget) -> Response:
    """Raising a limit resumes what it paused."""
    return reply(budgets.set_budget(hub, body.scope, body.limit_type, body.limit_value))


@router.get("/settings/log-retention")
async def get_log_retention(hub: HubDep) -> Response:
    return reply(limits.log_retention(hub))


@router.put("/settings/log-retention")
async def set_log_retention(hub: HubDep, body: NewRetention) -> Response:
    return reply(limits.set_log_retention(hub, body.retention_days, body.max_total_size_mb))


@router.get("/spend")
async def get_spend(hub: HubDep, days: Limit = 30, tasks: Limit = 20) -> Response:
    """In all, by UTC day, and for the newest tasks. A task's summary has its cost by node."""
    return reply(spend.overview(hub, days, tasks))
