"""Requests in the chat-completions format, which both backends speak. See `chat_replies` and `chat_errors` too."""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePath

from runner.json_data import Json, from_json
from runner.messages import Attachment, Message, ToolCall
from runner.models.protocol import LENGTH_KEYS, Model, Request, ToolDefinition

_STRICT_KEYWORDS = {
    *("type", "enum", "const", "anyOf", "title", "description"),
    *("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
    *("pattern", "format", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_STRICT_DEPTH = 10
_STRICT_CHOICES = 250
_NO_PARAMETERS = {"type": "object", "properties": {}}


def request_body(
    model: Model, request: Request, *, provider: str, stream: bool, limit_key: str = "max_tokens"
) -> dict[str, Json]:
    """All but the model's name. Of the messages' native parts, only those that came from `provider` go along."""
    body = {
        "messages": [_message(message, provider) for message in request.messages],
        "temperature": model.temperature,
        limit_key: request.max_tokens,
        "tools": [_tool(offer) for offer in request.tools] or None,
        "tool_choice": "none" if request.tools and not request.may_call else None,
        "response_format": _response_format(request),
        "stream": stream or None,
        "stream_options": {"include_usage": True} if stream else None,
    }
    return {key: value for key, value in body.items() if value is not None}


def for_any_provider(request: Request, *, takes_schema: bool) -> Request:
    """Anthropic wants tools wherever there are calls. Beside tools, Gemini refuses a schema and others force a call."""
    names = dict.fromkeys(call.name for message in request.messages for call in message.calls)
    if names and not request.tools:
        offers = tuple(ToolDefinition(name, "No longer available.", _NO_PARAMETERS) for name in names if name)
        request = replace(request, tools=offers, may_call=False)
    return request if takes_schema and not (names or request.tools) else replace(request, schema=None)


def with_params(body: Mapping[str, Json], model: Model) -> dict[str, Json]:
    """A length among them cannot go over the request's own, which a budget may have set."""
    limit = min((body[key] for key in LENGTH_KEYS if key in body), default=None)
    lengths = {key: min(length, limit) for key, length in model.lengths.items()} if limit else {}
    return {key: value for key, value in {**body, **model.params, **lengths}.items() if value is not None}


def is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text), dict)
    except ValueError:
        return False


def _message(message: Message, provider: str) -> dict[str, Json]:
    native = message.native if message.native and message.native.get("provider") == provider else {}
    wire = {"role": message.role, "content": _content(message), **native.get("message", {})}
    if message.calls:
        extras = native.get("calls", [])[: len(message.calls)]
        wire["tool_calls"] = [_call(call) | (extra or {}) for call, extra in zip_longest(message.calls, extras)]
        wire["content"] = wire["content"] or None
    if message.call_id is not None:
        wire["tool_call_id"] = message.call_id
    return wire


def _content(message: Message) -> Json:
    if not message.files:
        return message.content
    text = [{"type": "text", "text": message.content}] if message.content else []
    return text + [_file(file) for file in message.files]


def _file(file: Attachment) -> dict[str, Json]:
    url = f"data:{file.media_type};base64,{b64encode(file.content).decode()}"
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": PurePath(file.path).name, "file_data": url}}


def _call(call: ToolCall) -> dict[str, Json]:
    """Many servers parse earlier calls, and would refuse the whole conversation over one that a model botched."""
    arguments = call.arguments if is_object(call.arguments) else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _tool(offer: ToolDefinition) -> dict[str, Json]:
    function = {"name": offer.name, "description": offer.description, "parameters": dict(offer.parameters)}
    return {"type": "function", "function": function}


def _response_format(request: Request) -> dict[str, Json] | None:
    """None while tools may be called, since a server that enforces the schema leaves no room for a call."""
    schema = request.schema
    if schema is None or schema.get("type") != "object" or (request.tools and request.may_call):
        return None
    strict = {"strict": True} if "anyOf" not in schema and _is_strict(schema) else {}
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": dict(schema), **strict}}


def _is_strict(schema: Json, depth: int = 1) -> bool:
    """Whether OpenAI's strict mode takes the schema as it is. A wrong yes fails the request, so doubt means no."""
    if not isinstance(schema, Mapping) or depth > _STRICT_DEPTH or not schema.keys() <= _STRICT_KEYWORDS:
        return False
    kinds = schema.get("type", [])
    properties = schema.get("properties", {})
    closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    inner = [*properties.values(), *schema.get("anyOf", ())]
    if "array" in kinds:
        inner.append(schema.get("items"))
    return (
        bool(kinds or "anyOf" in schema)
        and ("object" not in kinds or (closed and "properties" in schema))
        and schema.get("format") in _STRICT_FORMATS
        and len(schema.get("enum", ())) <= _STRICT_CHOICES
        and all(_is_strict(part, depth + 1) for part in inner)
    )
