"""A model's `concurrency` and `rpm`."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext


class RateLimiter:
    def __init__(self, concurrency: int | None, rpm: float | None) -> None:
        self._slots: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        )
        self._gap = 60 / rpm if rpm else 0
        self._next = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Requests are spaced evenly, since providers also enforce a minute's limit over shorter spans."""
        async with self._slots:
            if self._gap:
                start = max(self._next, now := time.monotonic())
                self._next = start + self._gap
                await asyncio.sleep(start - now)
            yield
