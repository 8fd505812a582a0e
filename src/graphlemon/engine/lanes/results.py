"""How a started lane ends: the same rules for this hub's conductor and for an outside one."""

from contextlib import suppress

from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.domain.states import LaneStatus
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import approvals, commits, records
from graphlemon.engine.lanes.folders import FOLDER_FAULTS, open_folder
from graphlemon.store.tables.lanes import Lane

MOST_ATTEMPTS = 3
DONE, RETRY, VIOLATION = 0, 20, 30


def complete(hub: Hub, lane: Lane, commit: str | None) -> Lane:
    return records.move(hub, lane, LaneStatus.COMPLETED, commit=commit, failure=None)


def fail(hub: Hub, lane: Lane, reason: str) -> Lane:
    return records.move(hub, lane, LaneStatus.FAILED, failure=reason)


def retry(hub: Hub, lane: Lane, reason: str) -> Lane:
    count = lane.attempt_count + 1
    to = LaneStatus.FAILED if count >= MOST_ATTEMPTS else LaneStatus.PENDING
    return records.move(hub, lane, to, attempt_count=count, failure=reason)


async def start_outside(hub: Hub, lane_id: str) -> Lane:
    if (
        records.hand_written(hub, lane_id).status in records.STARTABLE
        and records.job_name(lane_id) in hub.background
    ):
        raise Conflict("gate closed", reason="this hub is still working in the lane's folder")
    lane = records.start(hub, lane_id, conducted=False)
    # Where the code cannot be brought, it is the outside conductor's to bring.
    with suppress(*FOLDER_FAULTS):
        await commits.bring_dependencies(hub, lane)
    return lane


async def report(hub: Hub, lane_id: str, exit_code: object, evidence_passed: object) -> Lane:
    """An outside conductor's result. Its fields come unchecked, since an open approval voids them."""
    async with hub.locks[records.job_name(lane_id)]:
        lane = records.hand_written(hub, lane_id)
        if approvals.open_for(hub, lane_id):
            return lane
        if isinstance(exit_code, bool) or exit_code not in (DONE, RETRY, VIOLATION):
            raise Refusal("unsupported exit_code for /result (use /messages for exit_code 10)")
        if exit_code == DONE and not isinstance(evidence_passed, bool):
            raise Refusal("evidence_passed must be boolean for exit_code 0")
        if lane.status != LaneStatus.RUNNING:
            raise Conflict(f"cannot report a result for lane with status '{lane.status}'")
        if lane.conducted and records.is_live(hub, lane):
            raise Conflict("cannot report a result for a lane that this hub is running")
        if exit_code == RETRY:
            return retry(hub, lane, _why(hub, lane, "exit code 20"))
        if exit_code == VIOLATION:
            return fail(hub, lane, _why(hub, lane, "exit code 30, a policy violation"))
        if not evidence_passed:
            return fail(hub, lane, _why(hub, lane, "that the evidence did not pass"))
        commit = None
        # Construction tries again, and says what is wrong.
        with suppress(*FOLDER_FAULTS):
            commit = await commits.keep(hub, lane, await open_folder(hub, lane))
        return complete(hub, lane, commit)


def _why(hub: Hub, lane: Lane, reported: str) -> str:
    for message in records.messages(hub, lane.lane_id, "FAILURE", limit=1):
        if (
            lane.started_at
            and message.created_at >= lane.started_at
            and (said := message.answer or message.question)
        ):
            return said
    return f"Its conductor reported {reported}."
