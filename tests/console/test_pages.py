"""What the hub sends, with no browser."""

import asyncio
import json
import re
import subprocess
import sys
from datetime import timedelta
from html import unescape

import httpx
import pytest
from sqlalchemy import text
from support.scripts import code, plan
from websockets.asyncio.client import connect

from graphlemon.attempts import logs
from graphlemon.console.app import PAGES
from graphlemon.domain.states import BlockedReason
from graphlemon.engine.tasks import lifecycle
from graphlemon.store.tables.attempts import Attempt
from graphlemon.store.tables.deployments import Deployment, HealthSignal
from graphlemon.store.tables.limits import QuotaWait
from graphlemon.store.tables.tasks import Task, TaskCount


def text_of(html):
    return " ".join(unescape(re.sub("<[^>]+>", " ", html)).split())


@pytest.fixture
async def landed(site, script, user_repo):
    script.goal().on("code", code(say="All written"))
    task_id = await site.submit(user_repo)
    await site.landed(task_id)
    return task_id


async def test_every_page_answers_on_an_empty_hub_under_a_strict_policy(site):
    for path in PAGES:
        reply = await site.http.get(re.sub("{.*}", "unknown", path), follow_redirects=True)
        assert reply.status_code == (404 if "{" in path else 200), path
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
    sheet = await site.http.get("/pico.css")
    assert sheet.headers["content-type"].startswith("text/css") and "--lemon" in sheet.text
    assert (await site.http.get("/lanes")).json() == []
    async with httpx.AsyncClient(base_url=site.http.base_url, trust_env=False) as signed_out:
        assert (await signed_out.get("/")).status_code == 401
        page = await signed_out.get("/tasks", headers={"accept": "text/html,*/*"})
        assert page.status_code == 401 and "<code>graphlemon open</code>" in page.text


async def test_every_link_leads_to_a_page_with_no_inline_style_or_script(site, landed):
    seen, ahead, kinds = set(), ["/"], set()
    while ahead:
        path = ahead.pop()
        kind = re.sub(r"\w{26}", "ID", path)
        if path in seen or (kind in kinds and "node=" not in path):
            continue
        seen.add(path), kinds.add(kind)
        html = await site.html(path)
        assert not re.search(r"<style|<script(?! type=\"module\" src)|\s(style|on[a-z]+)=\"", html), path
        ahead += [unescape(link) for link in re.findall(r'<a [^>]*?href="(/[^"]*)"', html, re.S)]
    assert {
        "/artifacts/ID",
        "/logs/ID",
        "/tasks/ID?node=ID",
        "/board/plans/ID",
        "/skills/coding/audit",
    } <= kinds


async def test_req_12_an_unknown_project_is_refused(site):
    assert "PROJECT_NOT_FOUND" in await site.html("/tasks?project=unknown", 404)


async def test_a_bad_query_names_its_field(site, user_repo):
    await site.project(user_repo)
    for query in ("status=lost", "offset=-1", "offset=" + "9" * 30, "keyword=" + "x" * 129, "org_node=%00x"):
        assert query.partition("=")[0] in text_of(await site.html(f"/tasks?{query}", 400))


async def test_each_project_keeps_to_its_own_tasks(site, landed, tmp_path):
    (tmp_path / "other").mkdir()
    body = {"target_folder_path": str(tmp_path / "other"), "init_git_if_missing": True}
    other = (await site.post("/api/projects", body))["project_id"]
    assert "No tasks yet" in await site.html(f"/tasks?project={other}")
    assert "No artifacts yet" in await site.html("/artifacts")
    await site.html(f"/tasks/{landed}")
    assert "Greet the world" in await site.html("/tasks")


