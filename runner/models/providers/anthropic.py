"""Anthropic's Messages API."""

import os
from collections import defaultdict
from collections.abc import Mapping
from urllib.parse import SplitResult

from runner.control.budget import DEFAULT_MAX_TOKENS
from runner.json_data import Json, to_json
from runner.messages import Attachment, Message, ToolCall
from runner.models import credentials
from runner.models.model_table import find_model_entry, look_up_output_limit, supports
from runner.models.portability import make_portable, to_identifier
from runner.models.prompt_caching import CACHE_MARKER, choose_cache_breakpoints
from runner.models.protocol import LENGTH_KEYS, Model, OnText, Reply, Request, Tokens
from runner.models.providers.adapter import (
    BLANK_MESSAGE,
    ReplyBuilder,
    as_list,
    bearer_header,
    join_surrogates,
    native_fields,
    parse_arguments,
    reply_limit,
    require_text,
    to_base64,
    without_nulls,
)
from runner.models.reasoning import THINKING_BUDGETS, supported_effort, thinking_allowance, thinks_by_default
from runner.models.schemas import enforceable_schema, to_claude_schema, to_parameters_schema
from runner.models.server_errors import ModelServer

_UNCHANGED_PARAMS = ("temperature", "top_p", "top_k", "thinking", "stop_sequences", "service_tier")
KNOWN_PARAMS = {*_UNCHANGED_PARAMS, *LENGTH_KEYS, "stop", "reasoning_effort", "tool_choice"}

_PROVIDER_ID = "anthropic"
_DEFAULT_URL = "https://api.anthropic.com"
_API_VERSION = "2023-06-01"
_MIN_THINKING_BUDGET = 1024
_THINKING_BLOCKS = ("thinking", "redacted_thinking")


class AnthropicAdapter:
    """The `ProviderAdapter` for an `anthropic/...` model."""

    def __init__(self, model: Model) -> None:
        self.url = _resolve_url(model)
        self.key_source = credentials.describe_key_source(model, "ANTHROPIC_API_KEY")
        self.headers = {"anthropic-version": _API_VERSION}
        if key := credentials.validate_key(model.api_key or os.environ.get("ANTHROPIC_API_KEY", ""), self.key_source):
            self.headers["x-api-key"] = key
        elif token := credentials.validate_key(os.environ.get("ANTHROPIC_AUTH_TOKEN", ""), "ANTHROPIC_AUTH_TOKEN"):
            self.key_source = "ANTHROPIC_AUTH_TOKEN"
            self.headers.update(bearer_header(token))
        elif self.url.geturl() == _DEFAULT_URL:
            raise credentials.missing_key_error(model, "ANTHROPIC_API_KEY")

    def request_path(self, *, stream: bool) -> str:
        return "/v1/messages"

    def create_reply_builder(self, server: ModelServer, on_text: OnText | None) -> "AnthropicReplyBuilder":
        return AnthropicReplyBuilder(server, _PROVIDER_ID, on_text)

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        system, messages = _encode_messages(request, choose_cache_breakpoints(model, request))
        request = make_portable(request, supports_schema=_may_send_schema(model))
        # The API requires a limit.
        max_tokens = (
            reply_limit(model, request)
            or look_up_output_limit(model.name)
            or DEFAULT_MAX_TOKENS + thinking_allowance(model)
        )
        thinking, effort = _translate_effort(model, max_tokens)
        if thinking and thinking["type"] == "enabled" and _turn_began_without_thinking(messages):
            thinking = None
        stop = model.params.get("stop")
        body = {
            "model": model.bare_name,
            "max_tokens": max_tokens,
            "system": system or None,
            "messages": messages,
            "temperature": model.temperature,
            "stop_sequences": as_list(stop) if stop else None,
            "thinking": thinking,
            "output_config": without_nulls({"effort": effort, "format": _build_format(request)}) or None,
            "stream": stream or None,
        }
        if request.tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": to_parameters_schema(tool.parameters),
                }
                for tool in request.tools
            ]
            body["tool_choice"] = _encode_tool_choice(model.params.get("tool_choice") if request.may_call else "none")
        body.update({key: model.params[key] for key in _UNCHANGED_PARAMS if key in model.params})
        return without_nulls(body)


def _resolve_url(model: Model) -> SplitResult:
    url = credentials.resolve_url(model, ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), _DEFAULT_URL)
    return url._replace(path=url.path.rstrip("/").removesuffix("/messages").removesuffix("/v1"))


