"""Upper bounds, and their sums. Where there is no bound, the reasons are carried along instead."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Self


@dataclass(frozen=True)
class NoBound:
    reasons: frozenset[str] = frozenset()
    despite_budgets: bool = False

    @classmethod
    def since(cls, reason: str, *, despite_budgets: bool = False) -> Self:
        return cls(frozenset([reason]), despite_budgets)


Amount = float | NoBound

_COUNTABLE = 1e200


def _either(first: Amount, second: Amount) -> NoBound:
    both = [one for one in (first, second) if isinstance(one, NoBound)]
    return NoBound(frozenset().union(*(one.reasons for one in both)), any(one.despite_budgets for one in both))


def plus(first: Amount, second: Amount) -> Amount:
    return _either(first, second) if isinstance(first, NoBound) or isinstance(second, NoBound) else first + second


def times(first: Amount, second: Amount) -> Amount:
    if first == 0 or second == 0:
        return 0
    if isinstance(first, NoBound) or isinstance(second, NoBound):
        return _either(first, second)
    return (
        first * second
        if abs(first) < _COUNTABLE / abs(second)
        else NoBound.since("the counts are too large to multiply")
    )


def larger(first: Amount, second: Amount) -> Amount:
    return _either(first, second) if isinstance(first, NoBound) or isinstance(second, NoBound) else max(first, second)


def smaller(first: Amount, second: Amount) -> Amount:
    if isinstance(second, NoBound):
        return first
    return second if isinstance(first, NoBound) else min(first, second)


SPEND = ("model_calls", "tool_calls", "output_tokens", "output_usd", "usd")
CHAIN = "longest_chain"
TOTAL = None

Key = tuple[object, str]
"""Whose figure it is (`TOTAL`, a node or a tool), and of what."""


@dataclass(frozen=True)
class CostBounds:
    """Each figure is a worst case of its own: no one run need reach them all."""

    figures: Mapping[Key, Amount] = field(default_factory=dict)

    @classmethod
    def of(cls, owner: object = TOTAL, **figures: Amount) -> Self:
        return cls({(owner, measure): amount for measure, amount in figures.items()})

    def get(self, measure: str, owner: object = TOTAL) -> Amount:
        return self.figures.get((owner, measure), 0)

    def __add__(self, other: "CostBounds") -> "CostBounds":
        return self._merged(other, plus)

    def __or__(self, other: "CostBounds") -> "CostBounds":
        """One or the other happens."""
        return self._merged(other, larger)

    def __mul__(self, count: Amount) -> "CostBounds":
        return CostBounds({key: times(amount, count) for key, amount in self.figures.items()} if count else {})

    def _merged(self, other: "CostBounds", merge: Callable[[Amount, Amount], Amount]) -> "CostBounds":
        both = {key: merge(self.figures[key], other.figures[key]) for key in self.figures.keys() & other.figures.keys()}
        return CostBounds({**self.figures, **other.figures, **both})

    def with_chain(self, length: Amount) -> "CostBounds":
        return CostBounds({**self.figures, (TOTAL, CHAIN): smaller(length, self.get("model_calls"))})

    def capped(self, ceilings: Mapping[str, float]) -> "CostBounds":
        figures = {
            key: amount
            if isinstance(amount, NoBound) and amount.despite_budgets
            else smaller(amount, ceilings.get(key[1], amount))
            for key, amount in self.figures.items()
        }
        return CostBounds(figures).with_chain(self.get(CHAIN))


def largest(*amounts: Amount) -> Amount:
    return reduce(larger, amounts) if amounts else 0
