"""Which store holds the journal."""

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
    return bool(os.environ.get("RUNNER_JOURNAL", "").strip())


def open_store(*, create: bool = True) -> closing[Store]:
    """Without `create`, an SQLite journal that does not exist reads as an empty one."""
    return closing(open_postgres_store() if uses_postgres() else SQLiteStore(default_home(), create=create))


def open_postgres_store() -> "PostgresStore":
    scheme, _, rest = os.environ.get("RUNNER_JOURNAL", "").strip().partition("://")
    if scheme.partition("+")[0] not in ("postgresql", "postgres"):
        raise JournalError(
            "RUNNER_JOURNAL has to be a URL such as `postgresql://USER:PASSWORD@HOST/DATABASE`; "
            "RUNNER_HOME sets the folder of an SQLite journal"
        )
    if not find_spec("psycopg"):
        raise JournalError('a journal in PostgreSQL needs its driver; install it with `pip install ".[postgres]"`')
    from runner.journal.postgres import PostgresStore

    return PostgresStore(f"postgresql://{rest}", default_home())
