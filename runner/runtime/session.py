"""One process's work on one run: execute the workflow until it stops, and record how it stopped."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from runner import log
from runner.blocking import run_in_thread
from runner.control.budget import BudgetTracker
from runner.control.call_context import CallContext
from runner.control.interrupts import BudgetExceeded, Cancelled, Paused
from runner.control.shared_budget import SharedBudget, SharedBudgetTracker
from runner.engine.blocks import run_block
from runner.engine.context import Execution
from runner.engine.modes import MockMode, RealMode
from runner.engine.workflows import run_workflow
from runner.errors import InvalidError, JournalError, NodeError
from runner.journal.events import FinalStatus, RunFinished, RunResumed, RunStarted
from runner.journal.histories import Histories, load_histories, message_digests, turns_added
from runner.journal.paths import ROOT_PATH
from runner.journal.reader import read_unmasked
from runner.journal.run_state import RunState
from runner.journal.store import Store
from runner.journal.timestamps import now, steady_clock
from runner.journal.writer import Journal, finish_event
from runner.json_data import Json
from runner.language.inputs import check_inputs
from runner.language.loader import LoadedWorkflow
from runner.models.gateway import ModelGateway
from runner.runtime.options import Options
from runner.runtime.request import RunRequest
from runner.runtime.results import Result, Usage, build_result, pending_items
from runner.runtime.runtime import Callbacks, Runtime
from runner.tools.gateway import ToolGateway
from runner.tools.run_data import delete_run_data, per_run_builtins

_DECISION_POLL_INTERVAL = 0.5


class Session:
    """Create it with `start` or `restore`, while holding the run's lock."""

    def __init__(
        self, runtime: Runtime, request: RunRequest, start: RunStarted, state: RunState, histories: Histories
    ) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._request = request
        self._start = start
        self._state = state
        self._histories = histories
        """As the thread's earlier runs left them."""
        self._journal = Journal(runtime.store, start.run, state, runtime.listeners)
        self._reusable: RunState | None = None
        self._batch_budgets: list[BudgetTracker] = []
        self._clock_origin = 0.0
        """The monotonic time at which the run would have started if it had never stopped."""

    @classmethod
    async def start(cls, runtime: Runtime, request: RunRequest, run: str, thread: str | None) -> Self:
        store = runtime.store
        if thread:
            # Do the slow part first. Until the start is recorded, nothing keeps `prune` from the thread's earlier runs.
            await request.check(runtime, prepare_models=True)
        start = await store.call(request.started_event, store, run, thread)
        histories = await store.call(load_histories, store, start)
        return cls(runtime, request, start, RunState((), message_digests(histories)), histories)

    @classmethod
    async def restore(
        cls, runtime: Runtime, start: RunStarted, loaded: LoadedWorkflow, options: Options, inputs: Json = None
    ) -> Self:
        """Restore a run as the journal has it. `inputs` replace the recorded ones."""
        store = runtime.store
        histories = await store.call(load_histories, store, start)
        state = await store.call(_read_state, store, start.run, histories)
        request = RunRequest(loaded, _revalidate_inputs(loaded, inputs or start.inputs), options)
        return cls(runtime, request, start, state, histories)

    async def run(self) -> Result:
        """Execute the run until it ends or pauses. If it cannot work, raise `InvalidError` and record nothing."""
        with log.bind(run=self._start.run), steady_clock():
            await self._prepare()
            await self._record_start()
            try:
                await self._execute()
                while await self._wait_for_decision():
                    await self._record_start()
                    await self._execute()
            except JournalError as error:
                log.debug("journal failed", exception=error)
                with suppress(JournalError):
                    await self._record_finish(self._finish_event("failed", str(error)))
                return Result(self._start.run, "failed", error=str(error), usage=Usage(**self._state.usage()))
            finally:
                self._journal.close()
            result = build_result(self._state)
            if result.status == "done":
                await self._delete_isolated_data()
            return result

    async def _prepare(self) -> None:
        options = self._request.options
        if options.reuse:
            self._reusable = await self._store.call(_read_reusable, self._store, options.reuse)
        if options.pool:
            shared = SharedBudget(self._store, options.pool)
            on_worker = self._runtime.worker_name is not None
            self._batch_budgets.append(await SharedBudgetTracker.join(shared, self._start.run, on_worker=on_worker))
        if self._runtime.batch_budget:
            self._batch_budgets.append(self._runtime.batch_budget)
        self._state.batch_spends = [budget.charged for budget in self._batch_budgets]

        has_run_nodes = bool(self._state.nodes)
        # A resume may need no model at all, so it does not wait for one to load.
        await self._request.check(self._runtime, prepare_models=not has_run_nodes)
        if not has_run_nodes:
            await self._delete_isolated_data()  # A pruned run may have had the same id.

    async def _execute(self) -> None:
        """Execute the workflow once from the top, and record how that ended."""
        histories = dict(self._histories)
        try:
            output = await self._run_workflow(histories)
        except NodeError as error:
            log.debug("run failed", exception=error)
            event = self._finish_event("failed", str(error))
        except Paused as pause:
            event = replace(self._finish_event("paused"), pending=pause.ids)
        except BudgetExceeded as exceeded:
            event = self._on_budget_exceeded(exceeded)
        except Cancelled:
            event = self._finish_event("interrupted")
        except asyncio.CancelledError:
            with suppress(JournalError):
                await self._record_finish(self._finish_event("interrupted"))
            raise
        else:
            turns = turns_added(self._histories, histories) if self._start.thread else None
            event = replace(self._finish_event("done"), output=output, turns=turns)
        await self._record_finish(event)

    async def _run_workflow(self, histories: Histories) -> Json:
        runtime = self._runtime
        request = self._request
        options = request.options
        execution = Execution(
            journal=self._journal,
            models=ModelGateway(self._journal, runtime.backends, runtime.callbacks.on_token, self._reusable),
            tools=ToolGateway(self._journal, options.approve, mock=options.mock, reusable=self._reusable),
            tool_loader=request.tool_loader(runtime, self._start.run),
            mode=MockMode() if options.mock else RealMode(),
            run_block=run_block,
        )
        context = CallContext(
            run=self._start.run,
            path=ROOT_PATH,
            node="",
            budgets=tuple(self._batch_budgets),
            cancel_flag=runtime.cancel_flag,
        )
        context = context.with_budget(request.limits, self._state)
        return await run_workflow(execution, request.endpoints(runtime), request.inputs, context, histories)

    def _on_budget_exceeded(self, exceeded: BudgetExceeded) -> RunFinished:
        batch_budget = self._runtime.batch_budget
        if batch_budget and exceeded.path == batch_budget.path:
            batch_budget.reached = exceeded
        output = exceeded.partial_result.value if exceeded.partial_result else None
        return replace(self._finish_event("limit", str(exceeded)), output=output, key=exceeded.key, of=exceeded.path)

    async def _wait_for_decision(self) -> bool:
        try:
            return await wait_for_decision(self._state, self._journal.fetch_decisions, self._runtime.callbacks)
        except asyncio.CancelledError:
            await self._record_start()
            await self._record_finish(self._finish_event("interrupted"))
            raise

    async def _record_start(self) -> None:
        event: RunStarted | RunResumed
        if self._state.start_event is None:
            event = replace(self._start, time=now(), worker=self._runtime.worker_name)
        else:
            event = replace(self._request.resumed_event(self._state), worker=self._runtime.worker_name)
        log.info("run started" if isinstance(event, RunStarted) else "run resumed", workflow=self._start.workflow)
        try:
            await self._journal.write(event)
        except asyncio.CancelledError:  # The event is stored anyway, so the run must not stay `running`.
            await self._journal.write(finish_event(self._state, "interrupted"))
            raise
        self._clock_origin = time.monotonic() - self._state.spent[ROOT_PATH].seconds

    def _finish_event(self, status: FinalStatus, error: str | None = None) -> RunFinished:
        event = finish_event(self._state, status, error)
        seconds = round(time.monotonic() - self._clock_origin, 3)
        return replace(event, usage={**event.usage, "seconds": seconds})

    async def _record_finish(self, event: RunFinished) -> None:
        await self._journal.write(event)
        log.info("run finished", status=event.status, seconds=event.usage["seconds"])

    async def _delete_isolated_data(self) -> None:
        if not self._request.options.own_lessons:
            return
        if builtins := per_run_builtins(self._request.loaded.workflow):
            await run_in_thread(lambda: delete_run_data(self._store.home, [self._start.run], builtins))


