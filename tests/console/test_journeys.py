"""A person's way through the console, in Chromium, against a real hub and a scripted agent."""

import re
from pathlib import Path

from playwright.async_api import expect
from support.browsers import serving_hub
from support.repos import git, write
from support.scripts import FAIL, PASS, PROJECT, code, plan, trace

from graphlemon.store.tables.tasks import Bug, Project, Task

ONE_LANE = {"lane_type": "write", "original_brief": "Write the file."}


async def test_req_11_from_setup_through_a_question_and_an_approval_to_a_landing(
    site, tab, script, user_repo
):
    page = tab.page
    script.on("plan", {"answer": {"question": "Which language?"}}, plan("hello"))
    script.on("code", code(say="Halfway there", hold="finish"))

    await tab.open(site, "/")
    await tab.is_accessible()
    await page.get_by_role("link", name="Set up a project").click()
    await page.get_by_label("Folder", exact=True).fill(str(user_repo))
    await page.keyboard.press("Enter")
    await page.get_by_label("What should be true").fill("Greet the world")
    assert (user_repo / ".graphlemon").is_dir()
    await page.get_by_label("Let me approve the plan").check()
    await tab.is_accessible()
    await page.keyboard.press("Control+Enter")
    await tab.sees("Which language?")
    task = site.hub.db.first(Task)
    assert (task.created_via, page.url.rpartition("/")[2]) == ("human_console", task.task_id)

    await page.keyboard.type("gh")
    await page.wait_for_url(re.compile(r":\d+/$"))
    await expect(page).to_have_title("(1) Home · graphlemon")
    await tab.press("Answer")
    await tab.sees("Write a few words first.")
    await page.get_by_label("Your answer").fill("English")
    await tab.press("Answer")
    await tab.sees("A plan awaits your approval")
    assert "English" in script.calls("plan")[1].prompt
    assert not script.calls("code")
    await tab.is_accessible()
    await tab.press("Approve plan")

    await tab.sees("Halfway there", "#running")
    await page.get_by_role("link", name="Greet the world").click()
    await tab.live()
    script.release("finish")
    await tab.sees("Landed", "#status")
    await expect(page.locator("#proof [data-tone=good]")).to_have_count(4)
    assert (user_repo / "src/hello.txt").read_text() == "hello\n"
    await page.locator("#evidence summary").click()
    await tab.is_accessible()

    await tab.confirm("Undo")
    await tab.sees("Undone", "#status")
    assert not (user_repo / "src/hello.txt").exists()


async def test_req_11_a_plain_folder_needs_consent_and_bad_input_keeps_what_was_typed(
    site, tab, script, tmp_path, monkeypatch
):
    page, folder = tab.page, tmp_path / "plain folder"
    write(folder, PROJECT)
    tab.expect_errors(r"status of (4\d\d|503)")
    script.on("trace", {"hold": "never"})

    await tab.open(site, "/goals/new")
    with monkeypatch.context() as no_desktop:
        no_desktop.setattr("sys.platform", "linux")
        for display in ("DISPLAY", "WAYLAND_DISPLAY"):
            no_desktop.delenv(display, raising=False)
        await tab.press("Browse…")
        await expect(page.locator("output")).not_to_be_empty()
    await expect(page.get_by_label("Folder", exact=True)).to_be_focused()
    await page.keyboard.type(f"{folder}-missing\n")
    await expect(page.locator("p.form-error")).to_contain_text("plain folder-missing")
    await page.get_by_label("Folder", exact=True).fill(str(folder))
    await tab.press("Add project")
    await expect(page.get_by_label("This folder is not a git repository")).to_be_focused()
    assert sorted(path.name for path in folder.iterdir()) == sorted(PROJECT)
    await tab.is_accessible()
    await page.keyboard.press("Space")
    await tab.press("Add project")
    await page.wait_for_url(re.compile("/goals/new"))
    assert git(folder, "ls-files").split() == sorted(PROJECT)

    await tab.open(site, "/setup")
    await page.keyboard.type(f"{folder}\n")
    await page.wait_for_url(re.compile("/goals/new"))
    assert site.hub.db.count(Project) == 1

    await tab.open(site, "/bugs/new")
    await page.get_by_label("What is wrong?").fill("  ")
    await page.get_by_label("Steps to reproduce it").fill("Run it twice")
    await tab.press("Report bug")
    await tab.sees("Describe the bug first.")
    await tab.is_accessible()
    assert site.hub.db.count(Bug) == 0
    await page.get_by_label("What is wrong?").fill("It greets twice")
    await tab.press("Report bug")
    await tab.sees("Reported by a person")
    assert site.hub.db.first(Bug).repro_steps == "Run it twice"
    await tab.confirm("Cancel task")
    await tab.sees("Cancelled", "#status")


