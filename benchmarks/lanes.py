"""Instant lanes, from the first `POST /lanes` until the hub says that the last has completed."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from support.repos import git, make_repo

from benchmarks.rig import Agent, Hub, scratch
from benchmarks.timing import figure, medians, timed

INSTANT = 'echo "$GRAPHLEMON_NODE" > "$GRAPHLEMON_NODE.txt"\n'
FILES = {f"src/file{number}.txt": f"{number}\n" for number in range(20)}
AT_ONCE = 8
ROUNDS = 5

_numbers = itertools.count()


def new_id():
    return f"lane{next(_numbers)}"


def bare_lane(agent, folder):
    """The floor: start the agent, then one `git status`."""
    agent.run_bare(folder, new_id())
    git(folder, "status", "--porcelain")


def measure():
    with scratch() as root:
        agent = Agent(root, INSTANT)

        def folders(count, shared):
            """Made anew for each sample, outside its time."""
            repo = make_repo(root / new_id(), FILES)
            made = [repo if shared else root / new_id() for _ in range(count)]
            for folder in set(made) - {repo}:
                git(repo, "worktree", "add", "--quiet", folder)
            return made

        def ours(places, chained):
            earlier = []
            for folder in places:
                hub.add_lane(lane_id := new_id(), folder, depends_on=earlier)
                earlier = [lane_id] if chained else []
            hub.lanes_at_rest()

        def bare(places, chained):
            with ThreadPoolExecutor(1 if chained else AT_ONCE) as pool:
                list(pool.map(lambda folder: bare_lane(agent, folder), places))

        def compare(name, count, *, chained, shared, times=None, rounds=ROUNDS):
            before = hub.processor_ms()
            value, floor = medians(
                rounds,
                lambda: timed(ours, folders(count, shared), chained),
                lambda: timed(bare, folders(count, shared), chained),
            )
            spent = hub.processor_ms() - before
            hub.check_completed()
            parts = [
                figure(f"Processor time a lane: {part}", ms / count / (rounds + 1), "ms")
                for part, ms in spent.items()
            ]
            return [figure(name, value, "ms", floor, times=times), *(parts if times else ())]

        with Hub(root, **agent.settings, max_active_lanes=AT_ONCE) as hub:
            return [
                *compare("Chain of 10, in one folder", 10, chained=True, shared=True, times=4.5),
                *compare("40 in a worktree each, 8 at once", 40, chained=False, shared=False, times=5.5),
                *compare("Chain of 10, each merged into the next worktree", 10, chained=True, shared=False),
                *compare("Chain of 200, in one folder", 200, chained=True, shared=True, rounds=1),
                *compare("300 in a worktree each, 8 at once", 300, chained=False, shared=False, rounds=1),
            ]
