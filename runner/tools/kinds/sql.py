"""`sql` tools: one statement, in a transaction of its own."""

import asyncio
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from runner.blocking import run_in_thread
from runner.json_data import Json
from runner.language.risk import has_side_effects
from runner.language.tools import SqlTool
from runner.tools.kinds.sql_databases import Database, database_at
from runner.tools.kinds.sql_rows import rows_of
from runner.tools.kinds.sql_statement import bound, parameters_of
from runner.tools.output_limits import start_of
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.templating import pieces_of, preparing, rejection

_INTERRUPT_SECONDS = 1.0


async def open_tools(name: str, spec: SqlTool, host: ToolContext, scope: Scope) -> list[Action]:
    names = parameters_of(spec.sql)

    @lru_cache(maxsize=8)
    def database_for(address: str) -> Database:
        """Waits for half the time-out, so that a call that never began says so, and is not left in doubt."""
        return database_at(address, host.folder, not has_side_effects(spec.risk), spec.timeout / 2)

    async def call(scope: Scope) -> Json:
        with preparing():
            address, args = _address(spec, scope), _arguments(spec, names, scope)
        attempt = _Attempt(spec.sql, args)
        try:
            return await run_in_thread(lambda: attempt.run(database_for(address)))
        except asyncio.CancelledError:
            attempt.cancelled.set()
            await run_in_thread(attempt.interrupt)
            raise

    return [Action(name, call)]


def _address(spec: SqlTool, scope: Scope) -> str:
    pieces = pieces_of(spec.database, scope)
    if any(piece.origin == "args" and not re.fullmatch(r"[\w-]+", piece.text) for piece in pieces):
        raise rejection("an argument in `database` has to be one word of letters, digits, `_` and `-`; give another")
    return "".join(piece.text for piece in pieces)


def _arguments(spec: SqlTool, names: list[str], scope: Scope) -> dict[str, Json]:
    """An optional argument that was left out is null."""
    args = scope["args"]
    for name in names:
        if name not in args and not (spec.params and name in spec.params.fields):
            raise rejection(f"the statement reads `:{name}`, which is no argument; add it to `params`")
    return {name: args.get(name) for name in names}


class _Attempt:
    """The blocking part of a call. Once cancelled, it starts no commit."""

    def __init__(self, sql: str, args: Mapping[str, Json]) -> None:
        self.cancelled = threading.Event()
        self._sql = sql
        self._args = args
        self._running: tuple[Database, Any] | None = None
        self._lock = threading.Lock()
        """Keeps the connection from being closed while it is interrupted."""

    def run(self, database: Database) -> list[Json]:
        try:
            connection = database.connect()
        except (SQLAlchemyError, ValueError) as error:
            message = f"the database cannot be opened ({_said(error)}); check `database`, and that it is up"
            raise ToolError(message, started=False, transient=isinstance(error, DBAPIError)) from None
        try:
            self._running = database, connection.connection.driver_connection
            return self._transact(database, connection)
        except DBAPIError as error:
            raise _failure(database, error) from None
        except (SQLAlchemyError, OverflowError, ValueError, RecursionError) as error:
            raise rejection(f"the statement failed ({_said(error)}); mend `sql` or the arguments") from None
        finally:
            with suppress(SQLAlchemyError):
                connection.rollback()
            with self._lock, suppress(SQLAlchemyError):
                self._running = None
                connection.close()

    def _transact(self, database: Database, connection: Connection) -> list[Json]:
        database.prepare(connection, self._sql, self.cancelled.is_set)
        sql, args = bound(self._sql, self._args, arrays=database.arrays)
        if self.cancelled.is_set():
            return []
        with connection.execute(text(sql), args) as result:
            rows = rows_of(list(result.keys()), result) if result.returns_rows else []
        if not database.read_only and not self.cancelled.is_set():
            connection.commit()
        return rows

    def interrupt(self) -> None:
        """Insists, since an interruption that comes just before the statement is lost."""
        deadline = time.monotonic() + _INTERRUPT_SECONDS
        while self._running and time.monotonic() < deadline:
            with self._lock, suppress(Exception):  # whatever the driver says, nothing will be committed
                if self._running:
                    database, driver = self._running
                    database.interrupt(driver)
            time.sleep(0.02)


def _failure(database: Database, error: DBAPIError) -> ToolError:
    said = _said(error)
    if not database.rolled_back(error):
        mend = "try again" if database.read_only else "check whether the statement took effect"
        return ToolError(f"the database was lost during the call ({said}); {mend}", in_doubt=not database.read_only)
    if database.is_busy(error):
        return ToolError(f"the database is busy ({said}); try again later", started=False)
    if database.read_only and re.search("read-?only|not authorized|authorization denied", said):
        return rejection(f"this tool may only read ({said}); give it `risk: write` if it is meant to change things")
    return rejection(f"the database refused the statement ({said}); mend `sql` or the arguments")


def _said(error: Exception) -> str:
    """The driver's first line. SQLAlchemy's own text adds the statement and its arguments."""
    return start_of(str(getattr(error, "orig", None) or error).strip().partition("\n")[0])
