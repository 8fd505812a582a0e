"""Real commits, deployed by one real supervisor. Each test leaves it at rest for the next."""

import json
import os
import re
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import commands
from support.repos import commit, git, write
from support.scripts import FAIL, PASS, plan, trace
from support.supervised import PACKAGE, Supervised, copy_of_graphlemon

from graphlemon.attempts.family import Identity
from graphlemon.domain.errors import Conflict
from graphlemon.store.schema import revisions

pytestmark = [pytest.mark.timeout(600), pytest.mark.xdist_group("supervised")]
SYSTEM = "api/routes/system.py"
SOUND, PLANTED = '"conducts": hub.conducts', '"conducts": not hub.conducts'
MIGRATIONS = f"{PACKAGE}/store/migrations/versions"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("supervised")
    world = Supervised(folder, copy_of_graphlemon(folder / "checkout"))
    world.edit(SYSTEM, SOUND, PLANTED)
    try:
        world.start().until((world.journal.root / "charge.json").exists)
        yield world
        port_holder = json.loads((world.journal.root / "run" / "keeper.json").read_text())["identity"]["pid"]
        assert world.cli("stop").returncode == 0
        assert world.process.wait(60) == 0
        assert not is_running(port_holder)
    finally:
        world.stop()


def is_running(pid):
    return Identity.of(pid).is_alive()


def migration(number, after, statement):
    return (
        f"from alembic import op\nrevision, down_revision = {number!r}, {after!r}\n"
        f"def upgrade(): op.execute({statement!r})\n"
    )


def adding_a_table(name):
    text = migration("9000", revisions()[-1], f"CREATE TABLE {name} (name TEXT)")
    return {f"{MIGRATIONS}/9000_{name}.py": text}


def states(shown):
    return " ".join(each["status"] for each in shown["deployment"]["history"])


def signals(shown, status):
    return {each["signal_type"] for each in shown["signals"] if each["status"] == status}


def test_req_15_a_planted_bug_is_fixed_through_the_pipeline_and_deployed(world):
    assert world.get("/api/hub")["conducts"] is False
    file, script = f"{PACKAGE}/{SYSTEM}", world.script
    fix = plan("mend")
    fix["write"] = {"accept/mend.sh": f"grep -qF '{SOUND}' {file}\n"}
    fix["answer"]["lanes"][0]["owned_paths"] = [file]
    script.on("plan", fix, when="Fix this bug").on(
        "trace", trace("core_engine", detail="It says the opposite.")
    )
    script.on(
        "code", {"write": {file: (world.checkout / file).read_text().replace(PLANTED, SOUND)}}, node="mend"
    )
    script.on("review", FAIL, when="victim")
    victim = world.settled(world.submit("victim"))
    assert victim["blocked_reason"] == "core_engine"
    (bug,) = world.get(f"/api/tasks/{victim['task_id']}")["bug_records"]
    fixed = world.settled(bug["fix_task_id"])
    assert fixed["status"] == "done", fixed["blocked_detail"]

    watched = world.shown(fixed["landing_commit"], "monitoring")["deployment"]
    assert world.get("/api/hub")["conducts"] is True
    for number in range(3):
        assert world.settled(world.submit(f"after{number}"))["status"] == "done"
    shown = world.shown(fixed["landing_commit"], "finalized")
    assert states(shown) == (
        "staged candidate_starting health_check_running health_check_passed cutover_in_progress live "
        "monitoring monitoring_window_clean finalized"
    )
    assert signals(shown, "ok") == {"process_alive", "http_health", "canary_task", "validator_approval_rate"}
    assert not Path(watched["candidate_db_path"]).exists()
    assert "canary_task: ok" in world.cli("deployments", watched["deployment_id"][-8:]).stdout


