"""Builds request bodies in OpenAI's chat completions format, which both HTTP backends use.

`chat_replies` reads the replies, and `chat_errors` describes the failures.
"""

from base64 import b64encode
from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePath

from runner.json_data import Json, from_json
from runner.messages import Attachment, Message, ToolCall
from runner.models.protocol import LENGTH_KEYS, Model, Request, ToolDefinition

# The part of JSON Schema that OpenAI's strict mode supports.
_STRICT_KEYWORDS = {
    "type",
    "enum",
    "const",
    "anyOf",
    "title",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
}
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_MAX_STRICT_DEPTH = 10
_MAX_STRICT_ENUM_VALUES = 250

_NO_PARAMETERS = {"type": "object", "properties": {}}


def build_request_body(
    model: Model, request: Request, *, provider_id: str, stream: bool, limit_key: str = "max_tokens"
) -> dict[str, Json]:
    """Return the request body, without the model's name.

    A message's provider-specific fields (`Message.native`) are included only if they came from `provider_id`.
    """
    body: dict[str, Json] = {"messages": [_encode_message(message, provider_id) for message in request.messages]}
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if request.max_tokens is not None:
        body[limit_key] = request.max_tokens
    if request.tools:
        body["tools"] = [_encode_tool(tool) for tool in request.tools]
        if not request.may_call:
            body["tool_choice"] = "none"
    if response_format := _build_response_format(request):
        body["response_format"] = response_format
    if stream:
        body["stream"] = True
        body["stream_options"] = {"include_usage": True}
    return body


def make_portable(request: Request, *, supports_schema: bool) -> Request:
    """Adjust a request so that every provider accepts it."""
    called_names = dict.fromkeys(call.name for message in request.messages for call in message.calls)
    if called_names and not request.tools:
        # Anthropic requires tool definitions whenever the conversation contains tool calls.
        stubs = tuple(ToolDefinition(name, "No longer available.", _NO_PARAMETERS) for name in called_names if name)
        request = replace(request, tools=stubs, may_call=False)
    if called_names or request.tools or not supports_schema:
        # Given both tools and a schema, Gemini rejects the request and some other providers force a tool call.
        request = replace(request, schema=None)
    return request


def apply_params(body: Mapping[str, Json], model: Model) -> dict[str, Json]:
    """Return `body` with the model's `params` merged in and null fields removed.

    A length limit in `params` cannot exceed the request's own, which a budget may have set.
    """
    merged = {**body, **model.params}
    request_limit = min((body[key] for key in LENGTH_KEYS if key in body), default=None)
    if request_limit:
        for key, limit in model.length_limits.items():
            merged[key] = min(limit, request_limit)
    return {key: value for key, value in merged.items() if value is not None}


def is_json_object(text: str) -> bool:
    try:
        return isinstance(from_json(text), dict)
    except ValueError:
        return False


def _encode_message(message: Message, provider_id: str) -> dict[str, Json]:
    native = message.native or {}
    if native.get("provider") != provider_id:
        native = {}
    encoded = {"role": message.role, "content": _encode_content(message), **native.get("message", {})}
    if message.calls:
        native_calls = native.get("calls", [])[: len(message.calls)]
        encoded["tool_calls"] = [
            _encode_call(call) | (native_fields or {})
            for call, native_fields in zip_longest(message.calls, native_calls)
        ]
        encoded["content"] = encoded["content"] or None
    if message.call_id is not None:
        encoded["tool_call_id"] = message.call_id
    return encoded


def _encode_content(message: Message) -> Json:
    if not message.files:
        return message.content
    parts = [_encode_attachment(file) for file in message.files]
    if message.content:
        parts.insert(0, {"type": "text", "text": message.content})
    return parts


def _encode_attachment(file: Attachment) -> dict[str, Json]:
    url = f"data:{file.media_type};base64,{b64encode(file.content).decode()}"
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": PurePath(file.path).name, "file_data": url}}


def _encode_call(call: ToolCall) -> dict[str, Json]:
    # Many servers parse earlier calls, and reject the whole conversation if one has malformed arguments.
    arguments = call.arguments if is_json_object(call.arguments) else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _encode_tool(tool: ToolDefinition) -> dict[str, Json]:
    function = {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}
    return {"type": "function", "function": function}


def _build_response_format(request: Request) -> dict[str, Json] | None:
    schema = request.schema
    if schema is None or schema.get("type") != "object":
        return None
    if request.tools and request.may_call:
        return None  # A server that enforces the schema would make tool calls impossible.
    json_schema: dict[str, Json] = {"name": "answer", "schema": dict(schema)}
    if "anyOf" not in schema and _supports_strict_mode(schema):
        json_schema["strict"] = True
    return {"type": "json_schema", "json_schema": json_schema}


def _supports_strict_mode(schema: Json, depth: int = 1) -> bool:
    """Return whether OpenAI's strict mode accepts the schema unchanged.

    A false positive fails the request, so any doubtful schema gives False.
    """
    if not isinstance(schema, Mapping) or depth > _MAX_STRICT_DEPTH or not schema.keys() <= _STRICT_KEYWORDS:
        return False
    types = schema.get("type", [])  # One name, or a list of names.
    if not types and "anyOf" not in schema:
        return False
    if "object" in types and not _is_closed_object(schema):
        return False
    if schema.get("format") not in _STRICT_FORMATS or len(schema.get("enum", ())) > _MAX_STRICT_ENUM_VALUES:
        return False
    subschemas = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    if "array" in types:
        subschemas.append(schema.get("items"))
    return all(_supports_strict_mode(subschema, depth + 1) for subschema in subschemas)


def _is_closed_object(schema: Mapping[str, Json]) -> bool:
    """Return whether the schema lists its properties, requires all of them and allows no others."""
    if "properties" not in schema or schema.get("additionalProperties") is not False:
        return False
    return set(schema.get("required", ())) == set(schema["properties"])
