"""The hub dies, or the world breaks, at any point of an attempt."""

import asyncio
import json
import os
import shutil
import signal
import sys
from asyncio.subprocess import PIPE
from itertools import count
from pathlib import Path

import pytest
from support import doomed_executor
from support.repos import commit, git, write
from support.runner import call, check, shell_check, until

from graphlemon.attempts import logs
from graphlemon.attempts.record import Record
from graphlemon.domain import outcomes as o
from graphlemon.domain.errors import Conflict
from graphlemon.domain.jobs import Session

STRIDE = 9  # Each way takes another ninth of the points. With 1, it takes them all.


@pytest.mark.parametrize(("first", "way"), [(0, "run"), (3, "recover"), (6, "sweep")])
async def test_a_kill_between_effects_loses_nothing_and_repeats_nothing(runner, first, way):
    write(runner.repo, {".env": "API_KEY=hunter2hunter2\n"})
    settings = runner.executor.settings.model_dump_json(exclude_defaults=True)
    arguments = [doomed_executor.__file__, runner.home.root, settings]
    hub = await asyncio.create_subprocess_exec(sys.executable, "-P", *arguments, stdin=PIPE, stdout=PIPE)
    endings = set()
    try:
        for last in count(first, STRIDE):
            tally = runner.shared / str(last)
            script = f"cat .env made; echo {last} > b.txt; echo x >> {tally}"
            job = runner.job(script, copied=[".env"], commands=[["sh", "-c", f"echo set up {last} > made"]])
            hub.stdin.write(f"{last} {job.model_dump_json()}\n".encode())
            status = int(await hub.stdout.readline())
            assert status in (0, -signal.SIGKILL)

            if way == "sweep":
                await runner.executor.sweep(set())
            executor = runner.executor
            result = await (executor.run(job) if way == "run" else executor.recover(job.attempt_id))
            endings.add(result.outcome.kind)
            assert result.outcome.kind in ("answered", "interrupted"), (last, result)
            if tally.exists() or result.outcome.kind == "answered":
                assert tally.read_text() == "x\n", last
                assert runner.saved(result) == ["b.txt"], last
                on_disk = runner.home.log_of(job.attempt_id).read_text()
                assert on_disk == f"API_KEY={'*' * 14}\nset up {last}\n", last
            assert runner.leftovers() == [], last
            assert (await executor.recover(job.attempt_id)).outcome == result.outcome
            if status == 0:
                break
    finally:
        hub.stdin.close()
        await hub.wait()
    assert last > 50 and "answered" in endings and (way == "run" or "interrupted" in endings)


async def test_a_running_agent_is_adopted_and_a_stale_token_is_refused(runner):
    job, running = await runner.start(f"echo ready; {runner.gate()}; echo b > b.txt; echo Done.")
    running.cancel()
    await runner.restart()
    await runner.executor.sweep({job.attempt_id})
    with pytest.raises(Conflict, match="another token"):
        await runner.executor.run(job.model_copy(update={"token": "other"}))
    both = asyncio.gather(runner.executor.run(job), runner.executor.recover(job.attempt_id))
    runner.open_gate()
    first, second = await both
    assert first == second and first.outcome == o.Answered(text="ready\nDone.")
    assert runner.saved(first) == ["b.txt"]


@pytest.mark.parametrize("ending", ["stopped", "died", "swept"])
async def test_an_agent_cut_short_leaves_its_tree_and_its_conversation(runner, ending):
    program = runner.shared / "talks-like-claude"
    init = {"type": "system", "subtype": "init", "session_id": "talk", "permissionMode": "auto"}
    work = f"echo b > b.txt; echo '{json.dumps(init)}'; echo ready; sleep 600"
    program.write_text(f"#!/bin/sh\n[ $1 = auth ] && exit\n{work}\n")
    program.chmod(0o755)
    agent = {"kind": "claude", "command": [str(program)], "env": {"CLAUDE_CONFIG_DIR": str(runner.shared)}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(runner.shared))
        runner.configure(agents={"sh": agent})
        job, running = await runner.start("Go.")
        if ending == "stopped":
            await asyncio.gather(*(runner.executor.stop(job.attempt_id) for _ in range(2)))
            await running
        await runner.restart()
        if ending == "died":
            runner.process().state.launcher.send(signal.SIGKILL)
        elif ending == "swept":
            await runner.executor.sweep(set())
        result = await runner.executor.recover(job.attempt_id)
    assert result.outcome == o.Interrupted() and runner.saved(result) == ["b.txt"]
    assert (result.session.id, result.session.worktree) == ("talk", result.worktree)
    assert runner.leftovers() == []


async def test_a_resumed_conversation_gets_the_folder_that_it_had(runner):
    first, _ = await asyncio.gather(runner.run("true"), runner.run("sleep 0.1"))
    session = Session(id="talk", agent="sh", worktree=first.worktree)
    assert (await runner.run(call("true", session=session))).worktree == first.worktree


async def test_a_stop_that_overtakes_its_job_holds(runner):
    job = runner.job(f"touch {runner.shared}/ran")
    assert (await runner.executor.recover("unknown")).outcome == o.Interrupted()
    await runner.executor.stop(job.attempt_id)
    assert (await runner.executor.run(job)).outcome == o.Interrupted()
    assert not (runner.shared / "ran").exists()


