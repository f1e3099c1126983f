"""95% intervals that stay honest with few rows, and with scores that are all 0 or 1.

A plain t interval has no width when the rows agree, and claims a difference from two rows. So two imagined rows, one
on each side, join the real ones. For scores of 0 or 1 this is close to the intervals of Agresti and Coull (1998) for
a share, and of Bonett and Price (2012) for a paired difference. `benchmarks/false_claims.py` measures the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from scipy.special import stdtrit

Verdict = Literal["better", "worse", "no evidence of a difference", "no verdict"]


@dataclass(frozen=True)
class Estimate:
    """The plain mean of the real rows, which need not be the middle of its interval."""

    mean: float
    low: float
    high: float


def mean_score(scores: Sequence[float]) -> Estimate:
    """From one score for each row."""
    return _estimate(scores, imagined=(0.0, 1.0), least=0.0)


def mean_difference(differences: Sequence[float]) -> Estimate:
    """From one difference for each row.

    The imagined win and loss are of the usual size, since whole points would drown the small differences of a graded
    score. One whole point counts towards that size, so it is 1 where every row is tied.
    """
    size = math.sqrt(fmean([1.0, *(difference**2 for difference in differences if difference)]))
    return _estimate(differences, imagined=(-size, size), least=-1.0)


def verdict(difference: Estimate) -> Verdict:
    return "better" if difference.low > 0 else "worse" if difference.high < 0 else "no evidence of a difference"


def _estimate(values: Sequence[float], imagined: tuple[float, float], least: float) -> Estimate:
    mean = fmean(values)
    if len(values) == 1:
        return Estimate(mean, least, 1.0)
    padded = [*values, *imagined]
    middle = fmean(padded)
    error = math.sqrt(fmean((value - middle) ** 2 for value in padded) / (len(padded) - 1))
    reach = float(stdtrit(len(values) - 1, 0.975)) * error
    return Estimate(mean, max(least, middle - reach), min(1.0, middle + reach))
