"""Decide whether a model can be called without LiteLLM, and in which wire format."""

import os
from typing import TYPE_CHECKING

from runner.language.settings import OpenAIApi
from runner.models import credentials
from runner.models.model_table import is_chat_model, supports
from runner.models.protocol import Model, ModelError
from runner.models.reasoning import EFFORTS

if TYPE_CHECKING:
    from runner.models.providers.adapter import ProviderAdapter

CHAT_ONLY_PARAMS = (
    "audio",
    "frequency_penalty",
    "function_call",
    "functions",
    "logit_bias",
    "logprobs",
    "modalities",
    "n",
    "prediction",
    "presence_penalty",
    "seed",
    "stop",
    "web_search_options",
)
"""The fields of OpenAI's chat completions that the Responses API does not have."""


def can_call_directly(model: Model) -> bool:
    """Return whether an adapter knows the model's provider and all of its `params`."""
    if model.provider == "openai":
        return True
    if model.params.get("reasoning_effort") not in (None, *EFFORTS):  # LiteLLM has more, such as `disable`.
        return False
    params = {key for key, value in model.params.items() if value is not None}
    if model.provider == "anthropic":
        from runner.models.providers import anthropic

        return params <= anthropic.KNOWN_PARAMS and not _needs_litellm_for_anthropic(model)
    if model.provider == "gemini":
        from runner.models.providers import gemini

        if "tool_choice" in params and not gemini.encode_tool_choice(model.params["tool_choice"]):
            return False
        return params <= gemini.KNOWN_PARAMS and is_chat_model(model.name)
    from runner.models.providers.openai_compatible import supports_direct_backend

    return supports_direct_backend(model)


def choose_openai_api(model: Model) -> OpenAIApi:
    """Return the default API. OpenAI's recent reasoning models accept tools only in the Responses API."""
    if not credentials.is_openai(credentials.resolve_openai_url(model)):
        return "chat"
    if not is_chat_model(model.name):
        return "responses"
    needs_chat = any(model.params.get(key) is not None for key in CHAT_ONLY_PARAMS)
    return "responses" if supports(model.name, "reasoning") and not needs_chat else "chat"


def create_adapter(model: Model) -> "ProviderAdapter":
    """Return the adapter of a model that can be called directly. Raise `ModelError` if a setting is invalid."""
    if not model.bare_name:
        raise ModelError(f"the model name `{model.name}` has no model after its provider; write `PROVIDER/MODEL`")
    if model.provider == "anthropic":
        from runner.models.providers.anthropic import AnthropicAdapter

        return AnthropicAdapter(model)
    if model.provider == "gemini":
        from runner.models.providers.gemini import GeminiAdapter

        return GeminiAdapter(model)
    if model.provider != "openai":
        from runner.models.providers.openai_compatible import CompatibleAdapter

        return CompatibleAdapter(model)
    if model.api == "responses":
        from runner.models.providers.openai_responses import ResponsesAdapter

        return ResponsesAdapter(model)
    from runner.models.providers.openai_chat import ChatAdapter

    return ChatAdapter(model)


def _needs_litellm_for_anthropic(model: Model) -> bool:
    """LiteLLM has its own handling of OAuth tokens, and a variable that changes the URL."""
    key = model.api_key or os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("ANTHROPIC_AUTH_TOKEN", "")
    return key.startswith("sk-ant-oat") or "LITELLM_ANTHROPIC_DISABLE_URL_SUFFIX" in os.environ
