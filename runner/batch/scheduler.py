"""Many runs that share one budget, and that the same command picks up again.

A task's run has an id that follows from what it is to do. So the journal alone says what is finished, and no list of
runs is kept in memory or beside it.
"""

import asyncio
import hashlib
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from runner.control.budget import BudgetTracker
from runner.control.interrupts import BATCH, BudgetExceeded
from runner.control.shared_budget import SharedBudget
from runner.engine.together import run_in_parallel
from runner.errors import InvalidError, NodeError
from runner.journal.run_state import RunState, Spend
from runner.journal.store_factory import open_store
from runner.json_data import Json, digest
from runner.language.inputs import is_file, read_attachment
from runner.language.validation import map_values
from runner.language.workflow import Workflow
from runner.runtime.lifecycle import continue_run, start_request
from runner.runtime.options import Limits, Options, parse_limits
from runner.runtime.queries import summarize_run
from runner.runtime.reopening import opening_of
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.run_lock import RunLockedError
from runner.runtime.runtime import Callbacks, Runtime
from runner.runtime.session import RunRequest
from runner.secrets import SECRETS

T = TypeVar("T")
_FAILURES_TOLD = 3
_CHARGES = ("model.replied", "model.failed", "tool.called")


@dataclass(frozen=True)
class BatchTask:
    run: str
    job: RunRequest


class BatchProgress:
    """How far a batch has come."""

    def __init__(self) -> None:
        self.total = 0
        self.earlier = 0
        """Runs that were done before this command."""
        self.statuses: Counter[str] = Counter()
        self.spend = Spend()


def assign_run_ids(key: Json, jobs: Iterable[tuple[RunRequest, Json]]) -> Iterator[BatchTask]:
    """A task is known by the inputs given with its job, and a file among them by its content.

    So adding or sorting rows repeats no other, and nor does a new default or a moved folder.
    """
    with closing(sqlite3.connect("")) as seen:  # a temporary file, which keeps memory flat
        seen.execute("create table seen (inputs text primary key, times integer) without rowid")
        count = "insert into seen values (?, 1) on conflict do update set times = times + 1 returning times"
        for job, given in jobs:
            inputs = digest(by_content(given, job.loaded.workflow))
            (times,) = seen.execute(count, (inputs,)).fetchone()
            yield BatchTask(digest(key, inputs, times)[:16], job)


def by_content(inputs: Json, workflow: Workflow) -> Json:
    return map_values(inputs, workflow.inputs.json, _content_of)


def _content_of(value: Json, schema: Mapping[str, Json]) -> Json:
    if not is_file(value, schema):
        return value
    try:
        return hashlib.sha256(read_attachment(Path(value).expanduser())[1]).hexdigest()
    except NodeError as error:
        raise InvalidError(str(error)) from None


