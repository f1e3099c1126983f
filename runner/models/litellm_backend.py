"""The backend for providers that the direct backend has no adapter for. It calls them through LiteLLM."""

import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult

from runner.blocking import run_in_thread
from runner.errors import closest_match
from runner.json_data import Json
from runner.litellm_setup import close_clients_with_loop, get_loop_client, load_litellm
from runner.models import credentials
from runner.models.litellm_format import (
    OLLAMA_PROVIDERS,
    build_arguments,
    convert_error,
    convert_response,
    merge_thinking_blocks,
)
from runner.models.protocol import Model, ModelError, OnText, Reply, Request
from runner.models.providers.chat_replies import ChatReplyBuilder
from runner.models.server_errors import ModelServer

_NO_TIMEOUT = 30 * 24 * 3600.0
"""Thirty days. LiteLLM would replace None with its default timeout."""
_MULTI_VENDOR_PROVIDERS = ("azure_ai", "bedrock", "databricks", "openrouter", "vertex_ai")
"""Providers whose models do not accept each other's reasoning signatures."""
_SHARED_CLIENT_PREFIXES = ("anthropic/", "claude", "gemini", "vertex_ai/gemini")
"""Models that LiteLLM would stream through one HTTP client for all event loops."""
_SIGN_IN_PROVIDERS = ("bedrock", "sagemaker", "vertex_ai", "github_copilot", "chatgpt")
"""Providers that can authenticate without any environment variable."""
_AUTH_PARAMS = {"api_key", "azure_ad_token", "client_id", "extra_headers"}
_AZURE_AUTH_VARIABLES = (
    "AZURE_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "AZURE_AD_TOKEN",
    "AZURE_CLIENT_ID",
    "AZURE_CREDENTIAL",
)
_FINISH_REASON_ATTRIBUTES = ("received_finish_reason", "received_any_finish_reason", "intermittent_finish_reason")
"""The attributes of LiteLLM's stream that show whether the server sent a finish reason."""


@dataclass(frozen=True)
class _LiteLLMConfig:
    """Everything that is the same for all requests to one model."""

    server: ModelServer
    host: str | None
    provider_id: str
    arguments: dict[str, Json] = field(repr=False)


class LiteLLMBackend:
    def __init__(self) -> None:
        self._configs: dict[tuple[str, str | None, str | None], _LiteLLMConfig] = {}

    async def prepare(self, model: Model) -> str | None:
        config = await self._get_config(model)
        return config.host

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        config = await self._get_config(model)
        close_clients_with_loop()
        arguments = config.arguments | build_arguments(
            model, request, provider_id=config.provider_id, stream=bool(on_text)
        )
        if model.provider == "openai" and model.api == "responses":
            arguments = {"store": False, **arguments, "model": f"openai/responses/{model.bare_name}"}
        if model.name.startswith(_SHARED_CLIENT_PREFIXES):
            arguments["client"] = get_loop_client()

        builder = ChatReplyBuilder(config.server, config.provider_id, on_text)
        async with aclosing(_request_chunks(arguments, config.server)) as chunks:
            async for chunk in chunks:
                if not arguments.get("stream"):
                    return merge_thinking_blocks(builder.build_from_body(chunk))
                builder.add_chunk(chunk)
        return merge_thinking_blocks(builder.build())

    async def close(self) -> None:
        """Do nothing, because the connections belong to the event loop. See `close_clients_with_loop`."""

    async def _get_config(self, model: Model) -> _LiteLLMConfig:
        key = (model.name, model.base_url, model.api_key)
        if key not in self._configs:
            self._configs[key] = await run_in_thread(lambda: _build_config(model))
        return self._configs[key]


async def _request_chunks(arguments: dict[str, Json], server: ModelServer) -> AsyncGenerator[dict[str, Json], None]:
    """Make the request, and yield the chunks of a streamed reply or the whole body of any other.

    This is a generator so that an exception from the `on_text` callback is not mistaken for one of LiteLLM's.
    """
    try:
        response = await _call_litellm(arguments)
        if not arguments.get("stream"):
            yield convert_response(response)
            return
        async with aclosing(response):
            async for chunk in response:
                yield convert_response(chunk)
    except Exception as error:
        raise convert_error(error, server, arguments) from None  # The cause may contain a key, in a URL or a header.
    # LiteLLM adds a finish reason to the last chunk even if the server never sent one.
    if not any(getattr(response, name, True) for name in _FINISH_REASON_ATTRIBUTES):
        raise server.incomplete_reply_error("the stream ended early")


