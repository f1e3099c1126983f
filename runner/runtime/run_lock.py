"""A run has one owner at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runner.errors import InvalidError, JournalError
from runner.journal.store import Store


@contextmanager
def lock_run(store: Store, run: str) -> Iterator[None]:
    with store.owning(run) as is_ours:
        if not is_ours:
            raise RunLockedError(f"run {run} is still going on in another process; wait for it, or stop that one")
        try:
            yield
        finally:
            with suppress(JournalError):
                if store.status_of(run) in (None, "done"):
                    store.retire(run)


class RunLockedError(InvalidError):
    """The run has a live owner."""
