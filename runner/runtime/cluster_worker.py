"""A worker. It resumes the runs that the queue names, with the same engine as a local run."""

import os
import socket
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from os.path import normpath, relpath
from pathlib import Path

from runner import log
from runner.cluster.bundles import BundleCache
from runner.cluster.queue import connect
from runner.cluster.temporal_worker import serve
from runner.control.interrupts import CancelFlag
from runner.errors import CorruptJournalError, InvalidError, JournalError
from runner.journal.events import RunFinished, RunResumed, RunStarted
from runner.journal.masking import mask_event
from runner.journal.reader import read_events, read_setup
from runner.journal.run_state import RunState
from runner.journal.store import Store
from runner.journal.store_factory import open_postgres_store
from runner.journal.writer import finish_event
from runner.json_data import Json
from runner.language.inputs import is_file
from runner.language.loader import load
from runner.language.validation import map_values
from runner.language.workflow import Workflow
from runner.models.backends import Backends
from runner.models.endpoints import default_model
from runner.runtime.options import Options, default_queue
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.runtime import Callbacks, Runtime, WorkerResources
from runner.runtime.session import Session
from runner.secrets import SECRETS

MAX_LOST_WORKERS = 8
"""A run that loses this many workers in a row may be what kills them."""

_CACHED_WORKFLOWS = 64


async def run_worker(report: Callable[[str], None], *, slots: int, grace: float) -> None:
    """Serve the queue until cancelled. Raise `InvalidError` or `JournalError` if the worker cannot start."""
    SECRETS.refresh()
    with closing(open_postgres_store()) as store:
        client = await connect()
        worker = _Worker(store, report)
        queue = default_queue()
        report(f"Worker {worker.name} serves the queue `{queue}` with {slots} slots, on {store.name}.")
        try:
            await serve(client, queue, worker.advance, slots=slots, grace=grace)
        finally:
            await worker.backends.close()


class _Worker:
    def __init__(self, store: Store, report: Callable[[str], None]) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self.backends = Backends(report)
        self._store = store
        self._report = report
        self._bundle_cache = BundleCache(store)
        self._load = lru_cache(_CACHED_WORKFLOWS)(load)

    async def advance(self, run: str, cancel_flag: CancelFlag) -> bool:
        """Execute a run as far as it can go, and return whether it has ended or paused."""
        try:
            if await self._status_of(run) is None:
                raise InvalidError(
                    f"the worker {self.name} finds no run {run} in {self._store.name}; give every machine of the "
                    "queue the same RUNNER_JOURNAL, or each journal its own RUNNER_QUEUE"
                )
            async with self._store.alock(run, timeout=0) as acquired:
                if acquired and not cancel_flag.is_set() and await self._status_of(run) in ACTIVE_STATUSES:
                    try:
                        await self._execute(run, cancel_flag)
                    finally:
                        if cancel_flag.is_set():
                            await self._store.call(self._requeue_if_interrupted, run)
            return await self._status_of(run) not in ACTIVE_STATUSES
        except JournalError as error:
            log.debug("journal failed", run=run, exception=error)
            self._report(f"run {run}: {error}")
            if isinstance(error, CorruptJournalError):  # Another worker would fail too.
                raise InvalidError(str(error)) from error
            return False

    async def _status_of(self, run: str) -> str | None:
        return await self._store.call(self._store.status_of, run)

    async def _execute(self, run: str, cancel_flag: CancelFlag) -> None:
        setup = await self._store.call(read_setup, self._store, run)
        options = Options(**setup.options)
        if not options.queue:  # It was resumed with --no-cluster, and that process has stopped.
            raise InvalidError(f"run {run} has left the cluster; continue it with `runner resume {run}`")
        try:
            await self._store.call(self._check_lost_workers, run)
            result = await self._resume(setup, options, cancel_flag)
        except JournalError:
            raise
        except Exception as error:  # Another worker would fail in the same way, so the run fails.
            log.debug("run failed", run=run, exception=error)
            cause = str(error) if isinstance(error, InvalidError) else f"a bug in the runner, {error!r}"
            await self._store.call(self._record_failure, run, f"on the worker {self.name}: {cause}")
            self._report(f"run {run} failed: {cause}")
        else:
            details = f": {result.error}" if result.error else ""
            self._report(f"run {run} {result.status}{details}")

    async def _resume(self, setup: RunState, options: Options, cancel_flag: CancelFlag) -> Result:
        store = self._store
        loaded = self._load(await store.call(self._bundle_cache.unpack, setup.bundles["workflow"]))
        inputs = await store.call(self._unpack_inputs, setup, loaded.workflow)
        options = replace(options, default_model=options.default_model or default_model())
        original_folder = Path(setup.bundles["origin"]).parent

        def project_path(path: Path) -> str:
            return normpath(original_folder / relpath(path, loaded.workflow.folder))

        resources = WorkerResources(self.name, self.backends, cancel_flag, project_path)
        async with Runtime(store, Callbacks(on_notice=self._report), mock=options.mock, worker=resources) as runtime:
            session = await Session.restore(runtime, setup.start, loaded, options, inputs)
            return await session.run()

    def _unpack_inputs(self, setup: RunState, workflow: Workflow) -> Json:
        """Return the inputs, with each file's path replaced by that of its unpacked copy."""
        bundles = setup.bundles["inputs"]

        def to_local_path(value: Json, schema: Mapping[str, Json]) -> Json:
            if is_file(value, schema) and value in bundles:
                return str(self._bundle_cache.unpack(bundles[value]))
            return value

        return map_values(setup.start.inputs, workflow.inputs.json, to_local_path)

    def _check_lost_workers(self, run: str) -> None:
        events = list(read_events(self._store, run, [RunStarted, RunResumed, RunFinished]))
        if all(isinstance(event, RunResumed) and event.worker for event in events[-MAX_LOST_WORKERS:]):
            raise InvalidError(
                f"it has lost {MAX_LOST_WORKERS} workers in a row; check whether a tool crashes them or uses all memory"
            )

    def _requeue_if_interrupted(self, run: str) -> None:
        if self._store.status_of(run) == "interrupted":
            options = read_setup(self._store, run).options
            self._store.append([mask_event(RunResumed(run=run, options=options, texts={}, status="queued"))])

    def _record_failure(self, run: str, error: str) -> None:
        state = RunState(read_events(self._store, run))
        self._store.append([mask_event(finish_event(state, "failed", error))])
