"""Root cause, routing, and skills that learn."""

import pytest
from support.hubs import nodes_of
from support.repos import commit, git
from support.scripts import FAIL, PASS, code, plan, trace

WRONG = code(text="goodbye\n")
SKILL_FIX = {"answer": {"new_content": "Read the greeting twice.", "change_summary": "Check greetings"}}


async def test_req_04_a_coders_bug_is_traced_to_its_place(driver, script, user_repo):
    script.goal().on("code", WRONG, code()).on("trace", trace(detail="src/hello.txt:1 says goodbye."))
    detail = await driver.landed(await driver.submit(user_repo))
    (bug,) = detail["bug_records"]
    assert (bug["root_cause_category"], bug["source"], bug["status"]) == ("coder", "validator", "resolved")
    assert "src/hello.txt:1" in bug["root_cause_detail"] and "sh accept/hello.sh" in bug["repro_steps"]
    types = {each["artifact_id"]: each["artifact_type"] for each in detail["artifacts"]}
    assert {"prd", "sdd", "code_diff", "test_report"} <= {types[each] for each in bug["related_artifact_ids"]}
    # Two perspectives agreed, and a failed check needs no review.
    assert [call.step for call in script.calls()] == ["plan", "code", "trace", "trace", "code", "review"]


async def test_req_04_a_planning_bug_wins_by_two_of_three(driver, script, user_repo):
    script.goal().on("review", FAIL, PASS).on("trace", trace("planning", "full_replan"))
    script.on("trace", trace("coder"), node="implementation")
    (bug,) = (await driver.landed(await driver.submit(user_repo)))["bug_records"]
    assert bug["root_cause_category"] == "planning"
    assert len(script.calls("trace")) == 3


async def test_req_04_three_causes_leave_the_route_to_a_person(driver, script, user_repo):
    script.goal().on("review", FAIL, PASS)
    for node, category in (
        ("requirements", "planning"),
        ("implementation", "coder"),
        ("process", "core_engine"),
    ):
        script.on("trace", trace(category), node=node)
    task_id = await driver.submit(user_repo)
    detail = await driver.blocked(task_id, "inconclusive_escalate")
    assert detail["bug_records"][0]["root_cause_category"] is None

    routed = await driver.post(f"/api/tasks/{task_id}/route", {"decided_route": "fast_lane"})
    assert (routed["new_status"], routed["new_assigned_org_node"]) == ("coding", "coder")
    await driver.landed(task_id)


async def test_req_05_the_fast_lane_reruns_only_the_lane_that_the_bug_touches(driver, script, user_repo):
    script.goal("a", "b").on("code", code("b", "goodbye"), code("b"), node="b")
    script.on("trace", trace(detail="The word in src/b.txt is wrong."))
    detail = await driver.landed(await driver.submit(user_repo))
    assert (detail["task"]["loop_round"], detail["task"]["route"]) == (1, "fast_lane")
    assert (len(script.calls("plan")), len(script.calls("code", "a")), len(script.calls("code", "b"))) == (
        1,
        1,
        2,
    )
    assert "The word in src/b.txt is wrong." in script.calls("code", "b")[1].prompt
    lanes = await driver.get("/lanes")
    assert [lane["status"] for lane in lanes] == ["completed"] * 3
    latest = await driver.get(
        "/verification-runs/latest", plan_revision_id=lanes[0]["plan_revision_id"], layer="construction"
    )
    assert (latest["attempt"], latest["status"]) == (2, "succeeded")


async def test_req_05_a_full_replan_goes_back_to_the_planner(driver, script, user_repo):
    script.goal("a", "b").on("plan", plan("a", "b"), plan("a")).on("review", FAIL, PASS)
    script.on("trace", trace("planning", "full_replan", "Nobody asked for b.")).on(
        "code", code("a"), {}, node="a"
    )
    task_id = await driver.submit(user_repo)
    detail = await driver.landed(task_id)
    assert [run["purpose"] for run in detail["work_graph_runs"]][3:] == ["trace", "plan", "code", "verify"]
    assert "Nobody asked for b." in script.calls("plan")[1].prompt
    assert len((await driver.get(f"/plans/{task_id}"))["revisions"]) == 2
    # The work that the new plan owns was carried over, and the rest was not.
    assert git(user_repo, "ls-files", "src") == "src/a.txt"


