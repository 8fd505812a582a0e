"""From completed lanes to a verified candidate, and to one commit."""

import json
import subprocess
from pathlib import Path

from support.repos import commit, git, write
from support.scripts import code

from graphlemon.engine.lanes import plans
from graphlemon.engine.pending import settled

FINDING = {"finding": "The test is weak.", "subject": "test_diff", "out_of_change": False, "locations": []}


def declare(repo, check="sh check.sh", **sections):
    declared = {
        "version": 1,
        "checks": {"lane": [{"name": "unit", "command": ["sh", "-c", check]}]},
        **sections,
    }
    commit(repo, {"graphlemon.toml": None, ".laneward/project.json": json.dumps(declared)})


def clean_run(start):
    return {
        "shell": {"linux": ["sh", "-c"], "darwin": ["sh", "-c"]},
        "environment": {},
        "start": f"{start}; exec sleep 600",
        "observation_window_ms": 1000,
        "expectations": [{"name": "greets", "must_appear": "^hello"}],
    }


def layers(standing):
    return [standing[layer]["status"] for layer in ("construction", "clean_run", "reader")]


async def two_lanes(lanes, script):
    """One in a worktree of the hub's and one in a worktree of the user's."""
    own = lanes.folder.parent / "own"
    git(lanes.folder, "worktree", "add", "-q", own)
    revision = await lanes.plan(approved=False)
    script.on("code", code("a"), node="a").on("code", {"write": {"tests/b.txt": "b\n"}}, node="b")
    await lanes.new("a", plan_revision_id=revision)
    await lanes.add("b", "tests", worktree_path=str(own), plan_revision_id=revision)
    await lanes.approve()
    return revision


async def test_a_due_revision_passes_three_layers_and_lands_as_one_commit(lanes, script, user_repo):
    declare(user_repo, clean_run=clean_run("cat src/a.txt"), reader={"test_paths": ["tests"]})
    base = git(user_repo, "rev-parse", "HEAD")
    script.on("reader", {"answer": {"findings": [FINDING]}})
    await two_lanes(lanes, script)
    standing = await lanes.verified()
    assert layers(standing) == ["succeeded"] * 3 and standing["open_findings"] == 1
    built = standing["construction"]["detail"]
    assert (built["branch"], built["base_commit"], built["database_name"]) == ("integration/p-r1", base, None)
    assert Path(built["worktree_path"]).name == "candidate-p-r1"
    assert git(built["worktree_path"], "diff", "--name-only", base).split() == ["src/a.txt", "tests/b.txt"]
    assert "+b" in script.calls("reader")[0].prompt and git(user_repo, "rev-parse", "HEAD") == base
    assert "already" in await lanes.error("/plans/p/build", {}, 409)
    assert "is verified" in await lanes.error("/plans/p/build", {"rebuild": True}, 409)
    assert "unmerged" in await lanes.error("/lanes/a/teardown", {}, 409)

    write(user_repo, {"src/a.txt": "mine"})
    assert (await lanes.post("/plans/p/land", expect=409))["paths"] == ["src/a.txt"]
    write(user_repo, {"src/a.txt": None})
    landed = await lanes.post("/plans/p/land")
    assert await lanes.post("/plans/p/land") == landed
    assert (
        git(user_repo, "log", "--format=%H %an %s", f"{base}..main")
        == f"{landed['landed_commit']} Ada User Greet the world"
    )
    assert git(user_repo, "diff", built["commit"]) == "" and not Path(built["worktree_path"]).exists()
    await lanes.post("/lanes/a/teardown")
    assert git(user_repo, "branch", "--format=%(refname:short)").split() == ["main", "own"]


async def test_fault_09_a_revised_plan_or_a_changed_lane_voids_the_candidate_and_a_rejected_finding_stays_so(
    lanes, script, user_repo
):
    declare(user_repo, reader={"test_paths": ["tests"]})
    script.on("reader", {"answer": {"findings": [FINDING]}})
    await two_lanes(lanes, script)
    assert layers(await lanes.verified()) == ["succeeded", "skipped", "succeeded"]
    (finding,) = (await lanes.get("/pending"))["findings"]
    await lanes.post(f"/verification-findings/{finding['finding_id']}/adjudication", {"state": "rejected"})

    write(Path(lanes.row("a").worktree_path), {"src/a.txt": "hello again\n"})
    assert "no longer matches these lanes: a" in await lanes.error("/plans/p/land", {}, 409)
    assert layers(await lanes.post("/plans/p/build", {"rebuild": True})) == [
        "succeeded",
        "skipped",
        "no_findings",
    ]
    assert FINDING["finding"] in script.calls("reader")[-1].prompt

    newer = (await lanes.post("/plans/p/revisions", {"content": {}}))["revision_id"]
    assert "Revision 2 of p has no verified candidate" in await lanes.error("/plans/p/land", {}, 409)
    for name in "ab":
        await lanes.post(f"/lanes/{name}/move", {"plan_revision_id": newer})
    await lanes.approve(revision=2)
    assert sorted((await lanes.verified())["candidate"]["lanes"]) == ["a", "b"]
    await lanes.post("/plans/p/land")
    assert (user_repo / "src/a.txt").read_text() == "hello again\n"


