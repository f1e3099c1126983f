"""The runs that this server drives, each as a task that outlives the request that began it."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress

from runner.blocking import run_in_thread
from runner.errors import RunnerError
from runner.journal.events import EventJson as Event
from runner.runtime.lifecycle import resume_run
from runner.runtime.options import Limits
from runner.runtime.queries import get_run
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.run_lock import RunLockedError
from runner.runtime.runtime import DETACHING, Callbacks
from runner.web.error_responses import ConflictError
from runner.web.folder import Folder

Work = Callable[[Callbacks], Awaitable[Result]]

_RESUME_PATIENCE = 2
"""Seconds to wait for a resume's first event, so that a quick refusal is the answer. A later one is a fault."""
_OWNER_PATIENCE = 10


class Driver:
    def __init__(self, folder: Folder, say: Callable[[str], None]) -> None:
        self.folder, self.say = folder, say
        self.faults: dict[str, str] = {}
        """Why a run did not go on, where the journal does not say."""
        self._tasks: dict[asyncio.Task[None], str | None] = {}
        self._closed = False

    def task_of(self, run: str) -> asyncio.Task[None] | None:
        return next((task for task, own in self._tasks.copy().items() if own == run), None)

    async def start(self, work: Work) -> str:
        return await self._launch(work, None)

    async def resume(self, run: str, budget: Limits = None) -> None:
        await run_in_thread(lambda: self.folder.check_resume(run))
        if await _status(run) in ACTIVE_STATUSES or self.task_of(run):
            raise RunLockedError(f"run {run} is already going on")
        self.faults.pop(run, None)
        begun = self._launch(lambda observers: resume_run(run, observers, budget=budget), run)
        with suppress(TimeoutError):
            await asyncio.wait_for(begun, _RESUME_PATIENCE)

    async def follow_decision(self, run: str) -> None:
        """A running owner finds the decision by itself. One that has paused may be only just leaving."""
        deadline = (clock := asyncio.get_running_loop().time)() + _OWNER_PATIENCE
        while await _status(run) in ("paused", "interrupted") and clock() < deadline:
            try:
                return await self.resume(run)
            except RunLockedError:
                await asyncio.sleep(0.1)
            except RunnerError as error:
                self.faults[run] = str(error)
                return None
        return None

    async def stop(self, run: str) -> None:
        if task := self.task_of(run):
            await _interrupt([task])
        if (status := await _status(run)) in ACTIVE_STATUSES:
            raise ConflictError(f"run {run} goes on in another process, which this server cannot stop; stop it there")
        if not task:
            raise ConflictError(f"run {run} is not running: its status is `{status}`")

    async def close(self) -> list[str]:
        """Gives the runs that it had to interrupt."""
        self._closed = True
        runs = [run for run in self._tasks.values() if run]
        DETACHING.set()
        await _interrupt(list(self._tasks))
        DETACHING.clear()
        return [run for run in runs if await _status(run) not in ACTIVE_STATUSES]

    def _launch(self, work: Work, run: str | None) -> asyncio.Future[str]:
        """The future gets the run's id with its first event, or else the reason that there is none."""
        if self._closed:
            raise ConflictError("the server is stopping; start it again")
        begun: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        def on_event(event: Event) -> None:
            self._tasks[task] = event["run"]
            if not begun.done():
                begun.set_result(event["run"])

        def on_end(_: object) -> None:
            del self._tasks[task]
            if not begun.done():
                begun.set_exception(ConflictError("the run was stopped before it began"))

        task = asyncio.create_task(self._drive(work, Callbacks([on_event], on_notice=self.say), begun))
        task.add_done_callback(on_end)
        self._tasks[task] = run
        return begun

    async def _drive(self, work: Work, observers: Callbacks, begun: asyncio.Future[str]) -> None:
        try:
            result = await work(observers)
        except Exception as error:
            if not begun.done():
                return begun.set_exception(error)
            self.say(str(error) if isinstance(error, RunnerError) else traceback.format_exc())
            if (task := asyncio.current_task()) and (run := self._tasks[task]):
                self.faults[run] = str(error)
        else:
            if not begun.done():
                begun.set_result(result.run) if result.run else begun.set_exception(RunnerError(result.error))
        return None


async def _status(run: str) -> str:
    return await run_in_thread(lambda: get_run(run).result.status)


async def _interrupt(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        if not task.cancelling():  # a second one would cut short the closing of its tools
            task.cancel()
    if tasks:
        await asyncio.wait(tasks)
