"""What only a database server can do wrong."""

import threading
from contextlib import closing, suppress

import pytest
from sqlalchemy import func, select, text
from sqlalchemy.exc import DBAPIError, IntegrityError, OperationalError
from support.clusters import free_port
from support.hubs import running_hub
from support.postgres import PASSWORD, running_postgres

from graphlemon.domain.errors import Conflict, Refusal
from graphlemon.engine.clock import Clock
from graphlemon.home import Home
from graphlemon.store import postgres as driver
from graphlemon.store.database import Database
from graphlemon.store.tables.tasks import Project

now = Clock().now


@pytest.fixture
def url(postgres):
    return postgres.empty_url()


@pytest.fixture
def db(url):
    with closing(Database(url, now, exclusive=True)) as db:
        yield db


def add_project(db, name):
    db.insert(Project, project_id=name, name=name, target_folder_path=name, created_at=now())


def drop_connection(postgres, db):
    postgres.query(f"SELECT pg_terminate_backend({db.scalar(select(func.pg_backend_pid()))}, 60000)")


def test_a_bad_url_is_explained_without_its_password(postgres):
    postgres.query("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
    for url, cause in {
        f"postgres://me:{PASSWORD}@127.0.0.1:{free_port()}/none": "Check that the server runs",
        postgres.url("missing"): "does not exist",
        postgres.url().replace(PASSWORD, PASSWORD * 2): "password authentication failed",
        postgres.url("latin"): "is in LATIN1",
        postgres.url(scheme="mysql"): "must look like postgresql://",
        f"me:{PASSWORD}": "must look like postgresql://",
    }.items():
        with pytest.raises(Refusal, match=cause) as refusal:
            Database(url, now)
        assert PASSWORD not in refusal.value.message


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("graphlemon.domain.extras.find_spec", lambda _: None)
    with pytest.raises(Refusal, match="`postgres` extra"):
        Database("postgresql://127.0.0.1/none", now)


async def test_a_store_has_one_hub_even_from_two_homes(home, tmp_path, url):
    other = Home(tmp_path / "other")
    async with running_hub(home, database_url=url):
        with pytest.raises(Conflict, match="Another hub is using"):
            await running_hub(other, database_url=url).__aenter__()
    async with running_hub(other, database_url=url) as second:
        assert (await second.get("/api/health"))["status"] == "ok"


def test_a_dropped_connection_heals_and_takes_the_lock_again(postgres, db):
    drop_connection(postgres, db)
    add_project(db, "alone")
    drop_connection(postgres, db)
    with db.transaction():
        add_project(db, "together")
    with pytest.raises(DBAPIError), db.transaction():
        add_project(db, "cut short")
        drop_connection(postgres, db)
        add_project(db, "never")
    assert [project.name for project in db.all(Project)] == ["alone", "together"]
    held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
    assert db.scalar(text(held)) == 1


def test_a_hub_that_lost_the_store_to_another_writes_nothing(postgres, url, db, monkeypatch):
    monkeypatch.setattr(driver, "OUTAGE_SECONDS", 0)
    drop_connection(postgres, db)
    with closing(Database(url, now, exclusive=True)) as usurper:
        for _ in range(2):
            with pytest.raises(OperationalError, match="Another hub"):
                add_project(db, "late")
        assert usurper.count(Project) == 0


def test_a_hub_that_gets_the_store_back_reads_what_another_wrote_meanwhile(postgres, url, db):
    add_project(db, "one")
    assert (db.get(Project, "two"), db.count(Project)) == (None, 1)
    drop_connection(postgres, db)
    with closing(Database(url, now, exclusive=True)) as other:
        other.update(Project, "one", name="renamed")
        add_project(other, "two")
    with db.transaction():
        assert (db.need(Project, "one").name, db.count(Project)) == ("renamed", 2) and db.get(Project, "two")


def test_a_restart_of_the_server_is_waited_out():
    with running_postgres() as server, closing(Database(server.url(), now, exclusive=True)) as db:
        server.control("stop", "--wait", "-m", "fast")
        starter = threading.Timer(0.3, server.control, ["start", "--wait"])
        starter.start()
        add_project(db, "after")
        starter.join()
        assert db.count(Project) == 1


def test_a_spoilt_transaction_is_never_taken_for_committed(db):
    db.subscribers.append((heard := []).extend)
    with pytest.raises(Refusal), db.transaction():
        add_project(db, "one")
        db.emit("added", {})
        with suppress(IntegrityError):
            add_project(db, "one")
    assert (db.count(Project), heard) == (0, [])