def _translate_effort(model: Model, max_tokens: int) -> tuple[Json, str | None]:
    """Return the request's `thinking`, and the `effort` of its `output_config`."""
    effort = supported_effort(model)
    entry = find_model_entry(model.name)
    if effort is None:
        return None, None
    if effort == "none":
        if supports(model.name, "between_tools_thinking"):
            return {"type": "between_tools"}, None
        if entry.get("thinking_always_on"):
            return None, "low"
        return ({"type": "disabled"} if thinks_by_default(model.name) else None), None
    if supports(model.name, "adaptive_thinking") or not entry:  # A model that the table lacks is probably newer.
        return {"type": "adaptive"}, "low" if effort == "minimal" else effort
    budget = min(THINKING_BUDGETS[effort], max_tokens // 2)  # Thinking counts towards `max_tokens`.
    if budget < _MIN_THINKING_BUDGET:
        return None, None
    return {"type": "enabled", "budget_tokens": budget}, None


def _turn_began_without_thinking(messages: list[Json]) -> bool:
    """A thinking budget cannot start in the middle of a tool loop, such as one that another model began."""
    first_reply_types: set[str] = set()
    for message in messages:
        block_types = {block["type"] for block in message["content"]}
        if message["role"] == "assistant":
            first_reply_types = first_reply_types or block_types
        elif "tool_result" not in block_types:
            first_reply_types = set()
    return bool(first_reply_types) and first_reply_types.isdisjoint(_THINKING_BLOCKS)


def _encode_tool_choice(choice: Json) -> Json:
    """Translate OpenAI's `tool_choice`. Anthropic's own form passes unchanged."""
    match choice:
        case "required":
            return {"type": "any"}
        case str():
            return {"type": choice}
        case {"function": {"name": name}}:
            return {"type": "tool", "name": name}
        case _:
            return choice


def _may_send_schema(model: Model) -> bool:
    is_switched_off = "response_format" in model.params or "json_schema" in model.rejected
    return not is_switched_off and bool(supports(model.name, "native_structured_output"))


def _build_format(request: Request) -> Json:
    schema = enforceable_schema(request)
    if schema is None:
        return None
    try:
        return {"type": "json_schema", "schema": to_claude_schema(schema)}
    except ValueError:
        return None


def _encode_messages(request: Request, cached_indexes: list[int]) -> tuple[list[Json], list[Json]]:
    """Return the blocks of `system`, and `messages`. The results of one step go into one user message."""
    system: list[Json] = []
    messages: list[Json] = []
    for index, message in enumerate(request.messages):
        blocks = _encode_blocks(message)
        if index in cached_indexes and blocks[-1]["type"] not in _THINKING_BLOCKS:
            blocks[-1] = blocks[-1] | CACHE_MARKER
        role = "user" if message.role == "tool" else message.role
        if role == "system":
            system += blocks
        elif messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return system, messages


def _encode_blocks(message: Message) -> list[dict[str, Json]]:
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []  # A blank one is rejected.
    files = [_encode_attachment(file) for file in message.files]
    if message.role == "tool":
        content = [*text, *files] if files else message.content
        return [{"type": "tool_result", "tool_use_id": to_identifier(message.call_id or ""), "content": content}]
    calls = [_encode_call(call) for call in message.calls]
    native = native_fields(message, _PROVIDER_ID)
    if "blocks" in native:
        remaining_calls = iter(calls)
        return [next(remaining_calls) if block["type"] == "tool_use" else block for block in native["blocks"]]
    thinking = native.get("message", {}).get("thinking_blocks", [])  # As recorded through LiteLLM.
    blocks = [*thinking, *text, *files, *calls]
    if not blocks and message.role != "system":
        return [{"type": "text", "text": BLANK_MESSAGE}]
    return blocks


def _encode_attachment(file: Attachment) -> dict[str, Json]:
    kind = "image" if file.media_type.startswith("image/") else "document"
    return {"type": kind, "source": {"type": "base64", "media_type": file.media_type, "data": to_base64(file)}}


def _encode_call(call: ToolCall) -> dict[str, Json]:
    return {"type": "tool_use", "id": to_identifier(call.id), "name": call.name, "input": parse_arguments(call)}


class AnthropicReplyBuilder(ReplyBuilder):
    def __init__(self, server: ModelServer, provider_id: str, on_text: OnText | None) -> None:
        super().__init__(server, provider_id, on_text)
        self._blocks: dict[int, dict[str, Json]] = {}
        self._deltas: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        """The streamed pieces that are not in `_blocks` yet, by the block's index and field."""
        self._usage: dict[str, Json] = {}

    def build(self) -> Reply:
        for (index, key), pieces in self._deltas.items():
            block = self._blocks[index]
            block[key] = "".join([block.get(key) or "", *pieces])
        self._deltas.clear()
        return super().build()

    def _read_body(self, body: Mapping[str, Json]) -> None:
        self._read_message(body)
        self._read_stop_reason({**body, "stop_reason": body.get("stop_reason") or "end_turn"})

    def _read_chunk(self, chunk: Mapping[str, Json]) -> None:
        kind = chunk.get("type")
        if kind == "message_start":
            self._read_message({"content": [], **chunk["message"]})
        elif kind == "content_block_start":
            self._start_block(chunk["index"], chunk["content_block"])
        elif kind == "content_block_delta":
            self._add_delta(chunk["index"], chunk["delta"])
        elif kind == "message_delta":
            self._read_usage(chunk)
            self._read_stop_reason(chunk["delta"])

    def _read_message(self, message: Mapping[str, Json]) -> None:
        for index, block in enumerate(message["content"]):
            self._start_block(index, block)
        self._model = message.get("model")
        self._read_usage(message)

    def _start_block(self, index: int, block: Mapping[str, Json]) -> None:
        self._blocks[index] = dict(block)
        if block["type"] == "text":
            self._add_text(block.get("text", ""))
        elif block["type"] == "tool_use" and not isinstance(block["name"], str):
            raise TypeError("the name of a tool is not a string")

    def _add_delta(self, index: int, delta: Mapping[str, Json]) -> None:
        if index not in self._blocks:
            raise LookupError("a delta of a block that has not started")
        for key in ("text", "thinking", "signature", "partial_json"):
            if key in delta:
                self._deltas[index, key].append(require_text(delta[key]))
        if delta["type"] == "text_delta":
            self._add_text(delta["text"])

    def _read_usage(self, event: Mapping[str, Json]) -> None:
        """The counts of a stream are cumulative. `input_tokens` leaves out the cache."""
        self._usage.update(without_nulls(event.get("usage") or {}))
        cached = int(self._usage.get("cache_read_input_tokens", 0))
        written = int(self._usage.get("cache_creation_input_tokens", 0))
        input_tokens = int(self._usage.get("input_tokens", 0)) + cached + written
        output_tokens = int(self._usage.get("output_tokens", 0))
        if input_tokens or output_tokens:
            self._tokens = Tokens(input_tokens, output_tokens, cached, written)

    def _read_stop_reason(self, message: Mapping[str, Json]) -> None:
        reason = message.get("stop_reason")
        if reason in ("max_tokens", "model_context_window_exceeded"):
            self._outcome = "cut_off"
        elif reason == "refusal":
            self._outcome = "declined"
            self._decline_reason = (message.get("stop_details") or {}).get("explanation") or ""
        elif reason == "schema_enforcement_failed":
            self._fail(reason)
        elif reason:
            self._outcome = "complete"

    def _collect_calls(self) -> tuple[ToolCall, ...]:
        calls = []
        for block in self._blocks.values():
            if block["type"] == "tool_use":
                arguments = join_surrogates(block.get("partial_json") or to_json(block.get("input") or {}))
                calls.append(ToolCall(str(block.get("id") or ""), block["name"], arguments))
        return tuple(calls)

    def _collect_native_fields(self) -> dict[str, Json]:
        """Thinking must go back unchanged and in its place among the other blocks."""
        blocks = []
        for block in self._blocks.values():
            if block["type"] == "thinking":
                thinking = join_surrogates(block.get("thinking") or "")
                blocks.append({"type": "thinking", "thinking": thinking, "signature": block.get("signature") or ""})
            elif block["type"] == "redacted_thinking":
                blocks.append(block)
            elif block["type"] == "text" and block.get("text"):
                blocks.append({"type": "text", "text": join_surrogates(block["text"])})
            elif block["type"] == "tool_use":
                blocks.append({"type": "tool_use"})  # Filled in from `Message.calls`.
        has_thinking = any(block["type"] in _THINKING_BLOCKS for block in blocks)
        return {"blocks": blocks} if has_thinking else {}
