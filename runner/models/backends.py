"""The backends of one run. Each is imported and prepared when a model first needs it."""

import asyncio
from collections.abc import Callable
from functools import cache

from runner.models.endpoints import DEFAULT_EMBEDDED_MODEL, MOCK, Endpoint
from runner.models.protocol import Backend
from runner.models.rate_limit import RateLimiter

_SMALL_MODELS = (DEFAULT_EMBEDDED_MODEL, "local/HuggingFaceTB/SmolLM2-135M-Instruct")
_SMALL_MODEL_NOTICE = (
    "The embedded model {name} is very small: it shows that a workflow runs, but its answers are often poor. "
    "For real work, set RUNNER_MODEL, for example to openai/gpt-6-luna."
)


class Backends:
    def __init__(self, notify: Callable[[str], None], scripted: Backend | None = None) -> None:
        self.notify = cache(notify)
        """Shows each notice once."""
        self._backends: dict[str, Backend] = {MOCK: scripted} if scripted else {}
        self._hosts: dict[object, str | None] = {}
        """Has an entry for each model that is prepared."""
        self._rate_limiters: dict[object, RateLimiter] = {}
        self._prepare_lock = asyncio.Lock()

    async def prepare(self, endpoint: Endpoint) -> Backend:
        """Return the endpoint's backend, prepared for its model.

        Raise `ModelError` if the model cannot be used, for example because its API key is missing.
        """
        model = endpoint.model
        kind = endpoint.backend
        key = _model_key(endpoint)
        if key in self._hosts:
            return self._backends[kind]
        async with self._prepare_lock:
            if model.name in _SMALL_MODELS:
                self.notify(_SMALL_MODEL_NOTICE.format(name=model.name.removeprefix("local/")))
            if kind not in self._backends:
                self._backends[kind] = self._create_backend(kind)
            if key not in self._hosts:  # Another task may have prepared it while this one waited.
                self._hosts[key] = await self._backends[kind].prepare(model)
        return self._backends[kind]

    def host_of(self, endpoint: Endpoint) -> str | None:
        """Return the `HOST[:PORT]` of a prepared endpoint's server, if it is known."""
        return self._hosts.get(_model_key(endpoint))

    @property
    def has_local(self) -> bool:
        return "local" in self._backends

    def rate_limiter(self, endpoint: Endpoint) -> RateLimiter:
        """Return the rate limiter that all endpoints with this model, URL and limits share."""
        spec = endpoint.spec
        # The embedded model generates one reply at a time, and waiting inside it would count toward the timeout.
        concurrency = 1 if endpoint.backend == "local" else spec.concurrency
        key = (endpoint.model.name, endpoint.model.base_url, concurrency, spec.rpm, spec.tpm)
        if key not in self._rate_limiters:
            self._rate_limiters[key] = RateLimiter(concurrency, spec.rpm, spec.tpm)
        return self._rate_limiters[key]

    def _create_backend(self, kind: str) -> Backend:
        if kind == "direct":
            from runner.models.direct_backend import DirectBackend

            return DirectBackend()
        if kind == "local":
            from runner.models.local import LocalBackend

            return LocalBackend(self.notify)
        if kind == MOCK:
            from runner.models.mock import MockBackend

            return MockBackend()
        from runner.models.litellm_backend import LiteLLMBackend

        return LiteLLMBackend()

    async def close(self) -> None:
        for backend in self._backends.values():
            await backend.close()


def _model_key(endpoint: Endpoint) -> object:
    model = endpoint.model
    return endpoint.backend, model.name, model.base_url, model.api_key