async def test_req_10_the_providers_limit_reads_differently_from_a_budget(site, script, user_repo):
    script.on("plan", {"answer": {"question": "Why?"}})
    task_id = await site.submit(user_repo)
    await site.blocked(task_id, "question")
    pages = {}
    for reason in BlockedReason:
        with site.hub.db.transaction():
            lifecycle.change(site.hub, site.hub.db.get(Task, task_id), blocked_reason=reason)
        pages[reason] = await site.html("/")
        assert f"POST /api/tasks/{task_id}/" in pages[reason]
    headings = {re.search('<strong class="grow">(.*?)</strong>', html)[1] for html in pages.values()}
    assert len(headings) == len(BlockedReason)
    assert "Raise the budget" in pages["budget_exceeded"]
    assert "Raise the budget" not in pages["platform_quota_exhausted"]
    assert "No budget here will lift it" in pages["platform_quota_exhausted"]


async def test_a_quota_wait_is_information_with_its_reset_time(site):
    now = site.hub.clock.now()
    reset = now + timedelta(hours=3)
    site.hub.db.put(QuotaWait, "claude", limit_type="session", started_at=now, resets_at=reset, wake_at=reset)
    html = await site.html("/")
    assert 'class="notice info"' in html and 'data-needs="0"' in html
    assert f"{reset:%H:%M} UTC" in text_of(html)


async def test_req_13_a_gigabyte_of_log_is_shown_a_window_at_a_time_and_says_when_it_is_purged(site, landed):
    hub = site.hub
    attempt = hub.db.first(Attempt, Attempt.name == "code")
    page = text_of(await site.html(f"/logs/{attempt.attempt_id}"))
    assert "All written" in page and attempt.host in page

    with site.hub.home.log_of(attempt.attempt_id).open("r+b") as log:
        log.seek(1 << 30)
        log.write(b"\nThe very end\n")
    end, start = [await site.html(f"/logs/{attempt.attempt_id}{query}") for query in ("", "?at=0")]
    assert "The very end" in end and "1.0 GB before this" in end and "All written" in start
    assert max(len(end), len(start)) < 300_000

    hub.db.update(Attempt, attempt.attempt_id, ended_at=hub.clock.now() - timedelta(days=2))
    await site.put("/api/settings/log-retention", {"retention_days": 1})
    await site.until(lambda: hub.db.get(Attempt, attempt.attempt_id).log_status == "purged")
    assert logs.size(hub.home, [attempt.attempt_id]) == 0
    assert "This log has been purged" in await site.html(f"/tasks/{landed}?node={attempt.node_exec_id}")
    assert "NODE_EXEC_NOT_FOUND" in await site.html(f"/tasks/{landed}?node=unknown", 404)


async def test_a_huge_change_is_bounded_and_each_file_can_be_opened(site, script, user_repo):
    files = {"src/hello.txt": "hello\n" + "more\n" * 20_000, "src/naïve name.py": "x = 1\n", "src/blob": "\0"}
    planned = plan("hello")
    planned["answer"]["lanes"][0]["owned_paths"] = ["src"]
    script.on("plan", planned).on("code", {"write": files})
    task_id = await site.submit(user_repo)
    await site.landed(task_id)
    page = await site.html(f"/tasks/{task_id}?tab=changes")
    assert len(page) < 50_000 and "A binary file." in page
    assert 'x = <span class="t-n">1</span>' in page.partition("naïve name.py")[2]
    alone = await site.html(f"/tasks/{task_id}?tab=changes&file=src/hello.txt")
    assert "Only the first 5,000 lines" in alone and alone.count("<tr") <= 5_001


async def test_the_deployment_card_offers_to_end_the_watch_and_admits_a_failed_recovery(site):
    db, now = site.hub.db, site.hub.clock.now()
    commits = {"git_commit_hash": "a" * 40, "previous_commit_hash": "b" * 40, "previous_instance_dir": "/old"}
    db.put(Deployment, "one", status="monitoring", started_at=now, **commits)
    for number, status in enumerate(("ok", "degraded")):
        signal = {"signal_type": "http_health", "status": status, "detail": f"Sample {number}"}
        db.put(HealthSignal, str(number), deployment_id="one", sampled_at=now + timedelta(number), **signal)
    html = await site.html("/")
    assert "POST /api/deployments/one/finalize" in html and "Sample 1" in html and "Sample 0" not in html
    db.update(Deployment, "one", status="rollback_failed", rollback_reason="It died.\n  frame\nKeyError: 7")
    html = await site.html("/")
    assert "It died. KeyError: 7 What it printed frame" in text_of(html)
    assert "Automatic recovery itself failed" in html and "finalize" not in html


