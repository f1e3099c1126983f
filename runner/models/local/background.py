"""Runs slow work in a thread that sends text to the event loop and stops when its caller is cancelled."""

import asyncio
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from runner.blocking import run_in_thread

T = TypeVar("T")

_EXIT_TIMEOUT = 10
"""Seconds that process exit waits for a cancelled task: enough for a torch step, but not for a stalled download."""
_POLL_INTERVAL = 0.1


class TaskCancelled(BaseException):
    """Unwinds a cancelled task. It is not an `Exception`, because libraries would catch that and retry."""


@dataclass(frozen=True)
class BackgroundTask:
    """The handle through which work in a thread emits text and learns that it was cancelled."""

    on_text: Callable[[str], object]
    cancelled: threading.Event = field(default_factory=threading.Event)

    def raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise TaskCancelled

    def emit(self, text: str) -> None:
        self.raise_if_cancelled()
        self.on_text(text)


async def run_in_background(function: Callable[[BackgroundTask], T], listener: Callable[[str], None] | None) -> T:
    """Run `function` in a thread. Pass what it emits to `listener` on the event loop, but never after cancellation."""
    loop = asyncio.get_running_loop()

    def deliver(text: str) -> None:
        if listener and not task.cancelled.is_set():
            listener(text)

    def run() -> T:
        threading.Thread(target=_delay_exit, args=(threading.current_thread(), task), daemon=False).start()
        task.raise_if_cancelled()
        return function(task)

    task = BackgroundTask(lambda text: loop.call_soon_threadsafe(deliver, text))
    try:
        return await run_in_thread(run)
    finally:
        task.cancelled.set()


def _delay_exit(thread: threading.Thread, task: BackgroundTask) -> None:
    """Keep the interpreter alive until `thread` ends. This must run in a non-daemon thread.

    A daemon thread that is inside torch when the interpreter exits aborts the process, and `atexit` runs too late.
    """
    while thread.is_alive() and not task.cancelled.is_set():
        thread.join(_POLL_INTERVAL)
    thread.join(_EXIT_TIMEOUT)
