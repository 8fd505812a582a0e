import asyncio
import json

import pytest
from support.hubs import nodes_of
from support.scripts import code
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from graphlemon.engine.views import events
from graphlemon.store.tables.attempts import Attempt


def subscribe(site, path):
    return connect(f"{site.ws}/api/ws/{path}", additional_headers=site.bearer, proxy=None)


async def test_req_12_a_subscriber_that_keeps_reconnecting_gets_each_event_once(
    site, driver, script, user_repo
):
    script.goal()
    project_id, task_id = await driver.project(user_repo), await driver.submit(user_repo)
    heard, last = [], 0
    while not heard or (heard[-1]["event_type"], heard[-1]["payload"].get("to")) != (
        "task_status_changed",
        "done",
    ):
        async with subscribe(site, f"projects/{project_id}?task_id={task_id}&last_event_id={last}") as socket:
            heard.append(json.loads(await socket.recv()))
            last = heard[-1]["event_id"]
            socket.transport.abort()
    timeline = await driver.get(f"/api/tasks/{task_id}/timeline", limit=1000)
    assert heard == timeline[: len(heard)] and len(heard) > 20
    assert [event["event_id"] for event in heard] == sorted(event["event_id"] for event in heard)

    resumed = {**site.bearer, "last-event-id": heard[3]["event_id"]}
    async with site.http.stream("GET", f"/api/tasks/{task_id}/events", headers=resumed) as stream:
        assert await anext(stream.aiter_lines()) == f"id: {heard[4]['event_id']}"

    async with subscribe(site, f"projects/{project_id}") as socket:
        driver.hub.conducts = False
        second = await driver.submit(user_repo)
        assert json.loads(await socket.recv())["task_id"] == second


async def refusal_of(site, path):
    with pytest.raises(InvalidStatus) as refused:
        await subscribe(site, path)
    return refused.value.response.status_code, json.loads(refused.value.response.body)["code"]


async def test_req_12_subscribing_to_an_unknown_project_is_refused(site):
    assert await refusal_of(site, "projects/x") == (404, "PROJECT_NOT_FOUND")


async def test_req_13_tailing_an_unknown_node_is_refused(site):
    assert await refusal_of(site, "work-nodes/x/log") == (404, "NODE_EXEC_NOT_FOUND")


async def test_req_12_a_nodes_change_is_pushed_while_it_runs(site, driver, script, user_repo):
    script.goal().on("code", code(hold="go"))
    async with subscribe(site, f"projects/{await driver.project(user_repo)}") as socket:
        task_id = await driver.submit(user_repo)
        await driver.until(lambda: script.calls("code"))
        (lane,) = nodes_of(await driver.get(f"/api/tasks/{task_id}"), "code").values()

        async def reaches(status):
            while True:
                event = json.loads(await asyncio.wait_for(socket.recv(), 120))
                if (event["node_exec_id"], event["payload"].get("status")) == (lane["node_exec_id"], status):
                    return event

        event = await reaches("running")
        assert (event["event_type"], event["task_id"]) == ("node_status_changed", task_id)
        assert event["run_id"] and event["created_at"]
        script.release("go")
        assert (await reaches("done"))["event_id"] > event["event_id"]


async def test_req_13_a_log_is_whole_whether_tailed_paged_or_downloaded(site, driver, script, user_repo):
    # The agent stops halfway through a character until the test has seen what came before it.
    python = (
        "import os, time\nos.write(1, b'first \\xe6\\x97')\n"
        f"while not os.path.exists({str(script.folder / 'go')!r}): time.sleep(0.01)\n"
        "os.write(1, b'\\xa5' + '本語🍋'.encode() * 30000)"
    )
    script.goal().on("code", code(python=python))
    task_id = await driver.submit(user_repo)
    await driver.until(lambda: script.calls("code"))
    (lane,) = nodes_of(await driver.get(f"/api/tasks/{task_id}"), "code").values()
    path = f"work-nodes/{lane['node_exec_id']}/log"
    async with subscribe(site, path) as socket:
        tailed = json.loads(await socket.recv())["appended_content"]
        assert tailed == "first "
        assert (await driver.get(f"/api/{path}"))["next_offset"] == len(tailed)
        script.release("go")
        async for message in socket:
            tailed += json.loads(message)["appended_content"]
    assert socket.close_code == 1000
    assert tailed.startswith("first 日" + "本語🍋" * 30000)
    assert (await driver.http.get(f"/api/{path}", params={"download": True})).text == tailed
    pages = [await driver.get(f"/api/{path}", offset=at, limit=70_001) for at in range(0, 400_000, 70_001)]
    assert "".join(page["content"] for page in pages) == tailed

    await driver.landed(task_id)
    driver.hub.db.update_all(Attempt, Attempt.task_id == task_id, log_status="purged")
    assert (await driver.get(f"/api/{path}", expect=410))["code"] == "LOG_PURGED"


async def test_a_long_history_is_sent_with_other_work_between(driver):
    db, order = driver.hub.db, []
    after = events.newest_id(driver.hub)
    with db.transaction():
        for _ in range(events.PAGE + 1):
            db.emit("noted", {})
    batches = events.follow(driver.hub, after=after)
    asyncio.get_running_loop().call_soon(order.append, "other work")
    for _ in range(2):
        order.append(len(await anext(batches)))
    assert order == [events.PAGE, "other work", 1]
