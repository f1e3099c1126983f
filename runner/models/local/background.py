"""Long work in a thread, which reports to the event loop and stops when nobody waits for it any more."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from runner.blocking import run_in_thread

T = TypeVar("T")

_PATIENCE = 10
"""Seconds that the exit waits for a cancelled job: enough for a step of torch, but not for a download that hangs."""


class Abandoned(BaseException):
    """Unwinds a job that was cancelled. Not an `Exception`, which libraries would catch and retry."""


@dataclass(frozen=True)
class BackgroundTask:
    post: Callable[[str], object]
    abandoned: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.abandoned.is_set():
            raise Abandoned

    def say(self, text: str) -> None:
        self.check()
        self.post(text)


async def work(task: Callable[[BackgroundTask], T], listener: Callable[[str], None] | None) -> T:
    """Runs `task` in a thread. What it says reaches `listener` on the event loop, and never after a cancellation."""
    loop = asyncio.get_running_loop()

    def deliver(text: str) -> None:
        if listener and not job.abandoned.is_set():
            listener(text)

    def run() -> T:
        threading.Thread(target=_hold_exit, args=(threading.current_thread(), job), daemon=False).start()
        job.check()
        return task(job)

    job = BackgroundTask(lambda text: loop.call_soon_threadsafe(deliver, text))
    try:
        return await run_in_thread(run)
    finally:
        job.abandoned.set()


def _hold_exit(thread: threading.Thread, job: BackgroundTask) -> None:
    """A daemon thread that is inside torch when the interpreter ends aborts the process, and `atexit` is too late."""
    while thread.is_alive() and not job.abandoned.is_set():
        thread.join(0.1)
    thread.join(_PATIENCE)
