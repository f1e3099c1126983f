"""Execute many runs under one budget. Repeating the command continues them.

A run's id is derived from its inputs. So the journal alone says what is finished, and no list of runs is kept.
"""

import asyncio
import hashlib
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from runner import log
from runner.control.budget import BudgetTracker
from runner.control.interrupts import BATCH_PATH, BudgetExceeded
from runner.control.shared_budget import SharedBudget
from runner.engine.parallel import run_in_parallel
from runner.errors import InvalidError, JournalError, NodeError
from runner.journal.events import ModelFailed, ModelReplied, ToolCalled
from runner.journal.paths import ROOT_PATH
from runner.journal.reader import read_events, read_setup
from runner.journal.run_state import RunState
from runner.journal.spend import Spend
from runner.journal.store_factory import open_store
from runner.json_data import Json, digest
from runner.language.inputs import is_file, read_attachment
from runner.language.validation import map_values
from runner.language.workflow import Workflow
from runner.runtime.lifecycle import create_executor
from runner.runtime.options import Limits, Options, parse_limits
from runner.runtime.queries import summarize_run
from runner.runtime.request import RunRequest
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.run_lock import RunLockedError
from runner.runtime.runtime import Callbacks, Runtime
from runner.secrets import SECRETS

T = TypeVar("T")

UpdateBasis = Callable[[Json, int], Json]
"""Takes the previous command's `BudgetRow.basis` and the number of tasks that have started, and returns the new one.

It raises `InvalidError` if the batch must not continue.
"""

_RUN_ID_LENGTH = 16
_MAX_FAILURE_NOTICES = 3
_LOCAL_CONCURRENCY = 8
_CLUSTER_CONCURRENCY = 64


@dataclass(frozen=True)
class BatchTask:
    run: str
    request: RunRequest


@dataclass
class BatchProgress:
    total: int = 0
    already_done: int = 0
    """The runs that were done before this command."""
    statuses: Counter[str] = field(default_factory=Counter)
    spend: Spend = field(default_factory=Spend)


def assign_run_ids(key: Json, requests: Iterable[tuple[RunRequest, Json]]) -> Iterator[BatchTask]:
    """Derive each run's id from the batch's key and the inputs that are paired with its request.

    Those inputs have no defaults, and files count by their content. So adding or sorting rows, adding a default and
    moving the folder all repeat no run.
    """
    with closing(sqlite3.connect("")) as seen:  # A temporary file keeps memory flat.
        seen.execute("create table seen (inputs text primary key, times integer) without rowid")
        count = "insert into seen values (?, 1) on conflict do update set times = times + 1 returning times"
        for request, given in requests:
            inputs_digest = digest(with_file_digests(given, request.loaded.workflow))
            (occurrence,) = seen.execute(count, (inputs_digest,)).fetchone()
            yield BatchTask(digest(key, inputs_digest, occurrence)[:_RUN_ID_LENGTH], request)


def with_file_digests(inputs: Json, workflow: Workflow) -> Json:
    """Replace the path of each input file with a digest of its content."""
    return map_values(inputs, workflow.inputs.json, _digest_if_file)


def _digest_if_file(value: Json, schema: Mapping[str, Json]) -> Json:
    if not is_file(value, schema):
        return value
    try:
        _, content = read_attachment(Path(value).expanduser())
    except NodeError as error:
        raise InvalidError(str(error)) from error
    return hashlib.sha256(content).hexdigest()


