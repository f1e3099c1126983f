"""Replies in the chat-completions format, whole or in chunks, as real servers write them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.json_data import Json, replace_surrogates, to_text
from runner.messages import Message, ToolCall
from runner.models.chat_errors import Server
from runner.models.chat_format import is_object
from runner.models.protocol import OnText, Reply, Tokens

_CUT_OFF = ("length", "max_tokens", "model_length")
_BROKEN = ("error", "abort", "insufficient_system_resource")
_REASONING = (
    "reasoning_content",
    "reasoning",
    "reasoning_details",
    "reasoning_items",
    "thinking_blocks",
    "thought_signatures",
)
"""Fields of a message that a server wants back. Their pieces add up, be they text or lists."""
_SIGNATURES = ("extra_content", "provider_specific_fields")
"""Fields of a call that a server wants back."""
_CACHE_READS = ("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
_CACHE_WRITES = ("cache_write_tokens", "cache_creation_input_tokens")


@dataclass
class _Call:
    index: int | None
    id: str = ""
    name: str = ""
    arguments: str = ""
    native: dict[str, Json] = field(default_factory=dict)


class ReplyBuilder:
    """A reply as it comes in. A whole body is read as a stream of one chunk."""

    def __init__(self, server: Server, provider: str, on_text: OnText | None) -> None:
        self._server, self._provider, self._on_text = server, provider, on_text
        self._text: list[str] = []
        self._refusal = ""
        self._calls: list[_Call] = []
        self._native: dict[str, Json] = {}
        self._tokens: Tokens | None = None
        self._finish: str | None = None

    @property
    def finished(self) -> bool:
        return self._finish is not None

    def add(self, chunk: Json) -> None:
        try:
            text = self._read(chunk)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self._server.garbled(to_text(chunk)) from None
        self._text.append(text)
        if text and self._on_text:
            self._on_text(replace_surrogates(text))

    def whole(self, body: Json) -> Reply:
        if not isinstance(body, dict) or not ("choices" in body or body.get("error")):
            raise self._server.garbled(to_text(body))
        self.add(body)
        self._finish = self._finish or "stop"
        return self.reply()

    def reply(self) -> Reply:
        calls = tuple(ToolCall(call.id, call.name, _mended(call.arguments) or "{}") for call in self._calls)
        message = Message("assistant", _mended("".join(self._text)), calls, native=self._native_parts())
        reply = Reply(message, self._tokens, cut_off=self._finish in _CUT_OFF)
        if self._refusal or self._finish in ("content_filter", "refusal"):
            error = self._server.declined(self._refusal or "its content filter stopped the reply")
            error.billed = reply
        elif self._finish is None or self._finish in _BROKEN:
            error = self._server.broke_off(self._finish or "the stream ended early")
            error.billed = reply if self._tokens else None
        else:
            return reply
        raise error

    def _native_parts(self) -> dict[str, Json] | None:
        """Those of calls are kept by position, since the gateway may replace ids."""
        parts: dict[str, Json] = {"message": self._native} if self._native else {}
        if any(call.native for call in self._calls):
            parts["calls"] = [call.native for call in self._calls]
        return {"provider": self._provider, **parts} if parts else None

    def _read(self, chunk: Mapping[str, Json]) -> str:
        if chunk.get("error") or chunk.get("object") == "error":
            raise self._server.broke_off(to_text(chunk))
        self._tokens = _tokens(chunk.get("usage") or {}) or self._tokens
        choice: Mapping[str, Json] = next((one for one in chunk.get("choices") or () if not one.get("index")), {})
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta")
        part = delta or choice.get("message") or {}
        self._refusal += part.get("refusal") or ""
        for key in _REASONING:
            if piece := part.get(key):
                self._native[key] = self._native[key] + piece if key in self._native else piece
        for call in part.get("tool_calls") or ():
            self._add_call(call, may_continue=bool(delta))
        return _text(part.get("content"))

    def _add_call(self, piece: Mapping[str, Json], *, may_continue: bool) -> None:
        function = piece.get("function") or {}
        written = function.get("arguments")
        new = _Call(
            piece.get("index"),
            str(piece.get("id") or ""),
            str(function.get("name") or ""),
            "" if written is None else to_text(written),
            {key: piece[key] for key in _SIGNATURES if piece.get(key)},
        )
        if may_continue and (call := self._continued_by(new)):
            call.id, call.name = call.id or new.id, call.name or new.name
            call.arguments += new.arguments
            call.native |= new.native
        else:
            self._calls.append(new)

    def _continued_by(self, piece: _Call) -> _Call | None:
        """Servers leave out the index, give every call the same one, or repeat id and name in each piece."""
        calls = [call for call in self._calls if piece.index in (None, call.index)]
        calls = [call for call in calls if piece.id and call.id == piece.id] or calls
        if not calls:
            return None
        call = calls[-1]
        if not (piece.name and call.name):
            return call
        same = piece.name == call.name and piece.id in ("", call.id)
        if is_object(call.arguments) and (piece.arguments or not piece.id):
            return None
        return call if same else None


def _text(content: Json) -> str:
    if isinstance(content, str):
        return content
    return "".join(part if isinstance(part, str) else _part_text(part) for part in content or ())


def _part_text(part: Mapping[str, Json]) -> Json:
    return (part.get("text") or "") if part.get("type", "text") in ("text", "output_text") else ""


def _mended(text: str) -> str:
    """`text` with surrogates paired again, where their escapes fell into two chunks."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _tokens(usage: Mapping[str, Json]) -> Tokens | None:
    """None for zeros too, which servers send when they do not count. Some count reasoning only in the total."""
    sent = int(usage.get("prompt_tokens") or 0)
    made = max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - sent)
    counts = {**usage, **{key: count for key, count in (usage.get("prompt_tokens_details") or {}).items() if count}}
    cached, written = (int(next(filter(None, map(counts.get, keys)), 0)) for keys in (_CACHE_READS, _CACHE_WRITES))
    cached = min(cached, sent)
    return Tokens(sent, made, cached, min(written, sent - cached)) if sent or made else None
