"""One running program: its pipes, and its end.

Threads serve the pipes. asyncio's subprocesses wait for every holder of a pipe, and tell a child's id only some turns
of the loop after it started, which is too late for the watchdog.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import IO

from runner.tools.output_limits import end_of

Reader = Callable[[IO[bytes]], None]
"""Reads a child's standard output, in a thread. It raises `OverflowError` to have the child killed."""

_KEPT_OF_STDERR = 16_000
_LAST_OUTPUT_SECONDS = 1.0
"""How long an ended child's pipes are read on. Only a process that left the group keeps them open."""


class Child:
    """A process that leads its own group. The group ends when it does."""

    def __init__(self, process: "subprocess.Popen[bytes]", read: Reader, on_end: Callable[[], None]) -> None:
        self.overflowed = False
        self._process = process
        self._gone = False
        self._stderr = b""
        self._input: SimpleQueue[bytes | None] = SimpleQueue()
        self._ended: Future[int] = Future()
        self._ended.set_running_or_notify_cancel()
        readers = [_thread(lambda: self._read_output(read)), _thread(self._read_errors)]
        _thread(lambda: self._see_out(readers, on_end))
        if process.stdin:
            _thread(self._write_input)

    @property
    def code(self) -> int | None:
        """The exit code, negative for a signal. None while it runs."""
        return self._process.returncode

    @property
    def ending(self) -> str:
        """How it ended and what it last complained of, to follow its name in a message."""
        code = self.code or 0
        how = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        return how + self.last_words

    @property
    def last_words(self) -> str:
        said = end_of(self._stderr.decode(errors="replace"))
        return f" ({said})" if said else ""

    def send(self, content: bytes) -> None:
        self._input.put(content)

    def close_input(self) -> None:
        self._input.put(None)

    async def wait(self) -> int:
        """Returns once the group is ended and its output read."""
        return await asyncio.wrap_future(self._ended)

    def kill(self, *, gently: bool = False) -> None:
        if self._gone:
            return  # its id may be another's by now
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGTERM if gently else signal.SIGKILL)

    async def end(self, grace: float = 0) -> None:
        """With `grace`, it has that many seconds to heed the end of its input, and as many to heed SIGTERM."""
        try:
            self.close_input()
            if grace and not await self._ends_within(grace):
                self.kill(gently=True)
                await self._ends_within(grace)
        finally:
            self.kill()
        await self._ends_within(2 * _LAST_OUTPUT_SECONDS)

    async def _ends_within(self, seconds: float) -> bool:
        if not self._ended.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), seconds)
        return self._ended.done()

    def _see_out(self, readers: list[threading.Thread], on_end: Callable[[], None]) -> None:
        code = self._process.wait()
        self.kill()
        self._gone = True
        on_end()
        self.close_input()
        deadline = time.monotonic() + _LAST_OUTPUT_SECONDS
        for reader in readers:
            reader.join(max(deadline - time.monotonic(), 0))
        self._ended.set_result(code)

    def _read_output(self, read: Reader) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            try:
                read(pipe)
            except OverflowError:
                self.overflowed = True
                self.kill()

    def _read_errors(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            while block := os.read(pipe.fileno(), 65536):
                self._stderr = (self._stderr + block)[-_KEPT_OF_STDERR:]

    def _write_input(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # a program need not read its input
            while (content := self._input.get()) is not None:
                pipe.write(content)
                pipe.flush()


def _thread(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread
