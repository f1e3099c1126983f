"""Reads a model server's response, which is a JSON body or a stream of server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import aiohttp

from runner.json_data import from_json
from runner.models.protocol import ModelError, Reply
from runner.models.providers.adapter import ReplyBuilder
from runner.models.server_errors import ModelServer

MAX_RESPONSE_BYTES = 64_000_000
"""A stream of 128,000 tokens, with an event for each, takes about half of this."""

_EVENT_STREAM_PREFIXES = ("data:", "error:", "event:", "id:", "retry:", ":")
"""How the first line of a stream of server-sent events may start."""


async def read_reply(response: aiohttp.ClientResponse, builder: ReplyBuilder, server: ModelServer) -> Reply:
    """Read a JSON body or an event stream.

    The first line decides which it is, because some servers ignore `stream` and some mislabel a stream.
    """
    async with aclosing(_read_lines(response.content, server)) as lines:
        first_line = await _read_nonblank_line(lines)
        if first_line.startswith(_EVENT_STREAM_PREFIXES):
            await _read_events(first_line, lines, builder, server)
            return builder.build()
        other_lines = [line async for line in lines]
    text = "\n".join([first_line, *other_lines]).strip()
    try:
        body = from_json(text)
    except ValueError as error:
        raise server.malformed_reply_error(text) from error
    return builder.build_from_body(body)


async def read_error_body(response: aiohttp.ClientResponse, server: ModelServer) -> str:
    return "\n".join([line async for line in _read_lines(response.content, server)])


async def _read_nonblank_line(lines: AsyncIterator[str]) -> str:
    """Return the next line that is not blank, or an empty string if there is none."""
    async for line in lines:
        if line.strip():
            return line
    return ""


async def _read_events(first_line: str, lines: AsyncIterator[str], builder: ReplyBuilder, server: ModelServer) -> None:
    """Pass server-sent events to `builder`.

    Data is passed on as soon as it parses, because not every server ends an event with a blank line.
    """
    line: str | None = first_line
    unparsed = ""
    bare_json: list[str] = []
    while line is not None:
        name, _, value = line.partition(":")
        if name == "error":
            raise server.incomplete_reply_error(value)
        if name == "data":
            if value.strip() == "[DONE]" and not unparsed:
                builder.end_stream()
                return
            unparsed = (unparsed + value).strip()
            if _try_add_chunk(unparsed, builder):
                unparsed = ""
        elif unparsed and not line:  # The event has ended, and its data is not JSON.
            raise server.incomplete_reply_error(unparsed)
        elif bare_json or line.startswith("{"):  # Gemini writes an error outside any event, over several lines.
            bare_json.append(line)
            if _try_add_chunk("\n".join(bare_json), builder):
                bare_json.clear()
        line = await _read_next_line(lines, builder)


async def _read_next_line(lines: AsyncIterator[str], builder: ReplyBuilder) -> str | None:
    """Return None at the end of the stream. A connection that drops after the reply has finished loses nothing."""
    try:
        return await anext(lines, None)
    except aiohttp.ClientError:
        if builder.is_finished:
            return None
        raise


def _try_add_chunk(data: str, builder: ReplyBuilder) -> bool:
    """Add `data` to the reply if it is complete JSON, and return whether it was."""
    try:
        chunk = from_json(data)
    except ValueError:
        return False
    builder.add_chunk(chunk)
    return True


async def _read_lines(content: aiohttp.StreamReader, server: ModelServer) -> AsyncGenerator[str, None]:
    """Yield the lines of a response. aiohttp's own `readline` rejects long lines."""
    line_pieces: list[bytes] = []
    async for block in content.iter_any():
        if content.total_bytes > MAX_RESPONSE_BYTES:
            raise ModelError(
                f"{server.name} sent a reply of more than {MAX_RESPONSE_BYTES // 1_000_000} MB, which is the limit; "
                "give the model a `max_tokens`, or check `base_url`"
            )
        *line_ends, remainder = block.split(b"\n")
        for line_end in line_ends:
            line_pieces.append(line_end)
            yield _decode(b"".join(line_pieces)).rstrip("\r")
            line_pieces.clear()
        line_pieces.append(remainder)
    if last_line := b"".join(line_pieces):
        yield _decode(last_line)


def _decode(content: bytes) -> str:
    return content.decode("utf-8-sig", "replace")
