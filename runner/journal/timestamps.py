"""The timestamps of events: ISO 8601, in UTC."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime

_monotonic_offset: ContextVar[float | None] = ContextVar("monotonic_offset", default=None)


@contextmanager
def steady_clock() -> Iterator[None]:
    """Advance timestamps on the monotonic clock, because a resume derives the time spent from their differences."""
    token = _monotonic_offset.set(time.time() - time.monotonic())
    try:
        yield
    finally:
        _monotonic_offset.reset(token)


def now() -> str:
    offset = _monotonic_offset.get()
    seconds = time.time() if offset is None else time.monotonic() + offset
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def seconds_between(start: str, end: str) -> float:
    elapsed = datetime.fromisoformat(end) - datetime.fromisoformat(start)
    return max(0.0, elapsed.total_seconds())
