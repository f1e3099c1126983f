"""Submit runs to the cluster, and follow them in the journal. To the caller, they look like local runs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

from temporalio.client import Client

from runner.cluster.bundles import Bundle, bundle_file, bundle_workflow
from runner.cluster.queue import RunQueue, connect
from runner.control.interrupts import BATCH_PATH
from runner.journal.events import Bundles, RunResumed, RunStarted, parse_event
from runner.journal.masking import mask_event, unmask_events
from runner.journal.reader import read_setup
from runner.journal.run_state import RunState
from runner.journal.store import portable_path
from runner.journal.timestamps import now
from runner.journal.writer import finish_event
from runner.language.inputs import list_input_files
from runner.language.loader import LoadedWorkflow, load
from runner.runtime.options import Options
from runner.runtime.request import RunRequest
from runner.runtime.results import Result, build_result
from runner.runtime.run_lock import RunLockedError, lock_run
from runner.runtime.runtime import DETACHING, Runtime
from runner.runtime.session import wait_for_decision

_STOP_TIMEOUT = 10
"""Seconds to wait for a worker to confirm a stop."""
_POLL_INTERVAL = 0.2
_POLLS_PER_STATUS_CHECK = 25


class ClusterClient:
    """The `RunExecutor` for runs that workers execute."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._bundles: dict[int, tuple[LoadedWorkflow, Bundle]] = {}
        """By the workflow's `id`. The entry keeps the workflow alive, so that the id is not used again."""

    async def check(self, request: RunRequest) -> None:
        """Check the connection and the files. The worker checks what the run needs of its machine."""
        await self._client()
        self._workflow_bundle(request)

    async def start(self, run: str, request: RunRequest, thread: str | None = None) -> Result:
        store = self._store
        await self.check(request)
        remote = await self._follow(run, request.options)
        async with remote.lock_to_enqueue():
            event = await store.call(request.started_event, store, run, thread)
            bundles = await store.call(self._upload, run, request, with_inputs=True)
            await remote.enqueue(replace(event, parcels=bundles))
        return await remote.wait_for_result()

    async def resume(
        self, run: str, update_options: Callable[[Options], Options], loaded: LoadedWorkflow | None = None
    ) -> Result:
        """With `loaded`, as in a batch, a run that a worker already has is followed instead of rejected."""
        store = self._store
        setup = await store.call(read_setup, store, run)
        options = update_options(Options(**setup.options))
        remote = await self._follow(run, options)
        event = await self._resumed_event(setup, options, loaded)
        try:
            async with remote.lock_to_enqueue():
                if await store.call(store.status_of, run) != "done":
                    await remote.enqueue(event)
        except RunLockedError:
            if loaded is None:
                raise
        return await remote.wait_for_result()

    @cached_property
    def _connecting(self) -> asyncio.Future[Client]:
        return asyncio.ensure_future(connect())

    async def _client(self) -> Client:
        return await asyncio.shield(self._connecting)  # Many runs wait for the one connection.

    async def _follow(self, run: str, options: Options) -> "_RemoteRun":
        queue = RunQueue(await self._client(), str(options.queue), self._runtime.notify)
        remote = _RemoteRun(self._runtime, run, queue)
        await remote.load_earlier_events()
        return remote

    async def _resumed_event(self, setup: RunState, options: Options, loaded: LoadedWorkflow | None) -> RunResumed:
        """Send the workflow as it is now if this machine has it. Otherwise the worker uses the one sent earlier."""
        run = setup.start.run
        file = self._store.home.parent / setup.start.file
        if loaded is None and not file.exists() and setup.bundles:
            return RunResumed(run=run, options=options.to_json(), texts={})
        request = RunRequest(loaded or load(file, setup.texts), setup.start.inputs, options)
        await self.check(request)
        bundles = await self._store.call(self._upload, run, request, with_inputs=not setup.bundles)
        return replace(request.resumed_event(setup), parcels=bundles)

    def _workflow_bundle(self, request: RunRequest) -> Bundle:
        key = id(request.loaded)
        if key not in self._bundles:
            self._bundles[key] = (request.loaded, bundle_workflow(request.loaded, mock=request.options.mock))
        _, bundle = self._bundles[key]
        return bundle

    def _upload(self, run: str, request: RunRequest, *, with_inputs: bool) -> Bundles:
        store = self._store
        workflow = request.loaded.workflow
        bundles = Bundles(workflow=self._workflow_bundle(request).upload(store, run))
        if with_inputs:
            bundles["origin"] = portable_path(workflow.path, store.home)
            paths = list_input_files(workflow, request.inputs)
            bundles["inputs"] = {path: bundle_file(Path(path)).upload(store, run) for path in paths}
        return bundles


