"""The providers that LiteLLM treats as plain OpenAI-compatible servers, under its names, addresses and variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from runner.json_data import Json, from_json
from runner.models.prices import is_chat, litellm_file
from runner.models.protocol import Model

_PLAIN_PARAMS = {
    "top_p",
    "top_k",
    "min_p",
    "stop",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
}
"""LiteLLM gives many others a meaning of its own, such as `reasoning_effort` and `extra_headers`."""
_PLAIN_FACTS = {"base_url", "api_key_env", "api_base_env", "base_class", "provider_info", "supported_endpoints"}
_PLAIN_MAPPINGS: tuple[dict[str, str], ...] = ({}, {"max_completion_tokens": "max_tokens"})


@dataclass(frozen=True)
class Provider:
    url: str | None
    url_variable: str | None
    key_variables: tuple[str, ...]
    needs_key: bool = True
    takes_stream_options: bool = True
    streams_schemas: bool = True
    many_makers: bool = False
    """Whether its models do not understand one another's signatures."""
    header_variables: Mapping[str, str] = field(default_factory=dict)
    """By the header that each fills."""


def _usual(stem: str, url: str | None, *other_keys: str, **traits: Json) -> Provider:
    return Provider(url, f"{stem}_API_BASE", (f"{stem}_API_KEY", *other_keys), **traits)


_CODED = {
    "aiml": _usual("AIML", "https://api.aimlapi.com/v1"),
    "cerebras": _usual("CEREBRAS", "https://api.cerebras.ai/v1", takes_stream_options=False),
    "deepseek": _usual("DEEPSEEK", "https://api.deepseek.com/beta"),
    "empower": _usual("EMPOWER", "https://app.empower.dev/api/v1"),
    "friendliai": Provider(
        "https://api.friendli.ai/serverless/v1", "FRIENDLI_API_BASE", ("FRIENDLIAI_API_KEY", "FRIENDLI_TOKEN")
    ),
    "galadriel": _usual("GALADRIEL", "https://api.galadriel.com/v1"),
    "github": _usual("GITHUB", "https://models.inference.ai.azure.com"),
    "groq": _usual("GROQ", "https://api.groq.com/openai/v1", streams_schemas=False),
    "hosted_vllm": _usual("HOSTED_VLLM", None, needs_key=False),
    "hyperbolic": _usual("HYPERBOLIC", "https://api.hyperbolic.xyz/v1", takes_stream_options=False),
    "lambda_ai": _usual("LAMBDA", "https://api.lambda.ai/v1"),
    "llamafile": _usual("LLAMAFILE", "http://127.0.0.1:8080/v1", needs_key=False),
    "lm_studio": _usual("LM_STUDIO", None, needs_key=False),
    "meta_llama": _usual("LLAMA", "https://api.llama.com/compat/v1"),
    "nebius": _usual("NEBIUS", "https://api.studio.nebius.ai/v1"),
    "novita": _usual("NOVITA", "https://api.novita.ai/v3/openai"),
    "nvidia_nim": _usual("NVIDIA_NIM", "https://integrate.api.nvidia.com/v1", takes_stream_options=False),
    "openrouter": _usual(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        "OR_API_KEY",
        many_makers=True,
        header_variables={"HTTP-Referer": "OR_SITE_URL", "X-Title": "OR_APP_NAME"},
    ),
    "together_ai": Provider(
        "https://api.together.ai/v1",
        "TOGETHER_AI_API_BASE",
        ("TOGETHER_API_KEY", "TOGETHER_AI_API_KEY", "TOGETHERAI_API_KEY", "TOGETHER_AI_TOKEN"),
    ),
    "vercel_ai_gateway": _usual(
        "VERCEL_AI_GATEWAY", "https://ai-gateway.vercel.sh/v1", "VERCEL_OIDC_TOKEN", many_makers=True
    ),
    "wandb": _usual("WANDB", "https://api.inference.wandb.ai/v1"),
}
"""Those that have code in LiteLLM. A test holds each to what that code does."""


@cache
def providers() -> Mapping[str, Provider]:
    """By prefix. LiteLLM declares many in a file, and those that ask for no special handling there count too."""
    declared = from_json(b"".join(litellm_file("llms/openai_like/providers.json")).decode() or "{}")
    return _CODED | {
        prefix: Provider(facts["base_url"], facts.get("api_base_env"), (facts["api_key_env"],), many_makers=True)
        for prefix, facts in declared.items()
        if facts.pop("param_mappings", {}) in _PLAIN_MAPPINGS
        and facts.keys() <= _PLAIN_FACTS
        and isinstance(facts.get("api_key_env"), str)
        and "/v1/chat/completions" in facts.get("supported_endpoints", ["/v1/chat/completions"])
    }


def goes_direct(model: Model) -> bool:
    prefix, _, rest = model.name.partition("/")
    given = {key for key, value in model.params.items() if value is not None}
    return bool(rest) and prefix in providers() and given <= _PLAIN_PARAMS and is_chat(model.name)
