"""A connection to a store, and all that depends on the kind of database behind it."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

import sqlalchemy as sql
from sqlalchemy import URL, Connection, CursorResult, Executable
from sqlalchemy.exc import ArgumentError, DBAPIError

from graphlemon.domain import extras
from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.domain.values import Json
from graphlemon.store.prepared import Prepared

_BEGIN, _COMMIT = (Prepared(sql.text(word).columns()) for word in ("BEGIN IMMEDIATE", "COMMIT"))


class Backend(ABC):
    """Statements commit by themselves, unless they come between `begin` and `commit`."""

    connection: Connection
    # Called when the line to a server goes dead. Its lock goes too, so others may write until it is back.
    on_loss: Callable[[], None] = staticmethod(lambda: None)

    @abstractmethod
    def begin(self) -> None: ...

    def migrated(self) -> None:  # noqa: B027
        """The schema is now this release's."""

    def execute_alone(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        return self.connection.execute(statement, parameters)

    def run_directly(self, prepared: Prepared, parameters: Json) -> list[Any] | None:
        """Its rows; None if this backend has no shorter way than `connection`."""
        return None

    def commit(self) -> None:
        self.connection.exec_driver_sql("COMMIT")

    def rollback(self) -> None:
        self.connection.rollback()

    def close(self) -> None:
        self.connection.close()


class Sqlite(Backend):
    def __init__(self, url: URL) -> None:
        try:
            self.connection = engine_for(url, json_deserializer=read_json).connect()
            for pragma in ("busy_timeout = 10000", "journal_mode = WAL", "synchronous = FULL"):
                self.connection.exec_driver_sql(f"PRAGMA {pragma}")
        except DBAPIError as error:
            raise Unavailable(f"The store {url.database} cannot be opened: {error.orig}.") from None
        self._driver = cast(sqlite3.Connection, self.connection.connection.driver_connection)

    def run_directly(self, prepared: Prepared, parameters: Json) -> list[Any]:
        try:
            return prepared.run(self._driver, self.connection.dialect, parameters)
        except sqlite3.Error as error:
            raise DBAPIError.instance(None, None, error, sqlite3.Error) from error

    def begin(self) -> None:
        self.run_directly(_BEGIN, {})

    def commit(self) -> None:
        self.run_directly(_COMMIT, {})

    def rollback(self) -> None:
        self._driver.rollback()

    def migrated(self) -> None:
        # Only now, because a migration may rebuild a table that others point to.
        self.connection.exec_driver_sql("PRAGMA foreign_keys = ON")


def open_backend(url: str | URL, *, exclusive: bool = False) -> Backend:
    try:
        address = sql.make_url(url)
    except (ArgumentError, ValueError):
        address = URL.create("unreadable")  # The text is not repeated, because it may hold a password.
    if address.drivername == "sqlite":
        return Sqlite(address)
    if address.drivername not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise Refusal(
            "`database_url` must look like postgresql://user:password@host:5432/database.",
            code="INVALID_CONFIG",
        )
    extras.require("postgres", "PostgreSQL")
    from graphlemon.store.postgres import Postgres

    return Postgres(address, exclusive=exclusive)


def engine_for(url: URL, **options: Any) -> sql.Engine:
    return sql.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool, **options)


def read_json(text: str | bytes) -> Any:
    # A damaged value must fail the one task that uses it, and not every query that lists its row.
    try:
        return json.loads(text)
    except ValueError:
        return {"corrupt": repr(text[:200])}
