"""Leave out the parts of a request that a model does not support.

LiteLLM's table names some of them. A server's error names the others, and is remembered for the rest of the process.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from runner.json_data import Json
from runner.models.model_table import supports
from runner.models.protocol import Model, Request
from runner.models.providers.routing import CHAT_ONLY_PARAMS, choose_openai_api

EARLIER_REASONING = "earlier_reasoning"
"""A server's rejection of this concerns one conversation, so it is not remembered."""
IMAGES = "images"
"""Only the images in tool results can be left out. A request needs those that the workflow attaches."""

_SAMPLING_PARAMS = ("temperature", "top_p", "top_k")
_OPTIONAL_FIELDS = ("max_tokens", "max_completion_tokens", "stream_options", "reasoning_effort")
_TOOL_PARAMS = ("tool_choice", "parallel_tool_calls")

_UNSUPPORTED = re.compile(
    r"unsupported|not supported|not support|n't support|deprecated|not allowed|not permitted|unknown|unrecognized",
    re.IGNORECASE,
)
_FIXED_VALUE = re.compile(r"only (the default|be set to|1\b)|cannot both", re.IGNORECASE)
_RESPONSE_FORMAT = re.compile(
    r"response_?(format|schema|mime)|json_?schema|(output_|output_config\.|text\.)format|grammar", re.IGNORECASE
)
_INVALID_REASONING = re.compile(
    r"thinking.{0,40}(bound to|cannot be modified)|invalid.{0,20}signature|corrupted thought signature"
    r"|invalid_encrypted_content|encrypted content.{0,80}could not be",
    re.IGNORECASE,
)
_NO_IMAGES = re.compile(
    r"image.{0,60}(not supported|only supported|not allowed)"
    r"|(not|n't|no endpoints found that) support.{0,30}(image|vision)"
    r"|not a multimodal model|unknown variant .image_url|content must be a string",
    re.IGNORECASE,
)
_NOTICES = {
    IMAGES: "does not accept images, so those in tool results are left out",
    "json_schema": "does not accept the schema of a typed reply, so the prompt alone describes it",
    "reasoning_effort": "does not accept `reasoning_effort`, so it is left out",
}

_rejected_by_server: dict[tuple[str, str | None], frozenset[str]] = {}


def find_rejected_part(error_body: str, sent: Mapping[str, Json]) -> str | None:
    """Return the optional part of a request that a server's error is about, if there is one."""
    if "messages" in sent and "v1/responses" in error_body:
        return "chat"
    if _INVALID_REASONING.search(error_body):
        return EARLIER_REASONING
    if _NO_IMAGES.search(error_body):
        return IMAGES
    format_type = _find_format_type(sent)
    if format_type and _RESPONSE_FORMAT.search(error_body):
        return format_type
    is_unsupported = bool(_UNSUPPORTED.search(error_body))
    if is_unsupported and "include" in sent and "encrypted content" in error_body.lower():
        return "include"
    names_effort = "reasoning.effort" in error_body or "effort level" in error_body
    if is_unsupported and names_effort and ("reasoning" in sent or "output_config" in sent):
        return "reasoning_effort"
    candidates = [*_SAMPLING_PARAMS, *_OPTIONAL_FIELDS] if is_unsupported else []
    if _FIXED_VALUE.search(error_body):
        candidates += _SAMPLING_PARAMS
    for name in candidates:
        if name in error_body and (name in sent or name in sent.get("generationConfig", ())):
            return name
    return None


def can_do_without(model: Model, request: Request, part: str) -> bool:
    """Return False if the workflow asks for this part itself, so that leaving it out would change its meaning."""
    if part == IMAGES:
        return any(message.files for message in request.messages if message.role == "tool")
    if part == "chat":
        return model.provider == "openai" and model.api is None
    if part in ("json_schema", "json_object"):
        return "response_format" not in model.params
    return part in _SAMPLING_PARAMS or part not in model.params


def remember_rejection(model: Model, host: str | None, part: str) -> None:
    key = (model.name, host)
    _rejected_by_server[key] = _rejected_by_server.get(key, frozenset()) | {part}


def adjust_model(model: Model, host: str | None, request: Request, notify: Callable[[str], None]) -> Model:
    """Return the settings to send `request` with. `notify` is told of each setting that is left out."""
    rejected = _rejected_by_server.get((model.name, host), frozenset())
    api = model.api
    if model.provider == "openai" and api is None:
        api = "responses" if "chat" in rejected else choose_openai_api(model)
    if not (rejected or model.params or model.temperature is not None or api == "responses"):
        return model

    settings = {key: value for key, value in model.params.items() if _applies_to(key, request, model)}
    if model.temperature is not None:
        settings.setdefault("temperature", model.temperature)
    unsupported = _find_unsupported(model, settings, rejected)
    if api == "responses":
        unsupported += [key for key in CHAT_ONLY_PARAMS if settings.get(key) is not None]
    for key in unsupported:
        notify(f"{model.name} does not accept `{key}`, so it is left out.")
    for part in _NOTICES.keys() & rejected:
        notify(f"{model.name} {_NOTICES[part]}.")

    return replace(
        model,
        temperature=None if "temperature" in unsupported else model.temperature,
        params={key: settings[key] for key in model.params if key in settings and key not in unsupported},
        api=api,
        rejected=rejected,
    )


def _applies_to(param: str, request: Request, model: Model) -> bool:
    """A forced tool call must not override an agent's last step, and servers reject one in a request without tools."""
    if param not in _TOOL_PARAMS:
        return True
    return request.may_call if request.tools else "tools" in model.params


def _find_unsupported(model: Model, settings: Mapping[str, Json], rejected: frozenset[str]) -> list[str]:
    used = [key for key in _SAMPLING_PARAMS if settings.get(key) is not None]
    if used and supports(model.name, "sampling_params") is False:
        return used
    return [key for key in used if key in rejected]


def _find_format_type(sent: Mapping[str, Json]) -> str | None:
    """Return how a request in any of the APIs asks for JSON: `json_schema`, `json_object`, or not at all."""
    if "responseJsonSchema" in sent.get("generationConfig", ()):
        return "json_schema"
    match sent:
        case {"response_format": {"type": str(kind)}} | {"text": {"format": {"type": str(kind)}}}:
            return kind
        case {"output_config": {"format": _}}:
            return "json_schema"
        case _:
            return None
