"""Delete old runs from the journal."""

from collections.abc import Iterable, Sequence

from runner.journal.histories import thread_runs
from runner.journal.reader import read_start
from runner.journal.store import RunRow, Store
from runner.journal.store_factory import open_store
from runner.journal.timestamps import now, seconds_between
from runner.runtime.options import Options
from runner.tools.run_data import delete_run_data

_UNFINISHED_STATUSES = ("queued", "running", "paused", "limit", "interrupted")


def prune(older_than: float, *, unfinished: bool = False, dry_run: bool = False) -> list[str]:
    """Delete the runs that have been inactive for that many seconds, and return their ids.

    The finished runs of a thread stay as long as any of its runs does.
    """
    with open_store(create=False) as store:
        rows = store.newest()
        current_time = now()
        old_rows = [row for row in rows if seconds_between(row.last_event.time, current_time) >= older_than]
        expired = {row.id for row in old_rows if _may_delete(store, row, include_unfinished=unfinished)}
        _keep_threads_in_use(store, expired)
        deleted = [row.id for row in rows if row.id in expired]
        if deleted and not dry_run:
            kept = [row.id for row in rows if row.id not in expired]
            _delete(store, deleted, kept)
        if not dry_run:
            store.remove_unused_batch_locks()
        return deleted


def _may_delete(store: Store, row: RunRow, *, include_unfinished: bool) -> bool:
    if row.status not in _UNFINISHED_STATUSES:
        return True
    return include_unfinished and row.status != "queued" and not store.is_locked(row.id)


def _keep_threads_in_use(store: Store, expired: set[str]) -> None:
    """Remove from `expired` the runs whose turns a kept run, or the next turn of its thread, needs."""
    rows = store.newest()  # Read again, because a turn may have started in the meantime.
    kept = [row for row in rows if row.id not in expired]
    in_use = {(row.thread, row.workflow) for row in kept if row.thread}
    expired -= {row.id for row in rows if row.status == "done" and (row.thread, row.workflow) in in_use}
    for row in kept:
        # A mock run has no `thread`, but needs the runs that it continues until it is done.
        if not row.thread and row.status != "done":
            expired -= set(thread_runs(store, read_start(store, row.id).parents))


def _delete(store: Store, runs: Sequence[str], kept: Sequence[str]) -> None:
    unused_budgets = _batch_budgets(store, runs)
    if unused_budgets:
        unused_budgets -= _batch_budgets(store, kept)
    store.delete(runs)
    delete_run_data(store.home, runs)
    for name in unused_budgets:
        store.delete_budget(name)
    for run in runs:
        store.remove_lock(run)


def _batch_budgets(store: Store, runs: Iterable[str]) -> set[str]:
    names = (Options(**read_start(store, run).options).pool for run in runs)
    return {name for name in names if name}