async def wait_for_decision(state: RunState, refresh: Callable[[], Awaitable[None]], callbacks: Callbacks) -> bool:
    """Return whether a run that has just stopped can continue, after giving `on_pause` the chance to decide.

    `refresh` updates `state`. It is polled, so a decision from another process also ends the wait.
    """
    if state.finish_event is None or not state.finish_event.pending:
        return False
    waiting_ids = state.finish_event.pending

    async def is_decided() -> bool:
        await refresh()
        return any(request_id in state.decisions for request_id in waiting_ids)

    if await is_decided():
        return True
    if callbacks.on_pause is None:
        return False
    asking = asyncio.ensure_future(callbacks.on_pause(pending_items(state)))
    try:
        while True:
            await asyncio.wait([asking], timeout=_DECISION_POLL_INTERVAL)
            if asking.done():
                asking.result()
                return await is_decided()
            if await is_decided():
                return True
    finally:
        asking.cancel()
        await asyncio.wait([asking])


def _read_state(store: Store, run: str, histories: Histories) -> RunState:
    return RunState(read_unmasked(store, run, strict=True), message_digests(histories))


def _read_reusable(store: Store, run: str) -> RunState | None:
    """Return None for a run that was pruned, or that has only mock replies."""
    state = RunState(read_unmasked(store, run, strict=True))
    return state if state.start_event and not state.is_mock else None


def _revalidate_inputs(loaded: LoadedWorkflow, inputs: Json) -> Json:
    """Validate recorded inputs again, because an edit may have added an input with a default, or removed one."""
    workflow = loaded.workflow
    kept = {name: value for name, value in inputs.items() if name in workflow.inputs.fields}
    try:
        return check_inputs(workflow, kept, Path.cwd())
    except NodeError as error:
        raise InvalidError(f"after the edit of {workflow.path.name}, {error}; give a new input a `default`") from error
