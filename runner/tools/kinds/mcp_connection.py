"""A connection to an MCP server that any task can use or close, and that replaces its session when that breaks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Protocol, TypeVar

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from runner.tools.output_limits import quote_start
from runner.tools.protocol import ToolError

T = TypeVar("T")
_CLOSE_TIMEOUT = 3.0


class McpTransport(Protocol):
    """Carries the messages of one session."""

    server: str
    """What error messages call the server."""

    @property
    def is_alive(self) -> bool: ...

    @property
    def stderr_note(self) -> str:
        """The end of the server's standard error, if there is any, to append to a message."""

    def open_streams(self) -> AbstractAsyncContextManager[Any]:
        """Connect, and yield the read and write streams for the SDK's client."""

    def translate_errors(self) -> AbstractContextManager[None]:
        """Convert any exception that is raised inside to a `ToolError`."""

    def abort(self) -> None:
        """Stop the server's work immediately, if that is possible."""


class SessionLostError(ToolError):
    """The server rejected a call without reading it, as after a restart, so it can be sent again in a new session."""


def unwrap_exception_group(error: BaseException) -> BaseException:
    """Return the first exception in `error` that is not a group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def protocol_error(server: str, error: BaseException) -> ToolError:
    """Convert an SDK error. Only an unknown tool and invalid arguments are certain to be rejected before any work."""
    error = unwrap_exception_group(error)
    if isinstance(error, ToolError):
        return error
    if not isinstance(error, MCPError):
        message = f"the reply of {server} cannot be used ({type(error).__name__}); check that it speaks MCP"
        return ToolError(message, in_doubt=True, transient=False)
    if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
        return ToolError(f"{server} refused the request ({quote_start(error.message)}); fix the call", transient=False)
    return ToolError(f"{server} failed ({quote_start(error.message)}); see its log", in_doubt=True)


def as_not_started(error: ToolError) -> ToolError:
    """Return a copy of `error` for a failure that happened before any tool was called."""
    return ToolError(str(error), started=False, transient=error.transient, retry_after=error.retry_after)


def no_answer_error(transport: McpTransport) -> ToolError:
    problem = f"{transport.server} did not answer in time{transport.stderr_note}"
    return ToolError(f"{problem}; check that it speaks MCP, or raise `timeout`", started=False)


class _McpSession:
    """Holds an SDK client open in a task of its own, because the task that enters its context must also exit it."""

    def __init__(self, transport: McpTransport) -> None:
        self.transport = transport
        self.active_requests = 0
        self.has_abandoned_request = False
        """If so, the server may be hanging, or still working on that request."""
        self._connected: asyncio.Future[Client | ToolError] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self.task = asyncio.create_task(self._hold_open())

    @property
    def is_usable(self) -> bool:
        if self.has_abandoned_request or self._closing.is_set() or self.task.done():
            return False
        return self.transport.is_alive

    async def _hold_open(self) -> None:
        failure = ToolError(f"{self.transport.server} was closed before it answered; try again")
        try:
            with self.transport.translate_errors():
                # A result that does not match its schema still comes from a call that took effect.
                async with Client(self.transport.open_streams(), cache=None, validate_tool_results=False) as client:
                    self._connected.set_result(client)
                    await self._closing.wait()
        except ToolError as error:
            failure = error
        finally:
            if not self._connected.done():
                self._connected.set_result(as_not_started(failure))

    async def wait_for_client(self, timeout: float) -> Client:
        await asyncio.wait([self._connected], timeout=timeout)
        if not self._connected.done():
            self.has_abandoned_request = True
            raise no_answer_error(self.transport)
        outcome = self._connected.result()
        if isinstance(outcome, ToolError):
            raise outcome
        return outcome

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        if self.has_abandoned_request:
            self.transport.abort()
        cancel_delay = _CLOSE_TIMEOUT if self._connected.done() else 0
        asyncio.get_running_loop().call_later(cancel_delay, self.task.cancel)


class McpConnection:
    def __init__(self, create_transport: Callable[[], McpTransport], connect_timeout: float) -> None:
        self._create_transport = create_transport
        self._connect_timeout = connect_timeout
        self._sessions: list[_McpSession] = []
        """The current session comes last. Earlier ones are broken, but have not finished closing."""

    @property
    def transport(self) -> McpTransport:
        return self._sessions[-1].transport

    async def request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        """Call `send` with a connected client, and once more if the server had lost the session."""
        try:
            return await self._request_once(send)
        except SessionLostError:
            return await self._request_once(send)

    async def _request_once(self, send: Callable[[Client], Awaitable[T]]) -> T:
        session = self._get_usable_session()
        session.active_requests += 1
        try:
            client = await session.wait_for_client(self._connect_timeout)
            with session.transport.translate_errors():
                return await send(client)
        except asyncio.CancelledError:
            session.has_abandoned_request = True
            raise
        finally:
            session.active_requests -= 1
            self._close_broken_sessions()

    def _get_usable_session(self) -> _McpSession:
        if not self._sessions or not self._sessions[-1].is_usable:
            self._close_broken_sessions()
            self._sessions = [session for session in self._sessions if not session.task.done()]
            self._sessions.append(_McpSession(self._create_transport()))
        return self._sessions[-1]

    def _close_broken_sessions(self) -> None:
        for session in self._sessions:
            # Closing a session that other calls are still using would put those in doubt too.
            if not session.is_usable and not session.active_requests:
                session.close()

    async def close(self) -> None:
        for session in self._sessions:
            session.close()
        if self._sessions:
            await asyncio.wait([session.task for session in self._sessions], timeout=2 * _CLOSE_TIMEOUT)