async def test_an_unreadable_job_still_has_its_process_ended_and_its_tree_saved(runner):
    job, _ = await runner.start("echo b > b.txt; echo ready; sleep 600")
    await runner.restart()
    Record(runner.home, job.attempt_id).job.write_text("")
    result = await runner.executor.recover(job.attempt_id)
    assert result.outcome == o.Interrupted() and runner.saved(result) == ["b.txt"]
    assert runner.leftovers() == []


async def test_an_agent_removed_from_the_settings_meanwhile_is_ended_and_its_tree_saved(runner):
    job, _ = await runner.start("echo b > b.txt; echo ready; sleep 600")
    await runner.restart()
    runner.configure(agents={})
    result = await runner.executor.recover(job.attempt_id)
    assert "no [agents.sh] section" in result.outcome.detail and runner.saved(result) == ["b.txt"]
    assert runner.leftovers() == []


async def test_a_worktree_is_not_reused_until_its_work_is_saved(runner):
    obstacle = runner.repo / ".git/refs/graphlemon"
    obstacle.write_text("in the way")
    failed, attempt_id = await runner.run("echo precious > b.txt"), runner.last
    assert isinstance(failed.outcome, o.EnvironmentFault) and failed.worktree in failed.outcome.detail
    await runner.executor.sweep(set())
    assert (await runner.run(call("true", writes=False))).worktree != failed.worktree
    assert Path(failed.worktree, "b.txt").read_text() == "precious\n"
    with pytest.raises(OSError, match="not yet saved"):
        logs.purge(runner.home, attempt_id)

    obstacle.unlink()
    await runner.executor.sweep(set())
    assert git(runner.repo, "show", f"refs/graphlemon/attempts/{attempt_id}:b.txt") == "precious"
    assert runner.leftovers() == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
async def test_a_full_disk_says_so_and_wastes_no_finished_call(runner):
    def draft(name):
        return f".{name}.{os.getpid()}.draft"

    def fill(job, name):
        (runner.home.attempts / job.attempt_id).mkdir(parents=True)
        (runner.home.attempts / job.attempt_id / draft(name)).symlink_to("/dev/full")
        return job

    for name in ("job.json", "work.process"):
        result = await runner.executor.run(fill(runner.job(f"touch {runner.shared}/ran"), name))
        assert isinstance(result.outcome, o.EnvironmentFault), name
        assert "Free some disk space" in result.outcome.detail and not (runner.shared / "ran").exists()
    result = await runner.executor.run(fill(runner.job("echo b > b.txt; echo Done."), "result.json"))
    assert result.outcome == o.Answered(text="Done.") and runner.saved(result) == ["b.txt"]
    (runner.home.attempts / runner.last / draft("result.json")).unlink()
    assert (await runner.executor.recover(runner.last)).snapshot == result.snapshot


@pytest.mark.parametrize("what", ["tree", "slot", "checked tree"])
async def test_fault_14_a_worktree_deleted_by_hand_says_so(runner, what):
    script = f"echo ready; {runner.gate()}"
    job, _ = await runner.start(shell_check(script) if what == "checked tree" else script)
    await runner.restart()
    tree = runner.process().state.cwd
    shutil.rmtree(tree.parent if what == "slot" else tree)
    runner.open_gate()
    outcome = (await runner.executor.recover(job.attempt_id)).outcome
    assert isinstance(outcome, o.EnvironmentFault) and f"{tree} was deleted" in outcome.detail
    assert runner.saved(await runner.run("echo b > b.txt")) == ["b.txt"]


async def test_fault_14_a_missing_program_folder_or_repository_says_so(runner, tmp_path):
    assert "gone no longer exists" in (await runner.run("true", folder=tmp_path / "gone")).outcome.detail
    job = runner.job("true")
    place = job.place.model_copy(update={"commit": "1" * 40})
    lost = await runner.executor.run(job.model_copy(update={"place": place}))
    assert isinstance(lost.outcome, o.EnvironmentFault) and "1" * 12 in lost.outcome.detail

    runner.configure(agents={"sh": {"command": ["no-such-agent"]}})
    outcome = (await runner.run("true")).outcome
    assert isinstance(outcome, o.EnvironmentFault)
    assert "no-such-agent" in outcome.detail and str(runner.home.config) in outcome.detail

    job = runner.job(check("true"))
    shutil.rmtree(runner.repo)
    outcome = (await runner.executor.run(job)).outcome
    assert isinstance(outcome, o.EnvironmentFault) and str(runner.repo) in outcome.detail


async def test_setup_that_outlived_its_hub_is_ended_and_run_afresh(runner):
    commit(runner.repo, {"setup.sh": "echo ready; [ -e half ] && exit 1; touch half; [ -e $1 ] || sleep 600"})
    job, _ = await runner.start(check("true"), commands=[["sh", "setup.sh", f"{runner.shared}/gate"]])
    await until(lambda: list(runner.home.worktrees.glob("*/tree/half")))
    await runner.restart()
    runner.open_gate()
    assert (await runner.executor.run(job)).outcome.status == "passed"
    assert runner.leftovers() == []
