"""Reads replies in the chat completions format, whole or streamed, allowing for the quirks of real servers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from runner.json_data import Json, to_text
from runner.messages import ToolCall
from runner.models.protocol import OnText, Tokens
from runner.models.providers.adapter import ReplyBuilder, join_surrogates
from runner.models.providers.chat_format import is_json_object
from runner.models.server_errors import ModelServer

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
_REASONING_DETAIL_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_SIGNATURE_FIELDS = ("extra_content", "provider_specific_fields")
"""Tool call fields that a server expects back in later requests."""

_CACHE_READ_KEYS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens", "num_cached_tokens")
_CACHE_WRITE_KEYS = ("cache_write_tokens", "cache_creation_input_tokens")


@dataclass
class _PartialToolCall:
    """One streamed fragment of a tool call, or the fragments of one call received so far."""

    index: int | None
    id: str
    name: str
    pieces: list[str]
    """Of its arguments."""
    native: dict[str, Json] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    def extend(self, fragment: "_PartialToolCall") -> None:
        self.id = self.id or fragment.id
        self.name = self.name or fragment.name
        self.pieces += fragment.pieces
        self.native |= fragment.native

    def to_tool_call(self) -> ToolCall:
        return ToolCall(self.id, self.name, join_surrogates(self.arguments) or "{}")


class ChatReplyBuilder(ReplyBuilder):
    """A body that is not streamed is read as a single chunk."""

    def __init__(self, server: ModelServer, provider_id: str, on_text: OnText | None) -> None:
        super().__init__(server, provider_id, on_text)
        self._calls: list[_PartialToolCall] = []
        self._reasoning_texts: dict[str, list[str]] = {}
        self._reasoning_lists: dict[str, list[Json]] = {}
        self._has_final_usage = False

    def end_stream(self) -> None:
        """Some servers, such as Snowflake's, give no `finish_reason`. The usage follows only a whole reply."""
        if self._has_final_usage:
            self._outcome = self._outcome or "complete"

    def _read_error(self, data: Mapping[str, Json]) -> None:
        self._read_usage(data)
        if self._outcome != "cut_off":  # OpenRouter may report the length limit a second time, as an error.
            super()._read_error(data)

    def _read_usage(self, chunk: Mapping[str, Json]) -> None:
        tokens = _parse_usage(chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage") or {})
        self._tokens = tokens or self._tokens
        self._has_final_usage = tokens is not None and not chunk.get("choices")

    def _read_body(self, body: Mapping[str, Json]) -> None:
        if "choices" not in body:
            raise ValueError("not a chat completion")
        self._read_chunk(body)
        self._outcome = self._outcome or "complete"

    def _collect_calls(self) -> tuple[ToolCall, ...]:
        return tuple(call.to_tool_call() for call in self._calls)

    def _collect_native_fields(self) -> dict[str, Json]:
        fields: dict[str, Json] = {}
        reasoning: dict[str, Json] = {key: "".join(pieces) for key, pieces in self._reasoning_texts.items()}
        for key, items in self._reasoning_lists.items():
            reasoning[key] = _join_reasoning_details(items) if key == "reasoning_details" else items
        if reasoning:
            fields["message"] = reasoning
        if any(call.native for call in self._calls):
            # Stored by position, because the gateway may replace the ids of calls.
            fields["calls"] = [call.native for call in self._calls]
        return fields

    def _read_chunk(self, chunk: Mapping[str, Json]) -> None:
        self._read_usage(chunk)
        self._model = chunk.get("model") or self._model
        choice = _find_first_choice(chunk)
        if finish_reason := choice.get("finish_reason"):
            self._read_finish_reason(finish_reason)

        delta = choice.get("delta")
        message = delta or choice.get("message") or {}
        self._decline_reason += message.get("refusal") or ""
        self._add_reasoning(message)
        for call in message.get("tool_calls") or ():
            self._add_call(_parse_call(call), is_streamed=bool(delta))
        self._add_text(_extract_text(message.get("content")))

    def _read_finish_reason(self, reason: str) -> None:
        if reason in _TRUNCATED_REASONS:
            self._outcome = "cut_off"
        elif reason in _DECLINED_REASONS:
            self._outcome = "declined"
        elif reason in _FAILED_REASONS:
            self._fail(reason)
        else:
            self._outcome = "complete"

    def _add_reasoning(self, message: Mapping[str, Json]) -> None:
        for key in _REASONING_FIELDS:
            piece = message.get(key)
            if piece and isinstance(piece, str):
                self._reasoning_texts.setdefault(key, []).append(piece)
            elif piece and isinstance(piece, list):
                self._reasoning_lists.setdefault(key, []).extend(piece)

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


def _join_reasoning_details(fragments: list[Json]) -> list[Json]:
    """Join OpenRouter's streamed fragments. A signature is valid only on the whole text of its block."""
    blocks: list[list[Json]] = []
    for fragment in fragments:
        if blocks and _continues_detail(blocks[-1][-1], fragment):
            blocks[-1].append(fragment)
        else:
            blocks.append([fragment])
    return [_merge_detail(block) if len(block) > 1 else block[0] for block in blocks]


def _continues_detail(previous: Json, fragment: Json) -> bool:
    if not (isinstance(previous, dict) and isinstance(fragment, dict)) or previous.get("signature"):
        return False
    is_same_block = previous.get("type") == fragment.get("type") and previous.get("index") == fragment.get("index")
    return is_same_block and str(fragment.get("type")) in _REASONING_DETAIL_TEXT_KEYS


def _merge_detail(fragments: list[Json]) -> Json:
    detail = dict(fragments[0])
    for fragment in fragments:
        detail.update({key: value for key, value in fragment.items() if value})
    text_key = _REASONING_DETAIL_TEXT_KEYS[detail["type"]]
    detail[text_key] = "".join(str(fragment.get(text_key) or "") for fragment in fragments)
    return detail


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
        pieces=[] if arguments is None else [to_text(arguments)],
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
