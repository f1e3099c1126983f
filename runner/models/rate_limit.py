"""Enforces a model's `concurrency`, `rpm` and `tpm` settings."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext


class RateLimiter:
    """Spaces requests evenly, because providers also enforce a per-minute limit over shorter periods."""

    def __init__(self, concurrency: int | None, rpm: float | None, tpm: float | None = None) -> None:
        self._slots: AbstractAsyncContextManager[None] = (
            asyncio.Semaphore(concurrency) if concurrency else nullcontext()
        )
        self._seconds_per_request = 60 / rpm if rpm else 0
        self._seconds_per_token = 60 / tpm if tpm else 0
        self._queue = asyncio.Lock()
        self._requests_free_at = 0.0
        self._tokens_free_at = 0.0

    @property
    def counts_tokens(self) -> bool:
        return self._seconds_per_token > 0

    @asynccontextmanager
    async def acquire(self, estimated_tokens: int = 0) -> AsyncIterator[None]:
        """Wait until a request may start, and hold a concurrency slot while it runs."""
        async with self._slots:
            if self._seconds_per_request or self._seconds_per_token:
                await self._wait_for_turn(estimated_tokens)
            yield

    def correct(self, estimated_tokens: int, actual_tokens: int) -> None:
        """Replace a request's estimate with what it used."""
        self._tokens_free_at += (actual_tokens - estimated_tokens) * self._seconds_per_token

    async def _wait_for_turn(self, tokens: int) -> None:
        async with self._queue:
            # A correction can move the time while this task sleeps.
            while (delay := max(self._requests_free_at, self._tokens_free_at) - time.monotonic()) > 0:
                await asyncio.sleep(delay)
            now = time.monotonic()
            self._requests_free_at = now + self._seconds_per_request
            self._tokens_free_at = now + tokens * self._seconds_per_token
