"""Retries with exponential backoff."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self, TypeVar

from runner import log
from runner.language.settings import Retry

T = TypeVar("T")

MAX_RETRY_AFTER = 300
"""A server that asks for a longer wait than both this and `max_wait` is not retried."""

_MAX_DOUBLINGS = 60
"""Keeps the backoff from overflowing a float."""


class TryAgain(Exception):
    """Raised by an attempt that should be retried."""

    def __init__(self, retry_after: float | None = None, *, immediately: bool = False) -> None:
        self.retry_after = retry_after or 0
        self.immediately = immediately
        """Whether to skip the backoff, because the server is not the cause."""


@dataclass(frozen=True)
class RetryPolicy:
    attempts: int = 3
    wait: float = 1
    max_wait: float = 30

    @classmethod
    def from_spec(cls, spec: Retry | None) -> Self:
        return cls(spec.attempts, spec.wait, spec.max_wait) if spec else cls()

    def allows_retry(self, attempt: int, retry_after: float | None) -> bool:
        """Return whether another attempt may follow this one."""
        return attempt < self.attempts and (retry_after or 0) <= max(self.max_wait, MAX_RETRY_AFTER)

    def delay(self, attempt: int, retry_after: float) -> float:
        """Return the seconds to wait after a failed attempt."""
        backoff = min(self.max_wait, self.wait * 2.0 ** min(attempt - 1, _MAX_DOUBLINGS))
        return max(retry_after, backoff * random.uniform(0.5, 1))

    async def run(
        self, attempt: Callable[[int], Awaitable[T]], sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    ) -> T:
        """Call `attempt` with 1, 2, ... for as long as it raises `TryAgain`."""
        number = 1
        while True:
            try:
                return await attempt(number)
            except TryAgain as signal:
                seconds = 0 if signal.immediately else self.delay(number, signal.retry_after)
            log.debug("waiting to retry", attempt=number, seconds=round(seconds, 3))
            await sleep(seconds)
            number += 1
