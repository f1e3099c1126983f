"""A run under way, as a live tree in a terminal."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from runner.journal.events import EventJson as Event
from runner.journal.events import parse_event
from runner.journal.run_state import RunState
from runner.report.formatting import spend
from runner.report.progress import Progress
from runner.report.tree import RunTree


class LiveTree(Progress):
    def __init__(self, stream: TextIO, earlier: Iterable[Event] = ()) -> None:
        super().__init__(stream)
        self.console = Console(file=stream, highlight=False)
        self.tree, self.record = RunTree(full=False), RunState()
        self._lock = threading.Lock()  # the picture is drawn by another thread
        self._live: Live | None = None
        self._last_event = time.monotonic()
        for event in earlier:
            self.on_event(event)

    def on_event(self, event: Event) -> None:
        with self._lock:
            self.tree.add(event)
            self.record.apply(parse_event(event))
            self._last_event = time.monotonic()

    def on_token(self, path: str, text: str) -> None:
        with self._lock:
            self.tree.stream(path, text)

    def say(self, line: str) -> None:
        self.console.print(Text(line), soft_wrap=True)

    def _lines(self) -> list[Text]:
        with self._lock:
            lines = self.tree.lines(self.console.width)
        for line in lines:
            line.no_wrap = True
            line.truncate(self.console.width, overflow="ellipsis")
        return lines

    def _picture(self) -> Group:
        usage = self.record.usage()
        usage["seconds"] += time.monotonic() - self._last_event
        footer = Text(
            spend(usage) if self.record.start_event else "starting…", "dim", no_wrap=True, overflow="ellipsis"
        )
        return Group(*self._lines()[-max(1, self.console.height - 2) :], footer)

    def _start(self) -> None:
        options = {"transient": True, "redirect_stdout": False, "redirect_stderr": False}
        self._live = Live(console=self.console, get_renderable=self._picture, refresh_per_second=8, **options)  # type: ignore[arg-type]
        self._live.start()

    def _stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            self._stop()
            for line in self._lines():
                self.console.print(line)

    @contextmanager
    def suspended(self) -> Iterator[None]:
        self._stop()
        try:
            yield
        finally:
            self._start()
