"""A request to run a workflow, and the events that record it."""

from dataclasses import dataclass

from runner.journal.events import RunResumed, RunStarted
from runner.journal.histories import find_parents
from runner.journal.run_state import RunState
from runner.journal.store import Store, portable_path
from runner.json_data import Json
from runner.language.loader import LoadedWorkflow
from runner.language.settings import get_limits
from runner.models.endpoints import Endpoints, ModelSelection
from runner.runtime.options import Options
from runner.runtime.preflight import check_before_run
from runner.runtime.runtime import Runtime
from runner.secrets import SECRETS
from runner.tools.loader import IsolatedToolLoader, ToolLoader


@dataclass(frozen=True)
class RunRequest:
    loaded: LoadedWorkflow
    inputs: Json
    options: Options

    @property
    def limits(self) -> dict[str, float]:
        return get_limits(self.loaded.workflow.budget) | self.options.budget

    def endpoints(self, runtime: Runtime) -> Endpoints:
        selection = ModelSelection(self.options.models, self.options.default_model, mock=not runtime.has_real_models)
        return Endpoints(self.loaded.workflow, self.inputs, selection)

    def tool_loader(self, runtime: Runtime, run: str) -> ToolLoader:
        if self.options.own_lessons:
            return IsolatedToolLoader(runtime.tool_loader, isolation_id=run)
        return runtime.tool_loader

    async def check(self, runtime: Runtime, *, prepare_models: bool) -> None:
        """Raise `InvalidError` if the run cannot work in this process."""
        batch_limits = runtime.batch_budget.limits if runtime.batch_budget else {}
        await check_before_run(
            self.endpoints(runtime),
            self.inputs,
            {**batch_limits, **self.limits},
            self.tool_loader(runtime, run=""),
            runtime.backends if prepare_models else None,
        )

    def started_event(self, store: Store, run: str, thread: str | None) -> RunStarted:
        """Build a new run's first event. This blocks, to look up the thread."""
        workflow = self.loaded.workflow
        name = workflow.name or portable_path(workflow.path, store.home)
        parents = find_parents(store, SECRETS.mask(thread), SECRETS.mask(name)) if thread else []
        return RunStarted(
            run=run,
            workflow=name,
            file=store.recorded_path(workflow.path),
            inputs=self.inputs,
            mock=self.options.mock,
            thread=None if self.options.mock else thread,  # A mock run reads a thread, but adds nothing to it.
            continues=parents[-1] if parents else None,
            merges=parents[:-1] or None,
            options=self.options.to_json(),
            texts=dict(self.loaded.texts),
        )

    def resumed_event(self, state: RunState) -> RunResumed:
        edited = {name: text for name, text in self.loaded.texts.items() if state.texts.get(name) != text}
        return RunResumed(run=state.start.run, options=self.options.to_json(), texts=edited)
