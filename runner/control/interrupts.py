"""The ways in which an execution stops without failing. `on_error` catches none of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from runner.journal.events import NodeStatus
from runner.journal.paths import ROOT_PATH
from runner.json_data import Json

BATCH_PATH = "*"
"""Used as the path of the budget that the runs of a batch share."""


class Interrupt(Exception):
    status: ClassVar[NodeStatus] = "stopped"
    """The status of the nodes that it interrupts."""


class Cancelled(Interrupt):
    """No new call may start, because a parallel node has failed or the worker is shutting down."""


class Paused(Interrupt):
    """The run needs decisions on the requests with these ids."""

    status = "paused"

    def __init__(self, ids: Sequence[str], *, in_doubt: bool = False) -> None:
        self.ids = list(ids)
        self.in_doubt = in_doubt


@dataclass(frozen=True)
class PartialResult:
    """The result of the work that finished before a budget was reached."""

    value: Json


class BudgetExceeded(Interrupt):
    status = "limit"

    def __init__(self, path: str, key: str, amount: float) -> None:
        # This text can reach a prompt through `meta.NODE.error`, so rewording it changes fingerprints.
        owner = {ROOT_PATH: "the run", BATCH_PATH: "the batch"}.get(path, f"`{path}`")
        unit = "s" if key == "time" else ""
        super().__init__(f"{owner} reached its budget of {key}={amount:.10g}{unit}")
        self.path = path
        self.key = key
        self.partial_result: PartialResult | None = None


class CancelFlag:
    """Stops new calls from starting in a block and in the blocks inside it. Calls in flight still finish."""

    def __init__(self, parent: "CancelFlag | None" = None) -> None:
        self._parent = parent
        self.is_set_here = False

    def set(self) -> None:
        self.is_set_here = True

    def is_set(self) -> bool:
        return self.is_set_here or (self._parent is not None and self._parent.is_set())

    def raise_if_set(self) -> None:
        if self.is_set():
            raise Cancelled
