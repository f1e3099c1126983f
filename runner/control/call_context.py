"""Where in a run an effect is asked for."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Self

from runner.control.budget import BudgetTracker
from runner.control.interrupts import CancelFlag
from runner.journal.events import Event
from runner.journal.run_state import RunState


@dataclass(frozen=True, slots=True)
class CallContext:
    path: str = ""
    node: str = ""
    allowances: tuple[BudgetTracker, ...] = ()
    """Outermost first."""
    halt: CancelFlag = field(default_factory=CancelFlag)
    items: tuple[tuple[str, Set[str]], ...] = ()
    """For each `for_each` around it: this item's path, and the paths of all its items."""

    @property
    def location(self) -> Event:
        return {"node": self.node, "path": self.path}

    def at(self, path: str, node: str | None = None, halt: CancelFlag | None = None) -> "CallContext":
        return CallContext(path, node or self.node, self.allowances, self.halt if halt is None else halt, self.items)

    def under(self, limits: Mapping[str, float], record: RunState) -> Self:
        if not limits:
            return self
        return replace(self, allowances=(*self.allowances, BudgetTracker(self.path, limits, record.spent[self.path])))
