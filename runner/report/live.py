"""Show a run's progress as a tree that is redrawn in the terminal."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from runner.journal.events import Event
from runner.journal.run_state import RunState
from runner.report.formatting import format_usage
from runner.report.log_lines import ProgressPrinter
from runner.report.tree import RunTree

_RESERVED_LINES = 2
"""For the footer and the cursor."""


class LiveTree(ProgressPrinter):
    def __init__(self, stream: TextIO, past_events: Iterable[Event] = ()) -> None:
        super().__init__(stream)
        self._console = Console(file=stream, highlight=False)
        self._tree = RunTree(full=False)
        self._state = RunState()
        self._lock = threading.Lock()  # rich renders on another thread.
        self._live: Live | None = None
        self._last_event_at = time.monotonic()
        for event in past_events:
            self.on_event(event)

    def on_event(self, event: Event) -> None:
        with self._lock:
            self._tree.add(event)
            self._state.apply(event)
            self._last_event_at = time.monotonic()

    def on_token(self, path: str, text: str) -> None:
        with self._lock:
            self._tree.add_streamed_text(path, text)

    def print_line(self, line: str) -> None:
        self._console.print(Text(line), soft_wrap=True)

    @contextmanager
    def show(self) -> Iterator[None]:
        self._start()
        try:
            yield
        finally:
            self._stop()
            for line in self._render_tree():
                self._console.print(line)

    @contextmanager
    def suspend(self) -> Iterator[None]:
        self._stop()
        try:
            yield
        finally:
            self._start()

    def _start(self) -> None:
        self._live = Live(
            console=self._console,
            get_renderable=self._render_frame,
            refresh_per_second=8,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def _stop(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _render_frame(self) -> Group:
        usage = self._state.usage()
        usage["seconds"] += time.monotonic() - self._last_event_at
        status = format_usage(usage) if self._state.start_event else "starting…"
        footer = Text(status, "dim", no_wrap=True, overflow="ellipsis")
        max_lines = max(1, self._console.height - _RESERVED_LINES)
        return Group(*self._render_tree()[-max_lines:], footer)

    def _render_tree(self) -> list[Text]:
        with self._lock:
            lines = self._tree.render(self._console.width)
        for line in lines:
            line.no_wrap = True
            line.truncate(self._console.width, overflow="ellipsis")
        return lines
