"""`graphlemon mcp`, spoken to line by line, and by the real Claude Code."""

import json
import os
import subprocess
import sys
from itertools import count

import pytest
from support import agent_clis
from support.model_server import ModelServer, Say, Tool
from support.repos import git
from support.scripts import code
from support.served import served  # noqa: F401

from graphlemon.client.hub_client import HubClient
from graphlemon.client.launch import stop_hub

COMMAND = [sys.executable, "-m", "graphlemon", "mcp"]
READS = ["laneward_status", "lane_list", "lane_gate", "lane_log", "lane_evidence"]
READS += ["plan_show", "findings_list", "candidates_due"]
WRITES = ["plan_submit", "plan_revise", "lane_answer", "finding_adjudicate", "lane_create"]
DESTRUCTIVE = ["plan_approve", "build_candidate", "reset_stranded", "lane_teardown"]


class Client:
    def __init__(self, process):
        self.process = process
        self._ids = count(1)
        hello = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        }
        self.greeting = self.request("initialize", hello)["result"]
        self.send(json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}))

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def request(self, method, params=None):
        number = next(self._ids)
        self.send(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params or {}}))
        reply = self.receive()
        assert reply["id"] == number
        return reply

    def call(self, name, fails=False, **arguments):
        """The summary and the payload."""
        result = self.request("tools/call", {"name": name, "arguments": arguments})["result"]
        (block,) = result["content"]
        assert result.get("isError", False) == fails, block
        return parts_of(block["text"])


def parts_of(text):
    summary, _, payload = text.partition("\n\n")
    return summary, json.JSONDecoder().raw_decode(payload)[0] if payload[:1] in "[{" else payload


