"""One connection to the journal's PostgreSQL server, which reconnects when it is lost.

Each statement is its own transaction, so a frozen process holds no lock that others wait for.
"""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from runner import log
from runner.errors import JournalError

RECONNECT_TIMEOUT = 60.0
"""Seconds to wait for a server that is unavailable, as during a restart."""

_RETRY_DELAY = 0.2
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
    "application_name": "runner",
}
_SET_UP_SESSION = (
    "set search_path = runner; set client_min_messages = error; set default_transaction_isolation = 'read committed';"
    " select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'"
)
_INVALID_URL = (
    "RUNNER_JOURNAL is not a valid URL; write `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`, "
    "and percent-encode special characters in the password, such as `%40` for `@`"
)

Values = Sequence[object] | Mapping[str, object] | None


class PostgresConnection:
    """Thread-safe. Its errors are not chained, because psycopg's messages can quote a password."""

    def __init__(self, url: str) -> None:
        settings = _parse_url(url)
        port = f":{settings['port']}" if "port" in settings else ""
        self.name = f"postgresql://{settings.get('host', '')}{port}/{settings.get('dbname', '')}"
        self._settings: dict[str, Any] = {**_DEFAULTS, **settings, "client_encoding": "utf8"}
        self._lock = threading.Lock()
        self._closed = False
        self._failing_since: float | None = None
        try:
            self._db = self._connect()
        except psycopg.Error as error:
            raise self._journal_error(error) from None

    def execute(self, query: str, values: Values = None) -> list[Any]:
        """Run a statement and return its rows. It is sent again if the reply is lost, so it must be idempotent."""
        while True:
            with self._lock:
                try:
                    return self._execute_once(query, values)
                except psycopg.Error as error:
                    if not self._should_retry(error):
                        raise self._journal_error(error) from None
            time.sleep(_RETRY_DELAY)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._db.close()

    def _connect(self) -> psycopg.Connection[Any]:
        db = psycopg.connect(**self._settings, autocommit=True)
        db.execute(_SET_UP_SESSION)
        return db

    def _execute_once(self, query: str, values: Values) -> list[Any]:
        if self._db.closed and not self._closed:
            self._db = self._connect()
            log.info("journal reconnected", journal=self.name)
        cursor = self._db.execute(query, values)
        self._failing_since = None
        return cursor.fetchall() if cursor.description else []

    def _should_retry(self, error: psycopg.Error) -> bool:
        is_transient = self._db.closed or isinstance(error, psycopg.errors.DeadlockDetected)
        if self._closed or not is_transient:
            self._failing_since = None
            return False
        if self._failing_since is None:
            self._failing_since = time.monotonic()
            log.info("journal unavailable, retrying", journal=self.name, error=_summarize(error))
        return time.monotonic() <= self._failing_since + RECONNECT_TIMEOUT

    def _journal_error(self, error: psycopg.Error) -> JournalError:
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            hint = "allow its user to create the schema `runner` and to use everything in it"
        elif isinstance(error, psycopg.DataError):
            hint = "remove that character from the name"
        else:
            hint = "check RUNNER_JOURNAL, and that the server is running and has free space"
        return JournalError(f"cannot use the journal {self.name} ({_summarize(error)}): {hint}")


def _parse_url(url: str) -> Mapping[str, Any]:
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        raise JournalError(_INVALID_URL) from None  # The cause may quote the password.
    # An unescaped `@` or `/` in the password ends up in the host or the port.
    ports = str(settings.get("port", 0)).replace(",", "")
    if "@" in str(settings.get("host")) or not ports.isdecimal():
        raise JournalError(_INVALID_URL)
    return settings


def _summarize(error: psycopg.Error) -> str:
    first_line = str(error).strip().split("\n")[0]
    return first_line.rpartition("failed: ")[2].replace("FATAL:  ", "")