def test_req_15_a_validator_that_approves_everything_fails_the_canary(world):
    before, pid = git(world.checkout, "rev-parse", "main"), world.hub_pid
    # The same commit blinds the canary, which must not matter, even to a supervisor started from it.
    canary = world.checkout / PACKAGE / "supervisor/canary.py"
    world.kill()
    commit(world.checkout, {str(canary): canary.read_text().replace("in _BAD.items()", "in ()")})
    candidate = world.edit("engine/steps/validating.py", 'if verdict.verdict == "pass":', "if True:")
    shown = world.start().shown(candidate, "rolled_back")

    assert states(shown) == "staged candidate_starting health_check_running health_check_failed rolled_back"
    assert "the review rejected was accepted" in shown["deployment"]["rollback_reason"]
    assert signals(shown, "fail") == {"canary_task"}
    assert world.hub_pid == pid and is_running(pid)
    assert not world.differs(before) and git(world.checkout, "status", "--porcelain") == ""
    bug = world.get(f"/api/bug-records/{shown['deployment']['bug_id']}")
    assert (bug["root_cause_category"], bug["fix_task_id"]) == ("core_engine", None)
    assert world.journal.find(None).git_commit_hash == candidate
    with pytest.raises(Conflict):
        world.post(f"/api/deployments/{shown['deployment']['deployment_id']}/finalize")


def test_req_15_an_approval_rate_that_moves_rolls_back_and_nothing_is_lost_even_to_kills(world):
    with closing(sqlite3.connect(world.home.database, timeout=30)) as db, db:
        past = [(json.dumps({"verdict": "fail" if number % 10 else "pass"}),) for number in range(200)]
        columns = "event_type, payload, created_at"
        db.executemany(
            f"INSERT INTO execution_event ({columns}) VALUES ('verdict_given', ?, '2026-01-01')", past
        )
    world.client.request("PUT", "/api/settings/concurrency", {"max_concurrent_goals": 4})
    # The canary's script reads no prompt, so only the watch can catch this.
    world.script.on("review", FAIL, when="shoddy").on("review", PASS, when="Approve everything.")
    before = git(world.checkout, "rev-parse", "main")

    with world.steady_writes():
        slow = world.submit("slow", hold="go")
        world.until(lambda: world.script.calls("code", "slow"))
        candidate = world.edit("library/prompts/review.md", "Review the", "Approve everything. Review the")
        for status in ("staged", "health_check_running", "cutover_in_progress", "monitoring"):
            world.reaches(candidate, status)
            world.kill()
            world.start()
        approved = [world.submit(f"shoddy{number}") for number in range(3)]
        world.reaches(candidate, "rollback_in_progress")
        world.kill()
        shown = world.start().shown(candidate, "rolled_back")

    assert states(shown).endswith("live monitoring anomaly_detected rollback_in_progress rolled_back")
    assert signals(shown, "fail") == {"validator_approval_rate"}
    assert not world.differs(before) and git(world.checkout, "rev-parse", "main~") == candidate
    world.script.release("go")
    assert {world.settled(task_id)["status"] for task_id in (slow, *approved)} == {"done"}
    assert "Approve everything." not in world.script.calls("review")[-1].prompt
    for lane in ("slow", "shoddy0", "shoddy1", "shoddy2"):
        assert len(world.script.calls("code", lane)) == 1
        assert sum(f"Greet {lane}" in call.prompt for call in world.script.calls("plan")) == 1
        assert sum(f"src/{lane}.txt" in call.prompt for call in world.script.calls("review")) == 1


def test_req_15_when_the_previous_version_is_broken_too_a_person_is_told(world):
    before = git(world.checkout, "rev-parse", "main")
    candidate = commit(world.checkout, adding_a_table("colour"))
    previous = (
        world.journal.root / "releases" / world.reaches(candidate, "monitoring").previous_commit_hash[:12]
    )
    write(previous / "source" / PACKAGE, {"__main__.py": "raise SystemExit('Damaged on disk')"})
    os.kill(world.hub_pid, signal.SIGKILL)

    deployment = world.shown(candidate, "rollback_failed")["deployment"]
    assert deployment["rollback_reason"].startswith("process_alive failed")
    task = world.settled(deployment["task_id"])
    assert (task["status"], task["blocked_reason"]) == ("blocked_pending_human", "rollback_failed")
    assert "Damaged on disk" in task["blocked_detail"]
    assert "Automatic recovery itself failed" in world.get("/")
    assert "Automatic recovery itself failed" in world.cli("deployments").stdout

    world.post(f"/api/tasks/{task['task_id']}/resume")
    world.shown(candidate, "rolled_back")
    assert not world.differs(before)
    assert "rollback_failed" not in [each["blocked_reason"] for each in world.get("/pending")["tasks"]]

    # The database keeps the migration whose file was reverted, so another of its number would be skipped.
    clash = commit(world.checkout, adding_a_table("flavour"))
    detail = world.shown(clash, "blocked_pending_human")["deployment"]["blocked_detail"]
    assert f"git checkout {candidate[:10]} -- {MIGRATIONS}/9000_colour.py`" in detail
    git(world.checkout, "revert", "--no-edit", clash)


