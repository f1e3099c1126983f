"""Hands runs to the cluster, and follows them in the journal. To its caller, it looks like a run made here."""

import asyncio
from contextlib import suppress
from itertools import count
from pathlib import Path

from runner.cluster.bundles import Bundle, bundle_file, bundle_workflow
from runner.cluster.queue import RunQueue, connect
from runner.control.interrupts import BATCH
from runner.journal.events import Event
from runner.journal.run_state import RunState
from runner.journal.store import portable_path
from runner.journal.writer import Journal, unsealed
from runner.json_data import Json
from runner.language.inputs import files_in
from runner.language.loader import LoadedWorkflow, load
from runner.runtime.options import Options
from runner.runtime.pauses import was_answered
from runner.runtime.results import Result, result_of
from runner.runtime.run_lock import RunLockedError, lock_run
from runner.runtime.runtime import DETACHING, Runtime
from runner.runtime.session import RunRequest

_STOPPING = 10
"""Seconds to wait for a worker to confirm a stop."""


class ClusterClient:
    def __init__(self, shop: Runtime) -> None:
        self.shop, self.store = shop, shop.store
        self._client = asyncio.ensure_future(connect())
        self._parcels: dict[int, tuple[LoadedWorkflow, Bundle]] = {}

    async def check(self, job: RunRequest) -> None:
        """Raises `InvalidError`. What a run needs of its machine is for the worker to check."""
        await asyncio.shield(self._client)
        if id(loaded := job.loaded) not in self._parcels:
            self._parcels[id(loaded)] = loaded, bundle_workflow(loaded, mock=job.options.mock)

    async def begin(self, run: str, job: RunRequest, start: Event) -> Result:
        await self.check(job)
        following = self._following(run, job.options)
        with lock_run(self.store, run):
            following.enqueue("run.started", start | self._opening(run, job, RunState()))
        return await following.to_its_end()

    async def go_on(self, run: str, options: Options, loaded: LoadedWorkflow | None) -> Result:
        """Where the file is at hand, it travels as it is now. With `loaded`, a run that a worker has is followed."""
        await asyncio.shield(self._client)
        following = self._following(run, options)
        record, fields = following.record, {"options": options.to_json(), "texts": {}}
        file = self.store.home.parent / record.start["file"]
        if loaded or file.exists() or not record.parcels:
            job = RunRequest(loaded or load(file, record.texts), record.start["inputs"], options)
            await self.check(job)
            fields = self._opening(run, job, record)
        with suppress(*[RunLockedError] * bool(loaded)), lock_run(self.store, run):
            if self.store.status_of(run) != "done":
                following.enqueue("run.resumed", fields)
        return await following.to_its_end()

    def _opening(self, run: str, job: RunRequest, record: RunState) -> Event:
        parcels: dict[str, Json] = {"workflow": self._parcels[id(job.loaded)][1].put(self.store, run)}
        if not record.parcels:
            parcels["origin"] = portable_path(job.loaded.workflow.path, self.store.home)
            files = files_in(job.loaded.workflow, job.inputs)
            parcels["inputs"] = {path: bundle_file(Path(path)).put(self.store, run) for path in files}
        return job.opening(record) | {"parcels": parcels}

    def _following(self, run: str, options: Options) -> "_Following":
        return _Following(self.shop, run, RunQueue(self._client.result(), str(options.queue), self.shop.notify))


class _Following:
    def __init__(self, shop: Runtime, run: str, queue: RunQueue) -> None:
        self.shop, self.store, self.run, self.queue = shop, shop.store, run, queue
        earlier = list(unsealed(shop.store.events(run), strict=False))
        self.record, self._seen = RunState(earlier), len(earlier)
        self.record.shared = [shop.budget.charged] if shop.budget else []

    def enqueue(self, kind: str, fields: Event) -> None:
        Journal(self.store, self.run, RunState()).write(kind, fields | {"status": "queued"})
        self._catch_up()

    async def to_its_end(self) -> Result:
        record, budget = self.record, self.shop.budget
        await self._until_it_rests()
        while await was_answered(record, self._catch_up, self.shop.observers):
            with suppress(RunLockedError), lock_run(self.store, self.run):  # whoever decided may have woken it
                self._catch_up()
                if record.end and not record.decisions.keys().isdisjoint(record.end["pending"]):
                    self.enqueue("run.resumed", {"options": record.options, "texts": {}})
            await self._until_it_rests()
        if budget and record.end and record.end.get("of") == BATCH and record.end["key"] in budget.limits:
            budget.reached = budget.limit(record.end["key"])
        return result_of(record)

    async def _until_it_rests(self) -> None:
        while self.record.end is None:
            queued = asyncio.ensure_future(self.queue.see_through(self.run))
            try:
                await self._watch(queued)
            except asyncio.CancelledError:
                if not DETACHING.is_set():
                    await self._stop()
                raise
            finally:
                queued.cancel()

    async def _watch(self, queued: asyncio.Future[None]) -> None:
        """Temporal says when the run rests. The journal is asked now and then too, since Temporal may be away."""
        for looks in count(1):
            await asyncio.wait([queued], timeout=0.2)
            if queued.done():
                queued.result()
                return self._catch_up()
            if self.shop.watchers:
                self._catch_up()
            if looks % 25:
                continue
            if (status := self.store.status_of(self.run)) == "queued":
                self.shop.notify(f"Waiting for a free `runner worker` on the queue `{self.queue.name}`.")
            elif status != "running" and not self.store.has_owner(self.run):
                return self._catch_up()
        return None

    async def _stop(self) -> None:
        """A worker is asked only where one has the run, since there may be none to answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOPPING):
                while not self._stopped_here():
                    await self.queue.cancel(self.run)
                    await asyncio.sleep(0.2)
                await self.queue.drop(self.run)
        self._catch_up()
        if self.record.end is None:
            self.shop.notify(f"No worker has confirmed the stop of run {self.run}; see `runner show {self.run}`.")

    def _stopped_here(self) -> bool:
        with self.store.owning(self.run, patience=0) as is_ours:
            self._catch_up()
            if is_ours and self.record.end is None:
                Journal(self.store, self.run, RunState([self.record.start])).finish("interrupted", self.record.usage())
            return is_ours

    def _catch_up(self) -> None:
        for stored in self.store.events(self.run, skip=self._seen):
            self._seen += 1
            self.record.replay(unsealed([stored], strict=False))
            for listener in self.shop.watchers:
                listener(stored)
