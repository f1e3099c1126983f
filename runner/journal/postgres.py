"""The journal in PostgreSQL, for many machines. Every event is on the server's disk before the run continues."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from runner import log
from runner.blocking import SerialExecutor
from runner.errors import JournalError
from runner.journal.events import EventJson, RunFinished, RunResumed, RunStarted
from runner.journal.postgres_connection import PostgresConnection
from runner.journal.postgres_leases import LEASE_SECONDS, Lease, Leases
from runner.journal.store import FIRST_FORMAT, LOCK_TIMEOUT, Store
from runner.json_data import to_json

T = TypeVar("T")

_NUMBER = "number bigint generated always as identity primary key"
_SCHEMA = f"""
select pg_advisory_xact_lock(hashtext('runner'));
do $$ begin
    if to_regnamespace('runner') is null then create schema runner; end if;
    if exists (select from pg_tables where schemaname = 'runner' and tablename = 'format') then return; end if;
    create table format as select {FIRST_FORMAT} as version;
    create table events ({_NUMBER}, run text collate "C" not null, event text not null, once text, data text not null);
    create index events_of_run on events (run, number);
    create unique index events_once on events (once) where once is not null;
    create table runs ({_NUMBER}, id text collate "C" not null unique, workflow text not null, thread text,
        status text not null, started text not null, changed bigint not null);
    create index runs_by_status on runs (status, number);
    create index runs_of_workflow on runs (workflow, number);
    create index runs_of_thread on runs (thread, workflow, changed) where thread is not null;
    create table contents (digest text primary key, content bytea not null);
    create table files (digest text references contents, run text collate "C", primary key (digest, run));
    create index files_of_run on files (run);
    create sequence fences;
    create table leases (run text collate "C" primary key, fence bigint not null unique, until timestamptz not null,
        pid integer not null, written bigint not null);
    create table budgets (name text primary key, version bigint not null, state text not null);
    create table lessons ({_NUMBER}, collection text not null, topic text not null, lesson text not null,
        kept timestamptz not null default now());
    create index lessons_of_collection on lessons using hash (collection);
end $$
"""
_APPEND = """
with lease as (
    update leases set written = written + 1 where run = %(run)s and fence = %(fence)s and written = %(written)s
    returning run
), inserted as (
    insert into events (run, event, data)
    select run, event, data from lease, unnest(%(kinds)s::text[], %(data)s::text[])
    with ordinality as new (event, data, position) order by position returning number
), stored as (select max(number) as number from inserted having count(*) > 0)
{update_runs}
"""
_INSERT_RUN = (
    "insert into runs (id, workflow, thread, status, started, changed)"
    " select %(run)s, %(workflow)s, %(thread)s, %(status)s, %(time)s, number from stored returning 1"
)
_UPDATE_RUN = "update runs set status = %(status)s, changed = stored.number from stored where id = %(run)s returning 1"
_RUN_UPDATES = {RunStarted.name: _INSERT_RUN, RunResumed.name: _UPDATE_RUN, RunFinished.name: _UPDATE_RUN}
_NO_RUN_UPDATE = "select 1 from stored"
_WAS_APPENDED = "select 1 from leases where run = %(run)s and fence = %(fence)s and written = %(written)s + 1"
_APPEND_ONCE = """
insert into events (run, event, once, data)
select %(run)s, %(event)s, %(once)s, %(data)s from (select count(*) from (
    select from leases where run = %(run)s for update  -- so that a run's events appear in the order of their numbers
) locked) one
on conflict do nothing
"""
_DELETE_RUNS = """
with events as (delete from events where run = any(%(runs)s)),
    runs as (delete from runs where id = any(%(runs)s)),
    leases as (delete from leases where run = any(%(runs)s)),
    gone as (delete from files where run = any(%(runs)s) returning digest)
delete from contents where digest in (select digest from gone)
    and digest not in (select digest from files where run <> all(%(runs)s))
