"""Child processes that do not outlive their run, even if the runner is killed.

Threads serve the pipes. asyncio's subprocesses wait for every process that holds a pipe, and report a child's id only
a few loop iterations after it started, which is too late for the watchdog.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO
from weakref import WeakKeyDictionary

from runner.blocking import run_in_thread
from runner.tools.output_limits import READ_SIZE, quote_end
from runner.tools.protocol import ToolContext, ToolError
from runner.tools.templating import rejection_error

OutputReader = Callable[[IO[bytes]], None]
"""Reads a child's standard output, in a thread. It raises `OverflowError` to have the child killed."""

_MAX_STDERR_BYTES = 16_000
_DRAIN_TIMEOUT = 1.0
"""Seconds to keep reading a child's pipes after it exits. Only a process that left its group keeps them open."""


class ChildProcess:
    """A running process that leads its own process group. The group is killed when the process exits."""

    def __init__(self, process: "subprocess.Popen[bytes]", read: OutputReader, on_exit: Callable[[], None]) -> None:
        self.overflowed = False
        """Whether the process was killed for printing too much."""
        self._process = process
        self._reaped = False
        self._stderr = b""
        self._input: SimpleQueue[bytes | None] = SimpleQueue()
        self._exited: Future[int] = Future()
        self._exited.set_running_or_notify_cancel()  # A cancelled `wait` must not cancel the future.
        readers = [_start_thread(lambda: self._read_stdout(read)), _start_thread(self._read_stderr)]
        _start_thread(lambda: self._reap(readers, on_exit))
        if process.stdin:
            _start_thread(self._write_stdin)

    @property
    def exit_code(self) -> int | None:
        """The exit code: negative for a signal, and None while the process runs."""
        return self._process.returncode

    @property
    def exit_description(self) -> str:
        """How the process exited and the end of its standard error, to follow its name in a message."""
        code = self.exit_code or 0
        if code < 0:
            return f"was killed by signal {-code}{self.stderr_note}"
        return f"exited with code {code}{self.stderr_note}"

    @property
    def stderr_note(self) -> str:
        """The end of standard error in parentheses, to append to a message. Empty if there is none."""
        excerpt = quote_end(self._stderr.decode(errors="replace"))
        return f" ({excerpt})" if excerpt else ""

    def send(self, content: bytes) -> None:
        self._input.put(content)

    def close_input(self) -> None:
        self._input.put(None)

    async def wait(self) -> int:
        """Return the exit code, once the group has been killed and its output has been read."""
        return await asyncio.wrap_future(self._exited)

    def kill(self, *, gracefully: bool = False) -> None:
        if self._reaped:
            return  # Another process may have its id by now.
        with suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGTERM if gracefully else signal.SIGKILL)

    async def terminate(self, grace: float = 0) -> None:
        """Kill the process. It first gets `grace` seconds to react to the end of its input, and as many to SIGTERM."""
        try:
            self.close_input()
            if grace and not await self._exits_within(grace):
                self.kill(gracefully=True)
                await self._exits_within(grace)
        finally:
            self.kill()
        await self._exits_within(2 * _DRAIN_TIMEOUT)

    async def _exits_within(self, seconds: float) -> bool:
        if not self._exited.done():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wait(), seconds)
        return self._exited.done()

    def _reap(self, readers: list[threading.Thread], on_exit: Callable[[], None]) -> None:
        """Wait for the process to exit, kill the rest of its group, and let the readers finish."""
        code = self._process.wait()
        self.kill()
        self._reaped = True
        on_exit()
        self.close_input()
        deadline = time.monotonic() + _DRAIN_TIMEOUT
        for reader in readers:
            reader.join(max(deadline - time.monotonic(), 0))
        self._exited.set_result(code)

    def _read_stdout(self, read: OutputReader) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            try:
                read(pipe)
            except OverflowError:
                self.overflowed = True
                self.kill()

    def _read_stderr(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            while block := os.read(pipe.fileno(), READ_SIZE):
                self._stderr = (self._stderr + block)[-_MAX_STDERR_BYTES:]

    def _write_stdin(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:  # A program does not have to read its input.
            while (content := self._input.get()) is not None:
                pipe.write(content)
                pipe.flush()


def _start_thread(target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, daemon=True)
    thread.start()
    return thread


class _Watchdog:
    """Controls the process that runs `watchdog.py`. Does nothing on Windows, which has no process groups."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def start(self) -> None:
        if self._process is None and sys.platform != "win32":
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).with_name("watchdog.py")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # A signal to the runner's process group must not reach it.
            )

    def watch(self, group: int) -> None:
        self._send(f"+{group}")

    def unwatch(self, group: int) -> None:
        self._send(f"-{group}")

    def _send(self, line: str) -> None:
        with self._lock, suppress(OSError):
            if self._process and self._process.stdin:
                self._process.stdin.write(f"{line}\n".encode())

    async def close(self) -> None:
        with self._lock:
            process = self._process
            self._process = None
        if process and process.stdin:
            process.stdin.close()
            await run_in_thread(process.wait)


_WATCHDOGS: WeakKeyDictionary[AsyncExitStack, _Watchdog] = WeakKeyDictionary()
"""One for each run, keyed by the run's exit stack."""


class Launcher:
    """Starts the child processes of a run.

    Create it before adding a child's graceful shutdown to `context.exits`. That stack unwinds in reverse, and closing
    the watchdog kills every child that is left.
    """

    def __init__(self, context: ToolContext) -> None:
        if context.exits not in _WATCHDOGS:
            watchdog = _Watchdog()
            _WATCHDOGS[context.exits] = watchdog
            context.exits.push_async_callback(watchdog.close)
        self._watchdog = _WATCHDOGS[context.exits]
        self._folder = context.folder.absolute()

    def start(
        self,
        argv: Sequence[str],
        read: OutputReader,
        *,
        cwd: str = ".",
        env: Mapping[str, str] | None = None,
        takes_input: bool = False,
    ) -> ChildProcess:
        """Start a program, or raise a `ToolError` with `started=False`. Paths are relative to the workflow's folder."""
        program = argv[0]
        if any("\0" in text for text in (*argv, cwd)):
            raise rejection_error("a command cannot hold a NUL character; leave it out")
        if not os.path.isdir(self._folder / cwd):  # noqa: PTH112 (`Path.is_dir` raises if the name is too long)
            raise rejection_error(f"there is no folder `{cwd}` to run `{program}` in; fix `cwd`")
        is_path = "/" in program or os.sep in program
        executable = self._folder / program if is_path else program
        try:
            self._watchdog.start()
            process = subprocess.Popen(
                [executable, *argv[1:]],
                stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._folder / cwd,
                env=env,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise rejection_error(f"the program `{program}` was not found; install it, or fix its path") from error
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "a word or a variable is malformed"
            message = f"`{program}` cannot be started ({reason}); check that it is executable, and its arguments"
            raise ToolError(message, started=False, transient=isinstance(error, BlockingIOError)) from error
        self._watchdog.watch(process.pid)
        return ChildProcess(process, read, on_exit=lambda: self._watchdog.unwatch(process.pid))
