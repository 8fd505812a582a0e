import json
import sqlite3
from contextlib import closing

import pytest
from support.clusters import graphlemon
from support.hubs import running_hub

from graphlemon.domain.errors import Refusal
from graphlemon.store import moving

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def dump(home):
    with closing(sqlite3.connect(home.database)) as connection:
        return connection.serialize()


async def test_a_moved_home_shows_the_same_and_carries_on(home, script, user_repo, postgres):
    url = postgres.empty_url()
    script.goal().goal("more", when="Say more")
    async with running_hub(home, script) as driver:
        task_id = await driver.submit(user_repo, "Greet the wörld")
        await driver.landed(task_id)
        pages = [f"/api/tasks/{task_id}{page}" for page in ("", "/timeline", "/attempts", "/summary")]
        pages += ["/api/spend", "/api/skills", "/api/projects", "/lanes"]
        with pytest.raises(Refusal, match="graphlemon stop"):
            moving.move(home, url)
        before = [await driver.get(page) for page in pages]
    original = dump(home)

    done = graphlemon(home, "move-store", url, "--json")
    assert json.loads(done.stdout)["rows"]["task"] == 1, done.stderr
    with pytest.raises(Refusal, match="not empty"):
        moving.move(home, url)

    async with running_hub(home, script, database_url=url) as driver:
        assert [await driver.get(page) for page in pages] == before
        await driver.landed(await driver.submit(user_repo, "Say more"))
    assert dump(home) == original


async def test_a_move_that_fails_leaves_the_target_empty(home, postgres):
    name = postgres.new_database()
    with pytest.raises(Refusal, match="no SQLite store"):
        moving.move(home, postgres.url(name))
    async with running_hub(home):
        pass
    with closing(sqlite3.connect(home.database)) as connection, connection:
        connection.execute("UPDATE skill SET skill_id = 'a' || char(0) WHERE rowid = 1")
    with pytest.raises(Refusal, match="of skill differs in the copy"):
        moving.move(home, postgres.url(name))
    assert postgres.query(TABLES, name) == []
