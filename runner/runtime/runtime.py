"""What runs in one process share: the journal, connections to models, open tools, and perhaps a budget."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from runner.cluster import check_cluster
from runner.control.budget import BudgetTracker
from runner.control.interrupts import CancelFlag
from runner.journal.histories import stored_turns
from runner.journal.store import Store
from runner.journal.writer import Listener
from runner.language.builtins import Lessons
from runner.language.tools import Tool
from runner.language.workflow import Workflow
from runner.models.backends import Backends
from runner.models.gateway import OnToken
from runner.models.protocol import Backend
from runner.report.traces import tracing
from runner.runtime.results import Pending
from runner.tools.protocol import Scope, ToolContext, ToolError, ToolStub
from runner.tools.toolbox import LoadedTool, ToolLoader

if TYPE_CHECKING:
    from runner.runtime.cluster_client import ClusterClient

DETACHING = threading.Event()
"""Set where this process is ending, and nobody has asked for its runs to stop: those on a cluster then go on."""


@dataclass(frozen=True)
class Callbacks:
    on_event: Sequence[Listener] = ()
    on_token: OnToken | None = None
    on_notice: Callable[[str], None] | None = None
    on_pause: Callable[[list[Pending]], Awaitable[None]] | None = None
    """May have a person decide. The run goes on, with its tools still open, where anything was decided."""


class TestDouble(Backend, ToolStub, Protocol):
    """Plays every model, and some tools."""


@dataclass(frozen=True)
class WorkerResources:
    """What a worker lends to each of its runs."""

    worker: str
    backends: Backends
    halt: CancelFlag
    place_of: Callable[[Path], str]
    """Where an unpacked file lay in the submitter's project."""


class OwnLessonsOpener(ToolLoader):
    """Opens `recall` and `remember` for one run alone. Its other tools are those that all runs share."""

    def __init__(self, shared: ToolLoader, run: str) -> None:
        super().__init__(replace(shared.host, lessons_of=run), shared.stand_in, mock=shared.mock)
        self.shared, self.place_of = shared, shared.place_of

    async def open(self, name: str, spec: Tool, workflow: Workflow, scope: Scope) -> list[LoadedTool] | ToolError:
        opening = super().open if isinstance(spec, Lessons) else self.shared.open
        return await opening(name, spec, workflow, scope)


class Runtime(AsyncExitStack):
    """Leaving it closes the connections and ends the child processes."""

    def __init__(
        self,
        store: Store,
        observers: Callbacks,
        *,
        mock: bool,
        script: TestDouble | None = None,
        lent: WorkerResources | None = None,
    ) -> None:
        super().__init__()
        self.store, self.observers, self.has_real_models = store, observers, not (mock or script)
        self.watchers = observers.on_event
        """Those who asked for events, without the tracing."""
        self.worker = lent.worker if lent else None
        self.halt = lent.halt if lent else CancelFlag()
        self.backends = lent.backends if lent else Backends(self.notify, script)
        self.opener = ToolLoader(ToolContext(Path(), store.home, self, self.notify), script, mock=mock)
        self.budget: BudgetTracker | None = None
        """Covers all its runs together. It knows only of this process, and wakes its calls without polling."""
        self._told: set[str] = set()
        if script is None and (traces := tracing(store.events, partial(stored_turns, store), self.notify)):
            self.observers = replace(observers, on_event=[traces.on_event, *observers.on_event])
            self.push_async_callback(traces.close)
        if lent:
            self.opener.place_of = lent.place_of
        else:
            self.push_async_callback(self.backends.close)

    @cached_property
    def cluster(self) -> "ClusterClient":
        """Raises `InvalidError` where there can be none."""
        check_cluster()
        from runner.runtime.cluster_client import ClusterClient

        return ClusterClient(self)

    def notify(self, notice: str) -> None:
        if self.observers.on_notice and notice not in self._told:
            self._told.add(notice)
            self.observers.on_notice(notice)
