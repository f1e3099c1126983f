"""The journal in one SQLite file, which the processes of one machine share."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from runner.errors import JournalError
from runner.journal.events import EventJson, RunStarted
from runner.journal.store import FIRST_FORMAT, LOCK_TIMEOUT, Store, portable_path
from runner.json_data import to_json

T = TypeVar("T")

_BUSY_TIMEOUT = 60
"""Seconds to wait for another process's write."""

_SCHEMA = (
    "create table events (number integer primary key, run text not null, event text not null,"
    " once text, data text not null)",
    "create index events_of_run on events (run, number)",
    "create unique index events_once on events (once) where once is not null",
    "create table files (digest text not null, run text not null, content blob not null, primary key (digest, run))",
    "create index files_of_run on files (run)",
    # An index of the events, written in the same transaction. `changed` is the number of the last `run.*` event.
    "create table runs (number integer primary key, id text not null unique, workflow text not null, thread text,"
    " status text not null, started text not null, changed integer not null)",
    "create index runs_by_status on runs (status)",
    "create index runs_of_workflow on runs (workflow)",
    "create index runs_of_thread on runs (thread, workflow, changed) where thread is not null",
    "create table budgets (name text primary key, version integer not null, state text not null)",
    f"pragma user_version = {FIRST_FORMAT}",
)


