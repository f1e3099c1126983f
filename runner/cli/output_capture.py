"""Capture what tools, libraries and child processes print, to keep it out of the result and to mask its secrets."""

import codecs
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from select import select

from runner.cli.output import STDERR_FD, STDOUT_FD, print_stderr
from runner.journal.events import Event, ToolEvent
from runner.report.formatting import escape_control_characters
from runner.secrets import MaskedStream

_PIPE_CAPACITY = 65536
_READER_EXIT_TIMEOUT = 0.5


class OutputRelay:
    """Reads a pipe, and prints each line with its secrets masked."""

    def __init__(self, pipe: int, print_line: Callable[[str], None]) -> None:
        self._pipe = pipe
        self._print_line = print_line
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._masked_stream = MaskedStream(self._print_complete_lines)
        self._lock = threading.Lock()
        self._partial_line: list[str] = []
        self._at_eof = False

    def read_until_eof(self) -> None:
        while not self._at_eof:
            if sys.platform == "win32":  # Windows cannot poll a pipe, so lines may be printed late there.
                self._read()
            else:
                select([self._pipe], [], [])
                self.drain()
        os.close(self._pipe)

    def drain(self) -> None:
        """Print the lines that were captured so far, so that the runner's next message follows them."""
        if sys.platform != "win32":
            with self._lock:
                if not self._at_eof and self._is_readable():
                    self._read()

    def on_event(self, event: Event) -> None:
        if isinstance(event, ToolEvent):
            self.drain()

    def print_line(self, line: str) -> None:
        """Print one of the runner's own lines, after everything that was captured before it."""
        self.drain()
        self._print_line(line)

    def _is_readable(self) -> bool:
        readable, _, _ = select([self._pipe], [], [], 0)
        return bool(readable)

    def _read(self) -> None:
        content = os.read(self._pipe, _PIPE_CAPACITY)
        self._masked_stream.feed(self._decoder.decode(content))
        if not content:
            self._masked_stream.finish()
            if any(self._partial_line):
                self._print_complete_lines("\n")
            self._at_eof = True

    def _print_complete_lines(self, text: str) -> None:
        self._partial_line.append(text)
        if "\n" not in text:
            return
        lines = "".join(self._partial_line).split("\n")
        self._partial_line = [lines.pop()]
        for line in lines:
            visible = line.rstrip("\r").rpartition("\r")[2]  # A progress bar overwrites its line after each `\r`.
            self._print_line(escape_control_characters(visible))


@contextmanager
def capture_output(print_line: Callable[[str], None] = print_stderr) -> Iterator[OutputRelay]:
    """Send everything that is written to standard output and error to `print_line`. After the block, discard it."""
    read_end, write_end = os.pipe()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    _redirect_standard_streams(write_end)
    relay = OutputRelay(read_end, print_line)
    reader = threading.Thread(target=relay.read_until_eof, daemon=True)
    reader.start()
    try:
        yield relay
    finally:
        _flush_standard_streams()
        # An abandoned tool may still print, and nothing would mask its output.
        _redirect_standard_streams(os.open(os.devnull, os.O_WRONLY))
        relay.drain()
        reader.join(_READER_EXIT_TIMEOUT)  # A child process may keep the pipe open.


def print_captured(line: str) -> None:
    """Print through the capture, which masks the line and keeps it in order with the output of tools."""
    print(line, file=sys.stderr)


def _flush_standard_streams() -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            with suppress(OSError, ValueError):
                stream.flush()


def _redirect_standard_streams(target: int) -> None:
    os.dup2(target, STDOUT_FD)
    os.dup2(target, STDERR_FD)
    os.close(target)