"""


class PostgresStore(Store):
    def __init__(self, url: str, home: Path) -> None:
        super().__init__()
        self.connection = PostgresConnection(url)
        self.home = home
        self.name = self.connection.name
        self._leases = Leases(self.connection)
        self._executor: SerialExecutor | None = None
        try:
            self._set_up()
        except JournalError:
            self.close()
            raise

    def close(self) -> None:
        if self._executor:
            self._executor.shutdown()
            self._executor = None
        self._leases.close()
        self.connection.close()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Queue the work for the store's thread. A statement can wait a minute for a server that is restarting."""
        if self._executor is None:
            self._executor = SerialExecutor("journal")
        return self._executor.submit(work)

    def recorded_path(self, path: Path) -> str:
        """Return the full path. A relative one would mean another file in another folder or on another machine."""
        return path.as_posix()

    def append(self, events: Sequence[EventJson], *, sync: bool = False) -> None:
        run = events[-1]["run"]
        lease = self._leases.held.get(run)
        try:
            if lease is None or lease.is_lost or not self._append_with_lease(lease, events, confirm_lease=sync):
                raise JournalError(
                    f"this process has lost run {run}, because it was frozen or disconnected from {self.name}; "
                    f"`runner show {run}` shows the run's status"
                )
        except JournalError:
            if lease and not lease.is_lost:
                lease.is_lost = True  # The journal may now differ from this process's state.
                log.debug("lease lost", run=run, fence=lease.fence)
            raise

    def append_once(self, event: EventJson, key: str) -> bool:
        data = to_json(event)
        self.connection.execute(_APPEND_ONCE, {"run": event["run"], "event": event["event"], "once": key, "data": data})
        return self.connection.execute("select data from events where once = %s", [key]) == [(data,)]

    def put_file(self, run: str, digest: str, content: bytes) -> None:
        """Store the content once for all runs, because the runs of a batch have the same files."""
        if not self.connection.execute("select 1 from contents where digest = %s", [digest]):
            self.connection.execute("insert into contents values (%s, %s) on conflict do nothing", [digest, content])
        self.connection.execute("insert into files values (%s, %s) on conflict do nothing", [digest, run])

    def delete(self, runs: Sequence[str]) -> None:
        self.connection.execute(_DELETE_RUNS, {"runs": list(runs)})

    def lock(self, run: str, timeout: float = LOCK_TIMEOUT) -> AbstractContextManager[bool]:
        return self._leases.lock(run, timeout)

    def is_locked(self, run: str) -> bool:
        return bool(self._leases.locked_among([run]))

    def locked_among(self, runs: Iterable[str]) -> set[str]:
        return self._leases.locked_among(runs)

    def has_lost_lock(self, run: str) -> bool:
        return self._leases.held[run].is_lost

    def remove_lock(self, run: str) -> None:
        """Do nothing. A lease is deleted when it is released."""

    def _iter_rows(self, query: str, *values: object) -> Iterator[Any]:
        if any("\0" in value for value in values if isinstance(value, str)):
            return iter(())  # PostgreSQL rejects NUL in text, so no row can match.
        return iter(self.connection.execute(query.replace("?", "%s"), values))

    def _write_format(self, number: int) -> None:
        self.connection.execute("update format set version = greatest(version, %s)", [number])

    def _read_file(self, digest: str) -> bytes | None:
        rows = self.connection.execute("select content from contents where digest = %s", [digest])
        return bytes(rows[0][0]) if rows else None

    def _set_up(self) -> None:
        rows = self.connection.execute("select to_regclass('format'), current_setting('server_encoding')")
        format_table, encoding = rows[0]
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise JournalError(f"the database {self.name} is in {encoding}; use one made with `createdb -E UTF8`")
        if not format_table:
            self.connection.execute(_SCHEMA)
        self._check_format(self.connection.execute("select version from format")[0][0])

    def _append_with_lease(self, lease: Lease, events: Sequence[EventJson], *, confirm_lease: bool) -> bool:
        """Return False if the lease is no longer ours."""
        last = events[-1]
        query = _APPEND.format(update_runs=_RUN_UPDATES.get(last["event"], _NO_RUN_UPDATE))
        values = {
            "status": "running",
            **last,
            "kinds": [event["event"] for event in events],
            "data": [self._serialize(event) for event in events],
            "fence": lease.fence,
            "written": lease.written,
        }
        sent_at = time.monotonic()
        # A statement that was sent twice returns no row the second time.
        if not self.connection.execute(query, values) and not self.connection.execute(_WAS_APPENDED, values):
            return False
        lease.written += 1
        # A write is about to start. After a slow reply, the lease may have expired in the meantime.
        while confirm_lease and time.monotonic() - sent_at > LEASE_SECONDS / 3:
            sent_at = time.monotonic()
            if not self._leases.renew([lease]):
                return False
        return True
