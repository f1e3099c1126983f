"""When, and after how long, a failed attempt is made again."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self, TypeVar

from runner.language.settings import Retry

T = TypeVar("T")

MAX_RETRY_AFTER = 300
"""A server that asks for a longer pause than this, and than `max_wait`, is given up on."""


class TryAgain(Exception):
    def __init__(self, not_before: float | None) -> None:
        self.not_before = not_before or 0


@dataclass(frozen=True)
class RetryPolicy:
    attempts: int = 3
    wait: float = 1
    max_wait: float = 30

    @classmethod
    def of(cls, written: Retry | None) -> Self:
        return cls(written.attempts, written.wait, written.max_wait) if written else cls()

    def allows(self, attempt: int, retry_after: float | None) -> bool:
        """Whether another attempt may follow this one."""
        return attempt < self.attempts and (retry_after or 0) <= max(self.max_wait, MAX_RETRY_AFTER)

    def pause(self, attempt: int, not_before: float) -> float:
        backoff = min(self.max_wait, self.wait * 2.0 ** min(attempt - 1, 60))
        return max(not_before, backoff * random.uniform(0.5, 1))

    async def run(
        self, attempt: Callable[[int], Awaitable[T]], sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    ) -> T:
        """Calls `attempt` with 1, 2, ... for as long as it raises `TryAgain`."""
        try:
            return await attempt(1)
        except TryAgain as signal:
            await sleep(self.pause(1, signal.not_before))
        # Only now, since tenacity would add a tenth to each call that succeeds at once.
        from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

        def wait(state: RetryCallState) -> float:
            signal = state.outcome.exception() if state.outcome else None
            assert isinstance(signal, TryAgain)
            return self.pause(state.attempt_number + 1, signal.not_before)

        async for trial in AsyncRetrying(sleep=sleep, wait=wait, retry=retry_if_exception_type(TryAgain)):
            with trial:
                return await attempt(trial.retry_state.attempt_number + 1)
        raise AssertionError("an attempt returns or raises")
