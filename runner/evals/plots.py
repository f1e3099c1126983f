"""Where the marks of a plot go. Places are percentages, so a plot fits any screen and its text keeps its size."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from runner.evals.statistics import Estimate


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @property
    def ticks(self) -> list[float]:
        return [self.low, (self.low + self.high) / 2, self.high]

    def x(self, value: float) -> str:
        return f"{self._share(value):.2%}"

    def y(self, value: float) -> str:
        return f"{1 - self._share(value):.2%}"

    def _share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


SCORES = Axis(0, 1)


def around_zero(differences: Iterable[Estimate]) -> Axis:
    reach = _round_up(max(max(-each.low, each.high) for each in differences))
    return Axis(-reach, reach)


def from_zero(values: Iterable[float]) -> Axis:
    return Axis(0, _round_up(max(values) or 1))


def of_rounds(rounds: int) -> Axis:
    return Axis(0.5, rounds + 0.5)


def _round_up(value: float) -> float:
    """To a number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * unit >= value)
