"""What differs between databases: how to stay read-only, how to interrupt a statement, and what errors mean."""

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

from runner.tools.templating import rejection_error

_SQLITE_MAX_LOCK_TIMEOUT = 3600
_SQLITE_STEPS_PER_CANCEL_CHECK = 100_000

_POSTGRES_DRIVERS = ("postgres", "postgresql", "postgresql+psycopg")
_POSTGRES_MIN_CONNECT_TIMEOUT = 2
_POSTGRES_OUTCOME_UNKNOWN_STATES = (
    "08",  # connection exception
    "57P",  # the server shut down or ended the session
    "40003",  # statement completion unknown
)
_POSTGRES_BUSY_STATES = (
    "40",  # transaction rollback, such as a deadlock
    "53",  # insufficient resources
    "55P03",  # lock not available
)
_POSTGRES_QUERY = re.compile(
    r"(?:\s|\(|--[^\n]*\n|/\*.*?\*/)*+(select|with|values|table)\b",
    re.IGNORECASE | re.DOTALL,
)
"""A statement whose rows can be streamed through a cursor, after any comments and opening parentheses."""


class Database:
    """Any database that SQLAlchemy supports.

    Each call opens a new connection, so it never gets a stale one, or state that another call left behind.
    """

    has_arrays = False

    def __init__(self, url: URL, read_only: bool, **engine_options: Any) -> None:
        self.read_only = read_only
        self._engine = create_engine(url, poolclass=NullPool, **engine_options)

    def connect(self) -> Connection:
        return self._engine.connect()

    def prepare(self, connection: Connection, sql: str, is_cancelled: Callable[[], bool]) -> None:
        """Set up a new connection to run `sql`."""

    def interrupt(self, driver_connection: Any) -> None:
        """Stop the running statement. Called from another thread."""

    def was_rolled_back(self, error: DBAPIError) -> bool:
        """Return whether the database itself rejected the statement, so that it certainly had no effect."""
        return not error.connection_invalidated

    def is_busy(self, error: DBAPIError) -> bool:
        return False


