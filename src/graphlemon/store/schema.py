"""Brings a database to the schema that this release declares."""

from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from sqlalchemy import Connection, MetaData, inspect, text

from graphlemon.store import tables
from graphlemon.store.tables import search
from graphlemon.store.tables.base import Record

if TYPE_CHECKING:
    from alembic.config import Config

MIGRATIONS = Path(__file__).with_name("migrations")


def metadata() -> MetaData:
    for module in iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    return Record.metadata


def is_declared(name: str | None, *_: object) -> bool:
    """For Alembic, which would take the tables of the search index for strays."""
    return not (name or "").startswith(search.TABLE)


def revisions() -> list[str]:
    """Read from the files' names, because importing Alembic would slow every start."""
    return sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def migrate(connection: Connection) -> None:
    head = revisions()[-1]
    if not inspect(connection).has_table("alembic_version"):
        metadata().create_all(connection, checkfirst=False)
        connection.execute(
            text("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        )
        connection.execute(text("INSERT INTO alembic_version VALUES (:head)"), {"head": head})
    # A newer release's schema is left alone: a rolled-back hub must still run on it.
    elif (connection.scalar(text("SELECT version_num FROM alembic_version")) or "") < head:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command

    command.upgrade(alembic_config(connection), "head")


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    return config
