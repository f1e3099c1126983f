"""The streamable HTTP transport for MCP.

The status of a response tells whether a call may have run. The SDK hides it, so responses are recorded here.
"""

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
from runner.tools.kinds.http_reply import certificate_error, incomplete_response_error, status_error, unreachable_error
from runner.tools.kinds.http_request import format_origin
from runner.tools.kinds.mcp_connection import SessionLostError, protocol_error, unwrap_exception_group
from runner.tools.output_limits import MAX_BYTES, SIZE_LIMIT_TEXT
from runner.tools.protocol import ToolError
from runner.tools.templating import rejection_error


@dataclass
class _ResponseLog:
    """The responses to the POST requests of one call."""

    responses: list[httpx2.Response] = field(default_factory=list)
    overflowed: bool = False

    @property
    def may_have_run(self) -> bool:
        return any(response.is_success or response.is_server_error for response in self.responses)


_RESPONSE_LOG: ContextVar[_ResponseLog] = ContextVar("response_log")
"""The SDK sends a call's requests in that call's context, so parallel calls keep separate logs."""


class McpHttpTransport:
    stderr_note = ""

    def __init__(self, server: str, url: URL, headers: dict[str, str]) -> None:
        self.server = f"{server} at {format_origin(url)}"
        self.is_alive = True
        self._url = url
        self._headers = headers

    def abort(self) -> None:
        """Do nothing. The SDK tells the server about a cancelled call, and a client can do no more."""

    @asynccontextmanager
    async def open_streams(self) -> AsyncIterator[Any]:
        async with (
            self._create_client() as client,
            streamable_http_client(
                str(self._url), http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _create_client(self) -> httpx2.AsyncClient:
        try:
            return httpx2.AsyncClient(
                headers=httpx2.Headers({"Accept-Encoding": "identity", **self._headers}, encoding="utf-8"),
                verify=net.get_tls_context() if self._url.scheme == "https" else True,
                timeout=None,
                # An idle connection that the server has closed would needlessly put a call in doubt.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
                event_hooks={"response": [_record_response]},
            )
        except (ValueError, OSError, ImportError, httpx2.InvalidURL):
            # The cause may quote a proxy URL with its password.
            raise rejection_error("the proxy or certificate variables cannot be used; fix or unset them") from None

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        log = _ResponseLog()
        token = _RESPONSE_LOG.set(log)
        try:
            yield
        except Exception as error:
            # The cause may contain the URL and the headers.
            raise self._to_tool_error(unwrap_exception_group(error), log) from None
        finally:
            _RESPONSE_LOG.reset(token)

    def _to_tool_error(self, error: BaseException, log: _ResponseLog) -> ToolError:
        if log.overflowed:
            message = f"the reply of {self.server} exceeds {SIZE_LIMIT_TEXT}; ask for less"
            return ToolError(message, in_doubt=True, transient=False)
        if isinstance(error, ConnectionClosedError | SessionNotFoundError):
            self.is_alive = False
            return self._connection_error(error, log)
        if isinstance(error, MCPError) and log.responses and log.responses[-1].is_error:
            return self._status_error(error, log)
        return protocol_error(self.server, error)

    def _connection_error(self, error: MCPError, log: _ResponseLog) -> ToolError:
        if log.may_have_run:
            return incomplete_response_error(self.server)
        if isinstance(error, SessionNotFoundError):
            return SessionLostError(f"{self.server} has dropped the session; try again", started=False)
        if not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return incomplete_response_error(self.server)
        verification_error = _find_certificate_error(error.__cause__)
        if verification_error:
            return certificate_error(self.server, verification_error)
        return unreachable_error(self.server, "no connection was made")

    def _status_error(self, error: MCPError, log: _ResponseLog) -> ToolError:
        response = log.responses[-1]
        if response.status_code == 405 and not log.may_have_run:
            return rejection_error(
                f"{self.server} answered 405, as one on the old SSE transport does, which is not supported; "
                "give its streamable HTTP address (often `/mcp`, not `/sse`), or start it with `command`"
            )
        # The SDK uses this code, with a generic message, when the response contains no MCP error.
        detail = "" if error.code == INTERNAL_ERROR else error.message
        failure = status_error(self.server, response.status_code, response.headers, detail)
        failure.in_doubt = log.may_have_run
        return failure


def _find_certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            return error
        error = error.__cause__ or error.__context__
    return None


async def _record_response(response: httpx2.Response) -> None:
    """Add the response to the current call's log, and limit the size of its body."""
    log = _RESPONSE_LOG.get(_ResponseLog())
    if response.request.method == "POST":
        log.responses.append(response)
    assert isinstance(response.stream, httpx2.AsyncByteStream)
    response.stream = _SizeLimitedStream(response.stream, log)


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, log: _ResponseLog) -> None:
        self._stream = stream
        self._log = log

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for block in self._stream:
            size += len(block)
            if size > MAX_BYTES:
                self._log.overflowed = True
                raise httpx2.ReadError(SIZE_LIMIT_TEXT)
            yield block

    async def aclose(self) -> None:
        await self._stream.aclose()
