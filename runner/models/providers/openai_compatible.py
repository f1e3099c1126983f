"""The providers that the direct backend serves besides OpenAI.

They are the ones that LiteLLM treats as plain OpenAI-compatible servers. Their prefixes, URLs, environment variables
and requests are the same as in LiteLLM.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import SplitResult

from runner.json_data import Json, from_json
from runner.models import credentials
from runner.models.model_table import is_chat_model, read_litellm_file, supports_schema
from runner.models.portability import make_portable
from runner.models.prompt_caching import CACHE_MARKER, choose_cache_breakpoints
from runner.models.protocol import Model, ModelError, Request
from runner.models.providers.adapter import bearer_header
from runner.models.providers.chat_format import apply_params, build_request_body, find_encoded_index
from runner.models.providers.openai_chat import ChatApi

_PASS_THROUGH_PARAMS = {
    "top_p",
    "top_k",
    "min_p",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
}
"""The `params` that LiteLLM sends unchanged. It interprets many others, like `reasoning_effort` and `extra_headers`."""

# What an entry of LiteLLM's providers.json may contain without needing special handling.
_PLAIN_ENTRY_KEYS = {
    "base_url",
    "api_key_env",
    "api_base_env",
    "base_class",
    "provider_info",
    "supported_endpoints",
    "param_mappings",
}
_PLAIN_PARAM_MAPPINGS: tuple[dict[str, str], ...] = ({}, {"max_completion_tokens": "max_tokens"})
_CHAT_ENDPOINT = "/v1/chat/completions"


@dataclass(frozen=True)
class CompatibleProvider:
    url: str | None
    """The default base URL. Some self-hosted servers have none."""
    url_variable: str | None
    """The environment variable that overrides `url`."""
    key_variables: tuple[str, ...]
    """The environment variables that may hold the API key, in order of precedence."""
    needs_key: bool = True
    supports_stream_options: bool = True
    can_stream_with_schema: bool = True
    is_multi_vendor: bool = False
    """Whether it serves models from several vendors, which do not accept each other's reasoning signatures."""
    header_variables: Mapping[str, str] = field(default_factory=dict)
    """Maps the name of an optional HTTP header to the environment variable that holds its value."""


def _define_provider(stem: str, url: str | None, *other_key_variables: str, **options: Json) -> CompatibleProvider:
    """Define a provider that uses the variables `<stem>_API_BASE` and `<stem>_API_KEY`."""
    return CompatibleProvider(url, f"{stem}_API_BASE", (f"{stem}_API_KEY", *other_key_variables), **options)


_BUILT_IN_PROVIDERS = {
    "aiml": _define_provider("AIML", "https://api.aimlapi.com/v1"),
    "cerebras": _define_provider("CEREBRAS", "https://api.cerebras.ai/v1", supports_stream_options=False),
    "deepseek": _define_provider("DEEPSEEK", "https://api.deepseek.com/beta"),
    "empower": _define_provider("EMPOWER", "https://app.empower.dev/api/v1"),
    "friendliai": CompatibleProvider(
        "https://api.friendli.ai/serverless/v1", "FRIENDLI_API_BASE", ("FRIENDLIAI_API_KEY", "FRIENDLI_TOKEN")
    ),
    "galadriel": _define_provider("GALADRIEL", "https://api.galadriel.com/v1"),
    "github": _define_provider("GITHUB", "https://models.github.ai/inference"),
    "groq": _define_provider("GROQ", "https://api.groq.com/openai/v1", can_stream_with_schema=False),
    "hosted_vllm": _define_provider("HOSTED_VLLM", None, needs_key=False),
    "hyperbolic": _define_provider("HYPERBOLIC", "https://api.hyperbolic.xyz/v1", supports_stream_options=False),
    "lambda_ai": _define_provider("LAMBDA", "https://api.lambda.ai/v1"),
    "llamafile": _define_provider("LLAMAFILE", "http://127.0.0.1:8080/v1", needs_key=False),
    "lm_studio": _define_provider("LM_STUDIO", None, needs_key=False),
    "meta_llama": _define_provider("LLAMA", "https://api.llama.com/compat/v1"),
    "nebius": _define_provider("NEBIUS", "https://api.studio.nebius.ai/v1"),
    "novita": _define_provider("NOVITA", "https://api.novita.ai/v3/openai"),
    "nvidia_nim": _define_provider("NVIDIA_NIM", "https://integrate.api.nvidia.com/v1", supports_stream_options=False),
    "openrouter": _define_provider(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        "OR_API_KEY",
        is_multi_vendor=True,
        header_variables={"HTTP-Referer": "OR_SITE_URL", "X-Title": "OR_APP_NAME"},
    ),
    "together_ai": CompatibleProvider(
        "https://api.together.ai/v1",
        "TOGETHER_AI_API_BASE",
        ("TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY", "TOGETHER_AI_TOKEN"),
    ),
    "vercel_ai_gateway": _define_provider(
        "VERCEL_AI_GATEWAY", "https://ai-gateway.vercel.sh/v1", "VERCEL_OIDC_TOKEN", is_multi_vendor=True
    ),
    "wandb": _define_provider("WANDB", "https://api.inference.wandb.ai/v1"),
}
"""The providers that LiteLLM implements in code, by prefix. A test compares each one with LiteLLM's behaviour."""