class SqliteDatabase(Database):
    def __init__(self, path: Path, read_only: bool, lock_timeout: float) -> None:
        self._path = path
        mode = "ro" if read_only else "rw"
        uri = f"{path.absolute().as_uri()}?mode={mode}"
        timeout = min(lock_timeout, _SQLITE_MAX_LOCK_TIMEOUT)
        connect = partial(sqlite3.connect, uri, uri=True, timeout=timeout, isolation_level=None)
        super().__init__(make_url("sqlite://"), read_only, creator=connect)

    def connect(self) -> Connection:
        if not os.path.isfile(self._path):  # noqa: PTH113 (`Path.is_file` raises if the name is too long)
            raise rejection_error(f"there is no SQLite file `{self._path}`; create it, or fix `database`")
        return super().connect()

    def prepare(self, connection: Connection, sql: str, is_cancelled: Callable[[], bool]) -> None:
        driver_connection = connection.connection.driver_connection
        assert driver_connection is not None
        driver_connection.text_factory = lambda text: text.decode(errors="replace")
        # Unlike `interrupt`, this also notices a cancellation that came before the statement started.
        driver_connection.set_progress_handler(is_cancelled, _SQLITE_STEPS_PER_CANCEL_CHECK)
        if self.read_only:
            connection.exec_driver_sql("pragma query_only = on")
            driver_connection.set_authorizer(_deny_attach)
        else:
            # Take the lock first. Otherwise the commit could wait for it, and succeed after the call has timed out.
            connection.exec_driver_sql("begin exclusive")

    def interrupt(self, driver_connection: Any) -> None:
        driver_connection.interrupt()

    def was_rolled_back(self, error: DBAPIError) -> bool:
        return _sqlite_primary_code(error) != sqlite3.SQLITE_IOERR

    def is_busy(self, error: DBAPIError) -> bool:
        return _sqlite_primary_code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def _deny_attach(action: int, *_: str | None) -> int:
    """Deny access to other files. This also stops `VACUUM INTO`, which attaches its target."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _sqlite_primary_code(error: DBAPIError) -> int:
    extended_code = int(getattr(error.orig, "sqlite_errorcode", 0))
    return extended_code & 0xFF


class PostgresDatabase(Database):
    has_arrays = True

    def __init__(self, url: URL, read_only: bool, connect_timeout: float) -> None:
        timeout = max(int(connect_timeout), _POSTGRES_MIN_CONNECT_TIMEOUT)
        defaults = {"connect_timeout": str(timeout), "client_encoding": "utf8"}
        super().__init__(
            url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query)),
            read_only,
            # Prepare every statement, because a prepared one cannot contain several, such as `commit; delete ...`.
            connect_args={"prepare_threshold": 0},
            json_deserializer=partial(json.loads, parse_float=Decimal),
            use_native_hstore=False,
        )

    def prepare(self, connection: Connection, sql: str, is_cancelled: Callable[[], bool]) -> None:
        from psycopg.types.string import TextLoader

        driver_connection = connection.connection.driver_connection
        assert driver_connection is not None
        driver_connection.adapters.register_loader("interval", TextLoader)  # A `timedelta` cannot hold months.
        if self.read_only:
            is_query = _POSTGRES_QUERY.match(sql) is not None
            connection.execution_options(postgresql_readonly=True, stream_results=is_query)

    def interrupt(self, driver_connection: Any) -> None:
        driver_connection.cancel_safe(timeout=1)

    def was_rolled_back(self, error: DBAPIError) -> bool:
        return not error.connection_invalidated and not _sqlstate(error).startswith(_POSTGRES_OUTCOME_UNKNOWN_STATES)

    def is_busy(self, error: DBAPIError) -> bool:
        return _sqlstate(error).startswith(_POSTGRES_BUSY_STATES)


def _sqlstate(error: DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def create_database(address: str, folder: Path, read_only: bool, connect_timeout: float) -> Database:
    """Return the database at a path or URL, without connecting. SQLite waits `connect_timeout` for its lock."""
    if "://" not in address:
        if re.search(r"\bpassword\s*=", address):
            raise rejection_error(
                "`database` is neither a path nor a URL; write `postgresql://USER:PASSWORD@HOST/NAME`"
            )
        return SqliteDatabase(folder / address, read_only, connect_timeout)

    url = _parse_url(address)
    if url.get_backend_name() == "sqlite":
        return SqliteDatabase(folder / (url.database or ""), read_only, connect_timeout)
    is_postgres = url.drivername in _POSTGRES_DRIVERS
    if read_only and not is_postgres:
        raise rejection_error(
            f"a `{url.drivername}` connection cannot be made read-only; "
            "use SQLite or `postgresql://`, or give the tool `risk: write`"
        )
    try:
        if is_postgres:
            return PostgresDatabase(url, read_only, connect_timeout)
        return Database(url, read_only)
    except ImportError as error:
        source = "`pip install 'llm-workflow-runner[postgres]'`" if is_postgres else f"the module `{error.name}`"
        raise rejection_error(f"the driver for `{url.drivername}` is missing; get it with {source}") from error
    except (ArgumentError, ValueError):
        # The cause may quote the URL with its password.
        raise rejection_error(f"SQLAlchemy cannot use this `{url.drivername}` URL; fix `database`") from None


def _parse_url(address: str) -> URL:
    try:
        url = make_url(address.strip())
        # An unescaped `@` would put part of the password in the host name, and so in error messages.
        if "@" not in (url.host or ""):
            return url
    except (ArgumentError, ValueError):
        pass  # Not chained, because it may quote the password.
    raise rejection_error(
        "`database` is not a valid URL; write `SCHEME://USER:PASSWORD@HOST/NAME`, with the password escaped"
    )