async def test_req_05_three_rounds_then_a_person_while_other_tasks_go_on(driver, script, user_repo):
    script.goal("hard", when="Hard").goal(when="Greet").on("review", FAIL, when="Hard").on("trace", trace())
    hard = await driver.submit(user_repo, "Hard")
    other = await driver.submit(user_repo)
    assert (await driver.blocked(hard, "loop_limit_reached"))["task"]["loop_round"] == 3
    await driver.landed(other)
    refused = await driver.post(f"/api/tasks/{hard}/route", {"decided_route": "fast_lane"}, expect=409)
    assert refused["code"] == "LOOP_LIMIT_REACHED"

    script.on("review", PASS)
    await driver.post(f"/api/tasks/{hard}/route", {"decided_route": "manual_resume"})
    assert (await driver.landed(hard))["task"]["loop_round"] == 4


async def test_a_coder_who_cannot_meet_the_plan_causes_a_replan(driver, script, user_repo):
    script.goal().on("code", {"say": "CANNOT MEET: the test wants two things at once"}, code())
    detail = await driver.landed(await driver.submit(user_repo))
    assert detail["task"]["route"] == "full_replan"
    assert "two things at once" in script.calls("plan")[1].prompt
    assert script.calls("trace") == []


@pytest.mark.parametrize("route", ["fast_lane", "full_replan"])
async def test_completed_lanes_are_kept_when_a_person_routes_blocked_work(driver, script, user_repo, route):
    script.goal("a", "b").on("code", code("a"), {}, node="a")
    script.on("code", {"say": "APPROVAL REQUIRED: which word?"}, code("b"), node="b")
    task_id = await driver.submit(user_repo)
    await driver.blocked(task_id, "question")
    await driver.post(f"/api/tasks/{task_id}/route", {"decided_route": route})
    await driver.landed(task_id)
    assert git(user_repo, "ls-files", "src").split() == ["src/a.txt", "src/b.txt"]


async def test_a_lane_that_strays_twice_causes_a_replan(driver, script, user_repo):
    stray = {"write": {"src/hello.txt": "hello", "README.md": "Mine."}}
    script.goal().on("code", stray, stray, code())
    await driver.landed(await driver.submit(user_repo))
    assert [call.step for call in script.calls()] == ["plan", "code", "code", "plan", "code", "review"]
    assert (user_repo / "README.md").read_text() == "A project.\n"


async def test_req_08_a_skill_defect_rewrites_the_skill_in_its_own_commit(driver, script, user_repo, home):
    script.goal().on("review", FAIL, PASS).on("trace", trace("skill_defect", skill_id="coding")).on(
        "fix_skill", SKILL_FIX
    )
    (bug,) = (await driver.landed(await driver.submit(user_repo)))["bug_records"]
    (edit,) = await driver.get("/api/skills/coding/audit")
    assert (edit["triggered_by_bug_id"], edit["iteration_id"]) == (
        bug["bug_id"],
        bug["skill_iteration_suggestion_id"],
    )
    assert (
        git(home.library, "show", "--name-only", "--format=", edit["after_git_commit_sha"])
        == "skills/coding/SKILL.md"
    )
    assert ["Read the greeting twice." in call.prompt for call in script.calls("code")] == [False, True]


async def test_an_edit_that_does_not_help_is_rolled_back(driver, script, user_repo):
    script.goal().on("review", FAIL, FAIL, PASS).on("trace", trace("skill_defect", skill_id="coding"))
    script.on("fix_skill", SKILL_FIX)
    await driver.landed(await driver.submit(user_repo))
    edit, rollback = await driver.get("/api/skills/coding/audit")
    assert rollback["rollback_of_iteration_id"] == edit["iteration_id"]
    assert ["Read the greeting twice." in call.prompt for call in script.calls("code")] == [
        False,
        True,
        False,
    ]


async def test_req_08_an_update_needs_its_bug(driver):
    error = await driver.post("/api/skills/coding/update", SKILL_FIX["answer"], expect=400)
    assert error["code"] == "MISSING_TRIGGER_REF"
    assert await driver.get("/api/skills/coding/audit") == []


