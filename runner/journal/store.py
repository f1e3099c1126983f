"""The interface of a journal's database, and the queries that are the same in SQLite and PostgreSQL."""

import asyncio
import json
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from runner.errors import CorruptJournalError, InvalidError, JournalError
from runner.journal.events import Event, EventJson, RunStarted, parse_event
from runner.journal.packing import MIN_PACKED_LENGTH, Packer
from runner.json_data import replace_surrogates, to_json

P = ParamSpec("P")
T = TypeVar("T")

FIRST_FORMAT = 1
FORMAT = 2
"""Format 2 adds packed events. A journal stays at format 1, which the first release can open, until it has one."""
LOCK_TIMEOUT = 0.5
_PACKED = "packed"
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class RunRow:
    id: str
    workflow: str
    thread: str | None
    status: str
    """Stays `running` if the run's process has died."""
    started: str
    last_json: EventJson

    @property
    def last_event(self) -> Event:
        """The latest of the run's `run.*` events."""
        return parse_event(self.last_json)


def default_home() -> Path:
    return Path(os.environ.get("RUNNER_HOME") or ".runner").expanduser().absolute()


def portable_path(path: Path, home: Path) -> str:
    """Return a path relative to the parent of `home` if it is inside that folder, so that a project can be moved."""
    project = Path(os.path.normpath(home.parent))
    if path.is_relative_to(project):
        path = path.relative_to(project)
    return replace_surrogates(path.as_posix())


