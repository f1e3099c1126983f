"""Run a command's asynchronous work, and cancel it on Ctrl-C, SIGTERM or SIGHUP."""

import asyncio
import os
import signal
from collections.abc import Awaitable
from contextlib import suppress
from types import FrameType
from typing import TypeVar

from runner.cli import EXIT_CODES
from runner.language.templates import stop_templates
from runner.runtime.runtime import DETACHING

T = TypeVar("T")


def run_until_signal(work: Awaitable[T]) -> T | None:
    """Run `work` in a new event loop. Return its result, or None if a signal cancelled it."""
    return asyncio.run(_await_until_signal(work))


async def _await_until_signal(work: Awaitable[T]) -> T | None:
    task = asyncio.ensure_future(work)
    loop = asyncio.get_running_loop()
    was_interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        if was_interrupted:  # Exit at once on a second signal. The journal survives a kill.
            os._exit(EXIT_CODES["interrupted"])
        was_interrupted = True
        if number == getattr(signal, "SIGHUP", None):
            DETACHING.set()
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)
        stop_templates(frame)

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP.
        if number is None or signal.getsignal(number) is signal.SIG_IGN:
            continue
        with suppress(NotImplementedError):
            loop.add_signal_handler(number, lambda: None)  # This wakes the loop, whichever thread gets the signal.
        # Unlike the loop's handlers, this one also runs while the loop is blocked, for example on the journal.
        signal.signal(number, interrupt)

    try:
        return await task
    except asyncio.CancelledError:
        return None
