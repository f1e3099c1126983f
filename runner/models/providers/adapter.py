"""The interface between the direct backend and a wire format, and what the formats share."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Literal, Protocol
from urllib.parse import SplitResult

from runner.json_data import Json, from_json, replace_surrogates, to_text
from runner.messages import Attachment, Message, ToolCall
from runner.models.protocol import Model, ModelError, OnText, Reply, Request, Tokens
from runner.models.server_errors import ModelServer

TOOL_IMAGES_CAPTION = "The images that the tool calls above returned:"
"""For the APIs in which the result of a tool cannot hold an image."""
BLANK_MESSAGE = "(empty)"
"""For the APIs that reject a message without text."""


class ProviderAdapter(Protocol):
    """The URL, credentials and wire format of one model. Its constructor raises `ModelError` for an invalid setting."""

    url: SplitResult
    """The base URL."""
    headers: dict[str, str]
    """Including the one with the key."""
    key_source: str
    """Where the user sets the key, for error messages."""

    def request_path(self, *, stream: bool) -> str:
        """Return what follows the base URL."""

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]: ...

    def create_reply_builder(self, server: ModelServer, on_text: OnText | None) -> "ReplyBuilder": ...


class ReplyBuilder(ABC):
    """Assembles a reply from a JSON body or from the events of a stream. Its public methods raise `ModelError`."""

    def __init__(self, server: ModelServer, provider_id: str, on_text: OnText | None) -> None:
        """`provider_id` is recorded in `Message.native`, so that provider-specific fields go back only there."""
        self._server = server
        self._provider_id = provider_id
        self._on_text = on_text
        self._text_pieces: list[str] = []
        self._pieces_shown = 0
        self._tokens: Tokens | None = None
        self._model: str | None = None
        self._outcome: Literal["complete", "cut_off", "declined", "failed"] | None = None
        self._decline_reason = ""
        self._error: ModelError | None = None

    @abstractmethod
    def _read_body(self, body: Mapping[str, Json]) -> None:
        """Read a reply that was not streamed."""

    @abstractmethod
    def _read_chunk(self, chunk: Mapping[str, Json]) -> None:
        """Read one event of a stream."""

    @abstractmethod
    def _collect_calls(self) -> tuple[ToolCall, ...]: ...

    @abstractmethod
    def _collect_native_fields(self) -> dict[str, Json]:
        """Return what the provider expects back in later requests, besides the text and the calls."""

    def _read_error(self, data: Mapping[str, Json]) -> None:
        """Read a body or an event that reports an error."""
        self._fail(to_text(data))

    def end_stream(self) -> None:  # noqa: B027
        """Note that the server has marked the end of the stream with `[DONE]`."""

    @property
    def is_finished(self) -> bool:
        return self._outcome is not None

    def add_chunk(self, chunk: Json) -> None:
        self._read(self._read_chunk, chunk)

    def build_from_body(self, body: Json) -> Reply:
        self._read(self._read_body, body)
        return self.build()

    def build(self) -> Reply:
        """Return the reply so far, unless it was declined or is incomplete."""
        text = join_surrogates("".join(self._text_pieces))
        fields = self._collect_native_fields()
        native = {"provider": self._provider_id, **fields} if fields else None
        message = Message("assistant", text, self._collect_calls(), native=native)
        model = self._model if isinstance(self._model, str) else None
        reply = Reply(message, self._tokens, cut_off=self._outcome == "cut_off", model=model)

        if self._decline_reason or self._outcome == "declined":
            error = self._server.declined_error(self._decline_reason or "its content filter stopped the reply")
            error.billed = reply
            raise error
        if self._outcome in (None, "failed"):
            error = self._error or self._server.incomplete_reply_error("the stream ended early")
            if self._tokens:
                error.billed = reply
            raise error
        return reply

    def _add_text(self, text: str) -> None:
        self._text_pieces.append(require_text(text))

    def _fail(self, error: ModelError | str) -> None:
        """End the reply with an error, or with the reason that the server gives for one."""
        self._outcome = "failed"
        self._error = self._server.incomplete_reply_error(error) if isinstance(error, str) else error

    def _read(self, read: Callable[[Mapping[str, Json]], None], data: Json) -> None:
        try:
            if data.get("error") or "error" in (data.get("object"), data.get("type")):
                self._read_error(data)
                self.build()  # Raises, unless the reply is usable in spite of the error.
            else:
                read(data)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._server.malformed_reply_error(to_text(data)) from error
        if self._on_text:  # Outside the `try`, so that an error of the callback is not blamed on the server.
            new_text = "".join(self._text_pieces[self._pieces_shown :])
            self._pieces_shown = len(self._text_pieces)
            if new_text:
                self._on_text(replace_surrogates(new_text))


def require_text(value: Json) -> str:
    if not isinstance(value, str):
        raise TypeError("the text of a reply is not a string")
    return value


def bearer_header(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def native_fields(message: Message, provider_id: str) -> Mapping[str, Json]:
    """Return a message's provider-specific fields if they came from this provider."""
    if message.native and message.native.get("provider") == provider_id:
        return message.native
    return {}


def parse_arguments(call: ToolCall) -> dict[str, Json]:
    """Return a call's arguments. Servers reject a conversation with malformed ones, so those become empty."""
    try:
        arguments = from_json(call.arguments)
    except ValueError:
        return {}
    return arguments if isinstance(arguments, dict) else {}


def reply_limit(model: Model, request: Request) -> int | None:
    """Return the lowest limit on the reply's length, among the request's own and those in `params`."""
    limits = [request.max_tokens, *model.length_limits.values()]
    return min((limit for limit in limits if limit), default=None)


def to_base64(file: Attachment) -> str:
    return b64encode(file.content).decode()


def to_data_url(file: Attachment) -> str:
    return f"data:{file.media_type};base64,{to_base64(file)}"


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]


def without_nulls(fields: Mapping[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value is not None}


def join_surrogates(text: str) -> str:
    """Rejoin surrogate pairs whose halves arrived in different chunks, and replace unpaired halves."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
