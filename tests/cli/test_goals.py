import json
import os
import pty
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import psutil
from support import commands
from support.repos import commit, git, make_repo
from support.scripts import FAIL, PASS, code, plan, trace

from graphlemon.cli import report
from graphlemon.client.hub_client import HubClient
from graphlemon.store.tables.tasks import Node

HOSTILE = "\x1b]0;owned\x07\x1b[2J[bold red]loud[/]"


def test_a_goal_lands_and_can_be_read_forked_and_undone(cli, script, user_repo, tmp_path, monkeypatch):
    script.goal().on("code", code(say=f"writing {HOSTILE}"))
    (user_repo / "draft.txt").write_text("mine")
    (tmp_path / "goal.md").write_bytes(f"\ufeffGreet {HOSTILE}\r\nwarmly".encode())
    printed = cli("run", "--file", tmp_path / "goal.md", "--repo", user_repo)
    assert f"Landed {git(user_repo, 'rev-parse', 'HEAD')[:10]} on main" in printed
    for expected in (
        "will not see: draft.txt",
        "src/hello.txt  +1 -0",
        "greets (acceptance): passed",
        "3 agent calls",
    ):
        assert expected in printed
    task = json.loads(cli("status", "--json"))["tasks"][0]["short_id"]

    for shown in (
        printed,
        cli("status"),
        cli("show"),
        cli("logs", task, "hello"),
        cli("logs", "-f", "--raw"),
    ):
        assert "loud[/]" in shown and "\x1b" not in shown and "\x07" not in shown
    assert "The greeting." in cli("artifacts", task, "prd")
    assert "test_report" in cli("artifacts")
    assert str(user_repo) in cli("projects")
    monkeypatch.setattr("webbrowser.open", lambda _: True)
    monkeypatch.chdir(user_repo / "src")
    assert f"&project={json.loads(cli('projects', '--json'))[0]['project_id']}" in cli("open")
    monkeypatch.chdir(tmp_path)
    assert "project=" not in cli("open")
    assert [node["node_id"] for node in json.loads(cli("cost", task, "--json"))["nodes"]] == [
        "plan",
        "hello",
        "review",
    ]
    assert "Its nodes: " in cli("logs", task, "nothing", status=1)

    assert "id is empty" in cli("retry", "", "hello", status=1)

    attempt = json.loads(cli("restore", task, "--json"))[-1]["attempt_id"]
    cli("restore", attempt, "--to", tmp_path / "restored")
    assert (tmp_path / "restored/src/hello.txt").exists()
    assert "on graphlemon/" in cli("fork", task, "hello", "Be brief")
    assert "Reverted" in cli("undo", task)
    assert not (user_repo / "src/hello.txt").exists()


def test_a_task_that_needs_a_person_exits_1_and_is_steered(cli, home, script, user_repo, monkeypatch):
    script.goal().on("plan", {"answer": {"question": "Which language?"}}, plan("hello"))
    asked = json.loads(cli("run", "Greet", "--repo", user_repo, "--review-plan", "--json", status=1))["task"]
    task = asked["short_id"]
    assert "Which language?" in asked["blocked_detail"]
    cli("resume", task, "--note", "Welsh")
    assert f"graphlemon approve {task}" in cli("watch", task, status=1)
    cli("revise", task, "Shorter, please")
    assert "revision 2" in cli("watch", status=1)
    assert "Welsh" in script.calls("plan")[-1].prompt and "Shorter" in script.calls("plan")[-1].prompt

    waiting = json.loads(cli("run", "Later", "--repo", user_repo, "--after", task, "--detach", "--json"))
    assert "cancelled" in cli("cancel", waiting["short_id"])
    assert f"graphlemon watch {task}" in cli("approve", task)
    assert "Landed" in cli("watch", task)

    # A hub that is up, but cannot describe the task, is reported and not waited for.
    with closing(sqlite3.connect(home.database)) as db, db:
        db.execute(f"UPDATE {Node.__tablename__} SET output_payload = '[1]'")
    monkeypatch.setattr("graphlemon.cli.progress.RESTART_SECONDS", 0)
    assert "Error: " in cli("watch", task, status=1)


