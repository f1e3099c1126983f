"""What tools, libraries and child processes print, which must neither reach the result nor show a secret."""

import codecs
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from select import select

from runner.cli.output import tell
from runner.journal.events import EventJson as Event
from runner.report.formatting import printable
from runner.secrets import MaskedStream


class Relay:
    """Hands `say` each line that comes through a pipe, masked."""

    def __init__(self, source: int, say: Callable[[str], None]) -> None:
        self._source, self._say = source, say
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._masked = MaskedStream(self._by_line)
        self._turn = threading.Lock()
        self._unfinished, self._ended = "", False

    def follow(self) -> None:
        """Until the pipe's last writer has gone."""
        while not self._ended:
            if sys.platform == "win32":  # which cannot look into a pipe, so lines may come late there
                self._read()
            else:
                select([self._source], [], [])
                self.catch_up()
        os.close(self._source)

    def catch_up(self) -> None:
        """Says the lines that were printed until now, so that the next word of the runner's own comes after them."""
        if sys.platform != "win32":
            with self._turn:
                if not self._ended and select([self._source], [], [], 0)[0]:
                    self._read()

    def on_event(self, event: Event) -> None:
        if event["event"].startswith("tool."):
            self.catch_up()

    def say(self, line: str) -> None:
        self.catch_up()
        self._say(line)

    def _read(self) -> None:
        content = os.read(self._source, 65536)  # all that a pipe holds
        self._masked.feed(self._decoder.decode(content))
        if not content:
            self._masked.finish()
            self._by_line("\n" if self._unfinished else "")
            self._ended = True

    def _by_line(self, text: str) -> None:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in lines:
            self._say(printable(line.rstrip("\r").rpartition("\r")[2]))


@contextmanager
def stray_output(say: Callable[[str], None] = tell) -> Iterator[Relay]:
    source, sink = os.pipe()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", line_buffering=True)
    _redirect(sink)
    relay = Relay(source, say)
    (reader := threading.Thread(target=relay.follow, daemon=True)).start()
    try:
        yield relay
    finally:
        for stream in (sys.__stdout__, sys.__stderr__):
            with suppress(OSError, ValueError):
                stream.flush() if stream else None
        _redirect(os.open(os.devnull, os.O_WRONLY))  # an abandoned tool may still print, with nobody left to mask it
        relay.catch_up()
        reader.join(0.5)  # a child process may still hold the pipe


def _redirect(sink: int) -> None:
    for descriptor in (1, 2):
        os.dup2(sink, descriptor)
    os.close(sink)
