"""Routes and MCP tools with 100,000 tasks and a million events. The floor is the same with 1,000 tasks.

The reads are taken from the hub's own OpenAPI document and tool list, so a new one cannot be missed.
"""

import json
import statistics
import subprocess
from contextlib import ExitStack, contextmanager
from functools import partial
from urllib.parse import urlencode

from support.repos import make_repo
from support.scripts import PROJECT

from benchmarks import history
from benchmarks.commands import GRAPHLEMON, TARGET_MS, command_ms
from benchmarks.goal import SCRIPT
from benchmarks.lanes import new_id
from benchmarks.rig import Agent, Hub, scratch
from benchmarks.timing import figure, medians, timed

FEW, MANY = 1000, 100_000
ROUNDS = 21
SECONDS_EACH = 1
MOST_MS, MOST_GROWTH = 5, 2
WHOLE_LISTS = ("GET /lanes", "GET /lanes/overview", "GET /plans", "MCP lane_list", "GET /events")
FILTERS = (
    *("status=done", "org_node=validator", "offset=900", "before=00000500"),
    # One that no goal has, one that every goal has, and one too short for the index.
    *("keyword=nowhere", "keyword=world", "keyword=zz"),
)


def measure(many=MANY):
    with scratch() as root, ExitStack() as stack:
        small, large = (stack.enter_context(_samplers(root / str(tasks), tasks)) for tasks in (FEW, many))
        quick = [name for name in large if name not in WHOLE_LISTS]
        taken = {name: medians(ROUNDS, large[name], small[name], seconds=SECONDS_EACH) for name in quick}
        # These take seconds with so many rows, so once is enough.
        for name in WHOLE_LISTS:
            (floor,) = medians(5, small[name])
            taken[name] = large[name](), floor
    status = figure("`graphlemon status`", taken["status"][0], "ms", taken.pop("status")[1], target=TARGET_MS)
    lists = [figure(f"`{name}`", *_in_ms(taken.pop(name)), times=many // FEW) for name in WHOLE_LISTS]
    rest = [
        figure(f"`{name}`", *_in_ms(pair), target=min(MOST_MS, MOST_GROWTH * pair[1]), minor=True)
        for name, pair in taken.items()
    ]
    middle = [statistics.median(column) for column in zip(*taken.values(), strict=True)]
    summary = figure(f"The median of {len(rest)} routes and tools", *_in_ms(middle), target=MOST_MS)
    return [summary, *rest, *lists, status]


def _in_ms(pair):
    return pair[0], "ms", pair[1]


@contextmanager
def _samplers(root, tasks):
    """By name, each a function that gives one time."""
    repo = make_repo(root / "repo", PROJECT)
    agent = Agent(root, SCRIPT)
    with Hub(root, **agent.settings) as hub:
        known = history.begin(hub, agent, repo)
    history.multiply(hub.home, known["task_id"], tasks - 1)
    with hub, _mcp(hub) as ask:
        assert hub.get(f"/api/tasks?project_id={known['project_id']}")["total"] >= tasks
        calls = {**_reads(hub, known), **_tools(ask, known)}
        yield {
            **{name: partial(timed, call) for name, call in calls.items()},
            "status": partial(command_ms, hub, repo, GRAPHLEMON, "status"),
            **_writes(hub, known, repo),
        }


def _reads(hub, known):
    def first_event(path):
        with hub.stream(path) as events:
            next(events, None)

    calls = {}
    for route, methods in hub.get("/openapi.json")["paths"].items():
        if get := methods.get("get"):
            needed = [
                each for each in get.get("parameters", []) if each["in"] == "query" and each.get("required")
            ]
            query = urlencode({each["name"]: known[each["name"]] for each in needed})
            path = f"{route.format(**known)}?{query}"
            streams = "text/event-stream" in get["responses"]["200"]["content"]
            calls[f"GET {route}"] = partial(first_event, path) if streams else partial(hub.send, "GET", path)
    listing = f"/api/tasks?project_id={known['project_id']}"
    return calls | {
        f"GET /api/tasks?{each}": partial(hub.send, "GET", f"{listing}&{each}") for each in FILTERS
    }


def _tools(ask, known):
    def call(name, arguments):
        result = ask("tools/call", name=name, arguments=arguments)
        assert not result.get("isError"), result

    return {
        f"MCP {tool['name']}": partial(
            call, tool["name"], {name: known[name] for name in tool["inputSchema"].get("required", [])}
        )
        for tool in ask("tools/list")["tools"]
        if tool["annotations"]["readOnlyHint"]
    }


def _writes(hub, known, repo):
    """Those that start no agent: these lanes wait for an approval, and these tasks for a blocked one."""

    def lane():
        hub.add_lane(lane_id := new_id(), repo, plan_revision_id=known["held_revision"])
        return f"/lanes/{lane_id}"

    def task():
        body = {"project_id": known["project_id"], "goal_text": "Later", "after": known["blocked_task"]}
        return f"/api/tasks/{hub.post('/api/tasks', **body)['task_id']}"

    def plan():
        hub.post("/plans", plan_id=(plan_id := new_id()), title="More", content={})
        return f"/plans/{plan_id}"

    return {
        "POST /lanes": lambda: timed(lane),
        "POST /lanes/{lane_id}/messages": lambda: timed(
            hub.post, f"{lane()}/messages", message_type="QUESTION", question="Why?"
        ),
        "DELETE /lanes/{lane_id}": lambda: timed(hub.send, "DELETE", lane()),
        "POST /plans": lambda: timed(plan),
        "POST /plans/{plan_id}/revisions": lambda: timed(hub.post, f"{plan()}/revisions", content={}),
        "POST /api/tasks": lambda: timed(task),
        "POST /api/tasks/{task_id}/cancel": lambda: timed(hub.post, f"{task()}/cancel"),
        "PUT /api/settings/concurrency": lambda: timed(
            hub.send, "PUT", "/api/settings/concurrency", {"max_concurrent_goals": 3}
        ),
    }


@contextmanager
def _mcp(hub):
    """A `graphlemon mcp` process, and a function that sends it one request."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([GRAPHLEMON, "mcp"], env=hub.environ, cwd=hub.home.root, **pipes) as server:

        def tell(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            server.stdin.flush()

        def ask(method, **params):
            tell(id=new_id(), method=method, params=params)
            return json.loads(server.stdout.readline())["result"]

        client = {"name": "benchmark", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        tell(method="notifications/initialized")
        yield ask