def test_a_terminal_shows_progress_and_takes_consent_answers_and_approval(cli, home, script, tmp_path):
    script.goal().on("plan", {"answer": {"question": f"Which? {HOSTILE}"}}, plan("hello"))
    (folder := tmp_path / "plain").mkdir()
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "env": {"TERM": "xterm"}}
    process = commands.start(home, "run", "Greet", "--repo", folder, "--review-plan", **terminal)
    os.close(theirs)
    screen = b""
    for prompt, answer in (
        (b"[y/N]", b"y\n"),
        (b"Your answer", b"Welsh\n"),
        (b"Type y", b"y\n"),
        (b"Cost", b""),
    ):
        while prompt not in screen:
            screen += os.read(ours, 65536)
        os.write(ours, answer)
    assert process.wait() == 0
    os.close(ours)
    assert b"\x1b]0;" not in screen and b"[bold red]loud" in screen
    assert (folder / "src/hello.txt").exists()


def test_bad_input_is_named_and_writes_nothing(cli, home, user_repo, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    (tmp_path / "graph.json").write_text('{"nodes": [{"id": "a"}]}')
    (tmp_path / "list.json").write_text("[]")
    git(user_repo, "checkout", "-q", "--detach")
    for arguments, cause in [
        ([" "], "goal is empty"),
        (["caf\udce9"], "not UTF-8"),
        (["--file", tmp_path / "none"], "Cannot read"),
        (["Greet", "--repo", tmp_path / "none"], "no folder"),
        (["Greet", "--after", ""], "`--after` is empty"),
        (["Greet", "--graph", "boss=x"], "ROLE=FILE"),
        (["Greet", "--graph", f"coder={tmp_path}/list.json"], "list.json is not a work graph"),
        (["Greet", "--repo", plain], "--init"),
        (["Greet", "--repo", plain, "--init", "--after", "nothing"], "nothing"),
        (["Greet", "--repo", plain, "--init", "--graph", f"coder={tmp_path}/graph.json"], "graph"),
        (["Greet", "--repo", user_repo], "detached HEAD"),
    ]:
        assert cause in cli("run", *arguments, status=1)
    assert json.loads(cli("projects", "--json")) == []
    assert not any(plain.iterdir()) and not (user_repo / ".graphlemon").exists()


def test_with_no_agent_run_says_how_to_get_one_and_starts_no_hub(cli, home, user_repo):
    home.config.unlink()
    assert "npm install" in cli("run", "Greet", "--repo", user_repo, status=1)
    assert "npm install" in cli("doctor", "--repo", user_repo, status=1)
    assert "No hub is running" in cli("status")
    assert not home.database.exists()


def test_a_bug_is_routed_and_the_skill_edit_that_it_caused_is_rolled_back(cli, home, script, user_repo):
    script.goal().on("review", FAIL, PASS).on("code", code(), code(text="hello again\n"))
    for perspective, category in (("requirements", "planning"), ("implementation", "coder")):
        script.on("trace", trace(category), node=perspective)
    script.on("trace", trace("skill_defect", skill_id="coding"), node="process")
    (goal := home.root / "goal.txt").write_text("Greet")
    with goal.open() as stdin:
        printed = commands.finish(commands.start(home, "run", "--repo", user_repo, stdin=stdin), 1)
    task = re.search(r"graphlemon route (\w+)", printed)[1]
    assert "with the coder" in cli("route", task, "fast_lane")
    assert "1 repair round" in cli("watch")

    script.goal("mend").on("trace", trace("skill_defect", skill_id="coding"))
    script.on("fix_skill", {"answer": {"new_content": "Spell it out.", "change_summary": "Spelling"}})
    script.on("code", code("mend", hold="never"), code("mend"), node="mend")
    fix = json.loads(cli("bug", "It mumbles", "--task", task, "--detach", "--json"))["short_id"]
    while not script.calls("code", "mend"):
        time.sleep(0.02)
    cli("retry", fix, "mend", "--note", "Hurry")
    assert "Landed" in cli("watch", fix)
    assert "Spelling" in cli("skills", "audit", "coding")
    assert "+Spell it out." in cli("skills", "diff", "coding")
    cli("skills", "rollback", "coding", 1)
    assert "-Spell it out." in cli("skills", "diff", "coding")


def test_a_lanes_events_are_printed_as_a_conversation(cli, home, script, user_repo, tmp_path):
    call = {"type": "tool_use", "name": "Bash", "input": {"command": "make"}}
    blocks = [call, {"type": "tool_result", "content": "ok\n" * 13 + "ok"}]
    log = json.dumps({"type": "assistant", "message": {"content": blocks}}) + "\nplain\n"
    script.on("code", code("a", say=log.removesuffix("\n")))
    (tmp_path / "brief.md").write_text("Greet")
    cli("lane", "new", "a", tmp_path / "brief.md", "src", "--repo", user_repo)
    HubClient(home).request("GET", "/pending", params={"wait": 120})
    assert cli("lane", "log", "a") == "> Bash make\n" + "ok\n" * 12 + "(2 more lines with --raw)\nplain\n"
    assert cli("lane", "log", "a", "--raw") == log


def test_tokens_with_no_cost_are_not_called_free():
    assert report.spending({"calls": 1, "tokens": 9, "cost_usd": 0}).endswith("9 tokens; no cost reported")


def test_limits_and_skills(cli, tmp_path):
    assert re.search(r"per_day +usd +2\.5", cli("budget", "per_day", "--usd", "2.5"))
    assert "per_day" not in cli("budget", "per_day", "--usd", "none")
    assert "not a limit" in cli("budget", "--calls", "1.5", status=1)
    cli("settings", "--max-goals", 4, "--log-mb", 100)
    now = json.loads(cli("settings", "--log-days", 3, "--json"))
    assert (now["max_goals"], now["log_days"], now["log_mb"]) == (4, 3, 100)
    (skill := tmp_path / "profile/skills/haiku").mkdir(parents=True)
    (skill / "SKILL.md").write_text("Count syllables.")
    cli("skills", "import", tmp_path / "profile", "--role", "coder")
    assert "haiku" in cli("skills", "list")
    assert "never been edited" in cli("skills", "audit", "haiku")
    assert "no such edit" in cli("skills", "rollback", "haiku", status=1)


def test_doctor_makes_a_call_only_when_asked(cli, script, user_repo, tmp_path):
    assert "unit (declared): sh check.sh" in cli("doctor", "--repo", user_repo)
    assert "make a Python environment" in cli("doctor", "--repo", make_repo(tmp_path / "py", {"a.py": ""}))
    assert not script.calls()
    script.on("live_check", {"answer": {"reply": "ready", "name": "Nobody"}})
    found = json.loads(cli("doctor", "--repo", user_repo, "--live", "--json", status=1))
    statuses = {each["name"]: each["status"] for each in found}
    assert (statuses["live call"], statuses["persona"], len(script.calls())) == ("ok", "problem", 1)


def test_doctor_names_uncommitted_files_with_the_project_file_first(cli, user_repo):
    assert "Not committed" not in cli("doctor", "--repo", user_repo)
    (user_repo / "a.txt").touch()
    (user_repo / "graphlemon.toml").write_text("checks = []")
    assert "see them: graphlemon.toml, a.txt" in cli("doctor", "--repo", user_repo)


def test_doctor_names_a_checks_program_that_is_not_installed(cli, user_repo):
    commit(user_repo, {"graphlemon.toml": '[[checks.lane]]\nname = "unit"\ncommand = ["no-such-runner"]'})
    assert "`no-such-runner` is not on PATH" in cli("doctor", "--repo", user_repo, status=1)


def test_setup_that_fails_on_the_base_is_shown_at_the_rehearsal(cli, script, user_repo):
    commit(user_repo, {"graphlemon.toml": 'setup = [["false"]]'})
    script.on("plan", {"answer": {"question": "Which?"}})
    cli("run", "Greet", "--repo", user_repo, status=1)
    while not (line := re.search(r"rehearsal +done.*", cli("show"))):
        time.sleep(0.02)
    assert "Setup fails on your last commit" in line[0]


def test_the_demo_lands_a_game_and_leaves_no_process(home, tmp_path):
    printed = commands.finish(commands.start(home, "demo", env={"TMPDIR": str(tmp_path)}))
    repo = Path(re.search(r"Repository: (.*)", printed)[1])
    assert "script, not a model" in printed and (repo / "snake/game.py").exists()
    assert not home.database.exists()
    assert not [
        each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(repo.parent / "home")
    ]


def test_a_summary_says_what_failed_what_was_skipped_and_what_is_kept(cli, script, user_repo):
    script.goal().on("code", code(text="goodbye\n")).on("trace", trace("skill_defect", skill_id="coding"))
    script.on("fix_skill", {"say": "Out of ideas.", "exit": 1})
    printed = cli("run", "Greet", "--repo", user_repo, status=1)
    assert re.search(r"fix_skill +done .* Skipped: .*Out of ideas", printed)
    assert "Its output ends" not in printed.partition("\nProof")[2].partition("\nTime")[0]
    task = json.loads(cli("status", "--json"))["tasks"][0]["short_id"]
    cli("cancel", task)
    assert f"graphlemon restore {task}" in cli("show")
