"""`sql` tools: one statement, run in its own transaction, with its rows converted to JSON."""

import asyncio
import datetime
import math
import re
import threading
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from runner.blocking import run_in_thread
from runner.json_data import Json, replace_surrogates, to_json
from runner.language.risk import has_side_effects
from runner.language.tools import SqlTool
from runner.tools.kinds.sql_databases import Database, create_database
from runner.tools.kinds.sql_statement import bind_parameters, find_parameters
from runner.tools.output_limits import MAX_BYTES, SIZE_LIMIT_TEXT, quote_start
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.templating import join_fragments, reject_template_errors, rejection_error, render_fragments

_INTERRUPT_TIMEOUT = 1.0
_INTERRUPT_INTERVAL = 0.02
_MAX_CACHED_DATABASES = 8
_MAX_DECIMAL_EXPONENT = 300
"""Roughly the range of a float."""
_READ_ONLY_VIOLATION = re.compile("read-?only|not authorized|authorization denied")


async def open_tools(name: str, spec: SqlTool, context: ToolContext, scope: Scope) -> list[Action]:
    parameter_names = find_parameters(spec.sql)
    read_only = not has_side_effects(spec.risk)
    # Connecting gets half of the timeout, so that a call that never began says so, and is not left in doubt.
    connect_timeout = spec.timeout / 2

    @lru_cache(maxsize=_MAX_CACHED_DATABASES)
    def get_database(address: str) -> Database:
        return create_database(address, context.folder, read_only, connect_timeout)

    async def call(scope: Scope) -> Json:
        with reject_template_errors():
            address = _render_address(spec, scope)
            args = _select_arguments(spec, parameter_names, scope)
        transaction = _SqlTransaction(spec.sql, args)
        try:
            return await run_in_thread(lambda: transaction.run(get_database(address)))
        except asyncio.CancelledError:
            transaction.cancelled.set()
            await run_in_thread(transaction.interrupt)
            raise

    return [Action(name, call)]


def _render_address(spec: SqlTool, scope: Scope) -> str:
    fragments = render_fragments(spec.database, scope)
    for fragment in fragments:
        if fragment.origin == "args" and not re.fullmatch(r"[\w-]+", fragment.text):
            raise rejection_error(
                "an argument in `database` must be one word of letters, digits, `_` and `-`; give another"
            )
    return join_fragments(fragments)


def _select_arguments(spec: SqlTool, names: list[str], scope: Scope) -> dict[str, Json]:
    """Return the value of each parameter of the statement. An optional argument that was omitted is null."""
    args = scope["args"]
    for name in names:
        if name not in args and not (spec.params and name in spec.params.fields):
            raise rejection_error(f"the statement reads `:{name}`, which is not an argument; add it to `params`")
    return {name: args.get(name) for name in names}


