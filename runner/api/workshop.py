"""What runs in one process share: the journal, connections to models, open tools, and perhaps a budget."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Protocol

from runner.api.results import Pending
from runner.control.budget import Allowance
from runner.journal.histories import stored_turns
from runner.journal.sqlite import Store
from runner.journal.writer import Listener
from runner.models.backends import Backends
from runner.models.gateway import OnToken
from runner.models.protocol import Backend
from runner.report.traces import tracing
from runner.tools.protocol import Host, StandIn
from runner.tools.toolbox import Opener


@dataclass(frozen=True)
class Observers:
    on_event: Sequence[Listener] = ()
    on_token: OnToken | None = None
    on_notice: Callable[[str], None] | None = None
    on_pause: Callable[[list[Pending]], Awaitable[None]] | None = None
    """May have a person decide. The run goes on, with its tools still open, where anything was decided."""


class Script(Backend, StandIn, Protocol):
    """Plays every model, and some tools."""


class Workshop(AsyncExitStack):
    """Leaving it closes the connections and ends the child processes."""

    def __init__(self, store: Store, observers: Observers, *, mock: bool, script: Script | None = None) -> None:
        super().__init__()
        self.store, self.observers, self.has_real_models = store, observers, not (mock or script)
        self.backends = Backends(self.notify, script)
        self.opener = Opener(Host(Path(), store.home, self, self.notify), script, mock=mock)
        self.budget: Allowance | None = None
        """Covers all its runs together."""
        self._told: set[str] = set()
        if script is None and (traces := tracing(store.events, partial(stored_turns, store), self.notify)):
            self.observers = replace(observers, on_event=[traces.on_event, *observers.on_event])
            self.push_async_callback(traces.close)
        self.push_async_callback(self.backends.close)

    def notify(self, notice: str) -> None:
        if self.observers.on_notice and notice not in self._told:
            self._told.add(notice)
            self.observers.on_notice(notice)
