"""Start and resume runs, in this process or on a cluster."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

from runner.cluster import check_cluster
from runner.control.interrupts import BATCH_PATH
from runner.errors import InvalidError
from runner.journal.events import RunFinished
from runner.journal.reader import read_setup, read_unmasked
from runner.journal.run_state import RunState
from runner.journal.store import RunRow
from runner.journal.store_factory import open_store
from runner.json_data import replace_surrogates
from runner.language.loader import LoadedWorkflow, load
from runner.runtime.inputs import validate_inputs
from runner.runtime.options import Limits, Models, Options
from runner.runtime.request import RunRequest
from runner.runtime.results import Result, build_result
from runner.runtime.run_lock import lock_run
from runner.runtime.runtime import Callbacks, Runtime, TestDouble
from runner.runtime.session import Session
from runner.secrets import SECRETS

_RUN_ID_LENGTH = 12


class RunExecutor(Protocol):
    """Where runs are executed. Its methods raise `InvalidError` or `JournalError` if a run cannot start."""

    async def check(self, request: RunRequest) -> None:
        """Check that a request can be executed, without starting it."""

    async def start(self, run: str, request: RunRequest, thread: str | None = None) -> Result: ...

    async def resume(
        self, run: str, update_options: Callable[[Options], Options], loaded: LoadedWorkflow | None = None
    ) -> Result:
        """Continue a run with `loaded`, or else with its own files as they are now."""


class LocalExecutor:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store

    async def check(self, request: RunRequest) -> None:
        await request.check(self._runtime, prepare_models=True)

    async def start(self, run: str, request: RunRequest, thread: str | None = None) -> Result:
        async with lock_run(self._store, run):
            session = await Session.start(self._runtime, request, run, thread)
            return await session.run()

    async def resume(
        self, run: str, update_options: Callable[[Options], Options], loaded: LoadedWorkflow | None = None
    ) -> Result:
        store = self._store
        async with lock_run(store, run):
            if await store.call(store.status_of, run) == "done":
                return build_result(await store.call(lambda: RunState(read_unmasked(store, run, strict=False))))
            setup = await store.call(read_setup, store, run)
            options = update_options(Options(**setup.options))
            loaded = loaded or load(store.home.parent / setup.start.file, setup.texts)
            session = await Session.restore(self._runtime, setup.start, loaded, options)
            return await session.run()


def create_executor(runtime: Runtime, options: Options) -> RunExecutor:
    if not options.queue:
        return LocalExecutor(runtime)
    check_cluster()
    from runner.runtime.cluster_client import ClusterClient

    return ClusterClient(runtime)


async def start_run(
    loaded: LoadedWorkflow,
    inputs: Mapping[str, object] | None,
    callbacks: Callbacks,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    thread: str | None = None,
    mock: bool = False,
    reuse: str | None = None,
    cluster: bool = False,
    test_double: TestDouble | None = None,
) -> Result:
    """Start a run and return its result. Raise `InvalidError` or `JournalError` if it cannot start."""
    SECRETS.refresh()
    options = Options(mock=mock).with_cluster(cluster).with_overrides(model, budget, approve)
    validated = validate_inputs(loaded, inputs or {})
    if thread is not None:
        if not thread.strip():
            raise InvalidError("a thread needs a name, such as `--thread support-42`")
        thread = replace_surrogates(thread)
    with open_store() as store:
        if reuse:
            options = replace(options, reuse=store.find(reuse).id)
        run = uuid.uuid4().hex[:_RUN_ID_LENGTH]
        async with Runtime(store, callbacks, mock=mock, test_double=test_double) as runtime:
            return await create_executor(runtime, options).start(run, RunRequest(loaded, validated, options), thread)


async def resume_run(
    run: str,
    callbacks: Callbacks,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    cluster: bool | None = None,
) -> Result:
    """Continue a run and return its result. Raise `InvalidError` or `JournalError` if it cannot continue."""
    SECRETS.refresh()
    with open_store(create=False) as store:
        row = store.find(run)

        def update_options(options: Options) -> Options:
            options = options.with_cluster(cluster).with_overrides(model, budget, approve)
            if _overrides_batch_budget(row, budget):
                return replace(options, pool=None)
            return options

        recorded = Options(**read_setup(store, row.id).options)
        async with Runtime(store, callbacks, mock=recorded.mock) as runtime:
            if row.status == "done":  # Only its result is read, which needs no cluster.
                executor: RunExecutor = LocalExecutor(runtime)
            else:
                executor = create_executor(runtime, update_options(recorded))
            return await executor.resume(row.id, update_options)


def _overrides_batch_budget(row: RunRow, budget: Limits) -> bool:
    """Return whether `budget` sets the kind of limit at which its batch stopped the run. The run then leaves that."""
    event = row.last_event
    return isinstance(event, RunFinished) and event.of == BATCH_PATH and event.key in (budget or {})
