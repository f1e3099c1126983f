"""Execute the server's runs. Each is a background task that outlives the request that started it."""

import asyncio
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from runner import log
from runner.blocking import run_in_thread
from runner.errors import RunnerError
from runner.journal.events import Event
from runner.runtime.lifecycle import resume_run
from runner.runtime.options import Limits
from runner.runtime.queries import get_run
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.run_lock import RunLockedError
from runner.runtime.runtime import DETACHING, Callbacks
from runner.web.error_responses import ConflictError, OutsideFolderError
from runner.web.folder import ServedFolder

ExecuteRun = Callable[[Callbacks], Awaitable[Result]]

_RESUME_TIMEOUT = 2
"""Seconds to wait for a resume's first event. An error until then is the response; a later one is the run's notice."""
_LOCK_RELEASE_TIMEOUT = 10
_LOCK_POLL_INTERVAL = 0.1


class RunManager:
    def __init__(self, folder: ServedFolder, notify: Callable[[str], None]) -> None:
        self.folder = folder
        self._notify = notify
        self._errors: dict[str, str] = {}
        """Why a run did not continue, by its id, for errors that are not in the journal."""
        self._run_by_task: dict[asyncio.Task[None], str | None] = {}
        """A new run has no id until its first event."""
        self._is_closed = False

    def find_task(self, run: str) -> asyncio.Task[None] | None:
        for task, task_run in self._run_by_task.copy().items():  # A copy, because routes call this from other threads.
            if task_run == run:
                return task
        return None

    def find_resume_error(self, run: str) -> str | None:
        """Return why this server cannot continue a run, if that is known. This reads the journal, and so it blocks."""
        try:
            self.folder.check_run_location(run)
        except OutsideFolderError as error:
            return str(error)
        return self._errors.get(run)

    async def start(self, execute: ExecuteRun) -> str:
        """Start a run, and return its id as soon as it has one."""
        return await self._launch(execute, run=None)

    async def resume(self, run: str, budget: Limits = None) -> None:
        await run_in_thread(lambda: self.folder.check_resume(run))
        if await _read_status(run) in ACTIVE_STATUSES or self.find_task(run):
            raise RunLockedError(f"run {run} is already running")
        self._errors.pop(run, None)
        started = self._launch(partial(resume_run, run, budget=budget), run)
        with suppress(TimeoutError):
            await asyncio.wait_for(started, _RESUME_TIMEOUT)

    async def continue_after_decision(self, run: str) -> None:
        """Resume a run that has stopped. One that is still running finds the decision by itself."""
        deadline = time.monotonic() + _LOCK_RELEASE_TIMEOUT
        while await _read_status(run) in ("paused", "interrupted") and time.monotonic() < deadline:
            try:
                await self.resume(run)
                return
            except RunLockedError:  # It has only just paused, and its lock is not released yet.
                await asyncio.sleep(_LOCK_POLL_INTERVAL)
            except RunnerError as error:
                log.debug("cannot resume after a decision", run=run, exception=error)
                self._errors[run] = str(error)
                return

    async def stop(self, run: str) -> None:
        task = self.find_task(run)
        if task:
            await _cancel_and_wait([task])
        status = await _read_status(run)
        if status in ACTIVE_STATUSES:
            raise ConflictError(
                f"run {run} is running in another process, which this server cannot stop; stop it there"
            )
        if not task:
            raise ConflictError(f"run {run} is not running: its status is `{status}`")

    async def close(self) -> list[str]:
        """Cancel all tasks, and return the ids of the runs that this interrupted. Runs on a cluster continue."""
        self._is_closed = True
        runs = [run for run in self._run_by_task.values() if run]
        DETACHING.set()
        await _cancel_and_wait(list(self._run_by_task))
        DETACHING.clear()
        return [run for run in runs if await _read_status(run) not in ACTIVE_STATUSES]

    def _launch(self, execute: ExecuteRun, run: str | None) -> asyncio.Future[str]:
        """Create a run's task. The future gets the run's id at its first event, or the error that came before it."""
        if self._is_closed:
            raise ConflictError("the server is stopping; start it again")
        started: asyncio.Future[str] = asyncio.get_running_loop().create_future()

        def on_event(event: Event) -> None:
            self._run_by_task[task] = event.run
            if not started.done():
                started.set_result(event.run)

        def on_done(_: object) -> None:
            del self._run_by_task[task]
            if not started.done():
                started.set_exception(ConflictError("the run was stopped before it started"))

        callbacks = Callbacks(listeners=[on_event], on_notice=self._notify)
        task = asyncio.create_task(self._execute(execute, callbacks, started))
        task.add_done_callback(on_done)
        self._run_by_task[task] = run
        return started

    async def _execute(self, execute: ExecuteRun, callbacks: Callbacks, started: asyncio.Future[str]) -> None:
        try:
            result = await execute(callbacks)
        except Exception as error:
            if started.done():
                self._report_late_error(error)
            else:
                started.set_exception(error)
            return
        if started.done():
            return
        if result.run:
            started.set_result(result.run)
        else:
            started.set_exception(RunnerError(result.error))

    def _report_late_error(self, error: Exception) -> None:
        """Report an error of the current task that no request is waiting for."""
        if isinstance(error, RunnerError):
            self._notify(str(error))
        else:
            self._notify("".join(traceback.format_exception(error)))
        task = asyncio.current_task()
        run = self._run_by_task[task] if task else None
        if run:
            self._errors[run] = str(error)


async def _read_status(run: str) -> str:
    return await run_in_thread(lambda: get_run(run).result.status)


async def _cancel_and_wait(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        if not task.cancelling():  # A second cancellation would interrupt the cleanup of its tools.
            task.cancel()
    if tasks:
        await asyncio.wait(tasks)
