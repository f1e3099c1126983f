"""One process's time with one run: it walks the workflow, and records how that ended."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

from runner.blocking import run_in_thread
from runner.control.call_context import CallContext
from runner.control.interrupts import BudgetExceeded, Cancelled, Paused
from runner.control.shared_budget import SharedBudget, SharedBudgetTracker
from runner.engine.blocks import run_block
from runner.engine.context import Execution
from runner.engine.workflows import run_workflow
from runner.errors import JournalError, NodeError
from runner.journal.events import Event
from runner.journal.histories import Histories, turns_added
from runner.journal.run_state import RunState
from runner.journal.writer import Journal, unsealed
from runner.json_data import Json
from runner.language.builtins import Remember
from runner.language.loader import LoadedWorkflow
from runner.language.settings import limits_of
from runner.models.endpoints import Endpoints, ModelSelection
from runner.models.gateway import ModelGateway
from runner.runtime.options import Options
from runner.runtime.pauses import was_answered
from runner.runtime.preflight import check_before_run
from runner.runtime.results import Result, Usage, result_of
from runner.runtime.runtime import OwnLessonsOpener, Runtime
from runner.tools.gateway import ToolGateway
from runner.tools.toolbox import ToolLoader


@dataclass(frozen=True)
class RunRequest:
    """What a run is to do."""

    loaded: LoadedWorkflow
    inputs: Json
    options: Options

    @property
    def limits(self) -> dict[str, float]:
        return limits_of(self.loaded.workflow.budget) | self.options.budget

    def opening(self, record: RunState) -> Event:
        """What a run records each time that it starts."""
        edited = {name: text for name, text in self.loaded.texts.items() if record.texts.get(name) != text}
        return {"options": self.options.to_json(), "texts": edited}

    def endpoints(self, shop: Runtime) -> Endpoints:
        choice = ModelSelection(self.options.models, self.options.default_model, mock=not shop.has_real_models)
        return Endpoints(self.loaded.workflow, self.inputs, choice)

    def opener(self, shop: Runtime, run: str = "") -> ToolLoader:
        return OwnLessonsOpener(shop.opener, run) if self.options.own_lessons else shop.opener

    async def check(self, shop: Runtime, *, models_ready: bool) -> None:
        """Raises `InvalidError`."""
        limits = {**(shop.budget.limits if shop.budget else {}), **self.limits}
        backends = shop.backends if models_ready else None
        await check_before_run(self.endpoints(shop), self.inputs, limits, self.opener(shop), backends)


class Session:
    def __init__(self, shop: Runtime, journal: Journal, job: RunRequest, histories: Histories) -> None:
        self.shop, self.journal, self.job, self.histories = shop, journal, job, histories
        self.options, self.observers = job.options, shop.observers
        reused = RunState(unsealed(shop.store.events(job.options.reuse))) if job.options.reuse else None
        self.reusable = reused if reused and reused.start and not reused.options["mock"] else None
        name = job.options.pool
        pool = (
            SharedBudgetTracker(SharedBudget(shop.store, name), journal.run, on_worker=bool(shop.worker))
            if name
            else None
        )
        self.shared = tuple(filter(None, (pool, shop.budget)))
        journal.record.shared = [allowance.charged for allowance in self.shared]

    async def run(self, start: Event | None) -> Result:
        """`start` has the fields of a new run's first event. Raises `InvalidError` before anything is recorded."""
        await self.job.check(self.shop, models_ready=not self.journal.record.nodes)
        if not self.journal.record.nodes:
            await self._forget_own_lessons()  # a pruned run may have had the same id
        self._begin(start)
        try:
            await self._walk()
            while await self._was_answered():
                self._begin(None)
                await self._walk()
        except JournalError as error:
            with suppress(JournalError):
                self._finish("failed", error=str(error))
            return Result(self.journal.run, "failed", error=str(error), usage=Usage(**self.journal.record.usage()))
        finally:
            self.journal.close()
        if (result := result_of(self.journal.record)).status == "done":
            await self._forget_own_lessons()
        return result

    async def _forget_own_lessons(self) -> None:
        files = self.job.loaded.workflow.all_workflows() if self.options.own_lessons else ()
        if any(isinstance(tool, Remember) for file in files for tool in file.tools.values()):
            from runner.tools.builtin.lessons import forget_own_lessons

            await run_in_thread(lambda: forget_own_lessons(self.shop.store.home, [self.journal.run]))

    def _begin(self, start: Event | None) -> None:
        record = self.journal.record
        fields = (start or {}) | self.job.opening(record) | ({"worker": self.shop.worker} if self.shop.worker else {})
        self.journal.write("run.started" if start else "run.resumed", fields)
        self._began, self._seconds_before = time.monotonic(), record.spent[""].seconds

    async def _walk(self) -> None:
        journal, job, shop, histories = self.journal, self.job, self.shop, dict(self.histories)
        models = ModelGateway(journal, shop.backends, self.observers.on_token, self.reusable)
        tools = ToolGateway(journal, job.options.approve, mock=job.options.mock, reusable=self.reusable)
        walk = Execution(journal, models, tools, job.opener(shop, journal.run), job.options.mock, run_block)
        spot = CallContext(allowances=self.shared, halt=shop.halt).under(job.limits, journal.record)
        try:
            output = await run_workflow(walk, job.endpoints(shop), job.inputs, spot, histories)
        except NodeError as error:
            self._finish("failed", error=str(error))
        except Paused as pause:
            self._finish("paused", pending=pause.ids)
        except BudgetExceeded as limit:
            if shop.budget and limit.path == shop.budget.path:
                shop.budget.reached = limit
            output = limit.so_far.value if limit.so_far else None
            self._finish("limit", output=output, error=str(limit), key=limit.key, of=limit.path)
        except Cancelled:
            self._finish("interrupted")
        except asyncio.CancelledError:
            with suppress(JournalError):
                self._finish("interrupted")
            raise
        else:
            thread = {"turns": turns_added(self.histories, histories)} if journal.record.start["thread"] else {}
            self._finish("done", output=output, **thread)

    def _finish(self, status: str, **fields: Json) -> None:
        seconds = round(self._seconds_before + time.monotonic() - self._began, 3)
        self.journal.finish(status, self.journal.record.usage() | {"seconds": seconds}, **fields)

    async def _was_answered(self) -> bool:
        try:
            return await was_answered(self.journal.record, self.journal.fetch_decisions, self.observers)
        except asyncio.CancelledError:
            self._begin(None)
            self._finish("interrupted")
            raise