class Batch:
    def __init__(
        self, runtime: Runtime, options: Options, name: str, progress: BatchProgress, concurrency: int | None
    ) -> None:
        self.runtime = runtime
        self.store = runtime.store
        self.is_remote = bool(options.queue)
        self._executor = create_executor(runtime, options)
        self._name = name
        self._progress = progress
        self._concurrency = concurrency
        self._reported_failures: set[str] = set()
        self._start_errors: dict[str, str] = {}
        """Why runs could not start, by id."""
        self._extra_runs: set[str] = set()

    @property
    def stopped_by_budget(self) -> BudgetExceeded | None:
        return self.runtime.batch_budget.reached if self.runtime.batch_budget else None

    async def prepare(self, tasks: Iterable[BatchTask], update_basis: UpdateBasis | None = None) -> None:
        """Check every task before anything is spent, and count what earlier commands have spent on them."""
        started = 0
        workers_are_busy = False
        for task in tasks:
            status = self.store.status_of(task.run)
            self._progress.total += 1
            if status:
                started += 1
                self._count_spend(task)
            if status in ACTIVE_STATUSES and Options(**read_setup(self.store, task.run).options).queue:
                workers_are_busy = True
            if status == "done":
                self._progress.already_done += 1
            else:
                await self.check(task.request)
            await asyncio.sleep(0)  # Lets Ctrl-C interrupt the loop.

        shared_budget = SharedBudget(self.store, self._name)
        basis = update_basis(shared_budget.read_basis(), started) if update_basis else None
        await self.store.call(
            shared_budget.start_command,
            self._shared_limits(),
            self._progress.spend,
            basis,
            is_remote=self.is_remote,
            workers_are_busy=workers_are_busy,
        )

    async def check(self, request: RunRequest) -> None:
        await self._executor.check(request)

    async def run(self, tasks: Iterable[BatchTask], *, retry_failed: bool = True) -> None:
        async def run_and_count(task: BatchTask) -> None:
            status = await self._run_task(task, retry_failed=retry_failed)
            self._progress.statuses[status] += 1

        await self.for_each(tasks, run_and_count)

    async def run_extra(self, task: BatchTask) -> None:
        """Execute a run that was not known in advance, such as a judge's. It uses the budget, but is not a row."""
        if task.run not in self._extra_runs:
            self._extra_runs.add(task.run)
            self._count_spend(task)
            await self._run_task(task, retry_failed=True)

    async def for_each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        """Call `work` for each item, with the batch's concurrency."""
        queue = iter(items)

        async def work_through_queue() -> None:
            for item in queue:
                await work(item)
                await asyncio.sleep(0)

        concurrency = self._concurrency or self._default_concurrency()
        await run_in_parallel([work_through_queue() for _ in range(concurrency)])

    def recount(self, tasks: Iterable[BatchTask]) -> None:
        """Count again from the journal. Workers also act while nobody follows, and a stop leaves tasks uncounted."""
        self._progress.statuses = Counter()
        self._progress.spend = Spend()
        for task in tasks:
            self._progress.statuses[self.result_of(task).status] += 1
            self._count_spend(task)

    def result_of(self, task: BatchTask) -> Result:
        """Return a task's result as the journal has it now."""
        has_started = self.store.status_of(task.run) is not None
        if has_started:
            result = summarize_run(self.store, self.store.find(task.run)).result
        else:
            result = Result(None, "interrupted")
        if task.run in self._start_errors:
            return replace(result, status="invalid", error=self._start_errors[task.run])
        if not has_started and self.stopped_by_budget:
            return Result(None, "limit", error=f"not started: {self.stopped_by_budget}")
        return result

    def has_unanswered_request(self, task: BatchTask) -> bool:
        """Return whether a model never replied, as with a wrong key. Such a failure says nothing about the workflow."""
        was_answered: dict[tuple[str, int], bool] = {}
        for event in read_events(self.store, task.run, [ModelReplied, ModelFailed]):
            if isinstance(event, ModelReplied | ModelFailed):
                was_answered[event.path, event.step] = event.input_tokens is not None
        return not all(was_answered.values())

    async def _run_task(self, task: BatchTask, *, retry_failed: bool) -> str:
        """Start or continue a task's run, and return its status."""
        status = await self.store.call(self.store.status_of, task.run)
        if status == "done":
            return status
        if status == "failed" and not retry_failed and not self.has_unanswered_request(task):
            return status
        if status is None and self.stopped_by_budget:  # A run that has started may still finish by replay.
            return "limit"

        options = replace(task.request.options, pool=self._name)
        try:
            if status is None:
                result = await self._executor.start(task.run, replace(task.request, options=options))
            else:
                result = await self._executor.resume(task.run, lambda recorded: options, task.request.loaded)
        except RunLockedError:
            return "running"
        except InvalidError as error:
            log.debug("run not started", run=task.run, exception=error)
            self._start_errors[task.run] = SECRETS.redact(str(error))
            self._report_failure(task, str(error))
            return "invalid"
        if result.status == "failed":
            self._report_failure(task, str(result.error))
        return result.status

    def _default_concurrency(self) -> int:
        if self.is_remote:
            return _CLUSTER_CONCURRENCY
        if self.runtime.backends.has_local:  # Waiting for the embedded model would use up a run's `time` budget.
            return 1
        return _LOCAL_CONCURRENCY

    def _shared_limits(self) -> dict[str, float]:
        """Return the limits that also bind other processes. Locally, `time` applies only to this command."""
        limits = dict(self.runtime.batch_budget.limits) if self.runtime.batch_budget else {}
        if not self.is_remote:
            limits.pop("time", None)
        return limits

    def _count_spend(self, task: BatchTask) -> None:
        state = RunState(read_events(self.store, task.run, [ModelReplied, ModelFailed, ToolCalled]))
        self._progress.spend.add(state.spent[ROOT_PATH])

    def _report_failure(self, task: BatchTask, error: str) -> None:
        if error not in self._reported_failures and len(self._reported_failures) < _MAX_FAILURE_NOTICES:
            self._reported_failures.add(error)
            self.runtime.notify(f"run {task.run} failed: {error}")


@asynccontextmanager
async def open_batch(
    key: Json,
    options: Options,
    progress: BatchProgress,
    notify: Callable[[str], None],
    *,
    budget: Limits,
    concurrency: int | None,
) -> AsyncIterator[Batch]:
    """Open the batch that `key` identifies. Raise `InvalidError` if another process is running it."""
    SECRETS.refresh()
    limits = parse_limits(budget)
    name = digest(key)
    lock_name = f"batch-{name}"
    with open_store() as store:
        async with store.alock(lock_name) as acquired:
            if not acquired:
                raise InvalidError(
                    "the same command is still running in another process; wait for it, or stop that process"
                )
            try:
                async with Runtime(store, Callbacks(on_notice=notify), mock=options.mock) as runtime:
                    runtime.batch_budget = BudgetTracker(BATCH_PATH, limits, progress.spend)
                    yield Batch(runtime, options, name, progress, concurrency)
            finally:
                with suppress(JournalError):
                    await store.call(store.remove_lock, lock_name)
