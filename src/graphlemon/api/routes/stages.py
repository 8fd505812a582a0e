"""The conductor's own steps, for taking a task forward by hand under `--no-conductor`."""

from fastapi import Response

from graphlemon.api.bodies import NewRun, Trigger
from graphlemon.api.context import HubDep, new_router, reply
from graphlemon.domain.roles import Role
from graphlemon.engine.tasks import stages
from graphlemon.store.tables.base import as_dict

router = new_router("stages", "/api")


@router.post("/org-nodes/{org_node}/trigger")
async def trigger_org_node(hub: HubDep, org_node: Role, body: Trigger) -> Response:
    """Plan the role's work graph and start it.

    Codes: TASK_NOT_READY, CONCURRENCY_LIMIT_REACHED, USAGE_LIMIT_REACHED.
    """
    return reply(as_dict(stages.trigger(hub, body.task_id, org_node), "run_id", "status"))


@router.post("/work-graph/plan")
async def plan_work_graph(hub: HubDep, body: NewRun) -> Response:
    """Plan the role's work graph, and run nothing. Codes: TASK_NOT_READY, PLANNING_FAILED."""
    return reply(as_dict(stages.plan(hub, body.task_id, body.org_node), "run_id", "graph_manifest"))


@router.post("/work-graph/{run_id}/execute")
async def execute_work_graph(hub: HubDep, run_id: str) -> Response:
    """Run a planned graph and wait for it.

    Codes: NODE_CONTRACT_VIOLATION, BUDGET_EXCEEDED, CLASSIFIER_BLOCKED.
    """
    return reply(as_dict(await stages.execute(hub, run_id), "status", "result_artifact_refs"))
