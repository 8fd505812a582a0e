"""`graphlemon eval` from end to end, with scripted agents."""

import json
import signal
import time
from pathlib import Path

from support import commands
from support.hubs import PATIENCE
from support.repos import commit, git
from support.scripts import code

RIGHT = code(text="hello world\n")
WRONG = code(text="hello moon\n")  # It passes the Planner's acceptance check.


def verdicts(found):
    return {
        task["instance_id"]: tuple(task["scores"][side]["verdict"] for side in ("graphlemon", "plain"))
        for task in found["tasks"]
        if task["status"] == "scored"
    }


def test_each_side_is_scored_on_the_hidden_tests(tasks, script, command, home):
    tasks.write(*map(tasks.task, ["ours", "theirs", "stuck"]))
    script.goal().on("code", RIGHT, when="(ours)").on("code", WRONG, when="(theirs)")
    script.on("plan", {"say": "APPROVAL REQUIRED: which world?"}, when="(stuck)")
    own_tests = "import unittest\nclass Greeting(unittest.TestCase):\n"
    own_tests += " def test_greets_the_world(self): pass\n def test_readme(self): pass\n"
    script.on("plain", {"write": WRONG["write"] | {"qa/greeting.py": own_tests}}, when="(ours)")
    script.on("plain", RIGHT, when="(theirs)").on("plain", RIGHT | {"exit": 1}, when="(stuck)")
    before = sorted(home.root.rglob("*")), sorted(tasks.repo.rglob("*"))

    printed = command(tasks.arguments("--yes", "--json"))
    found = json.loads(printed.out)
    assert "Cost: up to $300.00" in printed.err
    assert verdicts(found) == {
        "ours": ("solved", "wrongly_landed"),
        "theirs": ("wrongly_landed", "solved"),
        "stuck": ("blocked", "blocked"),
    }
    assert not any(task["left_out"] for task in found["tasks"])
    ours, _, stuck = (task["scores"] for task in found["tasks"])
    assert ours["plain"]["failing"] == ["test_greets_the_world (qa.greeting.Greeting)"]
    assert "+hello moon" in Path(ours["plain"]["diff"]).read_text()
    assert (stuck["graphlemon"]["blocked_reason"], stuck["plain"]["passes"]) == ("question", True)
    for side, calls in (("graphlemon", 7), ("plain", 3)):
        expected = {"solved": 1, "wrongly_landed": 1, "blocked": 1, "solved_alone": 1, "calls": calls}
        assert found["totals"][side].items() >= expected.items()
    assert script.calls("plain")[0].prompt == "Greet the world (ours)."
    assert not any("test_greets_the_world" in call.prompt for call in script.calls())
    assert (sorted(home.root.rglob("*")), sorted(tasks.repo.rglob("*"))) == before
    assert not list((tasks.out / "repos").iterdir())

    again = command(tasks.arguments()).out
    assert "3 tasks scored." in again and "wrongly landed" in again and "though its work passes" in again
    assert len(script.calls()) == 10
    assert "other agents or models" in command(tasks.arguments("--plain-tier", "premium"), status=1).err


def test_agents_can_reach_neither_later_history_nor_the_hidden_tests(tasks, script, command, home):
    tasks.write(tasks.task("look"))
    places = [tasks.file, tasks.repo / "qa/greeting.py", tasks.repo / ".git/HEAD", home.token_file]
    look = f"""
import glob, json, os, subprocess
def git(*words): return subprocess.run(["git", *words], capture_output=True, text=True).stdout
def readable(path):
    try: return bool(open(path).read())
    except OSError: return False
own = git("rev-parse", "--path-format=absolute", "--git-common-dir").strip()
places = {list(map(str, places))} + [own + "/../../judge/.git/HEAD"]
objects = git("cat-file", "--batch-all-objects", "--batch-check")
seen = dict(read=[p for p in places if readable(p)], objects=objects, config=open(own + "/config").read())
json.dump(seen, open({str(script.folder)!r} + "/seen." + node, "w"))
"""
    script.goal().on("code", RIGHT | {"python": look}).on("plain", RIGHT | {"python": look})
    found = json.loads(command(tasks.arguments("--yes", "--json", "--keep")).out)
    assert verdicts(found) == {"look": ("solved", "solved")}
    hidden_file = git(tasks.repo, "rev-parse", "HEAD:qa/greeting.py")
    for node in ("plain", "hello"):
        seen = json.loads((script.folder / f"seen.{node}").read_text())
        assert tasks.base in seen["objects"]
        assert tasks.future not in seen["objects"] and hidden_file not in seen["objects"]
        assert "remote" not in seen["config"]
        assert seen["read"] == []
    assert git(next(tasks.out.glob("repos/*/plain")), "tag") == "v1"