class Store(ABC):
    """Stores events as JSON.

    Its methods raise `JournalError`, and they block. Code on the event loop uses them through `call` or `submit`.
    """

    home: Path
    name: str
    """The database's location, for messages."""

    def __init__(self) -> None:
        self._packer = Packer(self._put_packed_text, self.file_content)
        self._format = FIRST_FORMAT

    @abstractmethod
    def submit(self, work: Callable[[], T]) -> Future[T]:
        """Start work that uses this store, after all work that was submitted earlier. It cannot be cancelled.

        A store may do the work before it returns. It then raises the work's error directly.
        """

    @abstractmethod
    def append(self, events: Sequence[EventJson], *, sync: bool = False) -> None:
        """Store all of the events or none. With `sync`, they also survive a power cut.

        The caller must hold the run's lock. Only the last event may be a `run.*` event.
        """

    @abstractmethod
    def append_once(self, event: EventJson, key: str) -> bool:
        """Store and sync an event, without the run's lock. Return False if one with the same key exists."""

    @abstractmethod
    def put_file(self, run: str, digest: str, content: bytes) -> None: ...

    @abstractmethod
    def delete(self, runs: Sequence[str]) -> None: ...

    @abstractmethod
    def lock(self, run: str, timeout: float = LOCK_TIMEOUT) -> AbstractContextManager[bool]:
        """Try to become the run's only owner. The context's value says whether that succeeded."""

    @abstractmethod
    def is_locked(self, run: str) -> bool: ...

    @abstractmethod
    def remove_lock(self, run: str) -> None:
        """Remove what is left of the lock of a run that is done, deleted, or was never recorded."""

    @abstractmethod
    def recorded_path(self, path: Path) -> str:
        """Return a file's path for an event. Joined to the parent of `home`, it leads back to the file."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _iter_rows(self, query: str, *values: object) -> Iterator[Any]:
        """Run a query that has a `?` for each value."""

    @abstractmethod
    def _write_format(self, number: int) -> None:
        """Change the journal's format number, in one statement."""

    @abstractmethod
    def _read_file(self, digest: str) -> bytes | None: ...

    # Use from the event loop

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Submit a function that uses this store, and return its result."""
        return await self.wait_for(self.submit(partial(function, *args, **kwargs)))

    @staticmethod
    async def wait_for(future: Future[T]) -> T:
        """Return the result of submitted work. Finished work does not yield to the event loop."""
        if future.done():
            return future.result()
        return await asyncio.wrap_future(future)

    @asynccontextmanager
    async def alock(self, run: str, timeout: float = LOCK_TIMEOUT) -> AsyncIterator[bool]:
        """Use `lock` from the event loop. It is released after all submitted work, even if the caller is cancelled."""
        stack = ExitStack()
        try:
            yield await self.call(lambda: stack.enter_context(self.lock(run, timeout)))
        finally:
            await self.call(stack.close)

    # Locks

    def locked_among(self, runs: Iterable[str]) -> set[str]:
        return {run for run in runs if self.is_locked(run)}

    def remove_unused_batch_locks(self) -> None:  # noqa: B027 (only locks that are files leave anything)
        """Remove what killed batches have left of their locks."""

    def has_lost_lock(self, run: str) -> bool:
        """Return whether the run's owner can no longer store its events."""
        return False

    # Events, runs and files

    def events(self, run: str, names: Sequence[str] = (), skip: int = 0) -> Iterator[EventJson]:
        """Yield a run's events in order: all of them, or those with the given names."""
        query = f"select data from events where run = ? and {_is_in('event', names)} order by number limit ? offset ?"
        rows = self._iter_rows(query, run, *names, _NO_LIMIT, skip)
        return (self._parse_json(data) for (data,) in rows)

    def newest(
        self, limit: int = -1, statuses: Sequence[str] = (), *, workflow: str | None = None, before: str | None = None
    ) -> list[RunRow]:
        """List runs, newest first. With `before`, list only those that started before the run with that id."""
        conditions = [_is_in("status", statuses)]
        values: list[object] = [*statuses]
        if workflow:
            conditions.append("workflow = ?")
            values.append(workflow)
        if before:
            conditions.append("runs.number < (select number from runs where id = ?)")
            values.append(before)
        values.append(_NO_LIMIT if limit < 0 else min(limit, _NO_LIMIT))
        return self._select_runs(f"{' and '.join(conditions)} order by runs.number desc limit ?", *values)

    def workflows(self) -> list[str]:
        return sorted(name for (name,) in self._fetch_all("select distinct workflow from runs"))

    def find(self, run: str) -> RunRow:
        """Find a run by its id, a unique prefix of its id, or `last`."""
        if run == "last":
            found = self.newest(1)
        else:
            prefix = run.encode(errors="replace").decode().lower()
            found = self._select_runs("id >= ? and id < ? limit 2", prefix, prefix + "~")
        if not found or not run:
            missing = "no run yet" if run == "last" else f"no run `{run}`"
            raise InvalidError(
                f"there is {missing} in {self.name}; `runner runs` lists the runs, "
                "and RUNNER_HOME or RUNNER_JOURNAL selects the journal"
            )
        if len(found) > 1:
            raise InvalidError(
                f"several runs start with `{run}`, such as {found[0].id} and {found[1].id}; type more of the id"
            )
        return found[0]

    def status_of(self, run: str) -> str | None:
        rows = self._fetch_all("select status from runs where id = ?", run)
        return str(rows[0][0]) if rows else None

    def thread_heads(self, thread: str | None = None) -> list[RunRow]:
        """Return the last run to finish for each thread and workflow."""
        in_thread = "thread is not null" if thread is None else "thread = ?"
        values = [] if thread is None else [thread]
        is_done = "status || '' = 'done'"  # The concatenation stops the planner from using the index on `status`.
        latest = f"select max(changed) from runs where {in_thread} and {is_done} group by thread, workflow"
        return self._select_runs(f"{in_thread} and changed in ({latest}) order by changed desc", *values, *values)

    def finished_in_thread(self, thread: str, workflow: str) -> list[str]:
        """Return the ids of the runs that are done, in the order in which they finished."""
        query = "select id, status from runs where thread = ? and workflow = ? order by changed"
        return [run for run, status in self._fetch_all(query, thread, workflow) if status == "done"]

    def file_content(self, digest: str) -> bytes:
        content = self._read_file(digest)
        if content is None:
            raise CorruptJournalError(f"a file is missing from the journal {self.name}; restore it from a backup")
        return content

    # The budgets of batches

    def add_budget(self, name: str, state: str) -> None:
        self._fetch_all("insert into budgets values (?, 0, ?) on conflict do nothing", name, state)

    def read_budget(self, name: str) -> tuple[int, str]:
        """Return a budget's version and state."""
        rows = self._fetch_all("select version, state from budgets where name = ?", name)
        if not rows:
            raise CorruptJournalError(
                f"a batch's budget is missing from the journal {self.name}; run the batch's command again"
            )
        version, state = rows[0]
        return version, state

    def has_budget(self, name: str) -> bool:
        return bool(self._fetch_all("select 1 from budgets where name = ?", name))

    def delete_budget(self, name: str) -> None:
        self._fetch_all("delete from budgets where name = ?", name)

    def swap_budget(self, name: str, version: int, state: str) -> bool:
        """Replace a budget's state if it still has this version, and return whether it did."""
        update = "update budgets set version = version + 1, state = ? where name = ? and version = ? returning 1"
        return bool(self._fetch_all(update, state, name, version))

    # Helpers

    def _check_format(self, found: int) -> None:
        if found > FORMAT:
            raise JournalError(
                f"the journal {self.name} has format {found}, and this runner reads up to {FORMAT}; "
                "upgrade the runner, or choose another journal with RUNNER_HOME or RUNNER_JOURNAL"
            )
        self._format = found

    def _serialize(self, event: EventJson) -> str:
        """Return what to store in an event's row. For a large event, this first stores its new text as files."""
        run = event["run"]
        if event["event"] == RunStarted.name:
            self._packer.forget(run)  # A pruned run may have had the same id.
        text = to_json(event)
        if len(text) < MIN_PACKED_LENGTH:
            return text
        parts = self._packer.pack(run, text)
        return to_json({"time": event["time"], "run": run, "event": event["event"], _PACKED: parts})

    def _put_packed_text(self, run: str, digest: str, content: bytes) -> None:
        if self._format < FORMAT:
            self._write_format(FORMAT)
            self._format = FORMAT
        self.put_file(run, digest, content)

    def _fetch_all(self, query: str, *values: object) -> list[Any]:
        return list(self._iter_rows(query, *values))

    def _select_runs(self, condition: str, *values: object) -> list[RunRow]:
        query = (
            "select id, workflow, thread, status, started, data from runs"
            f" join events on events.number = changed where {condition}"
        )
        return [
            RunRow(run, workflow, thread, status, started, self._parse_json(data))
            for run, workflow, thread, status, started, data in self._iter_rows(query, *values)
        ]

    def _parse_json(self, data: str) -> EventJson:
        try:
            event: EventJson = json.loads(data)
            if _PACKED in event:
                event = json.loads(self._packer.unpack(event["run"], event[_PACKED]))
        except (ValueError, TypeError, KeyError) as error:
            message = f"the journal {self.name} is damaged ({error}); restore it from a backup"
            raise CorruptJournalError(message) from error
        return event


def _is_in(column: str, values: Sequence[str]) -> str:
    """Return an SQL condition with a placeholder for each value. With no values, it matches every row."""
    if not values:
        return "true"
    placeholders = ", ".join("?" for _ in values)
    return f"{column} in ({placeholders})"
