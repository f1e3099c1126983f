"""Where LiteLLM's dialect departs from the chat-completions format."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import aiohttp

from runner.json_data import Json, from_json, to_json
from runner.models.chat_errors import Server, aside
from runner.models.chat_format import for_any_provider, request_body, with_params
from runner.models.connection import connection_error
from runner.models.prices import takes_schema
from runner.models.prompt_caching import MARKER, marked_messages
from runner.models.protocol import Model, ModelError, Reply, Request

_SIGNATURE_MARK = "__thought__"


def arguments(model: Model, request: Request, *, provider: str, stream: bool) -> dict[str, Json]:
    """A deep copy, since LiteLLM rewrites schemas and messages in place."""
    fitted = for_any_provider(request, takes_schema=takes_schema(model.name))
    body = request_body(model, fitted, provider=provider, stream=stream)
    for index in marked_messages(model, request):
        message = body["messages"][index]
        (message if isinstance(message["content"], str) else message["content"][-1]).update(MARKER)
    for message in body["messages"]:
        if signatures := message.pop("thought_signatures", None):
            message["provider_specific_fields"] = {"thought_signatures": signatures}
        if provider == "anthropic":
            _tame_ids(message)
    return dict(from_json(to_json(with_params(body, model))))


def _tame_ids(message: dict[str, Json]) -> None:
    """Anthropic refuses some providers' call ids, and LiteLLM sees to that only where there is no `base_url`."""
    for holder, key in [(message, "tool_call_id"), *((call, "id") for call in message.get("tool_calls", ()))]:
        if key in holder:
            holder[key] = re.sub(r"[^A-Za-z0-9_-]", "_", holder[key])


def chunk_of(response: Any) -> dict[str, Json]:
    """A response, or a piece of one, with Gemini's signatures where a `Draft` looks for them."""
    chunk: dict[str, Json] = response.model_dump(warnings=False)
    for choice in chunk.get("choices") or ():
        part = choice.get("delta") or choice.get("message") or {}
        part["thought_signatures"] = (part.get("provider_specific_fields") or {}).get("thought_signatures")
        for call in part.get("tool_calls") or ():
            call["id"], _, signature = (call.get("id") or "").partition(_SIGNATURE_MARK)
            if signature:
                call["provider_specific_fields"] = {"thought_signature": signature}
    return chunk


def with_whole_thoughts(reply: Reply) -> Reply:
    """Joins the streamed pieces of each thinking block, which is valid only as a whole, with its signature."""
    native = reply.message.native or {}
    fields = dict(native.get("message", {}))
    if "thinking_blocks" not in fields:
        return reply
    blocks: list[dict[str, Json]] = []
    for piece in fields["thinking_blocks"]:
        block = {key: value for key, value in piece.items() if key != "index" and value is not None}
        if blocks and blocks[-1]["type"] == block["type"] == "thinking" and not blocks[-1].get("signature"):
            block["thinking"] = blocks.pop().get("thinking", "") + block.get("thinking", "")
        blocks.append(block)
    fields["thinking_blocks"] = blocks
    fields.pop("reasoning_content", None)  # the same text again
    return replace(reply, message=replace(reply.message, native={**native, "message": fields}))


def model_error(error: Exception, server: Server, body: Mapping[str, Json]) -> ModelError:
    """Goes by what happened underneath, since LiteLLM gives a status even to a refused connection."""
    from httpx import HTTPStatusError

    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, HTTPStatusError):
            response, formatted = cause.response, "response_format" in body
            return server.refused(response.status_code, response.text, response.headers, formatted=formatted)
        if isinstance(cause, aiohttp.ClientError):
            return connection_error(cause, server)
        if isinstance(cause, json.JSONDecodeError):
            return server.garbled(cause.doc)
    said = next((text for cause in reversed(causes) if (text := str(cause))), "").partition("\nTraceback")[0]
    status = getattr(error, "status_code", 400)
    if status in (408, 409, 429) or status >= 500:
        return server.broke_off(said)
    if "ContentPolicy" in type(error).__name__:
        return server.declined(said)
    mend = server.key_source if status in (401, 403) else "the model's name and settings"
    return ModelError(f"LiteLLM cannot use {server.name}{aside(said)}; check {mend}")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """From the outermost in, as far as they were raised within the request."""
    seen: list[BaseException] = []
    while error and error not in seen and not isinstance(error, ModelError):
        seen.append(error)
        yield error
        error = error.__cause__ or error.__context__
