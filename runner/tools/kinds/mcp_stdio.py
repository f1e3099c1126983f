"""The stdio transport for MCP. The SDK's own version reads without a size limit, and can leave orphan processes."""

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

from runner.tools.kinds.mcp_connection import protocol_error, unwrap_exception_group
from runner.tools.output_limits import MAX_BYTES, SIZE_LIMIT_TEXT, sanitize_json
from runner.tools.protocol import ToolError
from runner.tools.subprocesses import ChildProcess, Launcher

_SHUTDOWN_GRACE_SECONDS = 1.0


class McpStdioTransport:
    def __init__(self, server: str, launcher: Launcher, argv: list[str], env: dict[str, str]) -> None:
        self.server = server
        self._launcher = launcher
        self._argv = argv
        self._env = get_default_environment() | env
        self._child: ChildProcess | None = None
        self._has_closed_output = False
        if sys.platform == "win32":  # There, `npx` is `npx.cmd`.
            self._argv = [shutil.which(argv[0]) or argv[0], *argv[1:]]

    @property
    def is_alive(self) -> bool:
        if self._has_closed_output:
            return False
        return self._child is None or self._child.exit_code is None

    @property
    def stderr_note(self) -> str:
        return self._child.stderr_note if self._child else ""

    def abort(self) -> None:
        if self._child:
            self._child.kill()

    @asynccontextmanager
    async def open_streams(self) -> AsyncIterator[Any]:
        loop = asyncio.get_running_loop()
        incoming_sender, incoming_receiver = anyio.create_memory_object_stream[SessionMessage](math.inf)
        outgoing_sender, outgoing_receiver = anyio.create_memory_object_stream[SessionMessage](math.inf)

        def give_up() -> None:
            if self.is_alive:
                self._has_closed_output = True
                incoming_sender.close()

        def read_stdout(pipe: IO[bytes]) -> None:
            for message in _read_messages(pipe):
                with suppress(RuntimeError):  # The event loop is closed.
                    loop.call_soon_threadsafe(_deliver, incoming_sender, message)
            with suppress(RuntimeError):  # The server usually exits next, and its exit code is the better message.
                loop.call_soon_threadsafe(loop.call_later, _SHUTDOWN_GRACE_SECONDS, give_up)

        with incoming_sender, incoming_receiver, outgoing_sender, outgoing_receiver:
            child = self._launcher.start(self._argv, read_stdout, env=self._env, takes_input=True)
            self._child = child
            exit_task = asyncio.create_task(child.wait())
            exit_task.add_done_callback(lambda _: incoming_sender.close())
            write_task = asyncio.create_task(_write_messages(outgoing_receiver, child))
            try:
                yield incoming_receiver, outgoing_sender
            finally:
                write_task.cancel()
                exit_task.cancel()
                await child.terminate(_SHUTDOWN_GRACE_SECONDS)

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = unwrap_exception_group(error)
            failure = self._to_tool_error(cause)
            if failure is cause:  # It was a `ToolError` already, and keeps its own cause.
                raise failure from failure.__cause__
            raise failure from cause

    def _to_tool_error(self, error: BaseException) -> ToolError:
        if self._child and self._child.overflowed:
            message = f"a message of {self.server} exceeds {SIZE_LIMIT_TEXT}; ask for less"
            return ToolError(message, in_doubt=True, transient=False)
        if self._has_closed_output:
            return ToolError(f"{self.server} closed its output{self.stderr_note}; see its log", in_doubt=True)
        if self._child and not self.is_alive:
            return ToolError(
                f"{self.server} {self._child.exit_description}; check its `command` and `env`", in_doubt=True
            )
        return protocol_error(self.server, error)


def _read_messages(pipe: IO[bytes]) -> Iterator[SessionMessage]:
    while line := pipe.readline(MAX_BYTES + 1):
        if len(line) > MAX_BYTES:
            raise OverflowError
        try:
            data = sanitize_json(json.loads(line.decode("utf-8-sig", "replace")))
            message = jsonrpc_message_adapter.validate_python(data, by_name=False)
        except (ValueError, RecursionError):
            continue  # Servers also print other lines, such as banners.
        yield SessionMessage(message)


def _deliver(stream: MemoryObjectSendStream[SessionMessage], message: SessionMessage) -> None:
    with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
        stream.send_nowait(message)


async def _write_messages(stream: MemoryObjectReceiveStream[SessionMessage], child: ChildProcess) -> None:
    async for outgoing in stream:
        line = outgoing.message.model_dump_json(by_alias=True, exclude_unset=True)
        child.send(line.encode() + b"\n")
