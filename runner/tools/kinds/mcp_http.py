"""An MCP server on streamable HTTP. The SDK hides a reply's status, which tells whether a call may have run."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.types import INTERNAL_ERROR
from yarl import URL

from runner import net
from runner.tools.kinds.http_reply import dropped, status_error, unreachable, untrusted
from runner.tools.kinds.http_request import server_of
from runner.tools.kinds.mcp_connection import SessionLostError, first_of, protocol_error
from runner.tools.output_limits import LIMIT, MAX_BYTES
from runner.tools.protocol import ToolError
from runner.tools.templating import rejection


@dataclass
class _Traffic:
    """What came back for one call. The SDK makes a call's requests in that call's context."""

    replies: list[httpx2.Response] = field(default_factory=list)
    overflowed: bool = False

    @property
    def accepted(self) -> bool:
        return any(reply.is_success or reply.is_server_error for reply in self.replies)


_TRAFFIC: ContextVar[_Traffic] = ContextVar("traffic")


class HttpLink:
    last_words = ""

    def __init__(self, server: str, url: URL, headers: dict[str, str]) -> None:
        self.server = f"{server} at {server_of(url)}"
        self.alive = True
        self._url = url
        self._headers = headers

    def abort(self) -> None:
        """The SDK tells the server of a cancelled call, and no more can be done from here."""

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        try:
            client = httpx2.AsyncClient(
                headers=httpx2.Headers({"Accept-Encoding": "identity", **self._headers}, encoding="utf-8"),
                verify=net.tls_context() if self._url.scheme == "https" else True,
                timeout=None,
                # A kept connection that the server had closed would put a call in doubt for nothing.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
                event_hooks={"response": [_note]},
            )
        except (ValueError, OSError, ImportError, httpx2.InvalidURL):
            raise rejection("the proxy or certificate variables cannot be used; mend or unset them") from None
        async with (
            client,
            streamable_http_client(
                str(self._url), http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @contextmanager
    def explaining(self) -> Iterator[None]:
        token = _TRAFFIC.set(traffic := _Traffic())
        try:
            yield
        except Exception as error:
            raise self._explained(first_of(error), traffic) from None
        finally:
            _TRAFFIC.reset(token)

    def _explained(self, error: BaseException, traffic: _Traffic) -> ToolError:
        if traffic.overflowed:
            return ToolError(f"the reply of {self.server} passes {LIMIT}; ask for less", in_doubt=True, transient=False)
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            self.alive = False
            return dropped(self.server) if traffic.accepted else self._not_accepted(error)
        if isinstance(error, MCPError) and traffic.replies and (reply := traffic.replies[-1]).is_error:
            if reply.status_code == 405 and not traffic.accepted:
                return rejection(
                    f"{self.server} answered 405, as one on the old SSE transport does, which is not supported; "
                    "give its streamable HTTP address (often `/mcp`, not `/sse`), or start it with `command`"
                )
            said = "" if error.code == INTERNAL_ERROR else error.message  # the SDK's stand-in says nothing
            failure = status_error(self.server, reply.status_code, reply.headers, said)
            failure.in_doubt = traffic.accepted
            return failure
        return protocol_error(self.server, error)

    def _not_accepted(self, error: MCPError) -> ToolError:
        if isinstance(error, SessionNotFoundError):
            return SessionLostError(f"{self.server} has dropped the session; try again", started=False)
        if not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return dropped(self.server)
        cause: BaseException | None = error.__cause__
        while cause and not isinstance(cause, ssl.SSLCertVerificationError):
            cause = cause.__cause__ or cause.__context__
        return untrusted(self.server, cause) if cause else unreachable(self.server, "no connection was made")


async def _note(reply: httpx2.Response) -> None:
    traffic = _TRAFFIC.get(_Traffic())
    if reply.request.method == "POST":
        traffic.replies.append(reply)
    assert isinstance(reply.stream, httpx2.AsyncByteStream)
    reply.stream = _Bounded(reply.stream, traffic)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, traffic: _Traffic) -> None:
        self._stream = stream
        self._traffic = traffic

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            if (size := size + len(block)) > MAX_BYTES:
                self._traffic.overflowed = True
                raise httpx2.ReadError(LIMIT)
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()