def test_a_task_that_can_show_nothing_counts_for_neither_and_costs_nothing(tasks, script, command):
    good, broken = tasks.base, commit(tasks.repo, {"graphlemon.toml": 'setup = [["sh", "-c", "exit 7"]]\n'})
    tests = tasks.diff("qa")
    cases = {
        "green": ({"FAIL_TO_PASS": ["test_readme"]}, "invalid", "already pass"),
        "misfit": ({"base_commit": tasks.future}, "invalid", "does not apply"),
        "misnamed": ({"FAIL_TO_PASS": ["test_absent"]}, "environment", "did not run"),
        "commit": ({"base_commit": "0123abcd"}, "environment", "no commit"),
        "tool": ({"test_cmd": "no-such-runner"}, "environment", "no-such-runner"),
        "reference": (
            {"patch": tasks.diff("src").replace("world", "moon")},
            "environment",
            "reference patch",
        ),
        "setup": (
            {"base_commit": broken, "test_patch": tests.replace("greeting.py", "other.py")},
            "environment",
            "exited 7",
        ),
        "gone": ({"repo": f"file://{tasks.repo}-gone", "base_commit": good}, "environment", "not be fetched"),
    }
    tasks.write(*(tasks.task(name, **fields) for name, (fields, _, _) in cases.items()))
    found = json.loads(command(tasks.arguments("--yes", "--json")).out)
    for task, (_, status, words) in zip(found["tasks"], cases.values(), strict=True):
        assert task["status"] == status and words in task["detail"], task
    assert found["counts"] == {"scored": 0, "environment": 6, "invalid": 2, "unfinished": 0}
    assert script.calls() == []


def test_nothing_is_spent_or_written_without_consent(tasks, script, command):
    tasks.write(*map(tasks.task, "abc"))
    assert "Add `--yes`" in command(tasks.arguments(), status=1).err
    plan = json.loads(command(tasks.arguments("--dry-run", "--json", "--limit=2", "--max-cost=1.5")).out)
    assert (plan["to_run"], plan["most_cost_usd"]) == (["a", "b"], 6)
    assert "'z'" in command(tasks.arguments("--only=z"), status=1).err
    assert "above 0" in command(tasks.arguments("--budget=nan"), status=1).err
    assert "other files" in command(["eval", str(tasks.file), "--out", str(tasks.repo)], status=1).err
    assert script.calls() == [] and not tasks.out.exists()


def test_a_rerun_goes_on_where_it_stopped(tasks, script, command, home):
    tasks.write(tasks.task("one", repo=f"file://{tasks.repo}", test_cmd="grep -qs world src/hello.txt"))
    script.goal().on("code", RIGHT | {"hold": "never"}, RIGHT).on("plain", WRONG)
    process = commands.start(home, *tasks.arguments("--yes"))
    try:
        deadline = time.monotonic() + PATIENCE
        while not list(script.folder.glob("rules/*/calls/code@*")):
            assert process.poll() is None and time.monotonic() < deadline, process.stdout.read()
            time.sleep(0.02)
        assert "Another evaluation" in command(tasks.arguments("--yes"), status=1).err
    finally:
        process.send_signal(signal.SIGINT)
    assert "Run the same command to go on" in commands.finish(process, status=3)
    assert not Path(f"/proc/{script.calls('code')[0].pid}").exists()

    found = json.loads(command(tasks.arguments("--yes", "--json")).out)
    assert verdicts(found) == {"one": ("solved", "wrongly_landed")}
    assert [call.step for call in script.calls()] == ["plain", "plan", "code", "code", "review"]


def test_an_agent_that_cannot_start_pauses_the_run_and_is_not_scored(tasks, command, home):
    tasks.write(tasks.task("one"))
    home.config.write_text('[agents.scripted]\ncommand = ["no-such-agent"]\n')
    found = json.loads(command(tasks.arguments("--yes", "--json"), status=3).out)
    assert "could not start" in found["stopped"]
    assert (found["tasks"][0]["status"], found["tasks"][0]["scores"]) == ("unfinished", {})