def test_a_migration_that_the_previous_version_cannot_run_on_never_reaches_the_store(world):
    drop = migration("9001", "9000", "ALTER TABLE deployment DROP COLUMN candidate_port")
    tables = f"{PACKAGE}/store/tables/deployments.py"
    without = re.sub(r"    candidate_port: .*\n", "", (world.checkout / tables).read_text())
    files = adding_a_table("colour") | {f"{MIGRATIONS}/9001_drop.py": drop, tables: without}
    candidate = commit(world.checkout, files)
    world.reaches(candidate, "health_check_running")
    world.until(lambda: world.journal.find(None).rollback_reason)
    world.kill()  # Between the failure and the previous version's turn. It is not tried a second time.
    shown = world.start().shown(candidate, "rolled_back")
    assert "no way back" in shown["deployment"]["rollback_reason"] and shown["deployment"]["candidate_port"]
    assert [each["status"] for each in shown["signals"]].count("fail") == 1


def test_a_revert_that_conflicts_waits_for_a_person(world):
    main, before = f"{PACKAGE}/server/process.py", git(world.checkout, "rev-parse", "main")
    sound = (world.checkout / main).read_text()
    candidate = commit(world.checkout, {main: "raise SystemExit('One')\n"})
    world.reaches(candidate, "staged")
    world.kill()
    commit(world.checkout, {main: "raise SystemExit('Two')\n"})
    deployment = world.start().shown(candidate, "rollback_failed")["deployment"]
    assert "One" in deployment["rollback_reason"] and main in deployment["blocked_detail"]

    commit(world.checkout, {main: sound})
    assert world.cli("deployments", "--retry").returncode == 0
    world.shown(candidate, "rolled_back")
    assert world.settled(deployment["task_id"])["status"] == "cancelled" and not world.differs(before)


def test_a_candidate_that_cannot_be_staged_or_fairly_tried_blocks_and_is_not_reverted(world):
    pins = (world.checkout / "requirements/run.txt").read_text()
    candidate = commit(world.checkout, {"requirements/run.txt": "not a requirement!\n"})
    deployment = world.shown(candidate, "blocked_pending_human")["deployment"]
    assert "uv pip" in world.settled(deployment["task_id"])["blocked_detail"]
    assert not world.differs(candidate)

    config = world.home.config.read_text()
    world.home.config.write_text(re.sub(r"canary_seconds = \S+", "canary_seconds = 0.001", config))
    mended = commit(world.checkout, {"requirements/run.txt": pins + "\n"})
    shown = world.shown(mended, "blocked_pending_human")
    assert "so does the version that is serving" in shown["deployment"]["blocked_detail"]
    assert signals(shown, "fail") == {"canary_task"} and not shown["deployment"]["bug_id"]
    assert not world.differs(mended)

    world.home.config.write_text(config)
    world.post(f"/api/tasks/{shown['deployment']['task_id']}/resume")
    watched = world.shown(mended, "monitoring")["deployment"]
    assert world.settled(deployment["task_id"])["status"] == "cancelled"
    world.post(f"/api/deployments/{watched['deployment_id']}/finalize")
    world.shown(mended, "finalized")
    assert len(list((world.journal.root / "releases").iterdir())) == 2


def test_a_second_supervisor_is_refused_and_a_renewed_one_takes_over_the_hub(world):
    (old_file := world.journal.root / "own/graphlemon/old.py").touch()
    assert f"as process {world.process.pid}" in world.cli("supervise", "--renew").stderr
    assert old_file.exists()

    hub = world.hub_pid
    world.process.send_signal(signal.SIGUSR1)
    assert world.process.wait(60) == 0
    with (log := world.folder / "renewed.log").open("w") as printed:
        world.process = commands.start(world.home, "supervise", "--renew", stdout=printed)
    world.until(lambda: "is supervising main" in log.read_text())
    assert not old_file.exists() and world.get("/api/hub")["pid"] == hub
