"""Which of the changes in a folder are one hand-written lane's. Other lanes may work there too."""

from dataclasses import dataclass

from graphlemon.domain.paths import covered, strays
from graphlemon.domain.states import LaneStatus
from graphlemon.engine.hub import Hub
from graphlemon.engine.lanes import claims
from graphlemon.engine.lanes.folders import Folder
from graphlemon.store.tables.lanes import Lane


@dataclass(frozen=True)
class Changes:
    own: list[str]
    strayed: list[str]
    disputed: list[str]  # Nobody's files, changed while other lanes ran in the folder too.

    @property
    def touched(self) -> list[str]:
        return sorted([*self.own, *self.strayed])


async def changes(hub: Hub, lane: Lane, folder: Folder, before: str, after: str) -> Changes:
    """What the lane's runs have changed and not taken back, and no other lane in the folder did."""
    mine = claims.paths_of(lane)
    recent = await folder.changed(before, after)
    unowned = strays(mine, recent)
    neighbours = _neighbours(hub, lane) if unowned else []
    blamed = {*lane.touched, *(covered(mine, recent) if neighbours else recent)}
    if lane.start_commit and lane.start_commit != before:
        blamed &= set(await folder.changed(lane.start_commit, after))
    theirs = [path for each in neighbours for path in claims.paths_of(each)]
    touched, disputed = sorted(blamed), strays(theirs, unowned) if neighbours else []
    return Changes(covered(mine, touched), strays(mine, touched), disputed)


def _neighbours(hub: Hub, lane: Lane) -> list[Lane]:
    """The lanes that have been at work in the same checkout since this run began."""
    beside = (Lane.checkout == lane.checkout, Lane.lane_id != lane.lane_id, Lane.started_at.is_not(None))
    running = hub.db.all(Lane, Lane.status == LaneStatus.RUNNING, *beside)
    return running + hub.db.all(Lane, Lane.updated_at > lane.started_at, *beside)