class SQLiteStore(Store):
    def __init__(self, home: Path, *, create: bool = True) -> None:
        """Without `create`, a journal that does not exist reads as an empty one."""
        super().__init__()
        self.home = home
        self.file = home / "journal.db"
        self.name = str(self.file)
        self._locks_folder = home / "owners"
        with self._translate_errors():
            if create and not self.file.exists():
                self._create_home()
            target = self.file if self.file.exists() else ":memory:"
            self._db = sqlite3.connect(target, timeout=_BUSY_TIMEOUT, isolation_level=None)
            self._set_up()

    def close(self) -> None:
        self._db.close()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Do the work at once. A local commit takes less time than a switch to another thread."""
        future: Future[T] = Future()
        future.set_result(work())
        return future

    def recorded_path(self, path: Path) -> str:
        return portable_path(path, self.home)

    def append(self, events: Sequence[EventJson], *, sync: bool = False) -> None:
        placeholders = ", ".join("(?, ?, ?)" for _ in events)
        insert = f"insert into events (run, event, data) values {placeholders}"
        values = [value for event in events for value in (event["run"], event["event"], self._serialize(event))]
        durability = self._synced() if sync else nullcontext()
        with self._translate_errors(), durability:
            if events[-1]["event"].startswith("run."):
                with self._transaction():
                    cursor = self._db.execute(insert, values)
                    self._update_runs(events[-1], cursor.lastrowid)
            else:
                self._db.execute(insert, values)

    def append_once(self, event: EventJson, key: str) -> bool:
        insert = "insert into events (run, event, once, data) values (?, ?, ?, ?) on conflict do nothing"
        with self._translate_errors(), self._synced():
            cursor = self._db.execute(insert, (event["run"], event["event"], key, to_json(event)))
        return cursor.rowcount == 1

    def put_file(self, run: str, digest: str, content: bytes) -> None:
        with self._translate_errors():
            self._db.execute("insert into files values (?, ?, ?) on conflict do nothing", (digest, run, content))

    def delete(self, runs: Sequence[str]) -> None:
        ids = [(run,) for run in runs]
        with self._translate_errors():
            with self._transaction():
                self._db.executemany("delete from events where run = ?", ids)
                self._db.executemany("delete from files where run = ?", ids)
                self._db.executemany("delete from runs where id = ?", ids)
            self._db.execute("vacuum")  # Otherwise the deleted text stays in the file.
            self._db.execute("pragma wal_checkpoint(truncate)")

    @contextmanager
    def lock(self, run: str, timeout: float = LOCK_TIMEOUT) -> Iterator[bool]:
        """Hold an exclusive transaction on an empty database.

        Such a lock ends with its process on every system, and child processes do not inherit it.
        """
        file = self._locks_folder / run
        while True:
            with self._translate_errors():
                self._locks_folder.mkdir(0o700, exist_ok=True)
                identity = _identify_file(file)
                connection = sqlite3.connect(file, timeout=timeout, isolation_level=None)
            with closing(connection):
                with self._translate_errors():
                    acquired = _begin_exclusive(connection)
                    # The last owner may have deleted the file after it was opened here. Its lock then excludes nobody.
                    is_current = identity is not None and identity == _identify_file(file)
                if is_current or not acquired:
                    yield acquired
                    return

    def is_locked(self, run: str) -> bool:
        if not (self._locks_folder / run).exists():
            return False
        with self.lock(run, timeout=0) as acquired:
            return not acquired

    def remove_lock(self, run: str) -> None:
        """Delete the lock file. While another process holds the lock, that would allow two owners."""
        with suppress(OSError):
            (self._locks_folder / run).unlink()

    def remove_unused_batch_locks(self) -> None:
        for file in list(self._locks_folder.glob("batch-*")):
            with self.lock(file.name, timeout=0) as acquired:
                if acquired:
                    self.remove_lock(file.name)

    def _iter_rows(self, query: str, *values: object) -> Iterator[Any]:
        with self._translate_errors():
            # `yield from` would close the cursor, which fails if a reader stops after the store has closed.
            for row in self._db.execute(query, values):  # noqa: UP028
                yield row

    def _write_format(self, number: int) -> None:
        with self._translate_errors():
            self._db.execute(f"pragma user_version = {number}")

    def _read_file(self, digest: str) -> bytes | None:
        rows = self._fetch_all("select content from files where digest = ? limit 1", digest)
        return bytes(rows[0][0]) if rows else None

    def _update_runs(self, event: EventJson, number: int | None) -> None:
        values = (event.get("status", "running"), number, event["run"])
        if event["event"] == RunStarted.name:
            insert = "insert into runs (status, changed, id, workflow, thread, started) values (?, ?, ?, ?, ?, ?)"
            self._db.execute(insert, (*values, event["workflow"], event["thread"], event["time"]))
        else:
            self._db.execute("update runs set status = ?, changed = ? where id = ?", values)

    def _create_home(self) -> None:
        with suppress(FileExistsError):
            self.home.mkdir(0o700, parents=True)
            (self.home / ".gitignore").write_text("*\n")
        self._locks_folder.mkdir(0o700, exist_ok=True)
        os.close(os.open(self.file, os.O_CREAT | os.O_WRONLY, 0o600))

    def _set_up(self) -> None:
        found = self._read_format()
        self._check_format(found)
        if found == 0:
            self._enable_wal()
            self._create_tables()
        self._db.execute("pragma synchronous = normal")

    def _read_format(self) -> int:
        return int(self._db.execute("pragma user_version").fetchone()[0])

    def _enable_wal(self) -> None:
        deadline = time.monotonic() + _BUSY_TIMEOUT
        while True:  # SQLite's own busy timeout does not apply to this lock.
            try:
                self._db.execute("pragma journal_mode = wal")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _create_tables(self) -> None:
        with self._transaction():
            if self._read_format() == 0:  # Another process may have been first.
                for statement in _SCHEMA:
                    self._db.execute(statement)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("begin immediate")
        with self._db:
            yield

    @contextmanager
    def _synced(self) -> Iterator[None]:
        self._db.execute("pragma synchronous = full")
        yield
        self._db.execute("pragma synchronous = normal")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise JournalError(f"cannot use the journal {self.file} ({cause}): {_hint_for(cause)}") from error


def _identify_file(file: Path) -> tuple[int, int] | None:
    """Return what tells a file from a later one of the same name, which may get the same inode number."""
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_ctime_ns


def _begin_exclusive(connection: sqlite3.Connection) -> bool:
    try:
        connection.execute("pragma journal_mode = off")
        connection.execute("begin exclusive")
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            return False
        raise
    return True


def _hint_for(cause: str) -> str:
    if any(words in cause for words in ("malformed", "not a database", "not decode")):
        return "it is damaged; restore it from a backup, or move it away to start an empty one"
    if "locked" in cause:
        return "another program has locked it; close that program and resume"
    return "free some space or fix the folder's permissions and resume, or set RUNNER_HOME to another folder"
