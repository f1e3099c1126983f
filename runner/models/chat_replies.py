"""Reads replies in the chat completions format, whole or streamed, allowing for the quirks of real servers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from runner.json_data import Json, replace_surrogates, to_text
from runner.messages import Message, ToolCall
from runner.models.chat_errors import ModelServer
from runner.models.chat_format import is_json_object
from runner.models.protocol import OnText, Reply, Tokens

# Values of `finish_reason`.
_TRUNCATED_REASONS = ("length", "max_tokens", "model_length")
_DECLINED_REASONS = ("content_filter", "refusal")
_FAILED_REASONS = ("error", "abort", "insufficient_system_resource")

_REASONING_FIELDS = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "reasoning_items",
    "thinking_blocks",
    "thought_signatures",
)
"""Message fields that a server expects back in later requests. Their streamed pieces, text or lists, are joined."""
_SIGNATURE_FIELDS = ("extra_content", "provider_specific_fields")
"""Tool call fields that a server expects back in later requests."""

_CACHE_READ_KEYS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_CACHE_WRITE_KEYS = ("cache_write_tokens", "cache_creation_input_tokens")


@dataclass
class _PartialToolCall:
    """One streamed fragment of a tool call, or the fragments of one call received so far."""

    index: int | None
    id: str
    name: str
    arguments: str
    native: dict[str, Json] = field(default_factory=dict)

    def extend(self, fragment: "_PartialToolCall") -> None:
        self.id = self.id or fragment.id
        self.name = self.name or fragment.name
        self.arguments += fragment.arguments
        self.native |= fragment.native

    def to_tool_call(self) -> ToolCall:
        return ToolCall(self.id, self.name, _join_surrogates(self.arguments) or "{}")


class ReplyBuilder:
    """Assembles a reply from chunks. A body that is not streamed is treated as a single chunk."""

    def __init__(self, server: ModelServer, provider_id: str, on_text: OnText | None) -> None:
        self._server = server
        self._provider_id = provider_id
        self._on_text = on_text
        self._text_pieces: list[str] = []
        self._decline_reason = ""
        self._calls: list[_PartialToolCall] = []
        self._reasoning: dict[str, Json] = {}
        self._tokens: Tokens | None = None
        self._finish_reason: str | None = None

    @property
    def is_finished(self) -> bool:
        return self._finish_reason is not None

    def add_chunk(self, chunk: Json) -> None:
        """Add a chunk, and pass its text to `on_text`. Raises `ModelError` if it is malformed or reports an error."""
        try:
            text = self._read_chunk(chunk)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._server.malformed_reply_error(to_text(chunk)) from error
        self._text_pieces.append(text)
        if text and self._on_text:
            self._on_text(replace_surrogates(text))

    def build_from_body(self, body: Json) -> Reply:
        """Return the reply in a body that was not streamed."""
        is_completion = isinstance(body, dict) and ("choices" in body or body.get("error"))
        if not is_completion:
            raise self._server.malformed_reply_error(to_text(body))
        self.add_chunk(body)
        self._finish_reason = self._finish_reason or "stop"
        return self.build()

    def build(self) -> Reply:
        """Return the reply made of the chunks so far. Raises `ModelError` if it was declined or is incomplete."""
        text = _join_surrogates("".join(self._text_pieces))
        calls = tuple(call.to_tool_call() for call in self._calls)
        message = Message("assistant", text, calls, native=self._collect_native_fields())
        reply = Reply(message, self._tokens, cut_off=self._finish_reason in _TRUNCATED_REASONS)

        if self._decline_reason or self._finish_reason in _DECLINED_REASONS:
            error = self._server.declined_error(self._decline_reason or "its content filter stopped the reply")
            error.billed = reply
            raise error
        if self._finish_reason is None or self._finish_reason in _FAILED_REASONS:
            error = self._server.incomplete_reply_error(self._finish_reason or "the stream ended early")
            if self._tokens:
                error.billed = reply
            raise error
        return reply

    def _collect_native_fields(self) -> dict[str, Json] | None:
        """Return the value of `Message.native`."""
        fields: dict[str, Json] = {}
        if self._reasoning:
            fields["message"] = self._reasoning
        if any(call.native for call in self._calls):
            # Stored by position, because the gateway may replace the ids of calls.
            fields["calls"] = [call.native for call in self._calls]
        if not fields:
            return None
        return {"provider": self._provider_id, **fields}

    def _read_chunk(self, chunk: Mapping[str, Json]) -> str:
        """Record everything in a chunk except its text, and return the text."""
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._server.incomplete_reply_error(to_text(chunk))
        self._tokens = _parse_usage(chunk.get("usage") or {}) or self._tokens
        choice = _find_first_choice(chunk)
        self._finish_reason = choice.get("finish_reason") or self._finish_reason

        delta = choice.get("delta")
        message = delta or choice.get("message") or {}
        self._decline_reason += message.get("refusal") or ""
        self._add_reasoning(message)
        for call in message.get("tool_calls") or ():
            self._add_call(_parse_call(call), is_streamed=bool(delta))
        return _extract_text(message.get("content"))

    def _add_reasoning(self, message: Mapping[str, Json]) -> None:
        for key in _REASONING_FIELDS:
            piece = message.get(key)
            if not piece:
                continue
            if key in self._reasoning:
                piece = self._reasoning[key] + piece
            self._reasoning[key] = piece

    def _add_call(self, fragment: _PartialToolCall, *, is_streamed: bool) -> None:
        continued = self._find_continued_call(fragment) if is_streamed else None
        if continued:
            continued.extend(fragment)
        else:
            self._calls.append(fragment)

    def _find_continued_call(self, fragment: _PartialToolCall) -> _PartialToolCall | None:
        """Return the call that `fragment` continues, or None if it starts a new one.

        Some servers omit the index, some give every call the same one, and some repeat the id and name every time.
        """
        candidates = [call for call in self._calls if fragment.index in (None, call.index)]
        if fragment.id:
            same_id = [call for call in candidates if call.id == fragment.id]
            candidates = same_id or candidates
        if not candidates:
            return None

        call = candidates[-1]
        if not fragment.name or not call.name:
            return call
        # Both have a name, so the fragment either starts a new call or repeats this one's id and name.
        is_complete = is_json_object(call.arguments)
        if is_complete and (fragment.arguments or not fragment.id):
            return None
        if fragment.name == call.name and fragment.id in ("", call.id):
            return call
        return None


def _find_first_choice(chunk: Mapping[str, Json]) -> Mapping[str, Json]:
    """Return the choice whose index is 0 or missing, or an empty one."""
    choices: Iterable[Mapping[str, Json]] = chunk.get("choices") or ()
    for choice in choices:
        if not choice.get("index"):
            return choice
    return {}


def _parse_call(call: Mapping[str, Json]) -> _PartialToolCall:
    function = call.get("function") or {}
    arguments = function.get("arguments")
    return _PartialToolCall(
        index=call.get("index"),
        id=str(call.get("id") or ""),
        name=str(function.get("name") or ""),
        arguments="" if arguments is None else to_text(arguments),
        native={key: call[key] for key in _SIGNATURE_FIELDS if call.get(key)},
    )


def _extract_text(content: Json) -> str:
    """Return the text of a message's `content`, which is a string, a list of parts or null."""
    if isinstance(content, str):
        return content
    texts = []
    for part in content or ():
        if isinstance(part, str):
            texts.append(part)
        elif part.get("type", "text") in ("text", "output_text"):
            texts.append(part.get("text") or "")
    return "".join(texts)


def _join_surrogates(text: str) -> str:
    """Rejoin surrogate pairs whose halves arrived in different chunks, and replace unpaired halves."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _parse_usage(usage: Mapping[str, Json]) -> Tokens | None:
    """Return the token counts, or None if they are missing or zero. Servers that do not count tokens send zeros."""
    input_tokens = int(usage.get("prompt_tokens") or 0)
    completion_tokens = int(usage.get("completion_tokens") or 0)
    total_tokens = int(usage.get("total_tokens") or 0)
    # Some servers count reasoning tokens only in the total.
    output_tokens = max(completion_tokens, total_tokens - input_tokens)
    cached = min(_find_count(usage, _CACHE_READ_KEYS), input_tokens)
    written = min(_find_count(usage, _CACHE_WRITE_KEYS), input_tokens - cached)
    if not input_tokens and not output_tokens:
        return None
    return Tokens(input_tokens, output_tokens, cached, written)


def _find_count(usage: Mapping[str, Json], keys: Iterable[str]) -> int:
    """Return the first non-zero count under one of `keys`, in `prompt_tokens_details` or at the top level."""
    details = usage.get("prompt_tokens_details") or {}
    for key in keys:
        if count := details.get(key) or usage.get(key):
            return int(count)
    return 0
