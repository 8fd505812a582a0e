import random
from contextlib import closing, suppress

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import bindparam, func, select, text
from sqlalchemy.exc import IntegrityError

from graphlemon.domain.states import TaskStatus
from graphlemon.engine.clock import Clock
from graphlemon.store import schema
from graphlemon.store.backend import open_backend
from graphlemon.store.database import Database
from graphlemon.store.prepared import Prepared
from graphlemon.store.tables.events import Event
from graphlemon.store.tables.lanes import Approval, Lane
from graphlemon.store.tables.limits import Spend
from graphlemon.store.tables.tasks import Project, Task

now = Clock().now


@pytest.fixture
def url(tmp_path, database):
    return database or f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def db(url):
    db = Database(url, now)
    db.insert(Project, project_id="p", name="One", target_folder_path="/one", created_at=now())
    yield db
    db.close()


def add_task(db, **columns):
    values = {"project_id": "p", "goal_text": "Go", "status": TaskStatus.QUEUED, "branch": "main"} | columns
    return db.insert(Task, task_id="t", short_id="t", created_at=now(), updated_at=now(), **values)


def test_the_migrations_give_the_declared_schema(url):
    with closing(open_backend(url)) as backend:
        backend.begin()
        schema.upgrade(backend.connection)
        context = MigrationContext.configure(backend.connection, opts={"include_name": schema.is_declared})
        differences = compare_metadata(context, schema.metadata())
    # Alembic does not know that one index is declared for SQLite alone.
    expected = [] if url.startswith("sqlite") else [("add_index", "ix_task_project_id_task_id_goal_text")]
    assert [(change, subject.name) for change, subject in differences] == expected


def test_a_store_from_before_the_newest_migration_is_upgraded_when_opened(url):
    with closing(open_backend(url)) as backend:
        backend.connection.execute(text("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)"))
    db = Database(url, now)
    assert (db.scalar(text("SELECT version_num FROM alembic_version")), db.count(Task)) == (
        schema.revisions()[-1],
        0,
    )
    db.close()


def test_subscribers_hear_of_a_change_only_after_its_commit(db, url):
    seen = []
    other = Database(url, now)
    db.subscribers.append(lambda events: seen.append((events[0].event_type, other.get(Project, "p").name)))
    with db.transaction():
        db.update(Project, "p", name="Two")
        db.emit("renamed", {})
        assert seen == []
    other.close()
    assert seen == [("renamed", "Two")]


def test_a_failed_transaction_leaves_no_change_and_no_event(db):
    db.subscribers.append(heard := [].extend)
    with pytest.raises(IntegrityError), db.transaction():
        db.update(Project, "p", name="Two")
        db.emit("renamed", {})
        add_task(db, project_id="missing")
    assert (db.get(Project, "p").name, db.count(Event), heard.__self__) == ("One", 0, [])


def test_only_one_of_two_conditional_updates_wins(db):
    add_task(db)
    moves = [
        db.update(Task, "t", {"status": TaskStatus.QUEUED}, status=TaskStatus.PLANNING) for _ in range(2)
    ]
    assert [bool(move) for move in moves] == [True, False]


def test_a_blocked_task_must_have_a_reason(db):
    with pytest.raises(IntegrityError):
        add_task(db, status=TaskStatus.BLOCKED)


def test_any_text_can_be_stored_and_times_come_back_in_utc(db):
    task = add_task(db, goal_text="a\0b\ud800 é")
    assert task.goal_text == "a\ufffdb? é"
    assert abs((now() - db.get(Task, "t").created_at).total_seconds()) < 600


def test_any_json_comes_back_as_it_went_in_and_can_be_searched(db):
    payload = {"status": "ok", "a\0": ["\0", "\\u0000", "\\\0", "\udce9", "\uffff0041", "é😀", 2**70]}
    event = db.insert(Event, event_type="said", payload=payload, created_at=now())
    assert db.get(Event, event.event_id).payload == payload
    assert db.scalar(select(Event.payload["status"].as_string())) == "ok"


def test_text_sorts_as_bytes(db):
    ids = ["B", "_x", "a", "a-c", "ab", "é"]
    for each in reversed(ids):
        db.insert(Project, project_id=each, name=each, target_folder_path=each, created_at=now())
    assert [row.name for row in db.all(Project, Project.name != "One", order=Project.name)] == ids
    assert db.all(Project, limit=1, offset=2**40) == []


def test_a_sum_of_whole_numbers_is_an_int(db):
    add_task(db, loop_round=2)
    assert repr(db.scalar(select(func.sum(Task.loop_round)))) == "2"


def test_a_hub_reads_what_its_store_holds_whatever_it_has_done(url):
    chance = random.Random(1)
    with closing(Database(url, now, exclusive=True)) as db:

        def change(key):
            mine, calls = Spend.account == key, chance.randrange(100)
            chance.choice(
                [
                    lambda: db.put(Spend, key, calls=calls),
                    lambda: db.update(Spend, key, {"tokens": 1}, calls=calls),
                    lambda: db.update_all(Spend, mine, calls=calls),
                    lambda: db.add(Spend, {"account": key}, calls=1),
                    lambda: db.delete(Spend, mine),
                    lambda: db.execute(text("UPDATE spend SET calls = calls + 1")),
                ]
            )()

        for _ in range(200):
            with suppress(ZeroDivisionError), db.transaction():
                change(chance.choice("ab"))
                db.get(Spend, chance.choice("ab"))
                _ = 1 / chance.randrange(3)
            assert [db.get(Spend, key) for key in "ab"] == [
                db.first(Spend, Spend.account == key) for key in "ab"
            ]
            assert db.count(Spend) == len(db.all(Spend))


def test_a_hub_forgets_the_rows_that_a_deletion_takes_along(url):
    with closing(Database(url, now, exclusive=True)) as db:
        lane = {"status": "pending", "original_brief": "", "owned_paths": [], "worktree_path": "/"}
        db.insert(Lane, lane_id="l", created_at=now(), updated_at=now(), **lane)
        db.insert(Approval, id="a", lane_id="l", requested_at=now())
        assert db.get(Approval, "a") and db.count(Approval) == 1
        db.delete(Lane, Lane.lane_id == "l")
        assert db.get(Approval, "a") is None and db.count(Approval) == 0


def test_a_prepared_statement_answers_as_the_plain_one_does(db):
    add_task(db, notes=["é\0"])
    found = select(Task.__table__, func.length(Task.goal_text).label("size"), Task.holds_slot.is_(None))
    found = found.where(Task.status.in_(list(TaskStatus)), Task.created_at <= bindparam("until")).limit(5)
    [plain], [prepared] = (db.rows(each, {"until": now()}) for each in (found, Prepared(found)))
    assert [(type(value), value) for value in prepared] == [(type(value), value) for value in plain]
    assert (prepared.size, prepared.status) == (2, TaskStatus.QUEUED)