async def test_req_08_a_rollback_needs_a_real_iteration(driver):
    error = await driver.post("/api/skills/coding/rollback", {"iteration_id": "none"}, expect=404)
    assert error["code"] == "ITERATION_NOT_FOUND"


async def test_an_engine_bug_with_no_supervised_checkout_blocks_with_a_report(driver, script, user_repo):
    script.goal().on("review", FAIL, PASS).on("trace", trace("core_engine", detail="The merge lost a file."))
    task_id = await driver.submit(user_repo)
    assert (
        "The merge lost a file." in (await driver.blocked(task_id, "core_engine"))["task"]["blocked_detail"]
    )
    await driver.post(f"/api/tasks/{task_id}/resume")
    await driver.landed(task_id)


async def test_a_persons_report_is_triaged_and_must_be_reproduced(driver, script, user_repo):
    unproved = plan("hello")
    unproved["answer"]["acceptance"]["checks"] = []
    script.goal().on("plan", unproved, plan("hello")).on(
        "trace", trace(detail="There is no greeting at all.")
    )
    body = {
        "project_id": await driver.project(user_repo),
        "description": "It is silent",
        "repro_steps": "Run it",
    }
    reported = await driver.post("/api/bug-reports", body)
    assert reported["status"] == "open"

    bug = await driver.get(f"/api/bug-records/{reported['bug_id']}")
    detail = await driver.landed(bug["fix_task_id"])
    assert (detail["task"]["task_type"], detail["task"]["origin_ref"]) == ("bug_fix", bug["bug_id"])
    assert nodes_of(detail, "triage")["root_cause"]["output_payload"]["root_cause_category"] == "coder"
    first, second = script.calls("plan")
    assert "There is no greeting at all." in first.prompt and "reproduces the bug" in second.prompt
    assert detail["bug_records"][0]["status"] == "resolved"


async def test_a_finding_points_at_its_lane_and_is_settled_by_the_repair(driver, script, user_repo):
    def review(verdict, finding):
        place = {"path": "src/b.txt", "start_line": 1, "end_line": 1}
        return {
            "answer": {
                "verdict": verdict,
                "reason": "See.",
                "findings": [{"finding": finding, "locations": [place]}],
            }
        }

    script.goal("a", "b").on("review", review("fail", "Too curt."), review("pass", "Could be warmer.")).on(
        "trace", trace()
    )
    detail = await driver.landed(await driver.submit(user_repo))
    assert list(nodes_of(detail, "code")) == ["b"]
    assert [each["finding"] for each in (await driver.get("/pending"))["findings"]] == ["Could be warmer."]


BROKEN_SETUP = """setup = [["sh", "-c", "echo 'The lock is stale.'; seq 5000; test -e $0", "{}"]]
[[checks.lane]]
name = "unit"
command = ["sh", "check.sh"]
"""


async def test_setup_that_fails_on_the_base_costs_one_replan_and_then_blocks(driver, script, user_repo):
    mended = user_repo.parent / "mended"
    commit(user_repo, {"graphlemon.toml": BROKEN_SETUP.format(mended)})
    script.goal()
    task_id = await driver.submit(user_repo)
    blocked = await driver.blocked(task_id, "environment_fault")
    assert "The lock is stale." in blocked["task"]["blocked_detail"]
    assert "The lock is stale." in script.calls("plan")[1].prompt
    assert len(script.calls()) == 4

    mended.touch()
    await driver.post(f"/api/tasks/{task_id}/route", {"decided_route": "manual_resume"})
    await driver.landed(task_id)
    assert len(script.calls()) == 5


async def test_a_second_plan_can_mend_setup_that_fails_on_the_base(driver, script, user_repo):
    commit(user_repo, {"graphlemon.toml": BROKEN_SETUP.format("src/lock.txt")})
    script.goal("hello", "lock").on("plan", plan("hello"), plan("hello", "lock"))
    await driver.landed(await driver.submit(user_repo))
    assert git(user_repo, "ls-files", "src").split() == ["src/hello.txt", "src/lock.txt"]
    assert script.calls("trace") == []