@cache
def load_providers() -> Mapping[str, CompatibleProvider]:
    """Return all providers by prefix: those above, and the plain ones that LiteLLM declares in a JSON file."""
    text = b"".join(read_litellm_file("llms/openai_like/providers.json")).decode()
    providers = dict(_BUILT_IN_PROVIDERS)
    for prefix, entry in from_json(text or "{}").items():
        if _is_plain_entry(entry):
            providers[prefix] = CompatibleProvider(
                entry["base_url"], entry.get("api_base_env"), (entry["api_key_env"],), is_multi_vendor=True
            )
    return providers


def _is_plain_entry(entry: Mapping[str, Json]) -> bool:
    """Return whether an entry of providers.json is a chat provider that needs no special handling."""
    return (
        entry.get("param_mappings", {}) in _PLAIN_PARAM_MAPPINGS
        and entry.keys() <= _PLAIN_ENTRY_KEYS
        and isinstance(entry.get("api_key_env"), str)
        and _CHAT_ENDPOINT in entry.get("supported_endpoints", [_CHAT_ENDPOINT])
    )


def supports_direct_backend(model: Model) -> bool:
    """Return whether the direct backend can send this model the same requests as LiteLLM would."""
    prefix, _, bare_name = model.name.partition("/")
    if not bare_name or prefix not in load_providers():
        return False
    params = {key for key, value in model.params.items() if value is not None}
    return params <= _PASS_THROUGH_PARAMS and not model.reasoning_effort and is_chat_model(model.name)


class CompatibleAdapter(ChatApi):
    """The `ProviderAdapter` for a model of one of these providers. Raises `ModelError` if a setting is invalid."""

    def __init__(self, model: Model) -> None:
        prefix = model.name.partition("/")[0]
        provider = load_providers()[prefix]
        self._provider = provider
        self.url = _resolve_url(model, provider)

        key_variable = _choose_key_variable(provider)
        self.key_source = credentials.describe_key_source(model, key_variable)
        key = credentials.validate_key(model.api_key or os.environ.get(key_variable, ""), self.key_source)
        if not key and provider.needs_key and _is_default_host(self.url, provider):
            raise credentials.missing_key_error(model, key_variable)

        self.headers = _read_headers(provider) | bearer_header(key)
        self.provider_id = credentials.identify_server(self.url)
        if provider.is_multi_vendor:
            self.provider_id += f"/{model.name}"

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        portable = make_portable(request, supports_schema=supports_schema(model.name))
        if portable.schema is not None and not self._provider.can_stream_with_schema:
            stream = False
        body = build_request_body(model, portable, provider_id=self.provider_id, stream=stream)
        if not self._provider.supports_stream_options:
            body.pop("stream_options", None)
        for index in choose_cache_breakpoints(model, request):
            position = find_encoded_index(request.messages, index)
            body["messages"][position] = _with_cache_marker(body["messages"][position])
        return apply_params({"model": model.bare_name, **body}, model)


def _resolve_url(model: Model, provider: CompatibleProvider) -> SplitResult:
    """Return the base URL from the model, the environment or the provider's default, in that order."""
    variable = provider.url_variable or ""
    text = model.base_url or os.environ.get(variable) or provider.url
    if not text:
        raise ModelError(f"`{model.name}` needs its server's address; set {variable}, or the model's `base_url`")
    source = f"the `base_url` of `{model.name}`" if model.base_url else variable
    url = credentials.parse_url(text, source)
    return url._replace(path=url.path.rstrip("/").removesuffix("/chat/completions"))


def _choose_key_variable(provider: CompatibleProvider) -> str:
    """Return the first key variable that is set, or the preferred one if none is."""
    for variable in provider.key_variables:
        if os.environ.get(variable):
            return variable
    return provider.key_variables[0]


def _is_default_host(url: SplitResult, provider: CompatibleProvider) -> bool:
    return f"//{credentials.get_host(url)}/" in f"{provider.url}/"


def _read_headers(provider: CompatibleProvider) -> dict[str, str]:
    headers = {}
    for header, variable in provider.header_variables.items():
        if value := os.environ.get(variable):
            headers[header] = " ".join(value.split())
    return headers


def _with_cache_marker(message: dict[str, Json]) -> dict[str, Json]:
    """OpenRouter reads a marker only on a part of the content."""
    content = message["content"]
    *earlier, last = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [*earlier, last | CACHE_MARKER]}