async def test_lanes_that_pass_alone_and_fail_together_fail_construction_until_mended(
    lanes, script, user_repo
):
    declare(user_repo, check="! cat src/a.txt tests/b.txt")
    await two_lanes(lanes, script)
    standing = await lanes.verified("failed")
    assert layers(standing) == ["failed", "skipped", "skipped"]
    assert standing["clean_run"]["detail"] == {
        "blocked_by_layer": "construction",
        "construction_status": "failed",
    }
    assert (await lanes.open_approval("p"))["question"].startswith(
        "Candidate construction failed during checks: "
    )
    await lanes.post("/plans/p/land", expect=409)
    assert "waits for a decision" in await lanes.error("/plans/p/build", {"rebuild": True}, 409)

    write(Path(standing["candidate"]["worktree_path"]), {"scribble": "a person's"})
    write(Path(lanes.row("a").worktree_path), {"src/a.txt": None})
    await lanes.answer("p")
    rebuilt = await lanes.post("/plans/p/build", {"rebuild": True})
    assert (layers(rebuilt), rebuilt["construction"]["attempt"]) == (["succeeded", "skipped", "skipped"], 2)
    kept = f"refs/graphlemon/candidates/{standing['revision_id']}/latest"
    assert git(user_repo, "show", f"{kept}:scribble") == "a person's"


async def test_a_lane_that_completes_after_the_candidate_was_built_is_built_into_a_new_one(lanes, script):
    revision = await lanes.plan()
    for name, held in (("a", ["a"]), ("b", ["a", "b"])):
        script.on("code", code(name), node=name)
        await lanes.new(name, plan_revision_id=revision)
        assert sorted((await lanes.verified())["candidate"]["lanes"]) == held


async def test_a_failed_clean_run_skips_the_reader_and_nothing_lands(lanes, script, user_repo):
    declare(user_repo, clean_run=clean_run("echo goodbye"), reader={"test_paths": ["tests"]})
    await two_lanes(lanes, script)
    standing = await lanes.verified("failed")
    assert layers(standing) == ["succeeded", "failed", "skipped"]
    assert standing["reader"]["detail"] == {"blocked_by_layer": "clean_run"}
    await lanes.post("/plans/p/land", expect=409)


async def test_fault_04_a_moved_branch_is_merged_and_checked_again_and_a_failed_reader_blocks_nothing(
    lanes, script, user_repo
):
    declare(user_repo, check="! cat src/a.txt clash", reader={"test_paths": ["tests"]})
    script.on("reader", {"exit": 1})
    await two_lanes(lanes, script)
    assert layers(await lanes.verified()) == ["succeeded", "skipped", "failed"]
    commit(user_repo, {"clash": ""})
    assert "the checks fail on the merge" in await lanes.error("/plans/p/land", {}, 409)
    commit(user_repo, {"clash": None, "tests/b.txt": "mine\n"})
    assert (await lanes.post("/plans/p/land", expect=409))["paths"] == ["tests/b.txt"]
    commit(user_repo, {"tests/b.txt": None, "mine.txt": ""})
    await lanes.post("/plans/p/land")
    assert {"mine.txt", "src/a.txt", "tests/b.txt"} <= set(git(user_repo, "ls-files").split())


