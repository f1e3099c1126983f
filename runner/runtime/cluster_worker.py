"""A worker: it goes on with the runs that the queue names, with the ordinary engine."""

import os
import socket
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from os.path import normpath, relpath
from pathlib import Path

from runner.cluster.bundles import BundleCache
from runner.cluster.queue import connect
from runner.cluster.temporal_worker import serve
from runner.control.interrupts import CancelFlag
from runner.errors import CorruptJournalError, InvalidError, JournalError
from runner.journal.postgres import PostgresStore
from runner.journal.run_state import RunState
from runner.journal.store_factory import open_postgres_store
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.inputs import is_file
from runner.language.loader import load
from runner.language.validation import map_values
from runner.models.backends import Backends
from runner.models.endpoints import default_model
from runner.runtime.options import Options, default_queue
from runner.runtime.reopening import opening_of, reopened
from runner.runtime.results import ACTIVE_STATUSES
from runner.runtime.runtime import Callbacks, Runtime, WorkerResources
from runner.secrets import SECRETS

MOST_LOSSES = 8
"""A run that loses this many workers in a row may be what kills them."""


async def work(say: Callable[[str], None], *, slots: int, grace: float) -> None:
    """Until it is cancelled. Raises `InvalidError` or `JournalError` where it cannot start."""
    SECRETS.refresh()
    with closing(open_postgres_store()) as store:
        client, worker = await connect(), _Worker(store, say)
        say(f"Worker {worker.name} serves the queue `{default_queue()}` with {slots} slots, on {store.name}.")
        try:
            await serve(client, default_queue(), worker.advance, slots=slots, grace=grace)
        finally:
            await worker.backends.close()


class _Worker:
    def __init__(self, store: PostgresStore, say: Callable[[str], None]) -> None:
        self.store, self.say, self.name = store, say, f"{socket.gethostname()}:{os.getpid()}"
        self.shelf, self.backends, self.load = BundleCache(store), Backends(say), lru_cache(64)(load)

    async def advance(self, run: str, halt: CancelFlag) -> bool:
        """Whether the run has ended or paused."""
        store = self.store
        try:
            if store.status_of(run) is None:
                raise InvalidError(
                    f"the worker {self.name} finds no run {run} in {store.name}; give every machine of the queue "
                    "the same RUNNER_JOURNAL, or each journal its own RUNNER_QUEUE"
                )
            with store.owning(run, patience=0) as is_ours:
                if is_ours and not halt and store.status_of(run) in ACTIVE_STATUSES:
                    try:
                        await self._walk(opening_of(store, run), halt)
                    finally:
                        if halt and store.status_of(run) == "interrupted":
                            self._give_back(run)
            return store.status_of(run) not in ACTIVE_STATUSES
        except JournalError as error:
            self.say(f"run {run}: {error}")
            if isinstance(error, CorruptJournalError):
                raise InvalidError(str(error)) from None
            return False

    async def _walk(self, opening: RunState, halt: CancelFlag) -> None:
        store, run, options = self.store, opening.start["run"], Options(**opening.options)
        if not options.queue:  # it was resumed with --no-cluster, and has stopped there
            raise InvalidError(f"run {run} has left the cluster; go on with `runner resume {run}`")
        try:
            self._refuse_killer(run)
            parcel = opening.parcels["workflow"]
            root = self.shelf.root_of(parcel["digest"])
            loaded = self.load(root / parcel["entry"])
            origin, here = Path(opening.parcels["origin"]).parent, loaded.workflow.folder
            lent = WorkerResources(self.name, self.backends, halt, lambda path: normpath(origin / relpath(path, here)))
            async with Runtime(store, Callbacks(on_notice=self.say), mock=options.mock, lent=lent) as shop:
                inputs = map_values(opening.start["inputs"], loaded.workflow.inputs.json, self._unpacking(opening))
                options = replace(options, default_model=options.default_model or default_model())
                result = await reopened(shop, opening, loaded, options, inputs).run(None)
        except JournalError:
            raise
        except Exception as error:  # which another worker would meet too
            what = error if isinstance(error, InvalidError) else f"a fault of the runner itself, {error!r}"
            record, cause = RunState(store.events(run)), f"on the worker {self.name}: {what}"
            Journal(store, run, record).finish("failed", record.usage(), error=cause)
            self.say(f"run {run} failed: {what}")
        else:
            self.say(f"run {run} {result.status}{f': {result.error}' * bool(result.error)}")

    def _give_back(self, run: str) -> None:
        fields = {"status": "queued", "options": opening_of(self.store, run).options, "texts": {}}
        Journal(self.store, run, RunState()).write("run.resumed", fields)

    def _refuse_killer(self, run: str) -> None:
        last = list(self.store.events(run, ["run.started", "run.resumed", "run.finished"]))[-MOST_LOSSES:]
        if all("worker" in event for event in last):
            raise InvalidError(
                f"it has lost {MOST_LOSSES} workers in a row; check whether a tool crashes them or takes all memory"
            )

    def _unpacking(self, opening: RunState) -> Callable[[Json, Mapping[str, Json]], Json]:
        def own_path(value: Json, schema: Mapping[str, Json]) -> Json:
            parcel = opening.parcels["inputs"].get(value) if is_file(value, schema) else None
            return str(self.shelf.root_of(parcel["digest"]) / parcel["entry"]) if parcel else value

        return own_path
