"""Where in a run an effect is asked for."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Self

from runner.control.budget import Allowance
from runner.control.interrupts import Halt
from runner.journal.events import Event
from runner.journal.run_state import Record


@dataclass(frozen=True, slots=True)
class Spot:
    path: str = ""
    node: str = ""
    allowances: tuple[Allowance, ...] = ()
    """Outermost first."""
    halt: Halt = field(default_factory=Halt)
    items: tuple[tuple[str, Set[str]], ...] = ()
    """For each `for_each` around it: this item's path, and the paths of all its items."""

    @property
    def place(self) -> Event:
        return {"node": self.node, "path": self.path}

    def at(self, path: str, node: str | None = None, halt: Halt | None = None) -> "Spot":
        return Spot(path, node or self.node, self.allowances, self.halt if halt is None else halt, self.items)

    def under(self, limits: Mapping[str, float], record: Record) -> Self:
        if not limits:
            return self
        return replace(self, allowances=(*self.allowances, Allowance(self.path, limits, record.spent[self.path])))