class _RemoteRun:
    """Follows one run through the events that workers store."""

    def __init__(self, runtime: Runtime, run: str, queue: RunQueue) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._run = run
        self._queue = queue
        self._state = RunState()
        self._events_seen = 0
        self._was_enqueued = False

    async def load_earlier_events(self) -> None:
        """Read what happened before now. The listeners do not see that, and the batch has already counted it."""
        await self._read_new_events(publish=False)
        if self._runtime.batch_budget:
            self._state.batch_spends = [self._runtime.batch_budget.charged]

    @asynccontextmanager
    async def lock_to_enqueue(self) -> AsyncIterator[None]:
        """Hold the run's lock. If releasing it is cancelled, stop the run, because no worker has been told of it."""
        self._was_enqueued = False
        try:
            async with lock_run(self._store, self._run):
                yield
        except asyncio.CancelledError:
            if self._was_enqueued:
                await self._stop_if_unlocked()
            raise

    async def enqueue(self, event: RunStarted | RunResumed) -> None:
        """Record the run as queued. The caller holds its lock."""
        stored = mask_event(replace(event, time=now(), status="queued"))
        try:
            await self._store.call(self._store.append, [stored])
            await self._read_new_events()
        except asyncio.CancelledError:  # The event is stored anyway, and no worker has been told of it.
            await self._record_interrupted()
            raise
        self._was_enqueued = True

    async def wait_for_result(self) -> Result:
        await self._wait_until_stopped()
        while await wait_for_decision(self._state, self._read_new_events, self._runtime.callbacks):
            await self._enqueue_after_decision()
            await self._wait_until_stopped()
        budget = self._runtime.batch_budget
        finish = self._state.finish_event
        if budget and finish and finish.of == BATCH_PATH and finish.key and finish.key in budget.limits:
            budget.reached = budget.exceeded(finish.key)
        return build_result(self._state)

    async def _enqueue_after_decision(self) -> None:
        with suppress(RunLockedError):  # The process that decided may have resumed it already.
            async with self.lock_to_enqueue():
                await self._read_new_events()
                if self._state.can_continue():
                    await self.enqueue(RunResumed(run=self._run, options=self._state.options, texts={}))

    async def _wait_until_stopped(self) -> None:
        while self._state.finish_event is None:
            dispatched = asyncio.ensure_future(self._queue.dispatch(self._run))
            try:
                await self._poll_until_stopped(dispatched)
                await self._read_new_events()
            except asyncio.CancelledError:
                if not DETACHING.is_set():
                    await self._stop()
                raise
            finally:
                dispatched.cancel()

    async def _poll_until_stopped(self, dispatched: asyncio.Future[None]) -> None:
        """Temporal reports when the run stops. The journal is checked too, because Temporal may be unavailable."""
        store = self._store
        for polls in count(1):
            await asyncio.wait([dispatched], timeout=_POLL_INTERVAL)
            if dispatched.done():
                dispatched.result()
                return
            if self._runtime.callbacks.listeners:
                await self._read_new_events()
            if polls % _POLLS_PER_STATUS_CHECK == 0:
                status = await store.call(store.status_of, self._run)
                if status == "queued":
                    self._runtime.notify(f"Waiting for a free `runner worker` on the queue `{self._queue.name}`.")
                elif status != "running" and not await store.call(store.is_locked, self._run):
                    return

    async def _stop(self) -> None:
        """Stop the run. A worker is asked only if one has the run, because there may be none to answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_TIMEOUT):
                while not await self._stop_if_unlocked():
                    await self._queue.cancel(self._run)
                    await asyncio.sleep(_POLL_INTERVAL)
                await self._queue.terminate(self._run)
        await self._read_new_events()
        if self._state.finish_event is None:
            run = self._run
            self._runtime.notify(f"No worker has confirmed the stop of run {run}; see `runner show {run}`.")

    async def _stop_if_unlocked(self) -> bool:
        async with self._store.alock(self._run, timeout=0) as acquired:
            if acquired:
                await self._record_interrupted()
            return acquired

    async def _record_interrupted(self) -> None:
        await self._read_new_events()
        if self._state.finish_event is None:
            stored = mask_event(finish_event(self._state, "interrupted"))
            await self._store.call(self._store.append, [stored])

    async def _read_new_events(self, *, publish: bool = True) -> None:
        new_events = await self._store.call(lambda: list(self._store.events(self._run, skip=self._events_seen)))
        for stored in new_events:
            self._events_seen += 1
            self._state.replay(unmask_events([stored], strict=False))
            if publish:
                for listener in self._runtime.callbacks.listeners:
                    listener(parse_event(stored))
