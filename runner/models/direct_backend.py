"""The direct backend, which calls providers over HTTP without LiteLLM or their SDKs.

LiteLLM takes 25 times as long to import as aiohttp, and uses 40 times as much CPU per call.
"""

import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote

import aiohttp
from yarl import URL

from runner.json_data import to_json
from runner.models import credentials
from runner.models.connection import convert_connection_error, resolve_proxy, resolve_tls
from runner.models.protocol import Model, OnText, Reply, Request
from runner.models.providers.adapter import ProviderAdapter
from runner.models.providers.routing import create_adapter
from runner.models.response_reader import read_error_body, read_reply
from runner.models.server_errors import ModelServer
from runner.net import create_session


@dataclass(frozen=True)
class _DirectConfig:
    """Everything that is the same for all requests to one model."""

    server: ModelServer
    adapter: ProviderAdapter
    url: URL = field(repr=False)
    stream_url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    proxy: str | None = field(repr=False)
    tls: ssl.SSLContext | bool


class DirectBackend:
    def __init__(self) -> None:
        self._configs: dict[tuple[str | None, ...], _DirectConfig] = {}
        self._session: aiohttp.ClientSession | None = None

    async def prepare(self, model: Model) -> str:
        return credentials.get_host(self._get_config(model).adapter.url)

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        config = self._get_config(model)
        body = config.adapter.build_body(model, request, stream=bool(on_text))
        try:
            async with self._get_session().post(
                config.stream_url if on_text else config.url,
                data=aiohttp.BytesPayload(to_json(body).encode(), content_type="application/json"),
                headers=config.headers,
                proxy=config.proxy,
                ssl=config.tls,
                allow_redirects=False,
            ) as response:
                if response.status >= 300:
                    text = await read_error_body(response, config.server)
                    raise config.server.status_error(response.status, text, response.headers, sent=body)
                builder = config.adapter.create_reply_builder(config.server, on_text)
                return await read_reply(response, builder, config.server)
        except aiohttp.ClientError as error:
            # The cause may contain a password or a key, in a URL or a header.
            raise convert_connection_error(error, config.server) from None

    async def close(self) -> None:
        session = self._session
        self._session = None
        if session:
            await session.close()

    def _get_config(self, model: Model) -> _DirectConfig:
        key = (model.name, model.base_url, model.api_key, model.api)
        if key not in self._configs:
            self._configs[key] = _build_config(model)
        return self._configs[key]

    def _get_session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = create_session()
        return self._session


def _build_config(model: Model) -> _DirectConfig:
    adapter = create_adapter(model)
    base_url = adapter.url

    headers = dict(adapter.headers)
    key_source = adapter.key_source
    if base_url.username or base_url.password:
        login = unquote(f"{base_url.username}:{base_url.password or ''}")
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        key_source = "the login in `base_url`"

    proxy = resolve_proxy(base_url)
    server_name = credentials.redact_url(base_url)
    if proxy:
        server_name += f" through the proxy {credentials.redact_url(proxy)}"

    return _DirectConfig(
        server=ModelServer(server_name, key_source),
        adapter=adapter,
        url=_build_url(adapter, stream=False),
        stream_url=_build_url(adapter, stream=True),
        headers=headers,
        proxy=proxy.geturl() if proxy else None,
        tls=resolve_tls(base_url, proxy),
    )


def _build_url(adapter: ProviderAdapter, *, stream: bool) -> URL:
    base = adapter.url
    path, _, query = adapter.request_path(stream=stream).partition("?")
    url = base._replace(
        netloc=credentials.get_host(base),
        path=base.path.rstrip("/") + path,
        query="&".join(part for part in (base.query, query) if part),
    )
    return URL(url.geturl())
