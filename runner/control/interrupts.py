"""The ways in which a walk stops short without failing. `on_error` catches none of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from runner.json_data import Json

BATCH = "*"
"""In place of a path, for the budget that the runs of a batch share."""


class Interrupt(Exception):
    status = "stopped"


class Cancelled(Interrupt):
    """Something beside this node failed, so nothing new is started."""


class Paused(Interrupt):
    status = "paused"

    def __init__(self, ids: Sequence[str], *, in_doubt: bool = False) -> None:
        self.ids = list(ids)
        self.in_doubt = in_doubt


@dataclass(frozen=True)
class PartialResult:
    """What can be made of the work that finished before a limit."""

    value: Json


class BudgetExceeded(Interrupt):
    status = "limit"

    def __init__(self, path: str, key: str, amount: float) -> None:
        owner = {"": "the run", BATCH: "the batch"}.get(path, f"`{path}`")
        super().__init__(f"{owner} reached its budget of {key}={amount:.10g}{'s' * (key == 'time')}")
        self.path = path
        self.key = key
        self.so_far: PartialResult | None = None


class CancelFlag:
    """A flag that also counts as raised where that of an enclosing block is."""

    def __init__(self, outer: "CancelFlag | None" = None) -> None:
        self.outer = outer
        self.raised = False

    def __bool__(self) -> bool:
        return self.raised or bool(self.outer)

    def check(self) -> None:
        if self:
            raise Cancelled
