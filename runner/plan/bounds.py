"""Arithmetic on upper bounds. A quantity without a bound carries the reasons why it has none."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Self

MAX_PRODUCT = 1e200
"""A larger product counts as unbounded, so that later arithmetic cannot overflow a float."""

SPEND_METRICS = ("model_calls", "tool_calls", "output_tokens", "output_usd", "usd")
LONGEST_CHAIN = "longest_chain"
"""The metric that counts the model calls that must run one after another."""
TOTAL = None
"""The owner of the figures that are not attributed to one node or tool."""


@dataclass(frozen=True)
class Unbounded:
    reasons: frozenset[str] = frozenset()
    ignores_budgets: bool = False
    """Whether even a budget cannot limit the quantity."""

    @classmethod
    def because(cls, reason: str, *, ignores_budgets: bool = False) -> Self:
        return cls(frozenset([reason]), ignores_budgets)


Bound = float | Unbounded


def add(first: Bound, second: Bound) -> Bound:
    if isinstance(first, Unbounded) or isinstance(second, Unbounded):
        return _merge_unbounded(first, second)
    return first + second


def multiply(first: Bound, second: Bound) -> Bound:
    if first == 0 or second == 0:
        return 0
    if isinstance(first, Unbounded) or isinstance(second, Unbounded):
        return _merge_unbounded(first, second)
    if abs(first) < MAX_PRODUCT / abs(second):
        return first * second
    return Unbounded.because("the counts are too large to multiply")


def max_bound(first: Bound, second: Bound) -> Bound:
    if isinstance(first, Unbounded) or isinstance(second, Unbounded):
        return _merge_unbounded(first, second)
    return max(first, second)


def min_bound(first: Bound, second: Bound) -> Bound:
    if isinstance(second, Unbounded):
        return first
    if isinstance(first, Unbounded):
        return second
    return min(first, second)


def max_of_bounds(bounds: Iterable[Bound]) -> Bound:
    """Return the largest of several bounds, or 0 if there are none."""
    values = list(bounds)
    return reduce(max_bound, values) if values else 0


def _merge_unbounded(first: Bound, second: Bound) -> Unbounded:
    unbounded = [bound for bound in (first, second) if isinstance(bound, Unbounded)]
    reasons = frozenset(reason for bound in unbounded for reason in bound.reasons)
    return Unbounded(reasons, any(bound.ignores_budgets for bound in unbounded))


@dataclass(frozen=True)
class CostBounds:
    """A set of upper bounds. Each is a separate worst case, so no single run needs to reach them all.

    `a + b` is the cost of doing both, `a | b` of doing either one, and `a * n` of doing `a` `n` times.
    """

    figures: Mapping[tuple[object, str], Bound] = field(default_factory=dict)
    """Keyed by owner (`TOTAL`, a node or a tool) and metric."""

    @classmethod
    def of(cls, owner: object = TOTAL, **metrics: Bound) -> Self:
        return cls({(owner, metric): bound for metric, bound in metrics.items()})

    def get(self, metric: str, owner: object = TOTAL) -> Bound:
        return self.figures.get((owner, metric), 0)

    def __add__(self, other: "CostBounds") -> "CostBounds":
        return self._combine(other, add)

    def __or__(self, other: "CostBounds") -> "CostBounds":
        return self._combine(other, max_bound)

    def __mul__(self, count: Bound) -> "CostBounds":
        if count == 0:
            return CostBounds()
        return CostBounds({key: multiply(bound, count) for key, bound in self.figures.items()})

    def with_longest_chain(self, length: Bound) -> "CostBounds":
        """Return a copy with this chain length, limited to the number of model calls."""
        length = min_bound(length, self.get("model_calls"))
        return CostBounds({**self.figures, (TOTAL, LONGEST_CHAIN): length})

    def cap(self, ceilings: Mapping[str, Bound]) -> "CostBounds":
        """Return a copy in which no figure exceeds the ceiling for its metric."""
        figures = dict(self.figures)
        for (owner, metric), bound in self.figures.items():
            ignores_budgets = isinstance(bound, Unbounded) and bound.ignores_budgets
            if metric in ceilings and not ignores_budgets:
                figures[owner, metric] = min_bound(bound, ceilings[metric])
        return CostBounds(figures).with_longest_chain(self.get(LONGEST_CHAIN))

    def _combine(self, other: "CostBounds", operation: Callable[[Bound, Bound], Bound]) -> "CostBounds":
        figures = {**self.figures, **other.figures}
        for key in self.figures.keys() & other.figures.keys():
            figures[key] = operation(self.figures[key], other.figures[key])
        return CostBounds(figures)
