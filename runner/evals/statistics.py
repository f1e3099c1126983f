"""95% confidence intervals that remain valid with few rows, and with scores that are all 0 or 1.

A plain t interval has no width when the rows agree, and can claim a difference from two rows. So two
pseudo-observations, one on each side, are added to the real rows. For scores of 0 or 1 this is close to the intervals
of Agresti and Coull (1998) for a proportion, and of Bonett and Price (2012) for a paired difference.
`benchmarks/false_claims.py` measures the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from scipy.special import stdtrit

Verdict = Literal["better", "worse", "no evidence of a difference", "no verdict"]

_UPPER_QUANTILE = 0.975
"""For a two-sided 95% interval."""


@dataclass(frozen=True)
class Estimate:
    """A mean with its interval. The mean is of the real rows only, so it may not be the middle of the interval."""

    mean: float
    low: float
    high: float


def estimate_score(scores: Sequence[float]) -> Estimate:
    """Estimate the mean score from one score for each row."""
    return _estimate_mean(scores, pseudo_observations=(0.0, 1.0), minimum=0.0)


def estimate_difference(differences: Sequence[float]) -> Estimate:
    """Estimate the mean difference from one difference for each row.

    The pseudo-observations are a win and a loss of typical size, because whole points would swamp the small differences
    of a graded score. One whole point counts towards that size, so it is 1 if every row is tied.
    """
    squares = [difference**2 for difference in differences if difference]
    typical_size = math.sqrt(fmean([1.0, *squares]))
    return _estimate_mean(differences, pseudo_observations=(-typical_size, typical_size), minimum=-1.0)


def get_verdict(difference: Estimate) -> Verdict:
    if difference.low > 0:
        return "better"
    if difference.high < 0:
        return "worse"
    return "no evidence of a difference"


def _estimate_mean(values: Sequence[float], pseudo_observations: tuple[float, float], minimum: float) -> Estimate:
    mean = fmean(values)
    if len(values) == 1:
        return Estimate(mean, minimum, 1.0)
    padded = [*values, *pseudo_observations]
    center = fmean(padded)
    variance = fmean((value - center) ** 2 for value in padded)
    standard_error = math.sqrt(variance / (len(padded) - 1))
    t_value = float(stdtrit(len(values) - 1, _UPPER_QUANTILE))
    margin = t_value * standard_error
    return Estimate(mean, low=max(minimum, center - margin), high=min(1.0, center + margin))
