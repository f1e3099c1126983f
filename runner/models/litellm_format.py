"""Converts requests, replies and errors where LiteLLM differs from the chat completions format."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import aiohttp

from runner.json_data import Json, from_json, to_json
from runner.models.connection import convert_connection_error
from runner.models.model_table import supports_schema
from runner.models.portability import make_portable, to_identifier
from runner.models.prompt_caching import CACHE_MARKER, choose_cache_breakpoints
from runner.models.protocol import Model, ModelError, Reply, Request
from runner.models.providers.chat_format import apply_params, build_request_body, find_encoded_index
from runner.models.server_errors import ModelServer, format_detail, is_transient_status
from runner.models.token_estimate import estimate_request_tokens

OLLAMA_PROVIDERS = ("ollama", "ollama_chat")

_MIN_OLLAMA_WINDOW = 8192
_OLLAMA_REPLY_TOKENS = 4096
_SIGNATURE_SEPARATOR = "__thought__"
"""LiteLLM appends Gemini's signature to the id of a tool call, after this separator."""


def build_arguments(model: Model, request: Request, *, provider_id: str, stream: bool) -> dict[str, Json]:
    """Return the arguments of `litellm.acompletion` that describe the request."""
    portable = make_portable(request, supports_schema=supports_schema(model.name))
    if model.provider in OLLAMA_PROVIDERS and not portable.may_call:
        portable = replace(portable, tools=())  # Ollama ignores `tool_choice`.
    body = build_request_body(model, portable, provider_id=provider_id, stream=stream)
    # Make a deep copy, because the messages are shared, and LiteLLM also modifies them and the schemas in place.
    body = from_json(to_json(apply_params(body, model)))
    if model.provider in OLLAMA_PROVIDERS and "num_ctx" not in model.params:
        body["num_ctx"] = model.context_window or _choose_ollama_window(request)
    for index in choose_cache_breakpoints(model, request):
        _add_cache_marker(body["messages"][find_encoded_index(request.messages, index)])
    for message in body["messages"]:
        if signatures := message.pop("thought_signatures", None):
            message["provider_specific_fields"] = {"thought_signatures": signatures}
        if provider_id == "anthropic":
            _sanitize_call_ids(message)
    return dict(body)


def _choose_ollama_window(request: Request) -> int:
    """Return a context window that fits the request. Ollama silently cuts a prompt that exceeds its small default.

    The sizes double, because Ollama reloads the model whenever the size changes.
    """
    needed = estimate_request_tokens(request) + (request.max_tokens or _OLLAMA_REPLY_TOKENS)
    window = _MIN_OLLAMA_WINDOW
    while window < needed:
        window *= 2
    return window


def _add_cache_marker(message: dict[str, Json]) -> None:
    if isinstance(message["content"], str):
        message.update(CACHE_MARKER)
    else:
        message["content"][-1].update(CACHE_MARKER)


def _sanitize_call_ids(message: dict[str, Json]) -> None:
    """Make other providers' call ids acceptable to Anthropic. LiteLLM does this only if there is no `base_url`."""
    if "tool_call_id" in message:
        message["tool_call_id"] = to_identifier(message["tool_call_id"])
    for call in message.get("tool_calls", ()):
        call["id"] = to_identifier(call["id"])


def convert_response(response: Any) -> dict[str, Json]:
    """Convert a LiteLLM response or chunk to JSON, with Gemini's signatures where `ReplyBuilder` looks for them."""
    chunk: dict[str, Json] = response.model_dump(warnings=False)
    for choice in chunk.get("choices") or ():
        message = choice.get("delta") or choice.get("message") or {}
        provider_fields = message.get("provider_specific_fields") or {}
        message["thought_signatures"] = provider_fields.get("thought_signatures")
        for call in message.get("tool_calls") or ():
            call_id, _, signature = (call.get("id") or "").partition(_SIGNATURE_SEPARATOR)
            call["id"] = call_id
            if signature:
                call["provider_specific_fields"] = {"thought_signature": signature}
    return chunk


def merge_thinking_blocks(reply: Reply) -> Reply:
    """Join the streamed pieces of each thinking block. A block is valid only when it is whole and signed."""
    native = reply.message.native or {}
    fields = dict(native.get("message", {}))
    if "thinking_blocks" not in fields:
        return reply
    fields["thinking_blocks"] = _join_thinking_pieces(fields["thinking_blocks"])
    fields.pop("reasoning_content", None)  # It repeats the text of the blocks.
    message = replace(reply.message, native={**native, "message": fields})
    return replace(reply, message=message)


def _join_thinking_pieces(pieces: Iterable[Mapping[str, Json]]) -> list[dict[str, Json]]:
    blocks: list[dict[str, Json]] = []
    for piece in pieces:
        block = {key: value for key, value in piece.items() if key != "index" and value is not None}
        if blocks and _is_continuation(block, blocks[-1]):
            previous = blocks.pop()
            block["thinking"] = previous.get("thinking", "") + block.get("thinking", "")
        blocks.append(block)
    return blocks


def _is_continuation(block: Mapping[str, Json], previous: Mapping[str, Json]) -> bool:
    """Return whether `block` continues `previous`. A signature ends a thinking block."""
    return previous["type"] == block["type"] == "thinking" and not previous.get("signature")


def convert_error(error: Exception, server: ModelServer, arguments: Mapping[str, Json]) -> ModelError:
    """Convert an exception from LiteLLM.

    The underlying cause takes precedence, because LiteLLM assigns an HTTP status even to a refused connection.
    """
    from httpx import HTTPStatusError

    causes = _list_causes(error)
    for cause in causes:
        if isinstance(cause, HTTPStatusError):
            response = cause.response
            return server.status_error(
                response.status_code,
                response.text,
                response.headers,
                sent=arguments,
            )
        if isinstance(cause, aiohttp.ClientError):
            return convert_connection_error(cause, server)
        if isinstance(cause, json.JSONDecodeError):
            return server.malformed_reply_error(cause.doc)

    reason = _find_innermost_message(causes)
    status = getattr(error, "status_code", 400)
    if is_transient_status(status):
        return server.incomplete_reply_error(reason)
    if "ContentPolicy" in type(error).__name__:
        return server.declined_error(reason)
    to_check = server.key_source if status in (401, 403) else "the model's name and settings"
    return ModelError(f"LiteLLM cannot use {server.name}{format_detail(reason)}; check {to_check}")


def _list_causes(error: BaseException | None) -> list[BaseException]:
    """Return the exception chain, outermost first. It stops at a `ModelError`, which predates this request."""
    causes: list[BaseException] = []
    while error and error not in causes and not isinstance(error, ModelError):
        causes.append(error)
        error = error.__cause__ or error.__context__
    return causes


def _find_innermost_message(causes: Sequence[BaseException]) -> str:
    """Return the innermost message that is not empty, without the traceback that LiteLLM may append."""
    for cause in reversed(causes):
        if message := str(cause):
            return message.partition("\nTraceback")[0]
    return ""
