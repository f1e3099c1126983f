"""The direct backend, which calls OpenAI and compatible servers over HTTP without LiteLLM.

LiteLLM takes 25 times as long to import, and uses 40 times as much CPU per call.
"""

import ssl
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Protocol
from urllib.parse import SplitResult, unquote

import aiohttp
from yarl import URL

from runner.json_data import Json, from_json, to_json
from runner.models import credentials
from runner.models.chat_errors import ModelServer
from runner.models.chat_format import apply_params, build_request_body
from runner.models.chat_replies import ReplyBuilder
from runner.models.connection import convert_connection_error, resolve_proxy, resolve_tls
from runner.models.protocol import Model, OnText, Reply, Request
from runner.net import create_session

_EVENT_STREAM_PREFIXES = ("data:", "error:", "event:", "id:", "retry:", ":")
"""How the first line of a stream of server-sent events may start."""


class ProviderAdapter(Protocol):
    """The URL, credentials and request format of one model."""

    url: SplitResult
    """The base URL, without `/chat/completions`."""
    key: str
    key_source: str
    """Where the user sets the key, for error messages."""
    headers: dict[str, str]
    provider_id: str
    """Recorded in `Message.native`, so that provider-specific fields go back only to their provider."""

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]: ...


class OpenAIAdapter:
    """The `ProviderAdapter` for an `openai/...` model. Raises `ModelError` if a setting is invalid."""

    def __init__(self, model: Model) -> None:
        self.url = credentials.resolve_openai_url(model)
        self.key = credentials.resolve_openai_key(model, self.url)
        self.key_source = credentials.describe_key_source(model, "OPENAI_API_KEY")
        self.headers: dict[str, str] = {}
        self.provider_id = credentials.identify_server(self.url)
        self._is_openai_host = credentials.is_openai(self.url)

    def build_body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        if self._is_openai_host and request.tools and request.step > 1:
            # OpenAI puts the schema before the messages, which would invalidate its prompt cache.
            request = replace(request, schema=None)
        limit_key = "max_completion_tokens" if self._is_openai_host else "max_tokens"
        body = build_request_body(model, request, provider_id=self.provider_id, stream=stream, limit_key=limit_key)
        return {"model": model.name.removeprefix("openai/"), **body}


@dataclass(frozen=True)
class _DirectConfig:
    """Everything that is the same for all requests to one model."""

    server: ModelServer
    adapter: ProviderAdapter
    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    proxy: str | None = field(repr=False)
    tls: ssl.SSLContext | bool


class DirectBackend:
    def __init__(self) -> None:
        self._configs: dict[tuple[str, str | None, str | None], _DirectConfig] = {}
        self._session: aiohttp.ClientSession | None = None

    async def prepare(self, model: Model) -> None:
        self._get_config(model)

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        config = self._get_config(model)
        body = config.adapter.build_body(model, request, stream=bool(on_text))
        body = apply_params(body, model)
        try:
            async with self._get_session().post(
                config.url,
                data=aiohttp.BytesPayload(to_json(body).encode(), content_type="application/json"),
                headers=config.headers,
                proxy=config.proxy,
                ssl=config.tls,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    text = _decode(await response.read())
                    raise config.server.status_error(
                        response.status, text, response.headers, sent_response_format="response_format" in body
                    )
                builder = ReplyBuilder(config.server, config.adapter.provider_id, on_text)
                return await _read_reply(response, builder, config.server)
        except aiohttp.ClientError as error:
            # The cause may contain a password or a key, in a URL or a header.
            raise convert_connection_error(error, config.server) from None

    async def close(self) -> None:
        session = self._session
        self._session = None
        if session:
            await session.close()

    def _get_config(self, model: Model) -> _DirectConfig:
        key = (model.name, model.base_url, model.api_key)
        if key not in self._configs:
            self._configs[key] = _build_config(model)
        return self._configs[key]

    def _get_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = create_session()
        return self._session


def _create_adapter(model: Model) -> ProviderAdapter:
    if model.name.partition("/")[0] == "openai":
        return OpenAIAdapter(model)
    from runner.models.openai_compatible import CompatibleAdapter

    return CompatibleAdapter(model)


def _build_config(model: Model) -> _DirectConfig:
    adapter = _create_adapter(model)
    base_url = adapter.url

    headers = dict(adapter.headers)
    key_source = adapter.key_source
    if base_url.username or base_url.password:
        login = unquote(f"{base_url.username}:{base_url.password or ''}")
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        key_source = "the login in `base_url`"
    elif adapter.key:
        headers["Authorization"] = f"Bearer {adapter.key}"

    proxy = resolve_proxy(base_url)
    server_name = credentials.redact_url(base_url)
    if proxy:
        server_name += f" through the proxy {credentials.redact_url(proxy)}"

    path = base_url.path.rstrip("/") + "/chat/completions"
    url = base_url._replace(netloc=credentials.get_host(base_url), path=path)
    return _DirectConfig(
        server=ModelServer(server_name, key_source),
        adapter=adapter,
        url=URL(url.geturl()),
        headers=headers,
        proxy=proxy.geturl() if proxy else None,
        tls=resolve_tls(base_url, proxy),
    )


async def _read_reply(response: aiohttp.ClientResponse, builder: ReplyBuilder, server: ModelServer) -> Reply:
    """Read a JSON body or an event stream.

    The first line decides which it is, because some servers ignore `stream` and some mislabel a stream.
    """
    async with aclosing(_read_lines(response.content)) as lines:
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
    while line is not None:
        name, _, value = line.partition(":")
        if name == "error":
            raise server.incomplete_reply_error(value)
        if name == "data":
            if value.strip() == "[DONE]" and not unparsed:
                return
            unparsed = (unparsed + value).strip()
            if _try_add_chunk(unparsed, builder):
                unparsed = ""
        elif unparsed and not line:  # The event has ended, and its data is not JSON.
            raise server.incomplete_reply_error(unparsed)
        try:
            line = await anext(lines, None)
        except aiohttp.ClientError:
            if builder.is_finished:
                return
            raise


def _try_add_chunk(data: str, builder: ReplyBuilder) -> bool:
    """Add `data` to the reply if it is complete JSON, and return whether it was."""
    try:
        chunk = from_json(data)
    except ValueError:
        return False
    builder.add_chunk(chunk)
    return True


async def _read_lines(content: aiohttp.StreamReader) -> AsyncGenerator[str, None]:
    """Yield the lines of a response. aiohttp's own `readline` rejects long lines."""
    line_pieces: list[bytes] = []
    async for block in content.iter_any():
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