class Batch:
    def __init__(
        self, shop: Runtime, tally: BatchProgress, concurrency: int | None, name: str, *, is_remote: bool
    ) -> None:
        self.shop, self.store, self.tally, self.concurrency = shop, shop.store, tally, concurrency
        self.name, self.is_remote = name, is_remote
        self._failures: set[str] = set()
        self._refused: dict[str, str] = {}
        self._extras: set[str] = set()

    async def admit(self, tasks: Iterable[BatchTask], basis: Callable[[Json, int], Json] = lambda *_: None) -> None:
        """Checks every task before anything is spent, and counts what earlier commands spent on them.

        `basis` gets what it gave the last time and how many tasks have started, and may refuse.
        """
        is_busy, started = False, 0
        for task in tasks:
            status = self.store.status_of(task.run)
            is_busy |= status in ACTIVE_STATUSES and bool(opening_of(self.store, task.run).options.get("queue"))
            self.tally.total += 1
            self.tally.earlier += status == "done"
            if status:
                started += 1
                self._count_spend(task)
            if status != "done":
                await self.check(task.job)
            await asyncio.sleep(0)  # lets Ctrl-C in
        limits = self.shop.budget.limits if self.shop.budget else {}
        shared = {key: limit for key, limit in limits.items() if key != "time" or self.is_remote}
        pool = SharedBudget(self.store, self.name)
        if self.store.has_budget(self.name):
            pool.read()
        pool.open(shared, self.tally.spend, basis(pool.basis, started), forgive=not self.is_remote, is_busy=is_busy)

    async def check(self, job: RunRequest) -> None:
        await (self.shop.cluster.check(job) if self.is_remote else job.check(self.shop, models_ready=True))

    async def each(self, items: Iterable[T], work: Callable[[T], Awaitable[None]]) -> None:
        waiting = iter(items)

        async def lane() -> None:
            for item in waiting:
                await work(item)
                await asyncio.sleep(0)

        # To queue for the embedded model would use up a run's time.
        usual = 64 if self.is_remote else 1 if self.shop.backends.has_local else 8
        await run_in_parallel([lane() for _ in range(self.concurrency or usual)])

    async def run(self, tasks: Iterable[BatchTask], *, retry_failed: bool = True) -> None:
        async def count(task: BatchTask) -> None:
            status = await self._advance(task, retry_failed)
            self.tally.statuses[status] += 1

        await self.each(tasks, count)

    async def advance_extra(self, task: BatchTask) -> None:
        """A run that was not known beforehand, such as a judge's. It counts against the budget, and not as a row."""
        if task.run not in self._extras:
            self._extras.add(task.run)
            self._count_spend(task)
            await self._advance(task, retry_failed=True)

    def recount(self, tasks: Iterable[BatchTask]) -> None:
        """Workers do some of the work while this process is not looking, and a stop leaves tasks uncounted."""
        self.tally.statuses, self.tally.spend = Counter(), Spend()
        for task in tasks:
            self.tally.statuses[self.result_of(task).status] += 1
            self._count_spend(task)

    @property
    def stopped_by_budget(self) -> BudgetExceeded | None:
        return self.shop.budget.reached if self.shop.budget else None

    def _count_spend(self, task: BatchTask) -> None:
        self.tally.spend.add(RunState(self.store.events(task.run, _CHARGES)).spent[""])

    async def _advance(self, task: BatchTask, retry_failed: bool) -> str:
        status, options = self.store.status_of(task.run), replace(task.job.options, pool=self.name)
        if status == "done" or (status == "failed" and not retry_failed and not self.lost_its_model(task)):
            return status
        if not status and self.stopped_by_budget:  # one that has started may still finish on what is recorded
            return "limit"
        try:
            if status:
                result = await continue_run(self.shop, task.run, lambda _: options, task.job.loaded)
            else:
                result = await start_request(self.shop, task.run, replace(task.job, options=options))
        except RunLockedError:
            return "running"
        except InvalidError as error:
            self._refused[task.run] = str(SECRETS.redact(str(error)))
            self._tell_of(task, str(error))
            return "invalid"
        if result.status == "failed":
            self._tell_of(task, str(result.error))
        return result.status

    def lost_its_model(self, task: BatchTask) -> bool:
        """Whether a request got no reply in the end, as after a wrong key: that says nothing about the workflow."""
        last = {(e["path"], e["step"]): e for e in self.store.events(task.run, ["model.replied", "model.failed"])}
        return any("input_tokens" not in event for event in last.values())

    def _tell_of(self, task: BatchTask, error: str) -> None:
        if error not in self._failures and len(self._failures) < _FAILURES_TOLD:
            self._failures.add(error)
            self.shop.notify(f"run {task.run} failed: {error}")

    def result_of(self, task: BatchTask) -> Result:
        """As the journal has it now."""
        known = self.store.status_of(task.run)
        result = summarize_run(self.store, self.store.find(task.run)).result if known else Result(None, "interrupted")
        if task.run in self._refused:
            return replace(result, status="invalid", error=self._refused[task.run])
        if not known and self.stopped_by_budget:
            return Result(None, "limit", error=f"not started: {self.stopped_by_budget}")
        return result


@asynccontextmanager
async def open_batch(
    key: Json,
    options: Options,
    tally: BatchProgress,
    notify: Callable[[str], None],
    *,
    budget: Limits,
    concurrency: int | None,
) -> AsyncIterator[Batch]:
    """`key` tells one batch from another. Raises `InvalidError` where the same one is under way."""
    SECRETS.refresh()
    limits = parse_limits(budget)
    with open_store() as store, store.owning(f"batch-{digest(key)}") as owned:
        if not owned:
            raise InvalidError("the same command is still going on in another process; wait for it, or stop that one")
        async with Runtime(store, Callbacks(on_notice=notify), mock=options.mock) as shop:
            shop.budget = BudgetTracker(BATCH, limits, tally.spend)
            yield Batch(shop, tally, concurrency, digest(key), is_remote=bool(options.queue))
