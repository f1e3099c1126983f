"""OpenAI's Responses API. Nothing is stored at the server, so reasoning comes back encrypted and is sent again."""

from collections.abc import Mapping
from pathlib import PurePath

from runner.json_data import Json, abbreviate, to_json, to_text
from runner.messages import Attachment, Message, ToolCall
from runner.models import credentials
from runner.models.model_table import find_model_entry, supports
from runner.models.protocol import LENGTH_KEYS, Model, ModelError, OnText, Request, Tokens, ToolDefinition
from runner.models.providers.adapter import (
    ReplyBuilder,
    as_list,
    bearer_header,
    native_fields,
    reply_limit,
    to_data_url,
    without_nulls,
)
from runner.models.providers.chat_format import is_json_object
from runner.models.reasoning import EFFORTS, supported_effort
from runner.models.schemas import enforceable_schema, supports_strict_mode, to_parameters_schema
from runner.models.server_errors import ModelServer

_MIN_OUTPUT_TOKENS = 16
_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_TRANSLATED_PARAMS = (
    *LENGTH_KEYS,
    "include",
    "reasoning",
    "reasoning_effort",
    "response_format",
    "stream_options",
    "text",
    "verbosity",
)
_UNFINISHED_STATUSES = ("queued", "in_progress", "incomplete", "failed", "cancelled")
_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_DECLINED_CODES = ("invalid_prompt", "bio_policy", "image_content_policy_violation", "misalignment_policy_violation")


class ResponsesAdapter:
    """The `ProviderAdapter` for an `openai/...` model with `api: responses`."""

    def __init__(self, model: Model) -> None:
        self.url = credentials.resolve_openai_url(model)
        self.headers = bearer_header(credentials.resolve_openai_key(model, self.url))
        self.key_source = credentials.describe_key_source(model, "OPENAI_API_KEY")
        self._provider_id = f"responses@{credentials.get_host(self.url)}"

    def request_path(self, *, stream: bool) -> str:
        return "/responses"

    def create_reply_builder(self, server: ModelServer, on_text: OnText | None) -> "ResponsesReplyBuilder":
        return ResponsesReplyBuilder(server, self._provider_id, on_text)

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        """`params` may be written for either of OpenAI's APIs."""
        limit = reply_limit(model, request)
        body = {
            "model": model.bare_name,
            "input": [item for message in request.messages for item in _encode_message(message, self._provider_id)],
            "store": False,
            "include": _build_include(model) or None,
            "temperature": model.temperature,
            "max_output_tokens": max(limit, _MIN_OUTPUT_TOKENS) if limit else None,
            "reasoning": _build_reasoning(model) or None,
            "text": _build_text_options(model, request) or None,
            "tools": [_encode_tool(tool) for tool in request.tools] or None,
            "tool_choice": "none" if request.tools and not request.may_call else None,
            "stream": stream or None,
            "stream_options": _build_stream_options(model) if stream else None,
        }
        body.update({key: value for key, value in model.params.items() if key not in _TRANSLATED_PARAMS})
        body["tool_choice"] = _encode_tool_choice(body["tool_choice"])
        return without_nulls(body)


def _encode_tool_choice(choice: Json) -> Json:
    """Translate the forms of chat completions. This API's own forms pass unchanged."""
    match choice:
        case {"type": "function", "function": {"name": name}}:
            return {"type": "function", "name": name}
        case {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(tools)}}:
            return {"type": "allowed_tools", "mode": mode, "tools": [_encode_tool_choice(tool) for tool in tools]}
        case _:
            return choice


def _build_stream_options(model: Model) -> Json:
    """This API always reports usage, and rejects the option that asks for it."""
    options = model.params.get("stream_options")
    if not isinstance(options, Mapping):
        return options
    return {key: value for key, value in options.items() if key != "include_usage"} or None


def _build_include(model: Model) -> list[Json]:
    """Entries in `params` are added to ours, and a null there removes the field."""
    requested = model.params.get("include", [])
    if requested is None:
        return []
    entries = as_list(requested)
    if _may_reason(model) and _ENCRYPTED_REASONING not in entries:
        return [*entries, _ENCRYPTED_REASONING]
    return entries


