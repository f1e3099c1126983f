"""Sessions with an MCP server that any task can use and close, and that are replaced when they break."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Protocol, TypeVar

from mcp import Client
from mcp.shared.exceptions import MCPError
from mcp.types import INVALID_PARAMS, METHOD_NOT_FOUND

from runner.tools.output_limits import start_of
from runner.tools.protocol import ToolError

T = TypeVar("T")
_CLOSING_SECONDS = 3.0


class McpTransport(Protocol):
    """One use of a transport."""

    server: str
    """How messages name the server."""

    @property
    def alive(self) -> bool: ...

    @property
    def last_words(self) -> str: ...

    def transport(self) -> AbstractAsyncContextManager[Any]: ...

    def explaining(self) -> AbstractContextManager[None]:
        """Turns whatever is raised inside into a `ToolError`."""

    def abort(self) -> None:
        """Stops the server's work at once, where that can be done."""


class SessionLostError(ToolError):
    """The server turned a call away unread, as after a restart, so it can be sent again in a new session."""


def first_of(error: BaseException) -> BaseException:
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def protocol_error(server: str, error: BaseException) -> ToolError:
    """Only an unknown tool and unfit arguments are certain to be turned down before any work."""
    error = first_of(error)
    if isinstance(error, ToolError):
        return error
    if not isinstance(error, MCPError):
        message = f"the reply of {server} cannot be used ({type(error).__name__}); check that it speaks MCP"
        return ToolError(message, in_doubt=True, transient=False)
    if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND):
        return ToolError(f"{server} refused the request ({start_of(error.message)}); mend the call", transient=False)
    return ToolError(f"{server} failed ({start_of(error.message)}); see its log", in_doubt=True)


class _Session:
    """The SDK's context managers have to be left by the task that entered them, so they get a task of their own."""

    def __init__(self, link: McpTransport) -> None:
        self.link = link
        self.calls = 0
        self.suspect = False
        """A call was abandoned, so the server may hang, or still be at work."""
        self._opened: asyncio.Future[Client | ToolError] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self.task = asyncio.create_task(self._hold())

    @property
    def usable(self) -> bool:
        return self.link.alive and not (self.suspect or self._closing.is_set() or self.task.done())

    async def _hold(self) -> None:
        failure = ToolError(f"{self.link.server} was closed before it answered; try again")
        try:
            with self.link.explaining():
                # A result that misses its schema is still the result of a call that took effect.
                async with Client(self.link.transport(), cache=None, validate_tool_results=False) as client:
                    self._opened.set_result(client)
                    await self._closing.wait()
        except ToolError as error:
            failure = error
        finally:
            if not self._opened.done():
                self._opened.set_result(unstarted(failure))

    async def client(self, seconds: float) -> Client:
        await asyncio.wait([self._opened], timeout=seconds)
        if not self._opened.done():
            self.suspect = True
            raise silence(self.link)
        if isinstance(opened := self._opened.result(), ToolError):
            raise opened
        return opened

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        if self.suspect:
            self.link.abort()
        asyncio.get_running_loop().call_later(_CLOSING_SECONDS if self._opened.done() else 0, self.task.cancel)


def unstarted(error: ToolError) -> ToolError:
    return ToolError(str(error), started=False, transient=error.transient, retry_after=error.retry_after)


def silence(link: McpTransport) -> ToolError:
    message = f"{link.server} did not answer in time{link.last_words}; check that it speaks MCP, or raise `timeout`"
    return ToolError(message, started=False)


class Connection:
    def __init__(self, new_link: Callable[[], McpTransport], patience: float) -> None:
        self._new_link = new_link
        self._patience = patience
        self._sessions: list[_Session] = []

    @property
    def link(self) -> McpTransport:
        return self._sessions[-1].link

    async def use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        try:
            return await self._use(work)
        except SessionLostError:
            return await self._use(work)

    async def _use(self, work: Callable[[Client], Awaitable[T]]) -> T:
        session = self._usable_session()
        session.calls += 1
        try:
            client = await session.client(self._patience)
            with session.link.explaining():
                return await work(client)
        except asyncio.CancelledError:
            session.suspect = True
            raise
        finally:
            session.calls -= 1
            self._close_spent()

    def _usable_session(self) -> _Session:
        if not self._sessions or not self._sessions[-1].usable:
            self._close_spent()
            self._sessions = [session for session in self._sessions if not session.task.done()]
            self._sessions.append(_Session(self._new_link()))
        return self._sessions[-1]

    def _close_spent(self) -> None:
        """A session stays while other calls are in it, since ending those would put them in doubt too."""
        for session in self._sessions:
            if not session.usable and not session.calls:
                session.close()

    async def close(self) -> None:
        for session in self._sessions:
            session.close()
        if self._sessions:
            await asyncio.wait([session.task for session in self._sessions], timeout=2 * _CLOSING_SECONDS)
