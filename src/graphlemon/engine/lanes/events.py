"""The events of plans and lanes. Those of a goal carry its task and project."""

from graphlemon.domain.values import Json
from graphlemon.engine.hub import Hub
from graphlemon.store.tables.lanes import Lane, Plan, Revision
from graphlemon.store.tables.tasks import Task


def lane_changed(hub: Hub, lane: Lane, status: str | None = None) -> None:
    payload: Json = {
        "lane_id": lane.lane_id,
        "status": status or lane.status,
        "plan_revision_id": lane.plan_revision_id,
    }
    if lane.waits_for_quota:
        payload["waits_for_quota"] = True
    _emit(hub, "lane_changed", payload, lane.task_id)


def plan_changed(hub: Hub, plan_id: str) -> None:
    _emit(hub, "plan_changed", {"plan_id": plan_id}, hub.db.need(Plan, plan_id).task_id)


def revision_changed(hub: Hub, revision_id: str) -> None:
    plan_changed(hub, hub.db.need(Revision, revision_id).plan_id)


def _emit(hub: Hub, event_type: str, payload: Json, task_id: str | None) -> None:
    project_id = hub.db.need(Task, task_id).project_id if task_id else None
    hub.db.emit(event_type, payload, task_id=task_id, project_id=project_id)
