"""A store in PostgreSQL, made to answer as SQLite does, over a connection that heals."""

import json
import logging
import re
import select
import time
from contextlib import suppress
from typing import Any, cast

import psycopg
import sqlalchemy as sql
from psycopg.adapt import Buffer, Loader
from sqlalchemy import URL, CursorResult, Executable
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.ext.compiler import compiles

from graphlemon.domain.errors import Conflict, Unavailable
from graphlemon.store.backend import Backend, engine_for, read_json

log = logging.getLogger(__name__)

OUTAGE_SECONDS = 30.0
_LOCK = int.from_bytes(b"glemon")
_LOCK_WAIT = "2s"  # A hub that was just killed holds it until its server process has noticed.
_BEGIN = sql.text("BEGIN")
# Each end notices within about half a minute that the other has vanished, and the lock is then freed.
_CLIENT = {
    "application_name": "graphlemon",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_SESSION = "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
# PostgreSQL cannot look inside JSON that holds a NUL or a lone surrogate, so those are spelt another way.
_AWKWARD = re.compile(r"\\\\|\\u0000|" + "[\ud800-\udfff\uffff]")
_RESPELT = re.compile("\uffff([0-9a-f]{4})")


class Postgres(Backend):
    def __init__(self, url: URL, *, exclusive: bool) -> None:
        for kind in (sql.Text, sql.String):
            compiles(kind, "postgresql")(_sorted_as_bytes)
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._exclusive = exclusive
        self._down_since: float | None = None
        self._engine = engine_for(
            url.set(drivername="postgresql+psycopg", query={**_CLIENT, **url.query}),
            json_serializer=_write_json,
            json_deserializer=_read_json,
        )
        try:
            self._connect(wait=_LOCK_WAIT)
        except DBAPIError as error:
            raise Unavailable(
                f"The database {self.name} cannot be opened: {str(error.orig).splitlines()[0]}. "
                "Check that the server runs and has that database, and check `database_url`.",
                code="NO_DATABASE",
            ) from None

    def begin(self) -> None:
        self.execute_alone(_BEGIN)

    def execute_alone(self, statement: Executable, parameters: Any = None) -> CursorResult[Any]:
        if self._is_lost():
            self._reconnect()
        try:
            return self.connection.execute(statement, parameters)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
            # A write may have been committed before the line went dead, so it is never sent twice.
            if not (statement is _BEGIN or statement.is_select):
                self.on_loss()
                raise
        self._reconnect()
        return self.connection.execute(statement, parameters)

    def commit(self) -> None:
        # Here a failed statement spoils its transaction, and COMMIT would then roll back without a word.
        if self._driver.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
            raise Unavailable("A statement failed, so the store refused the whole change.")
        super().commit()

    def rollback(self) -> None:
        with suppress(DBAPIError):  # The server rolls back by itself when the line is dead.
            super().rollback()

    def close(self) -> None:
        with suppress(DBAPIError):
            super().close()

    def _is_lost(self) -> bool:
        """The server says nothing unasked, but for its goodbye."""
        return self._driver.closed or bool(self._goodbye.poll(0))

    def _reconnect(self) -> None:
        """Blocks through a short outage, such as a restart: the hub can do nothing without its store."""
        self.on_loss()
        if self._down_since is None:
            self._down_since = time.monotonic()
            log.warning("The connection to %s was lost; reconnecting", self.name)
        self.close()
        self._driver.close()
        while True:
            try:
                self._connect(wait="100ms")
            except (DBAPIError, Conflict) as error:
                if time.monotonic() - self._down_since >= OUTAGE_SECONDS:
                    raise OperationalError(None, None, getattr(error, "orig", error)) from None
                time.sleep(0.1)
            else:
                self._down_since = None
                return

    def _connect(self, wait: str) -> None:
        connection = self._engine.connect()
        try:
            driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
            if (encoding := driver.info.parameter_status("server_encoding")) != "UTF8":
                raise Unavailable(
                    f"{self.name} is in {encoding}. Make a database with `createdb -E UTF8 -T template0`."
                )
            driver.adapters.register_loader("numeric", _Sum)
            connection.exec_driver_sql(_SESSION)
            if self._exclusive:
                self._lock(connection, wait)
        except BaseException:
            connection.close()
            raise
        self.connection, self._driver, self._goodbye = connection, driver, select.poll()
        self._goodbye.register(driver.fileno(), select.POLLIN)

    def _lock(self, connection: sql.Connection, wait: str) -> None:
        try:
            connection.exec_driver_sql(f"SET LOCAL lock_timeout = '{wait}'; SELECT pg_advisory_lock({_LOCK})")
        except OperationalError as error:
            if not isinstance(error.orig, psycopg.errors.LockNotAvailable):
                raise
            raise Conflict(
                f"Another hub is using {self.name}. Stop it, or give this one a database of its own.",
                code="STORE_IN_USE",
            ) from None


class _Sum(Loader):
    """The sum of whole numbers comes as `numeric`, which would be a Decimal."""

    def load(self, data: Buffer) -> Any:
        return json.loads(bytes(data))


def _sorted_as_bytes(kind: sql.String, compiler: Any, **context: Any) -> str:
    """Ids sort by time only if they sort as bytes. This holds for the columns that a migration adds too."""
    name: str = compiler.visit_TEXT(kind) if isinstance(kind, sql.Text) else compiler.visit_VARCHAR(kind)
    return f'{name} COLLATE "C"' if isinstance(context.get("type_expression"), sql.Column) else name


def _write_json(value: Any) -> str:
    def respell(found: re.Match[str]) -> str:
        text = found[0]
        return text if text == "\\\\" else f"\uffff{ord(text) if len(text) == 1 else 0:04x}"

    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except ValueError:
        text = json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), ensure_ascii=False)
    return _AWKWARD.sub(respell, text)


def _read_json(text: str | bytes) -> Any:
    return read_json(_RESPELT.sub(r"\\u\1", text if isinstance(text, str) else text.decode()))
