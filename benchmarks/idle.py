"""What a hub costs while 2,000 lanes wait for their plan's approval and a client follows `/events`."""

import time
from contextlib import contextmanager

from support.repos import make_repo
from support.scripts import PROJECT

from benchmarks.goal import SCRIPT, next_goal
from benchmarks.lanes import FILES, INSTANT, new_id
from benchmarks.rig import Agent, Hub, scratch
from benchmarks.timing import figure

LANES = 2000
SETTLING_SECONDS = 5
SECONDS = 15
MOST_MB = 100
AGENT = f"case $GRAPHLEMON_NODE in\nlane*) {INSTANT};;\n*) {SCRIPT};;\nesac\n"


def measure():
    with scratch() as root, Hub(root, **(agent := Agent(root, AGENT)).settings) as hub:
        repo = make_repo(root / "repo", FILES)
        # A hub that has run nothing has not loaded all its code.
        hub.add_lane(new_id(), repo)
        hub.lanes_at_rest()
        hub.check_completed()
        held = hub.post("/plans", plan_id="held", title="Held", content={})["revision_id"]
        for _ in range(LANES):
            hub.add_lane(new_id(), repo, plan_revision_id=held)
        with _at_rest(hub):
            before = hub.processor_ms().total()
            time.sleep(SECONDS)
            share = (hub.processor_ms().total() - before) / 1000 / SECONDS * 100
            resident = _megabytes(hub)
        next_goal(agent)
        hub.settle(hub.submit(make_repo(root / "project", PROJECT)))
        with _at_rest(hub):
            after_goal = _megabytes(hub)
    return [
        figure("2,000 lanes: processor", share, "% of a core", target=0.2),
        figure("2,000 lanes: resident memory", resident, "MB", target=MOST_MB),
        figure("The same, after a goal has landed", after_goal, "MB", target=MOST_MB),
    ]


@contextmanager
def _at_rest(hub):
    with hub.stream("/events") as events:
        next(events)
        time.sleep(SETTLING_SECONDS)
        yield


def _megabytes(hub):
    return sum(each.memory_info().rss for each in hub.family()) / 1e6
