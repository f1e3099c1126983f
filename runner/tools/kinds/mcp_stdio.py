"""An MCP server on standard input and output. The SDK's own transport reads without bound, and can leave orphans."""

import asyncio
import json
import math
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import IO, Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from runner.tools.child import Child
from runner.tools.kinds.mcp_connection import protocol_error
from runner.tools.output_limits import LIMIT, MAX_BYTES, plain
from runner.tools.protocol import ToolError
from runner.tools.subprocesses import Launcher

_GRACE_SECONDS = 1.0


class StdioLink:
    def __init__(self, server: str, launcher: Launcher, words: list[str], env: dict[str, str]) -> None:
        self.server = server
        self._launcher = launcher
        self._words = words
        self._env = get_default_environment() | env
        self._child: Child | None = None
        if sys.platform == "win32":  # where `npx` is `npx.cmd`
            self._words = [shutil.which(words[0]) or words[0], *words[1:]]

    @property
    def alive(self) -> bool:
        return self._child is None or self._child.code is None

    @property
    def last_words(self) -> str:
        return self._child.last_words if self._child else ""

    def abort(self) -> None:
        if self._child:
            self._child.kill()

    @asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        loop = asyncio.get_running_loop()
        arrivals, incoming = anyio.create_memory_object_stream[SessionMessage](math.inf)
        outgoing, departures = anyio.create_memory_object_stream[SessionMessage](math.inf)

        def read(pipe: IO[bytes]) -> None:
            for message in _messages(pipe):
                with suppress(RuntimeError):  # the loop is closed
                    loop.call_soon_threadsafe(_deliver, arrivals, message)

        with arrivals, incoming, outgoing, departures:
            self._child = child = self._launcher.start(self._words, read, env=self._env, takes_input=True)
            ending = asyncio.create_task(child.wait())
            ending.add_done_callback(lambda _: arrivals.close())
            writing = asyncio.create_task(_write(departures, child))
            try:
                yield incoming, outgoing
            finally:
                writing.cancel()
                ending.cancel()
                await child.end(_GRACE_SECONDS)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> ToolError:
        if self._child and self._child.overflowed:
            message = f"a message of {self.server} passes {LIMIT}; ask for less"
            return ToolError(message, in_doubt=True, transient=False)
        if self._child and not self.alive:
            return ToolError(f"{self.server} {self._child.ending}; check its `command` and `env`", in_doubt=True)
        return protocol_error(self.server, error)


def _messages(pipe: IO[bytes]) -> Iterator[SessionMessage]:
    """Skips other lines, since servers print banners."""
    while line := pipe.readline(MAX_BYTES + 1):
        if len(line) > MAX_BYTES:
            raise OverflowError
        with suppress(ValueError, RecursionError):
            data = plain(json.loads(line.decode("utf-8-sig", "replace")))
            yield SessionMessage(jsonrpc_message_adapter.validate_python(data, by_name=False))


def _deliver(arrivals: MemoryObjectSendStream[SessionMessage], message: SessionMessage) -> None:
    with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
        arrivals.send_nowait(message)


async def _write(departures: MemoryObjectReceiveStream[SessionMessage], child: Child) -> None:
    async for departure in departures:
        child.send(departure.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
