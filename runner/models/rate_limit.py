"""Enforces a model's `concurrency` and `rpm` settings."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext


class RateLimiter:
    def __init__(self, concurrency: int | None, rpm: float | None) -> None:
        self._slots: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        )
        self._interval = 60 / rpm if rpm else 0
        self._next_start = 0.0

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[None]:
        """Wait until a request may start, and hold a concurrency slot while it runs.

        Requests are spaced evenly, because providers also enforce a per-minute limit over shorter periods.
        """
        async with self._slots:
            if self._interval:
                now = time.monotonic()
                start = max(self._next_start, now)
                self._next_start = start + self._interval
                await asyncio.sleep(start - now)
            yield
