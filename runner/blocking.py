"""Run blocking work outside the event loop.

The threads are daemons, so work that a timeout or Ctrl-C has abandoned does not delay the exit.
"""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")

TOOL_ABANDONED = threading.Event()
"""Set once a Python tool was left running. Python would wait at exit for the threads that the tool has started."""
_EXIT_TIMEOUT = 2


async def run_in_thread(work: Callable[[], T]) -> T:
    """Run `work` in a new thread. Unlike with `asyncio.to_thread`, abandoned work does not occupy a pool."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=_complete, args=(future, work), name="blocking work", daemon=True).start()
    return await asyncio.wrap_future(future)


class SerialExecutor:
    """One thread that runs jobs in the order in which they were submitted. A job cannot be cancelled."""

    def __init__(self, name: str) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._run_jobs, name=name, daemon=True).start()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._jobs.put(partial(copy_context().run, _complete, future, work))
        return future

    def shutdown(self) -> None:
        """End the thread after the jobs that are already queued."""
        self._jobs.put(None)

    def _run_jobs(self) -> None:
        for job in iter(self._jobs.get, None):
            job()


def limit_exit_wait(code: int) -> None:
    """End the process with `code` if an abandoned tool holds up the exit. Call it after the journal is closed."""
    if TOOL_ABANDONED.is_set():
        timer = threading.Timer(_EXIT_TIMEOUT, _exit_now, [code])
        timer.daemon = True
        timer.start()


def _exit_now(code: int) -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    os._exit(code)


def _complete(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
