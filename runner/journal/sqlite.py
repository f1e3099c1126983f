"""The journal as one SQLite file that the processes of one machine share."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from runner.errors import JournalError
from runner.journal.events import Event
from runner.journal.store import FORMAT, Store, portable_path
from runner.json_data import to_json

_PATIENCE = 60
"""Seconds to wait for another process's write."""

_TABLES = (
    "create table events (number integer primary key, run text not null, event text not null,"
    " once text, data text not null)",
    "create index events_of_run on events (run, number)",
    "create unique index events_once on events (once) where once is not null",
    "create table files (digest text not null, run text not null, content blob not null, primary key (digest, run))",
    "create index files_of_run on files (run)",
    # An index over the events, written in the same transaction as they are. `changed` is the last run event's number.
    "create table runs (number integer primary key, id text not null unique, workflow text not null, thread text,"
    " status text not null, started text not null, changed integer not null)",
    "create index runs_by_status on runs (status)",
    "create index runs_of_workflow on runs (workflow)",
    "create index runs_of_thread on runs (thread, workflow, changed) where thread is not null",
    "create table budgets (name text primary key, version integer not null, state text not null)",
    f"pragma user_version = {FORMAT}",
)


class SQLiteStore(Store):
    def __init__(self, home: Path, *, create: bool = True) -> None:
        """Without `create`, a journal that does not exist reads as an empty one."""
        self.home = home
        self.file = home / "journal.db"
        self.name = str(self.file)
        with self._guarded():
            if create and not self.file.exists():
                self._make_home()
            target = self.file if self.file.exists() else ":memory:"
            self._db = sqlite3.connect(target, timeout=_PATIENCE, isolation_level=None)
            self._set_up()

    def _make_home(self) -> None:
        with suppress(FileExistsError):
            self.home.mkdir(0o700, parents=True)
            (self.home / ".gitignore").write_text("*\n")
        (self.home / "owners").mkdir(0o700, exist_ok=True)
        os.close(os.open(self.file, os.O_CREAT | os.O_WRONLY, 0o600))

    def _set_up(self) -> None:
        self._refuse_newer(found := self._format())
        if found == 0:
            self._use_wal()
            with self._transaction():
                for statement in _TABLES if self._format() == 0 else ():
                    self._db.execute(statement)
        self._db.execute("pragma synchronous = normal")

    def _format(self) -> int:
        return int(self._db.execute("pragma user_version").fetchone()[0])

    def _use_wal(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while True:  # SQLite does not wait for this lock by itself
            try:
                self._db.execute("pragma journal_mode = wal")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            if any(sign in cause for sign in ("malformed", "not a database", "not decode")):
                mend = "it is damaged; restore it from a backup, or move it away to start an empty one"
            elif "locked" in cause:
                mend = "another program holds it; close that program and resume"
            else:
                mend = (
                    "free some space or mend the folder's permissions and resume, or set RUNNER_HOME to another folder"
                )
            raise JournalError(f"cannot use the journal {self.file} ({cause}): {mend}") from None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("begin immediate")
        with self._db:
            yield

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._guarded():
            for row in self._db.execute(query, values):  # noqa: UP028 (a reader may leave after the store has closed)
                yield row

    def place_of(self, path: Path) -> str:
        return portable_path(path, self.home)

    def append(self, events: Sequence[Event], *, sync: bool = False) -> None:
        insert = f"insert into events (run, event, data) values {', '.join(['(?, ?, ?)'] * len(events))}"
        values = [value for event in events for value in (event["run"], event["event"], to_json(event))]
        with self._guarded(), self._synced() if sync else nullcontext():
            if events[-1]["event"].startswith("run."):
                with self._transaction():
                    self._index(events[-1], self._db.execute(insert, values).lastrowid)
            else:
                self._db.execute(insert, values)

    def append_once(self, event: Event, key: str) -> bool:
        insert = "insert into events (run, event, once, data) values (?, ?, ?, ?) on conflict do nothing"
        with self._guarded(), self._synced():
            return self._db.execute(insert, (event["run"], event["event"], key, to_json(event))).rowcount == 1

    @contextmanager
    def _synced(self) -> Iterator[None]:
        self._db.execute("pragma synchronous = full")
        yield
        self._db.execute("pragma synchronous = normal")

    def _index(self, event: Event, number: int | None) -> None:
        values = (event.get("status", "running"), number, event["run"])
        if event["event"] == "run.started":
            insert = "insert into runs (status, changed, id, workflow, thread, started) values (?, ?, ?, ?, ?, ?)"
            self._db.execute(insert, (*values, event["workflow"], event["thread"], event["time"]))
        else:
            self._db.execute("update runs set status = ?, changed = ? where id = ?", values)

    def put_file(self, run: str, digest: str, content: bytes) -> None:
        with self._guarded():
            self._db.execute("insert into files values (?, ?, ?) on conflict do nothing", (digest, run, content))

    def _content(self, digest: str) -> bytes | None:
        rows = list(self._rows("select content from files where digest = ? limit 1", digest))
        return bytes(rows[0][0]) if rows else None

    def delete(self, runs: Sequence[str]) -> None:
        with self._guarded():
            with self._transaction():
                for table, column in (("events", "run"), ("files", "run"), ("runs", "id")):
                    self._db.executemany(f"delete from {table} where {column} = ?", [(run,) for run in runs])
            self._db.execute("vacuum")  # so that deleted text leaves the file
            self._db.execute("pragma wal_checkpoint(truncate)")

    @contextmanager
    def owning(self, run: str, patience: float = 0.5) -> Iterator[bool]:
        """The lock is an open transaction on an empty database.

        It dies with its process on every system, and no child inherits it.
        """
        with self._guarded():
            (self.home / "owners").mkdir(0o700, exist_ok=True)
            lock = sqlite3.connect(self.home / "owners" / run, timeout=patience, isolation_level=None)
        with closing(lock):
            with self._guarded():
                try:
                    lock.execute("pragma journal_mode = off")
                    owned = bool(lock.execute("begin exclusive"))
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error):
                        raise
                    owned = False
            yield owned

    def has_owner(self, run: str) -> bool:
        if not (self.home / "owners" / run).exists():
            return False
        with self.owning(run, patience=0) as owned:
            return not owned

    def retire(self, run: str) -> None:
        """Any earlier, this would allow two owners."""
        with suppress(OSError):
            (self.home / "owners" / run).unlink()
