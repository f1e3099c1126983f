"""Builds request bodies in OpenAI's chat completions format, which both HTTP backends use.

`chat_replies` reads the replies, and `server_errors` describes the failures.
"""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import PurePath

from runner.json_data import Json, from_json
from runner.messages import Attachment, Message, ToolCall
from runner.models.protocol import LENGTH_KEYS, Model, Request, ToolDefinition
from runner.models.providers.adapter import TOOL_IMAGES_CAPTION, native_fields, to_data_url
from runner.models.reasoning import supported_effort
from runner.models.schemas import enforceable_schema, supports_strict_mode, to_parameters_schema

_OTHER_LIMIT_KEY = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_JSON_OBJECT_PROVIDERS = ("deepseek",)
"""These accept a request for JSON, but no schema."""


def build_request_body(
    model: Model, request: Request, *, provider_id: str, stream: bool, limit_key: str = "max_tokens"
) -> dict[str, Json]:
    """Return the request body, without the model's name.

    A message's provider-specific fields (`Message.native`) are included only if they came from `provider_id`.
    """
    body: dict[str, Json] = {"messages": _encode_messages(request.messages, provider_id)}
    if model.temperature is not None:
        body["temperature"] = model.temperature
    if request.max_tokens is not None:
        body[_OTHER_LIMIT_KEY[limit_key] if limit_key in model.rejected else limit_key] = request.max_tokens
    if effort := supported_effort(model):
        body["reasoning_effort"] = effort
    if request.tools:
        body["tools"] = [_encode_tool(tool) for tool in request.tools]
        if not request.may_call:
            body["tool_choice"] = "none"
    if response_format := _build_response_format(model, request):
        body["response_format"] = response_format
    if stream:
        body["stream"] = True
        if "stream_options" not in model.rejected:
            body["stream_options"] = {"include_usage": True}
    return body


def apply_params(body: Mapping[str, Json], model: Model) -> dict[str, Json]:
    """Return `body` with the model's `params` merged in and null fields removed.

    A length limit in `params` cannot exceed the request's own, which a budget may have set.
    """
    merged = {**body, **model.params}
    request_limit = min((body[key] for key in LENGTH_KEYS if key in body), default=None)
    if request_limit:
        for key, limit in model.length_limits.items():
            merged[key] = min(limit, request_limit)
    for key, other_key in _OTHER_LIMIT_KEY.items():
        if key in model.rejected and merged.get(key) is not None:
            merged[other_key] = merged.pop(key)
    return {key: value for key, value in merged.items() if value is not None}


def find_encoded_index(messages: Sequence[Message], index: int) -> int:
    """Return the index that a message has in the request body, where images of tools are messages of their own."""
    return index + sum(1 for position in _positions_of_tool_files(messages) if position < index)


def is_json_object(text: str) -> bool:
    try:
        return isinstance(from_json(text), dict)
    except ValueError:
        return False


def _encode_messages(messages: Sequence[Message], provider_id: str) -> list[dict[str, Json]]:
    """A `tool` message can hold only text, so the tools' images follow the step's last result, in a user message."""
    encoded = []
    tool_files = _positions_of_tool_files(messages)
    for position, message in enumerate(messages):
        encoded.append(_encode_message(message, provider_id))
        if position in tool_files:
            images = Message("user", TOOL_IMAGES_CAPTION, files=tool_files[position])
            encoded.append(_encode_message(images, provider_id))
    return encoded


def _positions_of_tool_files(messages: Sequence[Message]) -> dict[int, tuple[Attachment, ...]]:
    """Return the files of each step's tool results, by the position of its last result."""
    positions: dict[int, tuple[Attachment, ...]] = {}
    if not any(message.files for message in messages):
        return positions
    files: tuple[Attachment, ...] = ()
    for position, message in enumerate(messages):
        if message.role == "tool":
            files += message.files
            is_last_result = position + 1 == len(messages) or messages[position + 1].role != "tool"
            if files and is_last_result:
                positions[position] = files
                files = ()
    return positions


def _encode_message(message: Message, provider_id: str) -> dict[str, Json]:
    """The result is shared, so do not modify it."""
    if message.files:  # Keeping their base64 would more than double the memory that they take.
        return _build_message(message, provider_id)
    key = f"chat {provider_id}"
    if key not in message.encodings:
        message.encodings[key] = _build_message(message, provider_id)
    encoded: dict[str, Json] = message.encodings[key]
    return encoded


def _build_message(message: Message, provider_id: str) -> dict[str, Json]:
    native = native_fields(message, provider_id)
    encoded = {"role": message.role, "content": _encode_content(message), **native.get("message", {})}
    if message.calls:
        native_calls = native.get("calls", [])[: len(message.calls)]
        encoded["tool_calls"] = [
            _encode_call(call) | (fields or {}) for call, fields in zip_longest(message.calls, native_calls)
        ]
        encoded["content"] = encoded["content"] or None
    if message.call_id is not None:
        encoded["tool_call_id"] = message.call_id
    return encoded


def _encode_content(message: Message) -> Json:
    if not message.files or message.role == "tool":
        return message.content
    parts = [_encode_attachment(file) for file in message.files]
    if message.content:
        parts.insert(0, {"type": "text", "text": message.content})
    return parts


def _encode_attachment(file: Attachment) -> dict[str, Json]:
    url = to_data_url(file)
    if file.media_type.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": PurePath(file.path).name, "file_data": url}}


def _encode_call(call: ToolCall) -> dict[str, Json]:
    # Many servers parse earlier calls, and reject the whole conversation if one has malformed arguments.
    arguments = call.arguments if is_json_object(call.arguments) else "{}"
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _encode_tool(tool: ToolDefinition) -> dict[str, Json]:
    parameters = to_parameters_schema(tool.parameters)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _build_response_format(model: Model, request: Request) -> dict[str, Json] | None:
    schema = enforceable_schema(request)
    if schema is None:
        return None
    if "json_schema" in model.rejected or model.provider in _JSON_OBJECT_PROVIDERS:
        return None if "json_object" in model.rejected else {"type": "json_object"}
    json_schema: dict[str, Json] = {"name": "answer", "schema": dict(schema)}
    if supports_strict_mode(schema):
        json_schema["strict"] = True
    return {"type": "json_schema", "json_schema": json_schema}
