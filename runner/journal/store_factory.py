"""Open the store that the environment selects."""

import os
from contextlib import closing
from importlib.util import find_spec
from typing import TYPE_CHECKING

from runner.errors import JournalError
from runner.journal.sqlite import SQLiteStore
from runner.journal.store import Store, default_home

if TYPE_CHECKING:
    from runner.journal.postgres import PostgresStore


def uses_postgres() -> bool:
    return bool(_journal_url())


def open_store(*, create: bool = True) -> closing[Store]:
    """Open the journal. Without `create`, an SQLite journal that does not exist reads as an empty one."""
    if uses_postgres():
        return closing(open_postgres_store())
    return closing(SQLiteStore(default_home(), create=create))


def open_postgres_store() -> "PostgresStore":
    scheme, _, address = _journal_url().partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise JournalError(
            "RUNNER_JOURNAL must be a URL such as `postgresql://USER:PASSWORD@HOST/DATABASE`; "
            "RUNNER_HOME sets the folder of an SQLite journal"
        )
    if not find_spec("psycopg"):
        raise JournalError('a journal in PostgreSQL needs its driver; install it with `pip install ".[postgres]"`')
    from runner.journal.postgres import PostgresStore

    return PostgresStore(f"postgresql://{address}", default_home())


def _journal_url() -> str:
    return os.environ.get("RUNNER_JOURNAL", "").strip()
