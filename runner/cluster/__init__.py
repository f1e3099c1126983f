"""Send runs to other machines: the queue in Temporal, and the bundles of their files."""

from importlib.util import find_spec

from runner.errors import InvalidError
from runner.journal.store_factory import uses_postgres


def check_cluster() -> None:
    """Raise `InvalidError` if a cluster cannot be used. Call this before importing a module of this package."""
    if not (find_spec("temporalio") and find_spec("psycopg")):
        raise InvalidError('a cluster needs more libraries; install them with `pip install ".[cluster]"`')
    if not uses_postgres():
        raise InvalidError("a cluster needs a journal that its machines share; set RUNNER_JOURNAL=postgresql://...")