def _may_reason(model: Model) -> bool:
    if "include" in model.rejected:
        return False
    return bool(supports(model.name, "reasoning")) or not find_model_entry(model.name)


def _build_reasoning(model: Model) -> dict[str, Json]:
    effort = model.params.get("reasoning_effort")
    if effort in (None, *EFFORTS):  # The server judges any other value.
        effort = supported_effort(model)
    return without_nulls({"effort": effort, **_get_mapping_param(model, "reasoning")})


def _get_mapping_param(model: Model, key: str) -> dict[str, Json]:
    value = model.params.get(key) or {}
    if not isinstance(value, Mapping):
        raise ModelError(f"`params.{key}` of `{model.name}` is {abbreviate(value)}; write it as a mapping")
    return dict(value)


def _build_text_options(model: Model, request: Request) -> dict[str, Json]:
    options = {"format": _build_format(model, request), "verbosity": model.params.get("verbosity")}
    return without_nulls(options | _get_mapping_param(model, "text"))


def _build_format(model: Model, request: Request) -> Json:
    match model.params:
        case {"response_format": {"type": "json_schema", "json_schema": dict(json_schema)}}:
            return {"type": "json_schema", **json_schema}
        case {"response_format": response_format}:
            return response_format
        case _:
            pass
    schema = enforceable_schema(request)
    # A schema on an agent's last step would invalidate the prompt cache, because OpenAI puts it before the messages.
    if schema is None or "json_schema" in model.rejected or (request.tools and request.step > 1):
        return None
    return {"type": "json_schema", "name": "answer", "schema": dict(schema), "strict": supports_strict_mode(schema)}


def _encode_tool(tool: ToolDefinition) -> dict[str, Json]:
    # This API is strict by default, which would make optional parameters required.
    parameters = to_parameters_schema(tool.parameters)
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": parameters,
        "strict": False,
    }


def _encode_message(message: Message, provider_id: str) -> list[dict[str, Json]]:
    if message.role == "assistant":
        return _encode_reply(message, provider_id)
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": _encode_content(message)}]
    return [{"type": "message", "role": message.role, "content": _encode_content(message)}]


def _encode_content(message: Message) -> Json:
    if not message.files:
        return message.content
    text = [{"type": "input_text", "text": message.content}] if message.content else []
    return [*text, *(_encode_attachment(file) for file in message.files)]


def _encode_attachment(file: Attachment) -> dict[str, Json]:
    if file.media_type.startswith("image/"):
        return {"type": "input_image", "image_url": to_data_url(file), "detail": "auto"}
    return {"type": "input_file", "filename": PurePath(file.path).name, "file_data": to_data_url(file)}


def _encode_reply(message: Message, provider_id: str) -> list[dict[str, Json]]:
    calls = [_encode_call(call) for call in message.calls]
    recorded_items = native_fields(message, provider_id).get("items")
    if not recorded_items:
        text = [{"type": "message", "role": "assistant", "content": message.content}] if message.content else []
        return [*text, *calls]
    remaining_calls = iter(calls)
    return [item | next(remaining_calls) if item["type"] == "function_call" else item for item in recorded_items]


def _encode_call(call: ToolCall) -> dict[str, Json]:
    arguments = call.arguments if is_json_object(call.arguments) else "{}"
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments}