async def test_an_outside_conductors_work_is_committed_and_built_on_request(api, user_repo):
    assert await api.error("/plans/p/build", {}, 404) == "plan not found"
    revision = await api.plan()
    assert "has no lanes" in await api.error("/plans/p/build", {}, 409)
    a = Path((await api.new("a", plan_revision_id=revision))["worktree_path"])
    b = Path((await api.new("b", plan_revision_id=revision, depends_on=["a"]))["worktree_path"])
    write(a, {"src/a.txt": "one\n"})
    await api.finish("a")
    assert git(user_repo, "show", "lane/a:src/a.txt") == "one"
    assert await api.error("/plans/p/build", {}, 409) == "These lanes are not completed: b."
    await api.finish("b")
    assert (b / "src/a.txt").exists()
    write(b, {"src/b.txt": "after its result\n"})
    # Two lanes, one after the other, on one file of the user's own folder.
    for name, text in (("c", "first\n"), ("d", "first\nsecond\n")):
        await api.add(name, "shared.txt", plan_revision_id=revision)
        write(user_repo, {"shared.txt": text})
        await api.finish(name)

    git(user_repo, "branch", "integration/p-r1")
    assert (await api.post("/plans/p/build"))["construction"]["detail"][
        "step"
    ] == "candidate worktree creation"
    await api.answer("p")
    assert (await api.post("/plans/p/build", {"rebuild": True}))["state"] == "failed"
    git(user_repo, "branch", "-m", "integration/p-r1", "still-mine")
    await api.answer("p")
    assert (await api.post("/plans/p/build", {"rebuild": True}))["state"] == "verified"
    shown = [git(user_repo, "show", f"integration/p-r1:{path}") for path in ("src/b.txt", "shared.txt")]
    assert shown == ["after its result", "first\nsecond"]


async def test_a_conflict_names_the_lane_and_the_file_and_is_mended_in_its_worktree(api, user_repo):
    folder = Path((await api.new("a", plan_revision_id=await api.plan()))["worktree_path"])
    write(folder, {"src/a.txt": "the lane's\n"})
    await api.finish("a")
    commit(user_repo, {"src/a.txt": "the user's\n"})
    detail = (await api.post("/plans/p/build"))["construction"]["detail"]
    assert detail["step"] == "merge of lane/a" and "src/a.txt" in detail["message"]

    assert subprocess.run(["git", "merge", "main"], cwd=folder, capture_output=True).returncode == 1
    await api.answer("p")
    detail = (await api.post("/plans/p/build", {"rebuild": True}))["construction"]["detail"]
    assert "A merge or rebase is under way" in detail["message"]
    commit(folder, {"src/a.txt": "both\n"})
    await api.answer("p")
    assert (await api.post("/plans/p/build", {"rebuild": True}))["state"] == "verified"


async def test_work_done_in_the_users_own_checkout_lands_there(api, user_repo):
    await api.add("a", "src", "README.md", plan_revision_id=await api.plan())
    write(user_repo, {"src/a.txt": "new\n", "README.md": "Changed.\n", "notes.txt": "mine\n"})
    await api.finish("a")
    await api.post("/plans/p/build")
    await api.post("/plans/p/land")
    assert git(user_repo, "status", "--porcelain") == "?? notes.txt"
    await api.add("late", plan_revision_id=api.row("a").plan_revision_id)
    assert "landed without these lanes: late" in await api.error("/plans/p/land", {}, 409)


async def test_a_plan_whose_id_is_no_branch_name_is_built_too(api, user_repo):
    await api.add("a", plan_revision_id=await api.plan("v1...2"))
    write(user_repo, {"src/a.txt": "new\n"})
    await api.finish("a")
    assert (await api.post("/plans/v1...2/build"))["state"] == "verified"


async def test_a_restart_carries_a_verification_on(open_lanes, script, user_repo):
    flag = script.folder / "checked"
    # Only the candidate has both files, so only its check waits.
    hold = f"until test -e {script.folder}/go; do sleep 0.02; done"
    wait = f"if cat src/a.txt tests/b.txt; then touch {flag}; {hold}; fi"
    declare(user_repo, check=wait, reader={"test_paths": ["tests"]})
    script.on("reader", {"hold": "read", "answer": {"findings": []}})
    async with open_lanes() as lanes:
        await two_lanes(lanes, script)
        await lanes.until(flag.exists)
        assert "being verified" in await lanes.error("/plans/p/land", {}, 409)
        assert (await lanes.post("/lanes/reset-stranded"))["construction_runs"] == []
    script.release("go")
    async with open_lanes() as lanes:
        await lanes.until(lambda: script.calls("reader"))
        lanes.hub.handing_over = True
    script.release("read")
    async with open_lanes() as lanes:
        standing = await lanes.verified()
    assert layers(standing) == ["succeeded", "skipped", "no_findings"] and len(script.calls("reader")) == 1
    assert {standing[layer]["attempt"] for layer in ("construction", "clean_run", "reader")} == {1}


async def test_a_wait_covers_a_verification_that_has_only_just_fallen_due(lanes, script):
    script.on("code", code("a"), node="a")
    await lanes.new("a")
    await lanes.ends("a")
    await lanes.post("/lanes/a/move", {"plan_revision_id": await lanes.plan(approved=False)})
    plans.approve(lanes.hub, "p", 1, "human")
    await settled(lanes.hub, 120)
    assert (await lanes.get("/plans/p/candidate"))["state"] == "verified"
