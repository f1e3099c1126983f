"""`http` tools. Each attempt sends its request once, and a failure says whether it may have taken effect."""

import ssl
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from urllib.parse import urljoin
from weakref import WeakKeyDictionary

import aiohttp
from yarl import URL

from runner import net
from runner.json_data import Json, replace_surrogates
from runner.language.risk import has_side_effects
from runner.language.tools import HttpTool
from runner.tools.kinds.http_reply import (
    StatusError,
    certificate_error,
    decode_body,
    describe_connection_error,
    incomplete_response_error,
    parse_body,
    unreachable_error,
)
from runner.tools.kinds.http_request import PreparedRequest, build_request, escape_url, format_origin
from runner.tools.output_limits import MAX_BYTES, READ_SIZE, SIZE_LIMIT_TEXT
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.templating import reject_template_errors, rejection_error

MAX_REDIRECTS = 10
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
_MAX_ERROR_BODY_BYTES = 16_000

_SESSIONS: WeakKeyDictionary[AsyncExitStack, dict[bool, aiohttp.ClientSession]] = WeakKeyDictionary()
"""The sessions of each run, keyed by the run's exit stack and then by whether they are for writes."""


@dataclass(frozen=True)
class _HttpResult:
    status: int
    location: str | None = None
    value: Json = None


async def open_tools(name: str, spec: HttpTool, context: ToolContext, scope: Scope) -> list[Action]:
    is_write = has_side_effects(spec.risk)
    session = get_session(context.exits, is_write)

    async def call(scope: Scope) -> Json:
        with reject_template_errors():
            request = build_request(spec.http, scope)
        if is_write:
            return await _send_write(session, request)
        return await send_read(session, request)

    return [Action(name, call)]


def get_session(exits: AsyncExitStack, is_write: bool) -> aiohttp.ClientSession:
    sessions = _SESSIONS.setdefault(exits, {})
    if is_write not in sessions:
        # Each write gets a new connection. An idle one that the server has closed would needlessly put it in doubt.
        sessions[is_write] = net.create_session(keep_alive=not is_write)
        exits.push_async_callback(sessions[is_write].close)
    return sessions[is_write]


async def _send_write(session: aiohttp.ClientSession, request: PreparedRequest) -> Json:
    """Send a request that has side effects, without following redirects."""
    result = await _send(session, request)
    if result.status < 300:
        return result.value
    if result.status in (302, 303):  # These point to the outcome.
        location = replace_surrogates(result.location) if result.location is not None else None
        return {"status": result.status, "location": location}
    # Other redirects ask for the request to be sent again, but some servers act on it first.
    raise ToolError(
        f"{format_origin(request.url)} answered {result.status}, and a write follows no redirect; "
        "check whether it took effect, and set `url` to the final address",
        in_doubt=True,
        transient=False,
    )


async def send_read(session: aiohttp.ClientSession, request: PreparedRequest) -> Json:
    """Send a request that has no side effects, and follow redirects."""
    for _ in range(MAX_REDIRECTS + 1):
        result = await _send(session, request)
        if result.status not in REDIRECT_STATUSES:
            return result.value
        request = _build_redirected_request(request, result)
    raise _redirect_error(request, f"more than {MAX_REDIRECTS} times")


def _build_redirected_request(request: PreparedRequest, redirect: _HttpResult) -> PreparedRequest:
    """Return the request that follows a redirect. Headers and bodies never go to another origin."""
    try:
        target = escape_url((redirect.location or "").partition("#")[0])
        absolute_target = urljoin(str(request.url), target)  # yarl's `join` would decode the path.
        url = URL(absolute_target, encoded=True).with_user(None)
        is_cross_origin = (url.scheme, url.host, url.port) != (request.url.scheme, request.url.host, request.url.port)
    except ValueError:
        raise _redirect_error(request, "to no valid address") from None  # The cause may quote a URL with a secret.
    if not redirect.location or not url.raw_host or url.scheme not in ("http", "https"):
        raise _redirect_error(request, "to no valid address")

    if _changes_method_to_get(redirect.status, request.method):
        headers = {name: value for name, value in request.headers.items() if not name.lower().startswith("content-")}
        request = PreparedRequest("GET", url, headers, body=None)
    if not is_cross_origin:
        return replace(request, url=url)
    if request.body is not None:
        raise _redirect_error(request, f"the request's body to {format_origin(url)}")
    return replace(request, url=url, headers={})


