"""The lessons that runs keep for later ones, in a file beside the journal, or in its database where that is shared."""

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
from runner.tools.builtin.settings import setting
from runner.tools.protocol import Scope, ToolContext, ToolError
from runner.tools.templating import rejection

FORMAT = 1
_PATIENCE = 30
"""Seconds to wait for another process's write."""
_MAKING = threading.Lock()
"""Closing a file drops all of the process's locks on it, so no thread may use it while another makes it."""
_OWN = "run:"
"""In a shared journal, a run's own collections are named `run:ID/NAME`."""

_TABLE = (
    "create table lessons (number integer primary key autoincrement, collection text not null, topic text not null,"
    " lesson text not null, kept text not null default current_timestamp, unique (collection, topic, lesson))"
)
_LAST = (
    "select lesson from lessons where collection = :collection and :topic in ('', topic)"
    " group by lesson order by max(number) desc limit :count"
)


@dataclass(frozen=True)
class Collection:
    """Its methods block, and raise `ToolError`."""

    file: Path
    name: str

    def add(self, topic: str, lesson: str) -> None:
        """A lesson that is learnt again becomes the latest, or else it might never be recalled."""
        with self._database(create=True) as db:
            db.execute("begin immediate")
            if self._format(db) == 0:
                db.execute(_TABLE)
                db.execute(f"pragma user_version = {FORMAT}")
            row = self.name, _storable(topic), _storable(lesson)
            db.execute("insert or replace into lessons (collection, topic, lesson) values (?, ?, ?)", row)
            db.execute("commit")

    def last(self, topic: str, count: int) -> list[str]:
        """Oldest first. No topic stands for all."""
        with self._database() as db:
            wanted = {"collection": self.name, "topic": _storable(topic), "count": count}
            rows = db.execute(_LAST, wanted).fetchall() if self._format(db) else []
        return [lesson for (lesson,) in reversed(rows)]

    def check(self) -> None:
        with self._database() as db:
            self._format(db)

    def _format(self, db: sqlite3.Connection) -> int:
        found = int(db.execute("pragma user_version").fetchone()[0])
        if found > FORMAT:
            raise rejection(
                f"the lessons in {self.file} have format {found}, and this runner reads up to {FORMAT}; "
                "upgrade the runner, or set RUNNER_HOME to another folder"
            )
        return found

    @contextmanager
    def _database(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """Without `create`, a file that does not exist reads as an empty one."""
        try:
            with _MAKING:
                if create and not self.file.exists():
                    self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
                    self.file.touch(0o600)
                target = self.file if self.file.exists() else ":memory:"
            with closing(sqlite3.connect(target, timeout=_PATIENCE, isolation_level=None)) as db:
                yield db
        except (sqlite3.Error, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            busy = "locked" in cause
            mend = "close the program that holds it" if busy else "mend the file, or move it away to start anew"
            raise ToolError(f"{self.file} cannot be used ({cause}); {mend}", started=False, transient=busy) from None


@dataclass(frozen=True)
class SharedCollection:
    name: str

    def add(self, topic: str, lesson: str) -> None:
        self._rows("insert into lessons (collection, topic, lesson) values (%s, %s, %s)", topic, lesson)

    def last(self, topic: str, count: int) -> list[str]:
        last = "select lesson from lessons where collection = %s and %s in ('', topic) group by lesson"
        return [
            lesson for (lesson,) in reversed(self._rows(f"{last} order by max(number) desc limit {count:d}", topic))
        ]

    def _rows(self, query: str, *texts: str) -> list[tuple[str]]:
        try:
            with closing(open_postgres_store()) as store:
                return store.link.rows(query, [_storable(text).replace("\0", "") for text in (self.name, *texts)])
        except JournalError as error:
            raise ToolError(str(error), started=False) from None


async def open_collection(spec: Lessons, host: ToolContext, scope: Scope) -> Collection | SharedCollection:
    name = setting(spec.with_.collection, scope) or host.workflow
    run = host.lessons_of
    if uses_postgres():
        return SharedCollection(name if run is None else f"{_OWN}{run}/{name}")
    collection = Collection(host.home / "lessons.db" if run is None else _own_file(host.home, run), _storable(name))
    try:
        await run_in_thread(collection.check)
    except ToolError as error:
        raise InvalidError(f"{spec.at('builtin')}: {error}") from None
    return collection


def forget_own_lessons(home: Path, runs: Sequence[str]) -> None:
    """Blocks. What cannot be deleted stays."""
    with suppress(JournalError, OSError):
        if uses_postgres():
            with closing(open_postgres_store()) as store:
                delete = "delete from lessons where split_part(collection, '/', 1) = any(%s)"
                store.link.rows(delete, [[_OWN + run for run in runs]])
        else:
            for run in runs:
                _own_file(home, run).unlink(missing_ok=True)


def _own_file(home: Path, run: str) -> Path:
    return home / "lessons" / f"{run}.db"


def _storable(text: str) -> str:
    return normalize("NFC", replace_surrogates(SECRETS.redact(text))).strip()