async def test_req_08_a_learned_edit_shows_its_diff_and_rolls_back(site, tab, script, user_repo):
    page, original = tab.page, site.hub.library.skill("coding").text
    where = {"path": "src/hello.txt", "side": "head", "start_line": 2, "end_line": 2}
    finding = {
        "finding": "Too loud",
        "subject": "source_context",
        "out_of_change": False,
        "locations": [where],
    }
    script.goal().on("code", code(), code(text="hello\nWORLD\nagain\n"))
    script.on("review", FAIL, {"answer": PASS["answer"] | {"findings": [finding]}})
    script.on("trace", trace("skill_defect", skill_id="coding"))
    script.on(
        "fix_skill", {"answer": {"new_content": original + "\nSay it twice.\n", "change_summary": "Repeat"}}
    )
    task_id = await site.submit(user_repo)
    await site.landed(task_id)

    await tab.open(site, f"/tasks/{task_id}")
    await page.get_by_role("link", name="First try").click()
    await expect(page.locator("[data-node=root_cause]")).to_have_attribute("data-status", "done")
    await page.keyboard.press("2")
    await expect(page.locator("tr.marked + tr.remark")).to_contain_text("Too loud")
    await expect(page.locator("tr.marked")).to_have_text("2WORLD")
    await tab.is_accessible()
    await tab.press("Reject")
    await tab.sees("Rejected", "tr.remark")
    await page.evaluate("Object.defineProperty(navigator, 'clipboard', { value: undefined })")
    await page.get_by_title("Copy the git command").click()
    await tab.sees("git diff ", "#toasts")
    await page.keyboard.press("4")
    await expect(page.get_by_label("Attempts").locator("[aria-current]")).to_be_in_viewport()
    await page.keyboard.press("3")
    await page.get_by_label("Lineage").get_by_role("link", name="BRD").click()
    await expect(page.locator("article .prose h3")).to_have_text("BRD")
    await tab.is_accessible()

    await tab.open(site, "/skills")
    await page.get_by_role("link", name="coding", exact=True).click()
    await expect(page.locator("tr.add").last).to_contain_text("Say it twice.")
    await tab.is_accessible()
    await tab.confirm("Roll back")
    await tab.sees("Roll back: Repeat")
    await expect(page.locator("tr.del").last).to_contain_text("Say it twice.")
    assert site.hub.library.skill("coding").text == original


async def test_req_10_a_spent_budget_pauses_a_task_and_raising_it_resumes(site, tab, script, user_repo):
    page = tab.page

    async def allow(calls):
        await page.get_by_label("Measure").select_option("call_count")
        await page.get_by_label("At most").fill(str(calls))
        await tab.press("Save")
        await expect(page.locator("[id='budget-per_task:call_count'] .num")).to_have_text(str(calls))

    await tab.open(site, "/settings/budget")
    await allow(1)
    await tab.is_accessible()
    script.goal()
    task_id = await site.submit(user_repo)
    await tab.open(site, f"/tasks/{task_id}")
    await tab.sees("Your budget is spent")
    await page.get_by_role("link", name="Raise the budget").click()
    await allow(10)
    await site.until(lambda: site.hub.db.get(Task, task_id).status == "done")

    await page.get_by_role("link", name="Concurrency").click()
    await page.get_by_label("Goals at once").fill("51")
    await tab.press("Save")
    assert (await site.get("/api/settings/concurrency"))["max_concurrent_goals"] == 1
    await page.get_by_label("Goals at once").fill("4")
    await tab.press("Save")
    await tab.sees("Saved", "#toasts")
    assert (await site.get("/api/settings/concurrency"))["max_concurrent_goals"] == 4

    await tab.open(site, "/tasks")
    await page.keyboard.type("/nothing like it")
    await tab.sees("No task matches")
    await expect(page.get_by_label("Search goals")).to_be_focused()
    await page.get_by_label("Search goals").fill("GREET")
    await tab.sees("Greet the world")
    await tab.is_accessible()


