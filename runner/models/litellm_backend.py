"""Every provider that has a format of its own, through LiteLLM."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from runner.blocking import run_in_thread
from runner.errors import closest_match
from runner.json_data import Json
from runner.litellm_setup import close_with_loop, load_litellm, loop_client
from runner.models import credentials
from runner.models.chat_errors import Server
from runner.models.chat_replies import ReplyBuilder
from runner.models.litellm_format import arguments, chunk_of, model_error, with_whole_thoughts
from runner.models.protocol import Model, ModelError, OnText, Reply, Request

__all__ = ["LiteLLMBackend", "close_with_loop", "load_litellm"]

_ONE_REQUEST = {"max_retries": 0, "num_retries": 0, "timeout": 30 * 24 * 3600.0}
"""The time-out stands for none, which LiteLLM would read as its default."""
_MANY_MAKERS = ("azure_ai", "bedrock", "databricks", "openrouter", "vertex_ai")
"""Providers whose models do not understand one another's signatures."""
_SIGN_IN = ("bedrock", "sagemaker", "vertex_ai", "github_copilot", "chatgpt")
"""Providers with ways to sign in that no variable shows."""
_SHARED_CLIENT = ("anthropic/", "claude", "gemini", "vertex_ai/gemini")
"""Models that LiteLLM would stream through one client for all event loops."""
_AZURE_LOGINS = ("AZURE_API_KEY", "AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN", "AZURE_CLIENT_ID", "AZURE_CREDENTIAL")
_FINISHES = ("received_finish_reason", "received_any_finish_reason", "intermittent_finish_reason")


@dataclass(frozen=True)
class _Route:
    """All that is the same for each request to a model."""

    server: Server
    provider: str
    settings: dict[str, Json] = field(repr=False)


class LiteLLMBackend:
    def __init__(self) -> None:
        self._routes: dict[tuple[str, str | None, str | None], _Route] = {}

    async def prepare(self, model: Model) -> None:
        await self._route(model)

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        route = await self._route(model)
        close_with_loop()
        body = route.settings | arguments(model, request, provider=route.provider, stream=bool(on_text))
        if model.name.startswith(_SHARED_CLIENT):
            body["client"] = loop_client()
        draft = ReplyBuilder(route.server, route.provider, on_text)
        async with aclosing(_chunks(body, route.server)) as chunks:
            async for chunk in chunks:
                if not body.get("stream"):
                    return with_whole_thoughts(draft.whole(chunk))
                draft.add(chunk)
        return with_whole_thoughts(draft.reply())

    async def close(self) -> None:
        """The connections belong to the event loop: see `close_with_loop`."""

    async def _route(self, model: Model) -> _Route:
        key = (model.name, model.base_url, model.api_key)
        if key not in self._routes:
            self._routes[key] = await run_in_thread(lambda: _route_to(model))
        return self._routes[key]


async def _chunks(body: dict[str, Json], server: Server) -> AsyncGenerator[dict[str, Json], None]:
    """A generator, so that what the listener raises is not taken for LiteLLM's."""
    try:
        response = await _complete(body)
        if not body.get("stream"):
            yield chunk_of(response)
            return
        async with aclosing(response):
            async for chunk in response:
                yield chunk_of(chunk)
    except Exception as error:
        raise model_error(error, server, body) from None
    if not any(getattr(response, name, True) for name in _FINISHES):  # LiteLLM makes up a finish where none came
        raise server.broke_off("the stream ended early")


async def _complete(body: dict[str, Json]) -> Any:
    """Some providers, such as Bedrock, cannot forbid calls. LiteLLM says so before it sends anything."""
    litellm = load_litellm()
    try:
        return await litellm.acompletion(**body)
    except litellm.UnsupportedParamsError as error:
        if body.get("tool_choice") != "none" or "tool_choice" not in str(error):
            raise
    return await litellm.acompletion(**body | {"tool_choice": None})


def _route_to(model: Model) -> _Route:
    provider = _provider(model.name)
    variable = f"{provider.upper()}_API_KEY"
    source = credentials.key_source(model, variable if variable in os.environ else f"the credentials for `{provider}`")
    url = credentials.openai_url(model) if provider == "openai" or model.base_url else None
    if url and provider == "openai":
        key = credentials.openai_key(model, url) or "none"  # OpenAI's client wants one, even where the server does not
        origin = credentials.provider_at(url)
    else:
        key = credentials.checked_key(model.api_key or os.environ.get(variable, ""), source)
        origin = model.name if provider in _MANY_MAKERS else provider
    if not key and (missing := _missing_key(model, provider, variable)):
        raise ModelError(f"`{model.name}` needs a key; set {missing}, or the model's `api_key`")
    if provider in ("ollama", "ollama_chat"):  # LiteLLM asks Ollama about an unlisted model, several times a request
        load_litellm().model_cost.setdefault(model.name, {"litellm_provider": provider, "mode": "chat"})
    settings = {"model": model.name, "api_base": url and url.geturl(), "api_key": key or None, **_ONE_REQUEST}
    server = Server(credentials.shown(url) if url else f"the provider `{provider}`", source)
    return _Route(server, origin, settings)


def _provider(name: str) -> str:
    """Takes a known prefix at its word, since LiteLLM would start to sign in to some providers if asked."""
    litellm = load_litellm()
    known = [getattr(provider, "value", provider) for provider in litellm.provider_list]
    prefix, slash, _ = name.partition("/")
    if slash and prefix in known:
        return prefix
    try:
        return str(litellm.get_llm_provider(name)[1])
    except litellm.BadRequestError:
        match = closest_match(prefix, known) if slash else None
    mend = f"did you mean `{match}/`?" if match else "start it with one, as in `anthropic/claude-haiku-4-5`"
    raise ModelError(f"the model name `{name}` has no provider that LiteLLM knows; {mend}")


def _missing_key(model: Model, provider: str, usual: str) -> str | None:
    """The variable to set, where the provider cannot do without it."""
    if provider in _SIGN_IN or model.params.keys() & {"api_key", "azure_ad_token", "client_id", "extra_headers"}:
        return None
    if provider == "azure":
        return None if any(os.environ.get(name) for name in _AZURE_LOGINS) else usual
    missing = load_litellm().validate_environment(model.name)["missing_keys"]
    keys: list[str] = [name for name in missing if name.endswith(("_KEY", "_TOKEN"))]
    return usual if usual in keys else next(iter(keys), None)