class ResponsesReplyBuilder(ReplyBuilder):
    def __init__(self, server: ModelServer, provider_id: str, on_text: OnText | None) -> None:
        super().__init__(server, provider_id, on_text)
        self._streamed_items: list[Json] = []
        self._calls: list[ToolCall] = []
        self._items: list[dict[str, Json]] = []
        """The output items in their order, with the fields that are sent back."""
        self._has_lost_reasoning = False

    def _read_chunk(self, chunk: Mapping[str, Json]) -> None:
        kind = chunk.get("type")
        if kind == "response.output_text.delta":
            self._add_text(chunk["delta"])
        elif kind == "response.output_item.done":
            self._streamed_items.append(chunk["item"])
        elif kind in _FINAL_EVENTS:
            response = chunk["response"]
            # Some servers do not repeat the items in the last event.
            self._read_body({**response, "output": response.get("output") or self._streamed_items})

    def _read_error(self, data: Mapping[str, Json]) -> None:
        error = data.get("error") or data
        self._tokens = _parse_usage(data.get("usage") or {})
        if isinstance(error, Mapping):
            self._read_status({"status": "failed", "error": error})
        else:
            super()._read_error(data)

    def _read_body(self, body: Mapping[str, Json]) -> None:
        was_streamed = any(self._text_pieces)
        for item in body["output"]:
            text = self._read_item(item)
            if not was_streamed:
                self._add_text(text)
        self._model = body.get("model")
        self._tokens = _parse_usage(body.get("usage") or {})
        self._read_status(body)

    def _read_item(self, item: Mapping[str, Json]) -> str:
        """Record an output item, and return its text. The items of server-side tools are ignored."""
        if item["type"] == "function_call":
            self._calls.append(
                ToolCall(item.get("call_id") or "", item["name"], to_text(item.get("arguments") or "{}"))
            )
            self._items.append(_select(item, "type", "id"))
        elif item["type"] == "reasoning" and (item.get("encrypted_content") or item.get("content")):
            self._items.append(
                {"summary": [], **_select(item, "type", "id", "summary", "content", "encrypted_content")}
            )
        elif item["type"] == "reasoning":
            self._has_lost_reasoning = True
        elif item["type"] == "message":
            parts = item["content"] or ()
            self._decline_reason += "".join(part["refusal"] for part in parts if part["type"] == "refusal")
            text = "".join(part["text"] for part in parts if part["type"] == "output_text")
            self._items.append(_select(item, "type", "id", "phase") | {"role": "assistant", "content": text})
            return text
        return ""

    def _read_status(self, response: Mapping[str, Json]) -> None:
        status = response.get("status")
        reason = (response.get("incomplete_details") or {}).get("reason")
        error = response.get("error") or {}
        if status not in _UNFINISHED_STATUSES:
            self._outcome = "complete"
        elif reason in ("max_output_tokens", "max_tokens"):
            self._outcome = "cut_off"
        elif reason == "content_filter" or error.get("code") in _DECLINED_CODES:
            self._outcome = "declined"
            self._decline_reason += error.get("message") or ""
        else:
            self._fail(to_json(error) if error else str(reason or status))

    def _collect_calls(self) -> tuple[ToolCall, ...]:
        return tuple(self._calls)

    def _collect_native_fields(self) -> dict[str, Json]:
        is_needed = any(item["type"] == "reasoning" or "phase" in item for item in self._items)
        if not is_needed:
            return {}
        return {"items": [self._to_input_item(item) for item in self._items]}

    def _to_input_item(self, item: dict[str, Json]) -> dict[str, Json]:
        if self._has_lost_reasoning and item["type"] != "reasoning":
            # The server rejects the id of an item that comes without the reasoning that preceded it.
            return {key: value for key, value in item.items() if key != "id"}
        if item["type"] == "message" and "id" in item:
            content = [{"type": "output_text", "text": item["content"], "annotations": []}]
            return item | {"status": "completed", "content": content}
        return item


def _select(item: Mapping[str, Json], *keys: str) -> dict[str, Json]:
    return {key: item[key] for key in keys if item.get(key)}


def _parse_usage(usage: Mapping[str, Json]) -> Tokens | None:
    input_tokens = int(usage.get("input_tokens") or 0)
    output_tokens = int(usage.get("output_tokens") or 0)
    if not input_tokens and not output_tokens:
        return None
    details = usage.get("input_tokens_details") or {}
    cached = min(int(details.get("cached_tokens") or 0), input_tokens)
    written = min(int(details.get("cache_write_tokens") or 0), input_tokens - cached)
    return Tokens(input_tokens, output_tokens, cached, written)
