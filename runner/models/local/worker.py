"""Long work in a thread, which reports to the event loop and stops when nobody waits for it any more."""

import asyncio
import atexit
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakKeyDictionary

from runner.threads import in_thread

T = TypeVar("T")

_PATIENCE = 10
"""Seconds that the exit waits for a thread. Enough for a step of torch, and the end of a download that hangs."""


class Abandoned(BaseException):
    """Unwinds a job that was cancelled. Not an `Exception`, which libraries would catch and retry."""


@dataclass(frozen=True)
class Job:
    post: Callable[[str], object]
    abandoned: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.abandoned.is_set():
            raise Abandoned

    def say(self, text: str) -> None:
        self.check()
        self.post(text)


_jobs: WeakKeyDictionary[threading.Thread, Job] = WeakKeyDictionary()


async def work(task: Callable[[Job], T], listener: Callable[[str], None] | None) -> T:
    """Runs `task` in a thread. What it says reaches `listener` on the event loop, and never after a cancellation."""
    loop = asyncio.get_running_loop()

    def deliver(text: str) -> None:
        if listener and not job.abandoned.is_set():
            listener(text)

    def run() -> T:
        _jobs[threading.current_thread()] = job
        job.check()
        return task(job)

    job = Job(lambda text: loop.call_soon_threadsafe(deliver, text))
    try:
        return await in_thread(run)
    finally:
        job.abandoned.set()


@atexit.register
def _wind_down() -> None:
    """A daemon thread that is still inside torch when the interpreter ends aborts the process."""
    jobs = dict(_jobs)
    for job in jobs.values():
        job.abandoned.set()
    for thread in jobs:
        thread.join(_PATIENCE)