async def _call_litellm(arguments: dict[str, Json]) -> Any:
    litellm = load_litellm()
    try:
        return await litellm.acompletion(**arguments)
    except litellm.UnsupportedParamsError as error:
        if arguments.get("tool_choice") != "none" or "tool_choice" not in str(error):
            raise
    # Some providers, such as Bedrock, cannot forbid tool calls. LiteLLM reports that before it sends anything,
    # so this is still the only request.
    without_tool_choice = arguments | {"tool_choice": None}
    return await litellm.acompletion(**without_tool_choice)


def _build_config(model: Model) -> _LiteLLMConfig:
    """Resolve and validate the model's provider, URL and key. This blocks while LiteLLM is imported."""
    provider = _detect_provider(model.name)
    key_variable = f"{provider.upper()}_API_KEY"
    default_source = key_variable if key_variable in os.environ else f"the credentials for `{provider}`"
    key_source = credentials.describe_key_source(model, default_source)

    url: SplitResult | None
    if provider == "openai":
        url = credentials.resolve_openai_url(model)
        # OpenAI's client requires a key, even if the server does not.
        key = credentials.resolve_openai_key(model, url) or "none"
        provider_id = credentials.identify_server(url)
    else:
        url = credentials.parse_base_url(model)
        key = credentials.validate_key(model.api_key or os.environ.get(key_variable, ""), key_source)
        provider_id = model.name if provider in _MULTI_VENDOR_PROVIDERS else provider

    if not key:
        missing_variable = _find_missing_key_variable(model, provider, key_variable)
        if missing_variable:
            raise credentials.missing_key_error(model, missing_variable)
    if provider in OLLAMA_PROVIDERS:
        # For a model that is not in its table, LiteLLM queries Ollama several times per request.
        load_litellm().model_cost.setdefault(model.name, {"litellm_provider": provider, "mode": "chat"})

    arguments = {
        "model": model.name,
        "api_base": url.geturl() if url else None,
        "api_key": key or None,
        # The gateway handles retries and timeouts.
        "max_retries": 0,
        "num_retries": 0,
        "timeout": _NO_TIMEOUT,
    }
    host = credentials.get_host(url) if url else None
    server_name = credentials.redact_url(url) if url else f"the provider `{provider}`"
    return _LiteLLMConfig(ModelServer(server_name, key_source), host, provider_id, arguments)


def _detect_provider(model_name: str) -> str:
    litellm = load_litellm()
    known_providers = [getattr(provider, "value", provider) for provider in litellm.provider_list]
    prefix, slash, _ = model_name.partition("/")
    if slash and prefix in known_providers:
        return prefix  # Asking LiteLLM would make it start the sign-in flow of some providers.
    try:
        return str(litellm.get_llm_provider(model_name)[1])
    except litellm.BadRequestError as error:
        suggestion = closest_match(prefix, known_providers) if slash else None
        if suggestion:
            hint = f"did you mean `{suggestion}/`?"
        else:
            hint = "add a provider prefix, as in `anthropic/claude-haiku-4-5`"
        raise ModelError(f"the model name `{model_name}` has no provider that LiteLLM knows; {hint}") from error


def _find_missing_key_variable(model: Model, provider: str, default_variable: str) -> str | None:
    """Return the variable that the user must set, or None if the provider may work without one."""
    if provider in _SIGN_IN_PROVIDERS or model.params.keys() & _AUTH_PARAMS:
        return None
    if provider == "azure":
        has_credentials = any(os.environ.get(name) for name in _AZURE_AUTH_VARIABLES)
        return None if has_credentials else default_variable
    missing_variables = load_litellm().validate_environment(model.name)["missing_keys"]
    key_variables: list[str] = [name for name in missing_variables if name.endswith(("_KEY", "_TOKEN"))]
    if default_variable in key_variables:
        return default_variable
    return key_variables[0] if key_variables else None