def _changes_method_to_get(status: int, method: str) -> bool:
    if status == 303:
        return method != "HEAD"
    return status in (301, 302) and method == "POST"


def _redirect_error(request: PreparedRequest, problem: str) -> ToolError:
    return ToolError(
        f"{format_origin(request.url)} redirects {problem}; set `url` to the final address", transient=False
    )


async def _send(session: aiohttp.ClientSession, request: PreparedRequest) -> _HttpResult:
    """Send the request once. aiohttp's errors are not chained, because they can contain the URL and the headers."""
    url = request.url
    proxy = net.find_proxy(url.scheme, url.host_port_subcomponent or "")
    server = format_origin(url)
    if proxy:
        server += " (through a proxy)"

    async def prevent_resend(
        outgoing: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Hide connection errors from aiohttp, which would send a PUT or DELETE again after one."""
        try:
            return await send(outgoing)
        except (aiohttp.ClientError, OSError) as error:
            raise translate_client_error(error, server) from None

    try:
        response = await session.request(
            request.method,
            url,
            headers=request.headers,
            data=request.body,
            proxy=proxy,
            ssl=select_tls_context(url.scheme, proxy),
            allow_redirects=False,
            middlewares=(prevent_resend,),
        )
    except ValueError:
        raise rejection_error(
            f"no request to {server} can be made of this; check `url`, `headers` and the proxy"
        ) from None
    async with response:
        return await _read_response(response, server)


def select_tls_context(scheme: str, proxy: str | None) -> ssl.SSLContext | bool:
    """Return aiohttp's `ssl` argument for a request. Rejects a proxy that aiohttp cannot use."""
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise rejection_error(
            "only HTTP proxies can be used; fix HTTP_PROXY, HTTPS_PROXY or ALL_PROXY, or set NO_PROXY"
        )
    if scheme != "https" and not proxy:
        return True
    try:
        return net.get_tls_context()
    except ValueError as error:
        raise rejection_error(str(error)) from error


async def _read_response(response: aiohttp.ClientResponse, server: str) -> _HttpResult:
    if response.status in REDIRECT_STATUSES:
        return _HttpResult(response.status, location=response.headers.get("Location"))
    is_error = response.status >= 400
    body, was_dropped = await _read_body(response, _MAX_ERROR_BODY_BYTES if is_error else MAX_BYTES)
    text = decode_body(body, response.charset)
    if is_error:
        raise StatusError(server, response.status, response.headers, text)
    if len(body) > MAX_BYTES:
        raise ToolError(
            f"the reply of {server} exceeds {SIZE_LIMIT_TEXT}; ask for less", in_doubt=True, transient=False
        )
    if was_dropped:
        raise incomplete_response_error(server)
    return _HttpResult(response.status, value=parse_body(text, response.content_type))


async def _read_body(response: aiohttp.ClientResponse, max_bytes: int) -> tuple[bytes, bool]:
    """Read until the body ends or exceeds `max_bytes`. Return it, and whether the connection failed first."""
    body = bytearray()
    try:
        while len(body) <= max_bytes:
            block = await response.content.read(READ_SIZE)
            if not block:
                break
            body += block
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        return bytes(body), True
    return bytes(body), False


def translate_client_error(error: Exception, server: str) -> ToolError:
    """Convert an aiohttp error. Only a failure to connect proves that nothing was sent."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return certificate_error(server, error.certificate_error)
    if isinstance(error, aiohttp.ClientSSLError):
        return unreachable_error(server, "the TLS handshake failed", transient=False)
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return unreachable_error(server, "the host name is unknown")
    if isinstance(error, aiohttp.ClientConnectorError):
        return unreachable_error(server, describe_connection_error(error))
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return unreachable_error(server, "connecting timed out")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return unreachable_error(server, f"the proxy answered {error.status}", transient=error.status >= 500)
    if isinstance(error, aiohttp.InvalidURL):
        return unreachable_error(server, "the host is not valid", transient=False)
    return incomplete_response_error(server)
