"""OpenAI's format, spoken directly: LiteLLM takes 25 times as long to import, and 40 times the CPU a call."""

import ssl
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING
from urllib.parse import unquote

import aiohttp
from yarl import URL

from runner.json_data import Json, from_json, to_json
from runner.models import credentials
from runner.models.chat_errors import Server
from runner.models.chat_format import request_body, with_params
from runner.models.chat_replies import ReplyBuilder
from runner.models.connection import connection_error, proxy_for, tls_context
from runner.models.protocol import Model, OnText, Reply, Request
from runner.net import new_session

if TYPE_CHECKING:
    from runner.models.compatible_format import Dialect


class _OpenAI:
    """An `openai/...` model's address, key and requests. Other providers have a `Dialect`."""

    def __init__(self, model: Model) -> None:
        self.url = credentials.openai_url(model)
        self.key = credentials.openai_key(model, self.url)
        self.key_source = credentials.key_source(model, "OPENAI_API_KEY")
        self.headers: dict[str, str] = {}
        self.origin = credentials.provider_at(self.url)
        self._is_own = credentials.is_openai(self.url)

    def body(self, model: Model, request: Request, *, stream: bool) -> dict[str, Json]:
        if self._is_own and request.tools and request.step > 1:
            request = replace(request, schema=None)  # OpenAI puts it before the messages, which would void their cache
        limit_key = "max_completion_tokens" if self._is_own else "max_tokens"
        body = request_body(model, request, provider=self.origin, stream=stream, limit_key=limit_key)
        return {"model": model.name.removeprefix("openai/"), **body}


@dataclass(frozen=True)
class _Route:
    """All that is the same for each request to a model."""

    server: Server
    dialect: "_OpenAI | Dialect"
    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    proxy: str | None = field(repr=False)
    tls: ssl.SSLContext | bool


class DirectBackend:
    def __init__(self) -> None:
        self._routes: dict[tuple[str, str | None, str | None], _Route] = {}
        self._session: aiohttp.ClientSession | None = None

    async def prepare(self, model: Model) -> None:
        self._route(model)

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        route = self._route(model)
        body = with_params(route.dialect.body(model, request, stream=bool(on_text)), model)
        try:
            async with self._open().post(
                route.url,
                data=aiohttp.BytesPayload(to_json(body).encode(), content_type="application/json"),
                headers=route.headers,
                proxy=route.proxy,
                ssl=route.tls,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    text, formatted = await _text(response), "response_format" in body
                    raise route.server.refused(response.status, text, response.headers, formatted=formatted)
                return await _read(response, ReplyBuilder(route.server, route.dialect.origin, on_text), route.server)
        except aiohttp.ClientError as error:
            raise connection_error(error, route.server) from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _route(self, model: Model) -> _Route:
        key = (model.name, model.base_url, model.api_key)
        if key not in self._routes:
            self._routes[key] = _route_to(model)
        return self._routes[key]

    def _open(self) -> aiohttp.ClientSession:
        self._session = self._session or new_session()
        return self._session


def _dialect_of(model: Model) -> "_OpenAI | Dialect":
    if model.name.partition("/")[0] == "openai":
        return _OpenAI(model)
    from runner.models.compatible_format import Dialect

    return Dialect(model)


def _route_to(model: Model) -> _Route:
    dialect = _dialect_of(model)
    base, key, source = dialect.url, dialect.key, dialect.key_source
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if base.username or base.password:
        login = unquote(f"{base.username}:{base.password or ''}")
        headers, source = {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}, "the login in `base_url`"
    proxy = proxy_for(base)
    name = credentials.shown(base) + (f" through the proxy {credentials.shown(proxy)}" if proxy else "")
    url = base._replace(netloc=credentials.host_of(base), path=base.path.rstrip("/") + "/chat/completions")
    return _Route(
        Server(name, source),
        dialect,
        URL(url.geturl()),
        dialect.headers | headers,
        proxy.geturl() if proxy else None,
        tls_context() if base.scheme == "https" or (proxy and proxy.scheme == "https") else True,
    )


async def _text(response: aiohttp.ClientResponse) -> str:
    return (await response.read()).decode("utf-8-sig", "replace")


async def _read(response: aiohttp.ClientResponse, draft: ReplyBuilder, server: Server) -> Reply:
    """Goes by what came, not by what was asked for: some servers ignore `stream`, and some mislabel a stream."""
    async with aclosing(_lines(response.content)) as lines:
        first = ""
        async for first in lines:
            if first.strip():
                break
        if first.startswith(("data:", "error:", "event:", "id:", "retry:", ":")):
            await _read_events(first, lines, draft, server)
            return draft.reply()
        text = "\n".join([first, *[line async for line in lines]]).strip()
    try:
        body = from_json(text)
    except ValueError:
        raise server.garbled(text) from None
    return draft.whole(body)


async def _read_events(first: str, lines: AsyncIterator[str], draft: ReplyBuilder, server: Server) -> None:
    """Takes data as soon as it parses, since not every server ends an event with a blank line."""
    line: str | None = first
    data = ""
    while line is not None:
        name, _, value = line.partition(":")
        if name == "error":
            raise server.broke_off(value)
        if name == "data":
            if value.strip() == "[DONE]" and not data:
                return
            data = _add_if_whole((data + value).strip(), draft)
        elif data and not line:
            raise server.broke_off(data)
        try:
            line = await anext(lines, None)
        except aiohttp.ClientError:
            if not draft.finished:
                raise
            return


def _add_if_whole(data: str, draft: ReplyBuilder) -> str:
    """Gives back what has to wait for a further line."""
    try:
        chunk = from_json(data)
    except ValueError:
        return data
    draft.add(chunk)
    return ""


async def _lines(content: aiohttp.StreamReader) -> AsyncGenerator[str, None]:
    """aiohttp's own `readline` refuses long lines."""
    pending: list[bytes] = []
    async for block in content.iter_any():
        *ends, rest = block.split(b"\n")
        for end in ends:
            yield b"".join([*pending, end]).decode("utf-8-sig", "replace").rstrip("\r")
            pending.clear()
        pending.append(rest)
    if last := b"".join(pending):
        yield last.decode("utf-8-sig", "replace")
