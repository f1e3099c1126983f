"""The journal's store: one SQLite file that many processes share."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.data import to_json
from runner.errors import InvalidError, JournalError
from runner.journal.events import Event

FORMAT = 1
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
    f"pragma user_version = {FORMAT}",
)


@dataclass(frozen=True)
class RunRow:
    id: str
    workflow: str
    thread: str | None
    status: str
    """`running` also where its process has died."""
    started: str
    last: Event
    """The latest of its `run.*` events."""


def default_home() -> Path:
    return Path(os.environ.get("RUNNER_HOME") or ".runner").expanduser().absolute()


def portable(path: Path, home: Path) -> str:
    """From the folder that holds the journal's, where the file lies in it, so that a project can be moved."""
    root = Path(os.path.normpath(home.parent))
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


class Store:
    def __init__(self, home: Path, *, create: bool = True) -> None:
        """Without `create`, a journal that does not exist reads as an empty one."""
        self.home = home
        self.file = home / "journal.db"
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
        if (found := self._format()) > FORMAT:
            raise JournalError(
                f"the journal {self.file} has format {found}, and this runner reads up to {FORMAT}; "
                "upgrade the runner, or set RUNNER_HOME to another folder"
            )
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
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            if isinstance(error, json.JSONDecodeError) or "malformed" in cause or "not a database" in cause:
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

    def _rows(self, query: str, *values: object) -> list[Any]:
        with self._guarded():
            return self._db.execute(query, values).fetchall()

    def append(self, event: Event, *, sync: bool = False, once: str | None = None) -> bool:
        """With `sync` it survives a power cut too. False where an event with the same `once` is already there."""
        insert = "insert into events (run, event, once, data) values (?, ?, ?, ?) on conflict do nothing"
        values = (event["run"], event["event"], once, to_json(event))
        with self._guarded():
            if sync:
                self._db.execute("pragma synchronous = full")
            if event["event"].startswith("run."):
                with self._transaction():
                    self._index(event, (cursor := self._db.execute(insert, values)).lastrowid)
            else:
                cursor = self._db.execute(insert, values)
            if sync:
                self._db.execute("pragma synchronous = normal")
        return cursor.rowcount == 1

    def _index(self, event: Event, number: int | None) -> None:
        if event["event"] == "run.started":
            self._db.execute(
                "insert into runs (id, workflow, thread, status, started, changed) values (?, ?, ?, 'running', ?, ?)",
                (event["run"], event["workflow"], event["thread"], event["time"], number),
            )
        else:
            values = (event.get("status", "running"), number, event["run"])
            self._db.execute("update runs set status = ?, changed = ? where id = ?", values)

    def events(self, run: str, kinds: Sequence[str] = (), skip: int = 0) -> Iterator[Event]:
        only = f"and event in ({', '.join('?' * len(kinds))})" if kinds else ""
        with self._guarded():
            for (data,) in self._db.execute(
                f"select data from events where run = ? {only} order by number limit -1 offset ?", (run, *kinds, skip)
            ):
                yield json.loads(data)

    def _runs(self, where: str, *values: object) -> list[RunRow]:
        columns = "id, workflow, thread, status, started, data"
        rows = self._rows(f"select {columns} from runs join events on events.number = changed where {where}", *values)
        with self._guarded():
            return [RunRow(*row[:-1], last=json.loads(row[-1])) for row in rows]  # type: ignore[misc]

    def newest(
        self, limit: int = -1, statuses: Sequence[str] = (), *, workflow: str | None = None, before: str | None = None
    ) -> list[RunRow]:
        """`before` is the id of a run that started later."""
        only = [f"status in ({', '.join('?' * len(statuses))})" if statuses else "true"]
        only += ["workflow = ?"] * bool(workflow) + ["runs.number < (select number from runs where id = ?)"] * bool(
            before
        )
        values = [*statuses, *filter(None, (workflow, before))]
        return self._runs(f"{' and '.join(only)} order by runs.number desc limit ?", *values, limit)

    def workflows(self) -> list[str]:
        return [name for (name,) in self._rows("select distinct workflow from runs order by workflow")]

    def find(self, run: str) -> RunRow:
        """By an id, a unique start of one, or `last`."""
        start = run.encode(errors="replace").decode().lower()
        found = self.newest(1) if run == "last" else self._runs("id >= ? and id < ? limit 2", start, start + "~")
        if not found or not run:
            what = "no run yet" if run == "last" else f"no run `{run}`"
            raise InvalidError(
                f"there is {what} in {self.home}; `runner runs` lists them, and RUNNER_HOME sets the folder"
            )
        if len(found) > 1:
            raise InvalidError(f"several runs start with `{run}`, such as {found[0].id} and {found[1].id}; type more")
        return found[0]

    def status_of(self, run: str) -> str | None:
        return next((str(status) for (status,) in self._rows("select status from runs where id = ?", run)), None)

    def thread_heads(self, thread: str | None = None) -> list[RunRow]:
        """The last finished run of each thread and workflow."""
        only, values = ("thread is not null", ()) if thread is None else ("thread = ?", (thread,))
        latest = f"select max(changed) from runs where {only} and +status = 'done' group by thread, workflow"
        return self._runs(f"{only} and changed in ({latest}) order by changed desc", *values, *values)

    def put_file(self, run: str, digest: str, content: bytes) -> None:
        self._rows("insert into files values (?, ?, ?) on conflict do nothing", digest, run, content)

    def file_content(self, digest: str) -> bytes:
        rows = self._rows("select content from files where digest = ? limit 1", digest)
        if not rows:
            raise JournalError(f"the journal {self.file} lacks an attachment that it names; restore it from a backup")
        return bytes(rows[0][0])

    def delete(self, runs: Sequence[str]) -> None:
        with self._guarded():
            with self._transaction():
                for table, column in (("events", "run"), ("files", "run"), ("runs", "id")):
                    self._db.executemany(f"delete from {table} where {column} = ?", [(run,) for run in runs])
            self._db.execute("vacuum")  # so that deleted text leaves the file
            self._db.execute("pragma wal_checkpoint(truncate)")

    @contextmanager
    def owning(self, run: str, patience: float = 0.5) -> Iterator[bool]:
        """Whether this became the run's one owner.

        The lock is an open transaction on an empty database: it dies with its process on every system, and no child
        inherits it.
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
        """Removes the lock of a run that is done or deleted. Any earlier, that would allow two owners."""
        with suppress(OSError):
            (self.home / "owners" / run).unlink()
