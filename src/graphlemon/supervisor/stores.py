"""The hub's database, from outside: the supervisor reads and copies it, and never writes to it."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path

import sqlalchemy as sql
from sqlalchemy import URL, Connection, text
from sqlalchemy.exc import SQLAlchemyError

from graphlemon.domain.errors import Refusal, Unavailable
from graphlemon.home import Home
from graphlemon.repo.git import threaded
from graphlemon.settings import Settings

_VERSION_TABLE = "alembic_version"
_VIRTUAL_TABLES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE%'"
# Named here, not taken from the table classes: the database may be newer than the supervisor.
_EVENT = sql.table(
    "execution_event", sql.column("event_id"), sql.column("event_type"), sql.column("payload", sql.JSON)
)
_VERDICTS = sql.select(_EVENT.c.payload).where(_EVENT.c.event_type == "verdict_given")


class Store:
    def __init__(self, url: URL) -> None:
        self.url = url
        self.is_sqlite = url.get_backend_name() == "sqlite"

    @classmethod
    def of(cls, home: Home, settings: Settings) -> "Store":
        if not settings.database_url:
            return cls.at(home.database)
        try:
            url = sql.make_url(settings.database_url)
        except SQLAlchemyError:
            raise Refusal("database_url is not a URL.", code="INVALID_CONFIG") from None
        return cls(url)

    @classmethod
    def at(cls, file: Path) -> "Store":
        return cls(URL.create("sqlite", database=str(file)))

    def __str__(self) -> str:
        return str(self.url.database if self.is_sqlite else self.url.set(query={}))  # With no password.

    @threaded
    def check_can_be_copied(self) -> None:
        if self.is_sqlite:
            if not Path(self.url.database or "").is_absolute():
                raise Refusal("The supervisor needs a full path in database_url.", code="INVALID_CONFIG")
            return
        why = "The supervisor tries each candidate on a copy of the database"
        if self.url.get_backend_name() != "postgresql":
            raise Refusal(f"{why}, and can copy SQLite and PostgreSQL only.", code="INVALID_CONFIG")
        if not (shutil.which("pg_dump") and shutil.which("pg_restore")):
            raise Unavailable(f"{why}, so it needs pg_dump and pg_restore. Install PostgreSQL's client.")
        with self._connect() as connection:
            role = "SELECT rolcreatedb OR rolsuper FROM pg_roles WHERE rolname = current_user"
            if not connection.scalar(text(role)):
                raise Unavailable(f"{why}, so its role needs that right: `ALTER ROLE <name> CREATEDB`.")

    def place_of_copy(self, folder: Path) -> "Store":
        if self.is_sqlite:
            return Store.at(folder / "copy.db")
        name = sha256(str(self.url.database).encode()).hexdigest()[:12]
        return Store(self.url.set(database=f"graphlemon_candidate_{name}"))

    @threaded
    def copy(self, folder: Path) -> "Store":
        """One consistent moment of it, taken while the hub goes on writing."""
        copy = self.place_of_copy(folder)
        if self.is_sqlite:
            with _explained(), closing(sqlite3.connect(str(self))) as source:
                source.execute("VACUUM INTO ?", [str(copy)])
            return copy
        with self._connect() as connection:
            connection.exec_driver_sql(f"CREATE DATABASE {copy.url.database} TEMPLATE template0")
        self._client("pg_dump", "--format=custom", f"--file={folder / 'dump'}")
        copy._client("pg_restore", "--no-owner", "--no-acl", "--exit-on-error", str(folder / "dump"))
        return copy

    @threaded
    def drop_copy(self, folder: Path) -> None:
        """An SQLite copy goes with its folder."""
        if not self.is_sqlite:
            name = self.place_of_copy(folder).url.database
            with self._connect() as connection:
                connection.exec_driver_sql(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")

    @threaded
    def version(self) -> str:
        """The number of its last migration."""
        with self._connect() as connection:
            return str(connection.scalar(text(f"SELECT version_num FROM {_VERSION_TABLE}")))

    @threaded
    def row_counts(self) -> dict[str, int]:
        count = sql.select(sql.func.count())
        with self._connect() as connection:
            return {
                each.name: connection.scalar(count.select_from(each)) or 0 for each in _tables(connection)
            }

    @threaded
    def empty(self) -> None:
        """For a copy: delete every row, and keep the schema."""
        with self._connect() as connection:
            names = [connection.dialect.identifier_preparer.quote(each.name) for each in _tables(connection)]
            deletes = [f"DELETE FROM {name}" for name in names]
            for statement in deletes if self.is_sqlite else [f"TRUNCATE {', '.join(names)}"]:
                connection.exec_driver_sql(statement)

    @threaded
    def newest_event_id(self) -> int:
        with self._connect() as connection:
            return connection.scalar(sql.select(sql.func.max(_EVENT.c.event_id))) or 0

    @threaded
    def verdicts(
        self, after: int, until: int, *, less: Sequence[tuple[int, int]] = (), most: int | None = None
    ) -> list[bool]:
        """Whether each approved: the newest `most` between two events, but for the spans in `less`."""
        event_id = _EVENT.c.event_id
        spans = [~event_id.between(start + 1, end) for start, end in less]
        query = _VERDICTS.where(event_id > after, event_id <= until, *spans).order_by(event_id.desc())
        with self._connect() as connection:
            return [each.get("verdict") == "pass" for each in connection.scalars(query.limit(most))][::-1]

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        with _explained():
            engine = sql.create_engine(self.url, isolation_level="AUTOCOMMIT", poolclass=sql.NullPool)
            with engine.connect() as connection:
                yield connection

    def _client(self, program: str, *arguments: str) -> None:
        url = self.url
        address = URL.create("postgresql", url.username, None, url.host, url.port, url.database, url.query)
        env = os.environ | ({"PGPASSWORD": url.password} if url.password else {})  # Arguments are public.
        command = [program, "--no-password", f"--dbname={address}", *arguments]
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode:
            raise Unavailable(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")


def _tables(connection: Connection) -> list[sql.TableClause]:
    """Those that hold rows of their own. A virtual table is an index, which emptying would damage."""
    names = set(sql.inspect(connection).get_table_names()) - {_VERSION_TABLE}
    if connection.dialect.name == "sqlite":
        for index in connection.scalars(text(_VIRTUAL_TABLES)):
            names = {name for name in names if name != index and not name.startswith(f"{index}_")}
    return list(map(sql.table, sorted(names)))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise Unavailable(f"{error}. Install graphlemon with its `postgres` extra.") from None
    except (SQLAlchemyError, sqlite3.Error) as error:
        raise Unavailable(f"The database failed: {getattr(error, 'orig', error)}") from None
