"""What differs between databases: staying read-only, being interrupted, and what their errors mean."""

import json
import os
import re
import sqlite3
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from runner.tools.templating import rejection


class Database:
    """Any database that SQLAlchemy knows. Each call connects anew, so none meets a stale connection or leftovers."""

    arrays = False

    def __init__(self, url: URL, read_only: bool, **options: Any) -> None:
        self.read_only = read_only
        self._engine = create_engine(url, poolclass=NullPool, **options)

    def connect(self) -> Connection:
        return self._engine.connect()

    def prepare(self, connection: Connection, sql: str, cancelled: Callable[[], bool]) -> None:
        """Readies a new connection for the one statement."""

    def interrupt(self, driver: Any) -> None:
        """Called from another thread, with the driver's own connection."""

    def rolled_back(self, error: DBAPIError) -> bool:
        """Whether the database itself turned the statement down."""
        return not error.connection_invalidated

    def is_busy(self, error: DBAPIError) -> bool:
        return False


class Sqlite(Database):
    def __init__(self, path: Path, read_only: bool, patience: float) -> None:
        self._path = path
        uri = f"{path.absolute().as_uri()}?mode={'ro' if read_only else 'rw'}"
        connect = partial(sqlite3.connect, uri, uri=True, timeout=min(patience, 3600), isolation_level=None)
        super().__init__(make_url("sqlite://"), read_only, creator=connect)

    def connect(self) -> Connection:
        if not os.path.isfile(self._path):  # noqa: PTH113 (a name that is too long raises nothing)
            raise rejection(f"there is no SQLite file `{self._path}`; create it, or mend `database`")
        return super().connect()

    def prepare(self, connection: Connection, sql: str, cancelled: Callable[[], bool]) -> None:
        driver = connection.connection.driver_connection
        assert driver is not None
        driver.text_factory = lambda text: text.decode(errors="replace")
        driver.set_progress_handler(cancelled, 100_000)  # unlike `interrupt`, it cannot come too early
        # A write takes its lock first, so that its commit never waits, and lands after a time-out.
        connection.exec_driver_sql("pragma query_only = on" if self.read_only else "begin exclusive")
        if self.read_only:
            driver.set_authorizer(_deny_other_files)

    def interrupt(self, driver: Any) -> None:
        driver.interrupt()

    def rolled_back(self, error: DBAPIError) -> bool:
        return _sqlite_code(error) != sqlite3.SQLITE_IOERR

    def is_busy(self, error: DBAPIError) -> bool:
        return _sqlite_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def _deny_other_files(action: int, *_: str | None) -> int:
    """`VACUUM INTO` attaches its target, so this stops it too."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _sqlite_code(error: DBAPIError) -> int:
    return int(getattr(error.orig, "sqlite_errorcode", 0)) & 0xFF


class Postgres(Database):
    arrays = True
    _QUERY = re.compile(r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|values|table)\b", re.I | re.S)

    def __init__(self, url: URL, read_only: bool, patience: float) -> None:
        defaults = {"connect_timeout": str(max(int(patience), 2)), "client_encoding": "utf8"}
        super().__init__(
            url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query)),
            read_only,
            connect_args={"prepare_threshold": 0},  # a prepared statement cannot be several, such as `commit; ...`
            json_deserializer=partial(json.loads, parse_float=Decimal),
            use_native_hstore=False,
        )

    def prepare(self, connection: Connection, sql: str, cancelled: Callable[[], bool]) -> None:
        from psycopg.types.string import TextLoader

        driver = connection.connection.driver_connection
        assert driver is not None
        driver.adapters.register_loader("interval", TextLoader)  # a `timedelta` has no months
        if self.read_only:
            connection.execution_options(postgresql_readonly=True, stream_results=bool(self._QUERY.match(sql)))

    def interrupt(self, driver: Any) -> None:
        driver.cancel_safe(timeout=1)

    def rolled_back(self, error: DBAPIError) -> bool:
        return not error.connection_invalidated and not _state(error).startswith(("08", "57P", "40003"))

    def is_busy(self, error: DBAPIError) -> bool:
        return _state(error).startswith(("40", "53", "55P03"))


def _state(error: DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def database_at(address: str, folder: Path, read_only: bool, patience: float) -> Database:
    """Connects to nothing yet. `patience` is the seconds to wait for a connection, or for SQLite's lock."""
    if "://" not in address:
        if re.search(r"\bpassword\s*=", address):
            raise rejection("`database` is neither a path nor a URL; write `postgresql://USER:PASSWORD@HOST/NAME`")
        return Sqlite(folder / address, read_only, patience)
    url = _parsed(address)
    if url.get_backend_name() == "sqlite":
        return Sqlite(folder / (url.database or ""), read_only, patience)
    postgres = url.drivername in ("postgres", "postgresql", "postgresql+psycopg")
    if read_only and not postgres:
        raise rejection(
            f"a `{url.drivername}` connection cannot be made read-only; "
            "use SQLite or `postgresql://`, or give the tool `risk: write`"
        )
    try:
        return Postgres(url, read_only, patience) if postgres else Database(url, read_only)
    except ImportError as error:
        mend = "`pip install 'llm-workflow-runner[postgres]'`" if postgres else f"the module `{error.name}`"
        raise rejection(f"the driver for `{url.drivername}` is missing; get it with {mend}") from None
    except (ArgumentError, ValueError):
        raise rejection(f"SQLAlchemy cannot use this `{url.drivername}` URL; mend `database`") from None


def _parsed(address: str) -> URL:
    """A stray `@` would put a part of the password in the host's name, and so in messages."""
    try:
        url = make_url(address.strip())
        if "@" not in (url.host or ""):
            return url
    except (ArgumentError, ValueError):
        pass
    raise rejection("`database` is no valid URL; write `SCHEME://USER:PASSWORD@HOST/NAME`, with the password escaped")
