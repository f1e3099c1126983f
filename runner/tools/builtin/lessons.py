"""Store the lessons that runs keep for later runs: in a file beside an SQLite journal, or in a PostgreSQL journal."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

from runner.blocking import run_in_thread
from runner.errors import InvalidError, JournalError
from runner.journal.store_factory import open_postgres_store, uses_postgres
from runner.json_data import replace_surrogates
from runner.language.builtins import Lessons
from runner.secrets import SECRETS
from runner.tools.builtin.settings import render_setting
from runner.tools.protocol import Scope, ToolContext, ToolError
from runner.tools.templating import rejection_error

FORMAT = 1

_BUSY_TIMEOUT = 30
"""Seconds to wait for another process's write."""
_CREATION_LOCK = threading.Lock()
"""Closing a file releases all of the process's locks on it, so no thread may use it while another creates it."""
_ISOLATED_PREFIX = "run:"
"""In PostgreSQL, the collections of an isolated run are named `run:ID/NAME`."""

_SCHEMA = (
    "create table lessons (number integer primary key autoincrement, collection text not null, topic text not null,"
    " lesson text not null, kept text not null default current_timestamp, unique (collection, topic, lesson))"
)
_SELECT_LATEST = (
    "select lesson from lessons where collection = :collection and :topic in ('', topic)"
    " group by lesson order by max(number) desc limit :count"
)


@dataclass(frozen=True)
class SQLiteCollection:
    """Its methods block, and raise `ToolError`."""

    file: Path
    name: str

    def add(self, topic: str, lesson: str) -> None:
        """Add a lesson. One that exists already becomes the latest, or it might never be recalled again."""
        row = (self.name, _normalize(topic), _normalize(lesson))
        with self._connect(create=True) as db:
            db.execute("begin immediate")
            if self._read_format(db) == 0:
                db.execute(_SCHEMA)
                db.execute(f"pragma user_version = {FORMAT}")
            db.execute("insert or replace into lessons (collection, topic, lesson) values (?, ?, ?)", row)
            db.execute("commit")

    def latest(self, topic: str, count: int) -> list[str]:
        """Return the latest lessons, oldest first. An empty topic matches all of them."""
        with self._connect() as db:
            if self._read_format(db) == 0:
                return []
            values = {"collection": self.name, "topic": _normalize(topic), "count": count}
            rows = db.execute(_SELECT_LATEST, values).fetchall()
        return [lesson for (lesson,) in reversed(rows)]

    def check_format(self) -> None:
        with self._connect() as db:
            self._read_format(db)

    def _read_format(self, db: sqlite3.Connection) -> int:
        found = int(db.execute("pragma user_version").fetchone()[0])
        if found > FORMAT:
            raise rejection_error(
                f"the lessons in {self.file} have format {found}, and this runner reads up to {FORMAT}; "
                "upgrade the runner, or set RUNNER_HOME to another folder"
            )
        return found

    @contextmanager
    def _connect(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Without `create`, a file that does not exist reads as an empty one."""
        try:
            with _CREATION_LOCK:
                if create and not self.file.exists():
                    self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
                    self.file.touch(0o600)
                target = self.file if self.file.exists() else ":memory:"
            with closing(sqlite3.connect(target, timeout=_BUSY_TIMEOUT, isolation_level=None)) as db:
                yield db
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            is_locked = "locked" in cause
            hint = (
                "close the program that has locked it" if is_locked else "fix the file, or move it away to start over"
            )
            message = f"{self.file} cannot be used ({cause}); {hint}"
            raise ToolError(message, started=False, transient=is_locked) from error


@dataclass(frozen=True)
class PostgresCollection:
    """Has the methods of `SQLiteCollection`."""

    name: str

    def add(self, topic: str, lesson: str) -> None:
        self._execute("insert into lessons (collection, topic, lesson) values (%s, %s, %s)", self.name, topic, lesson)

    def latest(self, topic: str, count: int) -> list[str]:
        query = (
            "select lesson from lessons where collection = %s and %s in ('', topic)"
            f" group by lesson order by max(number) desc limit {count:d}"
        )
        rows = self._execute(query, self.name, topic)
        return [lesson for (lesson,) in reversed(rows)]

    def _execute(self, query: str, *texts: str) -> list[tuple[str]]:
        values = [_normalize(text).replace("\0", "") for text in texts]  # PostgreSQL rejects NUL in text.
        try:
            with closing(open_postgres_store()) as store:
                return store.connection.execute(query, values)
        except JournalError as error:
            raise ToolError(str(error), started=False) from error


async def open_collection(spec: Lessons, context: ToolContext, scope: Scope) -> SQLiteCollection | PostgresCollection:
    name = render_setting(spec.with_.collection, scope) or context.workflow
    run = context.isolation_id
    if uses_postgres():
        return PostgresCollection(name if run is None else f"{_ISOLATED_PREFIX}{run}/{name}")
    file = context.home / "lessons.db" if run is None else _isolated_file(context.home, run)
    collection = SQLiteCollection(file, _normalize(name))
    try:
        await run_in_thread(collection.check_format)
    except ToolError as error:
        raise InvalidError(f"{spec.locate('builtin')}: {error}") from error
    return collection


def delete_isolated_lessons(home: Path, runs: Sequence[str]) -> None:
    """Delete what can be deleted, and ignore errors."""
    with suppress(JournalError, OSError):
        if uses_postgres():
            prefixes = [_ISOLATED_PREFIX + run for run in runs]
            with closing(open_postgres_store()) as store:
                delete = "delete from lessons where split_part(collection, '/', 1) = any(%s)"
                store.connection.execute(delete, [prefixes])
        else:
            for run in runs:
                _isolated_file(home, run).unlink(missing_ok=True)


def _isolated_file(home: Path, run: str) -> Path:
    return home / "lessons" / f"{run}.db"


def _normalize(text: str) -> str:
    return normalize("NFC", replace_surrogates(SECRETS.redact(text))).strip()
