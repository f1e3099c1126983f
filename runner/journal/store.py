"""What the journal asks of a database, with the queries that read the same on SQLite and on PostgreSQL."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.errors import CorruptJournalError, InvalidError, JournalError
from runner.journal.events import Event
from runner.json_data import replace_surrogates

FORMAT = 1
_ALL = 2**62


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


def portable_path(path: Path, home: Path) -> str:
    """From the folder that holds the journal's, where the file lies in it, so that a project can be moved."""
    root = Path(os.path.normpath(home.parent))
    return replace_surrogates((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())


class Store(ABC):
    """Its methods block, and raise `JournalError`."""

    home: Path
    name: str
    """Where it is, for messages."""

    @abstractmethod
    def append(self, events: Sequence[Event], *, sync: bool = False) -> None:
        """For the run's owner: all of them or none. With `sync` they survive a power cut too.

        Only the last may be a `run.*` event.
        """

    @abstractmethod
    def append_once(self, event: Event, key: str) -> bool:
        """For anybody, and synced. False where an event with the same key is already there."""

    @abstractmethod
    def put_file(self, run: str, digest: str, content: bytes) -> None: ...

    @abstractmethod
    def delete(self, runs: Sequence[str]) -> None: ...

    @abstractmethod
    def owning(self, run: str, patience: float = 0.5) -> AbstractContextManager[bool]:
        """Whether this became the run's one owner."""

    @abstractmethod
    def has_owner(self, run: str) -> bool: ...

    @abstractmethod
    def retire(self, run: str) -> None:
        """Removes what is left of the lock of a run that is done, deleted or never recorded."""

    @abstractmethod
    def place_of(self, path: Path) -> str:
        """A file's path as it is recorded. Joined to the parent of `home`, it leads back to the file."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        """`query` has a `?` for each value."""

    @abstractmethod
    def _content(self, digest: str) -> bytes | None: ...

    def _refuse_newer(self, found: int) -> None:
        if found > FORMAT:
            raise JournalError(
                f"the journal {self.name} has format {found}, and this runner reads up to {FORMAT}; "
                "upgrade the runner, or choose another journal with RUNNER_HOME or RUNNER_JOURNAL"
            )

    def _event(self, data: str) -> Event:
        try:
            event: Event = json.loads(data)
        except ValueError as error:
            raise CorruptJournalError(
                f"the journal {self.name} is damaged ({error}); restore it from a backup"
            ) from None
        return event

    def events(self, run: str, kinds: Sequence[str] = (), skip: int = 0) -> Iterator[Event]:
        query = f"select data from events where run = ? and {_among('event', kinds)} order by number limit ? offset ?"
        return (self._event(data) for (data,) in self._rows(query, run, *kinds, _ALL, skip))

    def _runs(self, where: str, *values: object) -> list[RunRow]:
        columns = "id, workflow, thread, status, started, data"
        rows = self._rows(f"select {columns} from runs join events on events.number = changed where {where}", *values)
        return [RunRow(*row[:-1], last=self._event(row[-1])) for row in rows]  # type: ignore[misc]

    def newest(
        self, limit: int = -1, statuses: Sequence[str] = (), *, workflow: str | None = None, before: str | None = None
    ) -> list[RunRow]:
        """`before` is the id of a run that started later."""
        filters = {"workflow = ?": workflow, "runs.number < (select number from runs where id = ?)": before}
        given = {condition: value for condition, value in filters.items() if value}
        where = " and ".join([_among("status", statuses), *given])
        values = [*statuses, *given.values(), _ALL if limit < 0 else min(limit, _ALL)]
        return self._runs(f"{where} order by runs.number desc limit ?", *values)

    def workflows(self) -> list[str]:
        return sorted(name for (name,) in self._rows("select distinct workflow from runs"))

    def find(self, run: str) -> RunRow:
        """By an id, a unique start of one, or `last`."""
        start = run.encode(errors="replace").decode().lower()
        found = self.newest(1) if run == "last" else self._runs("id >= ? and id < ? limit 2", start, start + "~")
        if not found or not run:
            what = "no run yet" if run == "last" else f"no run `{run}`"
            raise InvalidError(
                f"there is {what} in {self.name}; `runner runs` lists them, "
                "and RUNNER_HOME or RUNNER_JOURNAL chooses the journal"
            )
        if len(found) > 1:
            raise InvalidError(f"several runs start with `{run}`, such as {found[0].id} and {found[1].id}; type more")
        return found[0]

    def status_of(self, run: str) -> str | None:
        rows = list(self._rows("select status from runs where id = ?", run))
        return str(rows[0][0]) if rows else None

    def thread_heads(self, thread: str | None = None) -> list[RunRow]:
        """The last finished run of each thread and workflow."""
        only, values = ("thread is not null", ()) if thread is None else ("thread = ?", (thread,))
        done = "status || '' = 'done'"  # which keeps the planner off the index of statuses
        latest = f"select max(changed) from runs where {only} and {done} group by thread, workflow"
        return self._runs(f"{only} and changed in ({latest}) order by changed desc", *values, *values)

    def file_content(self, digest: str) -> bytes:
        if (content := self._content(digest)) is None:
            raise CorruptJournalError(f"the journal {self.name} lacks a file that it names; restore it from a backup")
        return content

    def owned_among(self, runs: Iterable[str]) -> set[str]:
        return set(filter(self.has_owner, runs))

    def has_lost(self, run: str) -> bool:
        """Whether this owner can no longer record anything of it."""
        return False

    def add_budget(self, name: str, state: str) -> None:
        list(self._rows("insert into budgets values (?, 0, ?) on conflict do nothing", name, state))

    def budget(self, name: str) -> tuple[int, str]:
        """Its version and its state."""
        for version, state in list(self._rows("select version, state from budgets where name = ?", name)):
            return version, state
        raise CorruptJournalError(f"the journal {self.name} lacks the budget of a batch; repeat the batch's command")

    def has_budget(self, name: str) -> bool:
        return bool(list(self._rows("select 1 from budgets where name = ?", name)))

    def delete_budget(self, name: str) -> None:
        list(self._rows("delete from budgets where name = ?", name))

    def swap_budget(self, name: str, version: int, state: str) -> bool:
        update = "update budgets set version = version + 1, state = ? where name = ? and version = ? returning 1"
        return bool(list(self._rows(update, state, name, version)))


def _among(column: str, values: Sequence[str]) -> str:
    return f"{column} in ({', '.join('?' * len(values))})" if values else "true"