@pytest.fixture
def client(home, user_repo):
    environ = {**os.environ, "GRAPHLEMON_HOME": str(home.root), "GRAPHLEMON_PORT": "0"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(COMMAND, cwd=user_repo, env=environ, text=True, **pipes) as process:
        yield Client(process)
    assert process.returncode == 0


def test_the_protocol_needs_no_hub_and_a_tool_starts_one(client, home):
    assert (
        client.greeting["protocolVersion"] == "2025-06-18"
        and "resources" not in client.greeting["capabilities"]
    )
    assert client.request("ping")["result"] == {}
    tools = client.request("tools/list")["result"]["tools"]
    assert [tool["name"] for tool in tools] == [
        *READS,
        *WRITES,
        *DESTRUCTIVE,
        "goal_submit",
        "goal_follow",
        "goal_resume",
    ]
    for tool in tools:
        name, hints = tool["name"], tool["annotations"]
        assert hints["readOnlyHint"] == (name in [*READS, "goal_follow"])
        assert (
            hints["destructiveHint"] == (name in DESTRUCTIVE) == tool["description"].startswith("DESTRUCTIVE")
        )
    assert [each["name"] for each in client.request("prompts/list")["result"]["prompts"]] == [
        "laneward_workflow"
    ]
    (message,) = client.request("prompts/get", {"name": "laneward_workflow"})["result"]["messages"]
    assert message["content"]["text"] == client.greeting["instructions"]

    client.send("{not json")
    assert client.receive()["error"]["code"] == -32700
    for line in ("[]", "5", '"text"'):
        client.send(line)
        assert client.receive()["error"]["code"] == -32600
    assert client.request("resources/list")["error"]["code"] == -32601
    assert client.request("prompts/get", {"name": "x"})["error"]["code"] == -32602
    for params in ({"name": "lane_start"}, {"name": "lane_list", "arguments": []}):
        assert client.request("tools/call", params)["error"]["code"] == -32602
    for paths in ({}, {"owned_paths": None}, {"owned_paths": []}, {"owned_paths": " "}):
        arguments = {"lane_id": "a", "brief": "b", **paths}
        assert client.request("tools/call", {"name": "lane_create", "arguments": arguments})["error"] == {
            "code": -32602,
            "message": "Missing required field: owned_paths",
        }
    assert "lines" in client.call("lane_log", fails=True, lane_id="a", lines=0)[0]
    assert not home.address.exists()

    try:
        assert client.call("lane_list") == ("Lanes: 0.", [])
    finally:
        stop_hub(HubClient(home))


def test_each_tool_reaches_the_hub(served, client, script, user_repo):  # noqa: F811
    script.on(
        "code", {"say": 'one\n{"type": "assistant", "message": {"content": "two"}}', "exit": 30}, node="a"
    )
    plan_id = client.call("plan_submit", title="T", content={})[1]["plan_id"]
    revision = client.call("plan_revise", plan_id=plan_id, content={"n": 2})[1]["revision_id"]
    client.call("lane_create", lane_id="a", brief="Go.", owned_paths=["a"], plan_revision_id=revision)
    clash = client.call("lane_create", fails=True, lane_id="b", brief="Go.", owned_paths=["a/b"])[1]
    assert clash["conflicting_lane_id"] == "a" and clash["next"]
    assert "1 are unapproved" in client.call("laneward_status")[0]
    assert client.call("lane_gate", lane_id="a")[1]["allowed"] is False
    assert client.call("lane_gate", lane_id="../pending", fails=True)
    client.call("plan_approve", plan_id=plan_id, revision=2)
    assert "1 failed" in client.call("laneward_status", wait_seconds=120)[0]
    assert client.call("lane_log", lane_id="a", lines=1)[1] == "two\n"
    assert client.call("lane_evidence", lane_id="a")[1]["evidence"] == client.call("candidates_due")[1] == []
    assert client.call("reset_stranded", failed=True)[1]["lanes"] == ["a"]
    assert client.call("lane_list")[1][0]["status"] == "failed"
    assert "not completed" in client.call("build_candidate", fails=True, plan_id=plan_id)[0]
    client.call("lane_teardown", lane_id="a")
    run = served.request("POST", "/verification-runs", {"plan_revision_id": revision, "layer": "reader"})
    served.request(
        "POST", f"/verification-runs/{run['id']}/findings", {"finding": "F", "subject": "test_diff"}
    )
    (finding,) = client.call("findings_list", plan_revision_id=revision)[1]
    assert (
        client.call("finding_adjudicate", finding_id=finding["id"], state="accepted")[1]["state"]
        == "accepted"
    )

    script.goal().on("code", code(hold="go"), node="hello")
    task_id = client.call("goal_submit", goal="Greet", review_plan=True)[1]["task_id"]
    assert "plan_review" in client.call("goal_follow", task_id=task_id, wait_seconds=120)[0]
    client.call("goal_resume", task_id=task_id)
    assert client.call("goal_follow", task_id=task_id, wait_seconds=1)[1]["task"]["status"] != "done"
    script.release("go")
    landing = client.call("goal_follow", task_id=task_id, wait_seconds=120)[1]["landing"]
    assert landing["commit"] == git(user_repo, "rev-parse", "main")
    client.call("goal_resume", fails=True, task_id=task_id, note="Again.")

    # Calls that are piped in are answered before the server ends.
    for plan_id in ("one", "two"):
        call = {"name": "plan_submit", "arguments": {"plan_id": plan_id, "title": "t", "content": {}}}
        client.send(json.dumps({"jsonrpc": "2.0", "id": plan_id, "method": "tools/call", "params": call}))
    client.process.stdin.close()
    replies = [json.loads(line) for line in client.process.stdout]
    assert {each["id"]: each["result"]["isError"] for each in replies} == {"one": False, "two": False}


def test_claude_code_drives_a_plan_to_a_verified_candidate(served, script, user_repo, tmp_path):  # noqa: F811
    script.on("code", code("a"), node="a").on(
        "code", {"say": "APPROVAL REQUIRED: Which word?"}, code("b"), node="b"
    )

    def model(request):
        def got(number):
            return parts_of(request.results[number])[1]

        def lane(name, **more):
            where = {"owned_paths": [f"src/{name}.txt"], "plan_revision_id": got(0)["revision_id"]}
            return "lane_create", {"lane_id": name, "brief": f"Write {name}.", **where, **more}

        turns = [
            lambda: ("plan_submit", {"plan_id": "p", "title": "Greet", "content": {"lanes": ["a", "b"]}}),
            lambda: lane("a"),
            lambda: lane("b", depends_on=["a"]),
            lambda: ("plan_approve", {"plan_id": "p", "revision": 1}),
            lambda: ("laneward_status", {"wait_seconds": 120}),
            lambda: (
                "lane_answer",
                {"approval_id": got(4)["waiting_approval"][0]["approval_id"], "decision": "hello"},
            ),
            lambda: ("laneward_status", {"wait_seconds": 120}),
            lambda: ("plan_show", {"plan_id": "p"}),
        ]
        if len(request.results) == len(turns):
            return Say(parts_of(request.results[-1])[0])
        name, arguments = turns[len(request.results)]()
        return Tool(f"mcp__graphlemon__{name}", arguments)

    with ModelServer(model) as server:
        cli = agent_clis.claude(tmp_path, server)

        def claude(*arguments):
            done = subprocess.run(
                [cli.program, *arguments],
                cwd=user_repo,
                env=cli.environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        claude("mcp", "add", "graphlemon", "-e", f"GRAPHLEMON_HOME={served.home.root}", "--", *COMMAND)
        said = claude(
            "-p",
            "Greet the world in two lanes.",
            "--permission-mode",
            "default",
            "--allowedTools",
            "mcp__graphlemon",
        )

    assert "Revision 1 of p has a verified candidate on integration/p-r1" in said
    assert "The brief is all that a worker sees" in server.requests[-1].text
    assert script.calls(node="b")[-1].prompt.endswith("--- APPROVAL DECISION ---\nhello")
    assert git(user_repo, "diff", "--name-only", "main", "integration/p-r1").split() == [
        "src/a.txt",
        "src/b.txt",
    ]
