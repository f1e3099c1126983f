"""Where in a run a model or a tool is called, and which budgets apply there."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from runner.control.budget import BudgetTracker
from runner.control.interrupts import CancelFlag
from runner.journal.events import NodeFields
from runner.journal.run_state import RunState
from runner.json_data import Json, digest


@dataclass(frozen=True, slots=True)
class ForEachItem:
    path: str
    all_items: Mapping[str, Json]
    """All items of its `for_each`, by path."""

    @property
    def digest(self) -> str:
        return digest(self.all_items[self.path])


@dataclass(frozen=True, slots=True)
class CallContext:
    run: str
    path: str
    node: str
    budgets: tuple[BudgetTracker, ...]
    """Outermost first."""
    cancel_flag: CancelFlag
    items: tuple[ForEachItem, ...] = ()
    """One for each enclosing `for_each`."""

    def event_fields(self) -> NodeFields:
        return {"run": self.run, "node": self.node, "path": self.path}

    def at(self, path: str, node: str | None = None) -> "CallContext":
        return CallContext(self.run, path, node or self.node, self.budgets, self.cancel_flag, self.items)

    def with_cancel_flag(self, cancel_flag: CancelFlag) -> "CallContext":
        return CallContext(self.run, self.path, self.node, self.budgets, cancel_flag, self.items)

    def with_budget(self, limits: Mapping[str, float], state: RunState) -> "CallContext":
        """Add a budget for everything at and inside this path."""
        if not limits:
            return self
        budget = BudgetTracker(self.path, limits, state.spent[self.path])
        return replace(self, budgets=(*self.budgets, budget))