async def test_a_lane_that_was_torn_down_says_so_and_offers_no_second_teardown(site, user_repo):
    plan = await site.post("/plans", {"plan_id": "held", "title": "Held", "content": {}})
    lane = {"lane_id": "a", "lane_type": "write", "owned_paths": ["src"], "original_brief": "Write it."}
    await site.post(
        "/lane-worktrees", lane | {"repo": str(user_repo), "plan_revision_id": plan["revision_id"]}
    )
    assert "Tear down" in await site.html("/board/lanes/a")
    await site.post("/lanes/a/teardown", {})
    html = await site.html("/board/lanes/a")
    assert "Tear down" not in html and "Removed" in html


async def test_workers_are_listed_only_for_a_hub_that_has_some(site, monkeypatch):
    async def listing(hub):
        return [{"name": "attic", "slots": 4, "running": 3, "last_seen": hub.clock.now()}]

    assert "Workers" not in await site.html("/")
    monkeypatch.setattr("graphlemon.engine.workers.listing", listing)
    monkeypatch.setattr(site.hub.settings.temporal, "address", "127.0.0.1:7233")
    assert re.search("attic Seen .* 3 of 4 busy", text_of(await site.html("/")))


def test_installing_the_console_loads_no_rendering_library():
    heavy = "{'jinja2', 'markdown_it', 'nh3', 'pygments.lexers', 'graphlemon.console.visit'}"
    program = (
        "import sys, fastapi, graphlemon.engine.hub; before = set(sys.modules);"
        "from graphlemon.console.app import install; install(fastapi.FastAPI(), None);"
        f"print({heavy} & (set(sys.modules) - before))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


async def test_a_queued_task_says_what_it_waits_for(site, script, user_repo):
    script.on("plan", {"hold": "never"})
    first = await site.submit(user_repo, "Go first")
    await site.until(lambda: script.calls("plan"))
    second, third = await site.submit(user_repo), await site.submit(user_repo, after=first)
    assert "1 goal may run at once" in await site.html(f"/tasks/{second}")
    assert "It starts once Go first is done" in text_of(await site.html(f"/tasks/{third}"))
    assert 'id="queued"' not in await site.html(f"/tasks/{first}")


async def test_a_goals_plan_is_listed_first_and_its_red_check_is_no_fault(site, landed):
    assert "Greet the world" in await site.html("/board/plans")
    logs_tab = await site.html(f"/tasks/{landed}?tab=logs")
    assert "Red, as it must be" in logs_tab and 'aria-label="Failed"' not in logs_tab
    await site.post("/plans", {"plan_id": "mine", "title": "By hand", "content": {}})
    assert "By hand" in await site.html("/board/plans")


async def test_the_live_socket_outlasts_a_store_that_fails_for_a_moment(site):
    db, address = site.hub.db, site.link("/console/live").replace("http", "ws", 1).partition("?")[0]
    table = TaskCount.__table__.name
    signed_in = {"Authorization": site.http.headers["Authorization"]}
    db.execute(text(f"ALTER TABLE {table} RENAME TO away"))
    async with asyncio.timeout(30), connect(address, additional_headers=signed_in, proxy=None) as socket:
        await socket.recv()
        db.execute(text(f"ALTER TABLE away RENAME TO {table}"))
        await site.post("/plans", {"plan_id": "later", "title": "For later", "content": {}})
        while json.loads(await socket.recv())["needs"] != 1:
            pass
