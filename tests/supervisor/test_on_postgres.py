from support.programs import need
from support.repos import commit
from support.supervised import PACKAGE, Supervised, copy_of_graphlemon

from graphlemon.store.schema import revisions


def test_a_migration_is_tried_on_a_copy_then_deployed_and_its_watch_ends_by_time(postgres, tmp_path):
    need("pg_dump", "install PostgreSQL's client")
    database = postgres.new_database()
    world = Supervised(
        tmp_path, copy_of_graphlemon(tmp_path / "checkout"), database_url=postgres.url(database)
    )
    world.home.config.write_text(
        world.home.config.read_text().replace("watch_verdicts", "watch_seconds = 0.2\nwatch_verdicts")
    )
    migration = (
        f"from alembic import op\nrevision, down_revision = '9000', {revisions()[-1]!r}\n"
        "def upgrade(): op.execute('ALTER TABLE project ADD COLUMN colour TEXT')\n"
    )
    try:
        world.start().project(world.checkout)
        candidate = commit(world.checkout, {f"{PACKAGE}/store/migrations/versions/9000_add.py": migration})
        copy = world.shown(candidate, "finalized")["deployment"]["candidate_db_path"]
    finally:
        world.stop()
    assert postgres.query("SELECT name, colour FROM project", database) == [("checkout", None)]
    assert "***" in copy and copy.rpartition("/")[2] not in postgres.databases()