async def test_a_hand_written_plan_is_approved_answered_and_landed_with_no_project(
    site, tab, script, user_repo
):
    page = tab.page
    script.on("code", {"say": "APPROVAL REQUIRED: may I?"}, code())
    revision = await site.post(
        "/plans", {"plan_id": "greet", "title": "Greet", "content": {"why": "Manners"}}
    )
    folder = user_repo.with_name("hello")
    git(user_repo, "worktree", "add", "-q", "-b", "lane/hello", folder)
    lane = {"lane_id": "hello", "worktree_path": str(folder), "owned_paths": ["src"], **ONE_LANE}
    await site.post("/lanes", lane | {"plan_revision_id": revision["revision_id"]})

    await tab.open(site, "/board/lanes")
    await tab.sees("Gate closed: lane's plan revision is not approved")
    await tab.open(site, "/")
    await tab.confirm("Approve revision 1")
    await tab.sees("may I?")
    await tab.open(site, "/board/lanes/hello")
    await tab.is_accessible()
    await page.get_by_label("Your answer").fill("You may")
    await tab.press("Answer")
    await tab.sees("Completed", "#status")
    assert "You may" in script.calls("code")[1].prompt

    await page.get_by_role("link", name="Revision 1 of greet").click()
    await tab.sees("Verified", "#status")
    await tab.sees("src/hello.txt")
    await tab.is_accessible()
    await tab.confirm("Land")
    await tab.sees("Landed", "#status")
    assert (user_repo / "src/hello.txt").read_text() == "hello\n"


async def test_req_12_a_lost_connection_shows_and_heals_with_no_gap(home, tab, script, user_repo):
    page = tab.page
    tab.expect_errors("WebSocket connection|ERR_CONNECTION|ERR_EMPTY_RESPONSE")
    script.goal().on("code", code(hold="finish"))
    async with serving_hub(home, script) as site:
        task_id = await site.submit(user_repo)
        await tab.open(site, f"/tasks/{task_id}")
        await expect(page.locator("[data-node=hello]")).to_have_attribute("data-status", "running")
        await page.evaluate("window.sameDocument = true")
    await expect(page.get_by_text("Connection lost.")).to_be_visible()

    # The task ends where the page cannot hear of it, so no later event can bring it up to date.
    script.release("finish")
    async with serving_hub(home, script) as elsewhere:
        await elsewhere.landed(task_id)
    async with serving_hub(home, script, port=site.port):
        await tab.sees("Landed", "#status")
        await expect(page.get_by_text("Connection lost.")).to_be_hidden()
        assert await page.evaluate("window.sameDocument")


async def test_a_plan_is_sent_back_and_a_step_is_steered_restored_and_forked(site, tab, script, user_repo):
    page = tab.page
    script.goal().on("code", code(hold="never"), code())
    task_id = await site.submit(user_repo, review_plan=True)
    await tab.open(site, f"/tasks/{task_id}")
    await page.get_by_label("What should change?").fill("Be brief")
    await page.keyboard.press("Control+Enter")
    await site.until(lambda: len(script.calls("plan")) == 2)
    assert "Be brief" in script.calls("plan")[1].prompt
    await site.blocked(task_id, "plan_review")
    await tab.press("Approve plan")

    await site.until(lambda: script.calls("code"))
    await page.locator("[data-node=hello]").click()
    await page.get_by_text("Steer it").click()
    await page.locator("#steer textarea").fill("Stop waiting")
    await tab.press("Restart this step")
    await tab.sees("Landed", "#status")
    assert "Stop waiting" in script.calls("code")[1].prompt

    await tab.press("Restore its files")
    restored = await page.locator(".toast", has_text="Restored to").text_content()
    assert Path(restored.removeprefix("Restored to "), "src/hello.txt").read_text() == "hello\n"
    await page.get_by_text("Fork from here").click()
    await page.locator("#fork textarea").fill("In French")
    await tab.press("Fork")
    await tab.sees("A fork", "#status")
    assert "In French" in str(site.hub.db.first(Task, Task.task_id != task_id).fork)
