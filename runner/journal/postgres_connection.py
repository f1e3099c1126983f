"""One connection to the journal's PostgreSQL server, made again when it is lost.

Each statement is a transaction of its own, so a process that freezes holds no lock that others wait for.
"""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from runner.errors import JournalError

RECONNECT_TIMEOUT = 60.0
"""Seconds to wait for a server that has gone away, as in a restart."""

_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_SESSION = (
    "set search_path = runner; set client_min_messages = error; set default_transaction_isolation = 'read committed';"
    " select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off'"
)

Values = Sequence[object] | Mapping[str, object] | None


class PostgresConnection:
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
            if "@" in str(given.get("host")) or not str(given.get("port", 0)).replace(",", "").isdecimal():
                raise ValueError
        except (psycopg.Error, ValueError):  # whose message may quote a password
            raise JournalError(
                "RUNNER_JOURNAL is no valid URL; write `postgresql://USER:PASSWORD@HOST:PORT/DATABASE`, "
                "with signs in the password escaped, as `%40` for `@`"
            ) from None
        self._settings: dict[str, Any] = {**_DEFAULTS, "application_name": "runner", **given, "client_encoding": "utf8"}
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self._turn, self._closed = threading.Lock(), False
        self._away_since: float | None = None
        try:
            self._db = self._connect()
        except psycopg.Error as error:
            raise self._fault(error) from None

    def _connect(self) -> psycopg.Connection[Any]:
        db = psycopg.connect(**self._settings, autocommit=True)
        db.execute(_SESSION)
        return db

    def rows(self, query: str, values: Values = None) -> list[Any]:
        """A statement whose answer is lost is sent again, so each has to be safe to repeat."""
        while True:
            with self._turn:
                try:
                    if self._db.closed and not self._closed:
                        self._db = self._connect()
                    cursor = self._db.execute(query, values)
                    self._away_since = None
                    return cursor.fetchall() if cursor.description else []
                except psycopg.Error as error:
                    is_passing = self._db.closed or isinstance(error, psycopg.errors.DeadlockDetected)
                    self._away_since = (self._away_since or time.monotonic()) if is_passing else None
                    if not self._away_since or self._closed or time.monotonic() > self._away_since + RECONNECT_TIMEOUT:
                        raise self._fault(error) from None
            time.sleep(0.2)

    def close(self) -> None:
        with self._turn:
            self._closed = True
            self._db.close()

    def _fault(self, error: psycopg.Error) -> JournalError:
        cause = str(error).strip().split("\n")[0].rpartition("failed: ")[2].replace("FATAL:  ", "")
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            mend = "let its user create the schema `runner`, and use all that is in it"
        elif isinstance(error, psycopg.DataError):
            mend = "take that character out of the name"
        else:
            mend = "check RUNNER_JOURNAL, and that the server runs and has space"
        return JournalError(f"cannot use the journal {self.name} ({cause}): {mend}")