class _SqlTransaction:
    """The blocking part of a call. Once `cancelled` is set, it does not start a commit."""

    def __init__(self, sql: str, args: Mapping[str, Json]) -> None:
        self.cancelled = threading.Event()
        self._sql = sql
        self._args = args
        self._interrupt_driver: Callable[[], None] | None = None
        """Set while the connection is open."""
        self._lock = threading.Lock()
        """Keeps the connection from being closed while it is being interrupted."""

    def run(self, database: Database) -> list[Json]:
        """Connect and execute. SQLAlchemy's errors are not chained: they can quote the URL and the arguments."""
        try:
            connection = database.connect()
        except (SQLAlchemyError, ValueError) as error:
            message = f"the database cannot be opened ({_driver_message(error)}); check `database`, and that it is up"
            raise ToolError(message, started=False, transient=isinstance(error, DBAPIError)) from None
        try:
            self._interrupt_driver = partial(database.interrupt, connection.connection.driver_connection)
            return self._execute(database, connection)
        except DBAPIError as error:
            raise _to_tool_error(database, error) from error.orig
        except (SQLAlchemyError, OverflowError, ValueError, RecursionError) as error:
            raise rejection_error(
                f"the statement failed ({_driver_message(error)}); fix `sql` or the arguments"
            ) from None
        finally:
            with suppress(SQLAlchemyError):
                connection.rollback()
            with self._lock, suppress(SQLAlchemyError):
                self._interrupt_driver = None
                connection.close()

    def _execute(self, database: Database, connection: Connection) -> list[Json]:
        database.prepare(connection, self._sql, self.cancelled.is_set)
        sql, values = bind_parameters(self._sql, self._args, has_arrays=database.has_arrays)
        if self.cancelled.is_set():
            return []
        with connection.execute(text(sql), values) as result:
            rows = _rows_to_json(list(result.keys()), result) if result.returns_rows else []
        if not database.read_only and not self.cancelled.is_set():
            connection.commit()
        return rows

    def interrupt(self) -> None:
        """Interrupt the statement repeatedly, because an interrupt that arrives just before it starts is lost."""
        deadline = time.monotonic() + _INTERRUPT_TIMEOUT
        while self._interrupt_driver is not None and time.monotonic() < deadline:
            with self._lock, suppress(Exception):  # Whatever the driver raises, nothing will be committed.
                if self._interrupt_driver is not None:
                    self._interrupt_driver()
            time.sleep(_INTERRUPT_INTERVAL)


def _to_tool_error(database: Database, error: DBAPIError) -> ToolError:
    reason = _driver_message(error)
    if not database.was_rolled_back(error):
        hint = "try again" if database.read_only else "check whether the statement took effect"
        return ToolError(f"the database was lost during the call ({reason}); {hint}", in_doubt=not database.read_only)
    if database.is_busy(error):
        return ToolError(f"the database is busy ({reason}); try again later", started=False)
    if database.read_only and _READ_ONLY_VIOLATION.search(reason):
        return rejection_error(
            f"this tool may only read ({reason}); give it `risk: write` if it is meant to change things"
        )
    return rejection_error(f"the database refused the statement ({reason}); fix `sql` or the arguments")


def _driver_message(error: Exception) -> str:
    """Return the first line of the driver's own message. SQLAlchemy's adds the statement and its arguments."""
    driver_error = getattr(error, "orig", None) or error
    first_line = str(driver_error).strip().partition("\n")[0]
    return quote_start(first_line)


def _rows_to_json(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Json]:
    names = _deduplicate_columns(columns)
    records: list[Json] = []
    size = 0
    for row in rows:
        record = {name: _value_to_json(value) for name, value in zip(names, row, strict=True)}
        size += len(to_json(record).encode())
        if size > MAX_BYTES:
            raise rejection_error(
                f"the rows exceed {SIZE_LIMIT_TEXT}, so the statement was undone; ask for fewer, as with `limit`"
            )
        records.append(record)
    return records


def _deduplicate_columns(columns: Sequence[str]) -> list[str]:
    """Rename a second `id` to `id_2`, or to the next number that no other column uses."""
    names: list[str] = []
    for column in columns:
        name = str(column)
        number = 1
        while name in names or (number > 1 and name in columns):
            number += 1
            name = f"{column}_{number}"
        names.append(name)
    return names


def _value_to_json(value: Any) -> Json:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(Decimal(value))  # "NaN", "Infinity" or "-Infinity"
    if isinstance(value, Decimal):
        return _decimal_to_json(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [_value_to_json(item) for item in value]
    if isinstance(value, dict):
        return {replace_surrogates(str(key)): _value_to_json(item) for key, item in value.items()}
    return replace_surrogates(str(value))


def _decimal_to_json(value: Decimal) -> Json:
    """Return a number if that keeps every digit, and text otherwise."""
    if not value.is_finite() or abs(value.adjusted()) > _MAX_DECIMAL_EXPONENT:
        return str(value)
    if value == value.to_integral_value():
        return int(value)
    as_float = float(value)
    if Decimal(repr(as_float)) == value:
        return as_float
    return format(value, "f")
