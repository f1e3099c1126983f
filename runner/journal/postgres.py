"""The journal in PostgreSQL, for many machines. Every event is on the server's disk before the run goes on."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from runner.errors import JournalError
from runner.journal.events import Event
from runner.journal.postgres_connection import PostgresConnection
from runner.journal.postgres_leases import LEASE_SECONDS, Lease, Leases
from runner.journal.store import FORMAT, Store
from runner.json_data import to_json

_NUMBER = "number bigint generated always as identity primary key"
_TABLES = f"""
select pg_advisory_xact_lock(hashtext('runner'));
do $$ begin
    if to_regnamespace('runner') is null then create schema runner; end if;
    if exists (select from pg_tables where schemaname = 'runner' and tablename = 'format') then return; end if;
    create table format as select {FORMAT} as version;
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
_FENCED = """
with lease as (
    update leases set written = written + 1 where run = %(run)s and fence = %(fence)s and written = %(written)s
    returning run
), inserted as (
    insert into events (run, event, data)
    select run, event, data from lease, unnest(%(kinds)s::text[], %(data)s::text[])
    with ordinality as new (event, data, position) order by position returning number
), stored as (select max(number) as number from inserted having count(*) > 0)
{}
"""
_INDEXING = {
    "run.started": "insert into runs (id, workflow, thread, status, started, changed)"
    " select %(run)s, %(workflow)s, %(thread)s, %(status)s, %(time)s, number from stored returning 1",
    **dict.fromkeys(
        ("run.resumed", "run.finished"),
        "update runs set status = %(status)s, changed = stored.number from stored where id = %(run)s returning 1",
    ),
}
_STORED_BEFORE = "select 1 from leases where run = %(run)s and fence = %(fence)s and written = %(written)s + 1"
_ONCE = """
insert into events (run, event, once, data)
select %(run)s, %(event)s, %(once)s, %(data)s from (select count(*) from (
    select from leases where run = %(run)s for update  -- so that a run's events appear in the order of their numbers
) locked) one
on conflict do nothing
"""


class PostgresStore(Store):
    def __init__(self, url: str, home: Path) -> None:
        self.link = link = PostgresConnection(url)
        self.home, self.name, self.leases = home, link.name, Leases(link)
        try:
            self._set_up()
        except JournalError:
            self.close()
            raise

    def _set_up(self) -> None:
        ((known, encoding),) = self.link.rows("select to_regclass('format'), current_setting('server_encoding')")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise JournalError(f"the database {self.name} is in {encoding}; use one made with `createdb -E UTF8`")
        if not known:
            self.link.rows(_TABLES)
        self._refuse_newer(self.link.rows("select version from format")[0][0])

    def close(self) -> None:
        self.leases.close()
        self.link.close()

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        is_possible = not any("\0" in value for value in values if isinstance(value, str))
        return iter(self.link.rows(query.replace("?", "%s"), values) if is_possible else ())

    def place_of(self, path: Path) -> str:
        """In full, since the same short name means another file in another folder or on another machine."""
        return path.as_posix()

    def append_once(self, event: Event, key: str) -> bool:
        self.link.rows(_ONCE, event | {"data": (data := to_json(event)), "once": key})
        return self.link.rows("select data from events where once = %s", [key]) == [(data,)]

    def append(self, events: Sequence[Event], *, sync: bool = False) -> None:
        event = events[-1]
        values = {"status": "running", **event, "kinds": [e["event"] for e in events], "data": [*map(to_json, events)]}
        lease = self.leases.held.get(event["run"])
        try:
            if lease is None or lease.is_lost or not self._append_under(lease, values, confirm=sync):
                raise JournalError(
                    f"this process has lost run {event['run']}, since it stood still or was cut off from {self.name}; "
                    f"`runner show {event['run']}` says how the run stands"
                )
        except JournalError:
            if lease:
                lease.is_lost = True  # the journal may now differ from what this process knows
            raise

    def _append_under(self, lease: Lease, values: Event, *, confirm: bool) -> bool:
        values |= {"fence": lease.fence, "written": lease.written}
        asked = time.monotonic()
        stored = self.link.rows(_FENCED.format(_INDEXING.get(values["event"], "select 1 from stored")), values)
        if not (stored or self.link.rows(_STORED_BEFORE, values)):
            return False
        lease.written += 1
        while confirm and time.monotonic() - asked > LEASE_SECONDS / 3:  # too old an answer to start a write on
            asked = time.monotonic()
            if not self.leases.renew([lease]):
                return False
        return True

    def put_file(self, run: str, digest: str, content: bytes) -> None:
        """Once for all runs, since those of a batch have the same files."""
        if not self.link.rows("select 1 from contents where digest = %s", [digest]):
            self.link.rows("insert into contents values (%s, %s) on conflict do nothing", [digest, content])
        self.link.rows("insert into files values (%s, %s) on conflict do nothing", [digest, run])

    def _content(self, digest: str) -> bytes | None:
        rows = self.link.rows("select content from contents where digest = %s", [digest])
        return bytes(rows[0][0]) if rows else None

    def delete(self, runs: Sequence[str]) -> None:
        self.link.rows(
            """
            with events as (delete from events where run = any(%(runs)s)),
                runs as (delete from runs where id = any(%(runs)s)),
                leases as (delete from leases where run = any(%(runs)s)),
                gone as (delete from files where run = any(%(runs)s) returning digest)
            delete from contents where digest in (select digest from gone)
                and digest not in (select digest from files where run <> all(%(runs)s))
            """,
            {"runs": list(runs)},
        )

    def owning(self, run: str, patience: float = 0.5) -> AbstractContextManager[bool]:
        return self.leases.owning(run, patience)

    def has_owner(self, run: str) -> bool:
        return bool(self.leases.owned_among([run]))

    def owned_among(self, runs: Iterable[str]) -> set[str]:
        return self.leases.owned_among(runs)

    def has_lost(self, run: str) -> bool:
        return self.leases.held[run].is_lost

    def retire(self, run: str) -> None:
        """A lease goes with its owner."""
