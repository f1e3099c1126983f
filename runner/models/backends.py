"""The backends of one run, each imported and prepared when a model first needs it."""

import asyncio
from collections.abc import Callable

from runner.models.endpoints import EMBEDDED, MOCK, Endpoint
from runner.models.protocol import Backend
from runner.models.rate_limit import RateLimiter

_TINY = (
    f"The embedded model {EMBEDDED.removeprefix('local/')} is tiny: it shows that a workflow runs, and its answers "
    "are poor. For real work set RUNNER_MODEL, for instance to openai/gpt-4o-mini."
)


class Backends:
    def __init__(self, notify: Callable[[str], None], scripted: Backend | None = None) -> None:
        self._notify = notify
        self._made: dict[str, Backend] = {MOCK: scripted} if scripted else {}
        self._ready: set[object] = set()
        self._paces: dict[object, RateLimiter] = {}
        self._preparing = asyncio.Lock()

    async def ready(self, endpoint: Endpoint) -> Backend:
        """Raises `ModelError` where the model cannot be used, as with a missing key."""
        model, kind = endpoint.model, endpoint.backend
        if (key := (kind, model.name, model.base_url, model.api_key)) not in self._ready:
            async with self._preparing:
                if model.name == EMBEDDED:
                    self._notify(_TINY)
                if kind not in self._made:
                    self._made[kind] = self._make(kind)
                if key not in self._ready:
                    await self._made[kind].prepare(model)
                self._ready.add(key)
        return self._made[kind]

    @property
    def has_local(self) -> bool:
        return "local" in self._made

    def pace(self, endpoint: Endpoint) -> RateLimiter:
        spec = endpoint.spec
        at_once = 1 if endpoint.backend == "local" else spec.concurrency  # queueing there would eat the time-out
        key = (endpoint.model.name, endpoint.model.base_url, at_once, spec.rpm)
        return self._paces.get(key) or self._paces.setdefault(key, RateLimiter(at_once, spec.rpm))

    def _make(self, kind: str) -> Backend:
        if kind == "direct":
            from runner.models.openai_backend import DirectBackend

            return DirectBackend()
        if kind == "local":
            from runner.models.local import LocalBackend

            return LocalBackend(self._notify)
        if kind == MOCK:
            from runner.models.mock import MockBackend

            return MockBackend()
        from runner.models.litellm_backend import LiteLLMBackend

        return LiteLLMBackend()

    async def close(self) -> None:
        for backend in self._made.values():
            await backend.close()
