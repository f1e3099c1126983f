"""Limits how long a template runs. It blocks the event loop, so neither a timeout nor a cancellation can reach it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

DEFAULT_SECONDS = 30
"""How long one template may run where no `time` budget applies."""
_MIN_SECONDS = 0.5
"""What a template gets after the deadline, so that a partial result can still be put together."""

TIMER_KEY = "the timer"
"""Where the Jinja context keeps the `Timer`. No template can refer to this name."""

STOPPING = threading.Event()
"""Set once a signal has asked the process to stop."""


class TemplateTimeout(Exception):
    """A template ran out of time. If a budget set the limit, this is the cause of that budget's error."""


@dataclass(frozen=True, slots=True)
class TimeLimit:
    """A template may run until `deadline` on the monotonic clock, and in any case for `seconds`."""

    deadline: float = 0
    seconds: float = _MIN_SECONDS
    make_error: Callable[[], Exception] | None = None


DEFAULT_LIMIT = TimeLimit(seconds=DEFAULT_SECONDS)
TIME_LIMIT: ContextVar[TimeLimit] = ContextVar("template time limit", default=DEFAULT_LIMIT)


@contextmanager
def apply_time_limit(limit: TimeLimit) -> Iterator[None]:
    token = TIME_LIMIT.set(limit)
    try:
        yield
    finally:
        TIME_LIMIT.reset(token)


class Timer:
    """Times one rendering."""

    __slots__ = ("_started_at",)

    def __init__(self) -> None:
        self._started_at = time.monotonic()

    def leave_out(self, seconds: float) -> None:
        self._started_at += seconds

    def seconds_left(self) -> float:
        limit = TimeLimit() if STOPPING.is_set() else TIME_LIMIT.get()
        return max(limit.deadline, self._started_at + limit.seconds) - time.monotonic()

    def check(self) -> None:
        if time.monotonic() - self._started_at > _MIN_SECONDS and self.seconds_left() <= 0:
            raise self.make_error("make it do less, or move the work to a tool")

    def make_error(self, hint: str) -> BaseException:
        if STOPPING.is_set():
            from asyncio import CancelledError

            return CancelledError()
        limit = TIME_LIMIT.get()
        if limit.make_error is None:
            return TemplateTimeout(f"this template runs longer than the limit of {limit.seconds:g}s; {hint}")
        error = limit.make_error()
        error.__cause__ = TemplateTimeout(hint)
        return error


class TimedList(list[Any]):
    """A list that checks the time before it gives each item."""

    __slots__ = ("timer",)

    def __init__(self, items: Iterable[Any], timer: Timer) -> None:
        super().__init__(items)
        self.timer = timer

    def __iter__(self) -> Iterator[Any]:
        check = self.timer.check
        for item in super().__iter__():
            check()
            yield item


def is_template_over_budget(error: BaseException) -> bool:
    """Return whether `error` is the error of a `time` budget that a template has used up."""
    return isinstance(error.__cause__, TemplateTimeout)
