"""Landing while the user goes on working, and taking a landing back."""

from support.hubs import nodes_of
from support.repos import commit, git, write
from support.scripts import PASS, code, plan, trace


async def held_at_review(driver, script, repo, **fields):
    script.on("review", PASS | {"hold": "go"})
    task_id = await driver.submit(repo, **fields)
    await driver.until(lambda: script.calls("review"))
    return task_id


async def test_fault_03_an_untracked_file_in_the_way_blocks_the_landing(driver, script, user_repo):
    write(user_repo, {"src/hello.txt": "mine"})
    script.goal()
    task_id = await driver.submit(user_repo)
    assert "src/hello.txt" in (await driver.blocked(task_id, "landing_blocked"))["task"]["blocked_detail"]
    assert (user_repo / "src/hello.txt").read_text() == "mine"

    (user_repo / "src/hello.txt").rename(user_repo / "mine.txt")
    await driver.post(f"/api/tasks/{task_id}/route", {"decided_route": "manual_resume"})
    await driver.landed(task_id)
    assert (user_repo / "src/hello.txt").read_text() == "hello\n"
    assert len(script.calls()) == 3


async def test_fault_04_a_branch_that_moved_is_merged_and_checked_again(driver, script, user_repo):
    task_id = await held_at_review(driver, script.goal(), user_repo)
    theirs = commit(user_repo, {"README.md": "Theirs.\n"})
    script.release("go")
    landing = nodes_of(await driver.landed(task_id), "verify")["land"]["output_payload"]
    assert git(user_repo, "log", "-1", "--format=%P %T") == f"{theirs} {landing['evidence']['tree']}"
    assert (user_repo / "README.md").read_text() == "Theirs.\n"
    assert len(script.calls()) == 3


async def test_fault_04_a_conflict_goes_to_the_lane_that_owns_it(driver, script, user_repo):
    script.goal().on("code", code(), {"say": "Looks fine."}, code(text="hello\ntheirs\n"))
    task_id = await held_at_review(driver, script, user_repo)
    theirs = commit(user_repo, {"src/hello.txt": "theirs\n"})
    script.release("go")
    detail = await driver.landed(task_id)
    assert "still has conflict markers" in script.calls("code")[2].prompt
    assert (git(user_repo, "rev-parse", "HEAD^"), detail["task"]["loop_round"]) == (theirs, 0)
    assert (user_repo / "src/hello.txt").read_text() == "hello\ntheirs\n"


async def test_conflict_markers_do_not_land_by_way_of_a_replan(driver, script, user_repo):
    turns = [code(), {"say": "CANNOT MEET: both want the file"}, {}, code(text="hello\ntheirs\n")]
    task_id = await held_at_review(driver, script.goal().on("code", *turns), user_repo)
    commit(user_repo, {"src/hello.txt": "theirs\n"})
    script.release("go")
    await driver.landed(task_id)
    assert (user_repo / "src/hello.txt").read_text() == "hello\ntheirs\n"


async def test_fault_04_a_change_that_breaks_the_goal_without_a_conflict_is_caught(driver, script, user_repo):
    script.goal().on("code", code(), code(text="hello, friend\n")).on("trace", trace())
    task_id = await held_at_review(driver, script, user_repo)
    commit(user_repo, {"check.sh": "! grep -sx hello src/hello.txt\n"})
    script.release("go")
    await driver.landed(task_id)
    assert (user_repo / "src/hello.txt").read_text() == "hello, friend\n"
    assert "grep -sx" in (user_repo / "check.sh").read_text()


async def test_it_lands_on_the_branch_that_the_goal_was_given_on(driver, script, user_repo):
    task_id = await held_at_review(driver, script.goal(), user_repo)
    git(user_repo, "switch", "-qc", "elsewhere")
    script.release("go")
    await driver.landed(task_id)
    assert git(user_repo, "show", "main:src/hello.txt") == "hello"
    assert not (user_repo / "src").exists()


async def test_no_land_leaves_the_commit_on_its_own_branch(driver, script, user_repo):
    script.goal()
    before = git(user_repo, "rev-parse", "HEAD")
    task = (await driver.landed(await driver.submit(user_repo, land=False)))["task"]
    assert git(user_repo, "rev-parse", "main", f"graphlemon/{task['short_id']}").split() == [
        before,
        task["landing_commit"],
    ]


async def test_many_goals_at_once_each_land_once(driver, script, user_repo):
    await driver.put("/api/settings/concurrency", {"max_concurrent_goals": 50})
    names = [f"n{number}x" for number in range(6)]
    for name in names:
        script.goal(name, when=f"Greet {name}")
    for task_id in [await driver.submit(user_repo, f"Greet {name}") for name in names]:
        await driver.landed(task_id)
    assert sorted(git(user_repo, "log", "--format=%s", "-6").splitlines()) == [
        f"Greet {name}" for name in names
    ]
    assert len(script.calls()) == 18 and len(list((user_repo / "src").iterdir())) == 6


async def test_undo_reverts_a_landing_and_keeps_later_work(driver, script, user_repo):
    script.goal()
    task_id = await driver.submit(user_repo)
    await driver.landed(task_id)
    commit(user_repo, {"later.txt": "Later.\n"})
    for _ in range(2):
        await driver.post(f"/api/tasks/{task_id}/undo")
    assert git(user_repo, "log", "--format=%s").splitlines()[:2] == [
        'Revert "Greet the world"',
        "Change files",
    ]
    assert git(user_repo, "diff", "--name-only", "HEAD~3") == "later.txt"


async def test_undo_refuses_to_break_later_work(driver, script, user_repo):
    script.goal()
    task_id = await driver.submit(user_repo)
    await driver.landed(task_id)
    later = commit(user_repo, {"check.sh": "test -e src/hello.txt\n"})
    assert (await driver.post(f"/api/tasks/{task_id}/undo", expect=409))["code"] == "UNDO_REFUSED"
    assert git(user_repo, "rev-parse", "HEAD") == later


async def test_a_conflict_in_an_acceptance_file_is_replanned_from_the_branchs_side(driver, script, user_repo):
    extend = plan("hello") | {
        "write": {},
        "python": "open('accept/hello.sh', 'a').write('test -e src/hello.txt')",
    }
    script.goal().on("plan", plan("hello"), extend)
    task_id = await held_at_review(driver, script, user_repo)
    commit(user_repo, {"accept/hello.sh": "# Theirs.\n"})
    script.release("go")
    assert (await driver.landed(task_id))["task"]["route"] == "full_replan"
    assert (user_repo / "accept/hello.sh").read_text() == "# Theirs.\ntest -e src/hello.txt"
