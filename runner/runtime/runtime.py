"""The resources that the runs of one command share: the journal, model connections, tools, and a batch's budget."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from runner.control.budget import BudgetTracker
from runner.control.interrupts import CancelFlag
from runner.journal.store import Store
from runner.journal.writer import Listener
from runner.models.backends import Backends
from runner.models.protocol import Backend, OnToken
from runner.report.traces import create_trace_listener
from runner.runtime.results import Pending
from runner.tools.loader import ToolLoader
from runner.tools.protocol import ToolContext, ToolStub

DETACHING = threading.Event()
"""Set when this process is exiting although nobody asked to stop its runs. Runs on a cluster then continue."""


@dataclass(frozen=True)
class Callbacks:
    listeners: Sequence[Listener] = ()
    on_token: OnToken | None = None
    on_notice: Callable[[str], None] | None = None
    on_pause: Callable[[list[Pending]], Awaitable[None]] | None = None
    """May ask a person to decide. If anything is decided, the run continues with its tools still loaded."""


class TestDouble(Backend, ToolStub, Protocol):
    """Replaces every model, and some tools, in an offline test."""


@dataclass(frozen=True)
class WorkerResources:
    """What a worker provides to each of its runs."""

    name: str
    backends: Backends
    cancel_flag: CancelFlag
    project_path: Callable[[Path], str]
    """Returns the path that an unpacked file has in the submitter's project."""


class Runtime(AsyncExitStack):
    """An async context manager. Its exit closes the connections and ends the child processes."""

    def __init__(
        self,
        store: Store,
        callbacks: Callbacks,
        *,
        mock: bool,
        test_double: TestDouble | None = None,
        worker: WorkerResources | None = None,
    ) -> None:
        super().__init__()
        self.store = store
        self.callbacks = callbacks
        self.has_real_models = not mock and test_double is None
        self.batch_budget: BudgetTracker | None = None
        """Covers all runs together. It knows only this process, and wakes waiting calls without polling."""
        self._notices: set[str] = set()

        self.listeners = list(callbacks.listeners)
        """For the runs that execute in this process: the caller's listeners, and tracing."""
        if test_double is None:
            self._start_tracing()

        self.worker_name = worker.name if worker else None
        self.cancel_flag = worker.cancel_flag if worker else CancelFlag()
        if worker:
            self.backends = worker.backends
        else:
            self.backends = Backends(self.notify, test_double)
            self.push_async_callback(self.backends.close)

        tool_context = ToolContext(folder=Path(), home=store.home, exits=self, notify=self.notify)
        project_path = worker.project_path if worker else None
        self.tool_loader = ToolLoader(tool_context, test_double, mock=mock, project_path=project_path)

    def notify(self, notice: str) -> None:
        """Show a notice, unless it was shown before."""
        if self.callbacks.on_notice and notice not in self._notices:
            self._notices.add(notice)
            self.callbacks.on_notice(notice)

    def _start_tracing(self) -> None:
        trace_listener = create_trace_listener(self.store, self.notify)
        if trace_listener:
            self.listeners.insert(0, trace_listener.on_event)
            self.push_async_callback(trace_listener.close)
