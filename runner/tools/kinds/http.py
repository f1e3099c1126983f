"""`http` tools: one request an attempt, and an honest account of whether it may have taken effect."""

import ssl
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from urllib.parse import urljoin
from weakref import WeakKeyDictionary

import aiohttp
from yarl import URL

from runner import net
from runner.json_data import Json, replace_surrogates
from runner.language.risk import has_side_effects
from runner.language.tools import HttpTool
from runner.tools.kinds.http_reply import dropped, reason_of, status_error, text_of, unreachable, untrusted, value_of
from runner.tools.kinds.http_request import Request, as_sent, request_of, server_of
from runner.tools.output_limits import LIMIT, MAX_BYTES
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.templating import preparing, rejection

MAX_REDIRECTS = 10
REDIRECTS = (301, 302, 303, 307, 308)
_SESSIONS: WeakKeyDictionary[AsyncExitStack, dict[bool, aiohttp.ClientSession]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Reply:
    status: int
    location: str | None
    value: Json


async def open_tools(name: str, spec: HttpTool, host: ToolContext, scope: Scope) -> list[Action]:
    writes = has_side_effects(spec.risk)
    session = _session(host.exits, writes)

    async def call(scope: Scope) -> Json:
        with preparing():
            request = request_of(spec.http, scope)
        return await (_write if writes else _read)(session, request)

    return [Action(name, call)]


def _session(exits: AsyncExitStack, writes: bool) -> aiohttp.ClientSession:
    """Each write gets a new connection: one that the server had closed meanwhile would put it in doubt for nothing."""
    sessions = _SESSIONS.setdefault(exits, {})
    if writes not in sessions:
        sessions[writes] = net.new_session(keep_alive=not writes)
        exits.push_async_callback(sessions[writes].close)
    return sessions[writes]


async def _write(session: aiohttp.ClientSession, request: Request) -> Json:
    """302 and 303 point to the outcome. Other redirects ask for the request again, but some servers act first."""
    reply = await _send(session, request)
    if reply.status < 300:
        return reply.value
    if reply.status in (302, 303):
        return {"status": reply.status, "location": reply.location and replace_surrogates(reply.location)}
    raise ToolError(
        f"{server_of(request.url)} answered {reply.status}, and a write follows no redirect; "
        "check whether it took effect, and set `url` to the final address",
        in_doubt=True,
        transient=False,
    )


async def _read(session: aiohttp.ClientSession, request: Request) -> Json:
    for _ in range(MAX_REDIRECTS + 1):
        reply = await _send(session, request)
        if reply.status not in REDIRECTS:
            return reply.value
        request = _redirected(request, reply)
    raise _astray(request, f"more than {MAX_REDIRECTS} times")


def _redirected(request: Request, reply: _Reply) -> Request:
    try:
        target = as_sent((reply.location or "").partition("#")[0])
        url = URL(urljoin(str(request.url), target), encoded=True).with_user(None)  # yarl's join decodes the path
        moved = (url.scheme, url.host, url.port) != (request.url.scheme, request.url.host, request.url.port)
    except ValueError:
        raise _astray(request, "to no valid address") from None
    if not reply.location or not url.raw_host or url.scheme not in ("http", "https"):
        raise _astray(request, "to no valid address")
    if (reply.status == 303 and request.method != "HEAD") or (reply.status < 303 and request.method == "POST"):
        headers = {name: value for name, value in request.headers.items() if not name.lower().startswith("content-")}
        request = Request("GET", url, headers, None)
    if moved and request.body is not None:
        raise _astray(request, f"the request's body to {server_of(url)}")
    return replace(request, url=url, headers={} if moved else request.headers)


def _astray(request: Request, how: str) -> ToolError:
    return ToolError(f"{server_of(request.url)} redirects {how}; set `url` to the final address", transient=False)


async def _send(session: aiohttp.ClientSession, request: Request) -> _Reply:
    url = request.url
    proxy = net.proxy_for(url.scheme, url.host_port_subcomponent or "")
    server = server_of(url) + (" (through a proxy)" if proxy else "")

    async def once(outgoing: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """aiohttp sends a PUT or DELETE again where it sees a connection drop, so it must not see that."""
        try:
            return await send(outgoing)
        except (aiohttp.ClientError, OSError) as error:
            raise failure_of(error, server) from None

    try:
        response = await session.request(
            request.method,
            url,
            headers=request.headers,
            data=request.body,
            proxy=proxy,
            ssl=tls_for(url.scheme, proxy),
            allow_redirects=False,
            middlewares=(once,),
        )
    except ValueError:
        raise rejection(f"no request to {server} can be made of this; check `url`, `headers` and the proxy") from None
    async with response:
        return await _reply(response, server)


def tls_for(scheme: str, proxy: str | None) -> ssl.SSLContext | bool:
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise rejection("only HTTP proxies can be used; mend HTTP_PROXY, HTTPS_PROXY or ALL_PROXY, or set NO_PROXY")
    try:
        return net.tls_context() if scheme == "https" or proxy else True
    except ValueError as error:
        raise rejection(str(error)) from None


async def _reply(response: aiohttp.ClientResponse, server: str) -> _Reply:
    if response.status in REDIRECTS:
        return _Reply(response.status, response.headers.get("Location"), None)
    content, whole = bytearray(), False
    with suppress(aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        most = MAX_BYTES if response.status < 400 else 16_000
        while len(content) <= most and (block := await response.content.read(65536)):
            content += block
        whole = True
    text = text_of(bytes(content), response.charset)
    if response.status >= 400:
        raise status_error(server, response.status, response.headers, text)
    if len(content) > MAX_BYTES:
        raise ToolError(f"the reply of {server} passes {LIMIT}; ask for less", in_doubt=True, transient=False)
    if not whole:
        raise dropped(server)
    return _Reply(response.status, None, value_of(text, response.content_type))


def failure_of(error: Exception, server: str) -> ToolError:
    """Only a failure to connect proves that nothing was sent."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return untrusted(server, error.certificate_error)
    if isinstance(error, aiohttp.ClientSSLError):
        return unreachable(server, "the TLS handshake failed", transient=False)
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return unreachable(server, "the host name is unknown")
    if isinstance(error, aiohttp.ClientConnectorError):
        return unreachable(server, reason_of(error))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return unreachable(server, "connecting timed out")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return unreachable(server, f"the proxy answered {error.status}", transient=error.status >= 500)
    if isinstance(error, aiohttp.InvalidURL):
        return unreachable(server, "the host is not valid", transient=False)
    return dropped(server)
