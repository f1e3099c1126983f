"""Only one process at a time may execute a run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from runner.errors import InvalidError, JournalError
from runner.journal.store import Store


class RunLockedError(InvalidError):
    """Another live process has the run's lock."""


@asynccontextmanager
async def lock_run(store: Store, run: str) -> AsyncIterator[None]:
    async with store.alock(run) as acquired:
        if not acquired:
            raise RunLockedError(f"run {run} is still running in another process; wait for it, or stop that process")
        try:
            yield
        finally:
            await store.call(_remove_lock_if_done, store, run)


def _remove_lock_if_done(store: Store, run: str) -> None:
    with suppress(JournalError):
        if store.status_of(run) in (None, "done"):
            store.remove_lock(run)
