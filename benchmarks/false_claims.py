"""Measure how often `runner eval` claims a difference between equal variants, and how often its intervals are right.

python -m benchmarks.false_claims
"""

from dataclasses import astuple, dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import norm

from runner.evals.statistics import Estimate, estimate_difference, estimate_score, get_verdict

SUITES = 4000
TOTAL_SPREAD = 1.5
"""The standard deviation of the rows' ease, in log-odds."""
VARIANT_SPREAD = 0.5
"""The part of it that differs between variants. Repeats share it, so treating them as independent would overclaim."""
GAIN = 0.6
"""In log-odds: about 10 points of score at a medium skill."""
GRADE_CONCENTRATION = 4
"""Of the beta distribution that graded scores are drawn from."""


@dataclass(frozen=True)
class Rates:
    false_claims: float
    score_covered: float
    difference_covered: float
    gain_found: float


def compute_true_score(skill: float) -> float:
    quantiles = np.linspace(0, 1, 20001)[1::2]
    return float(expit(skill + TOTAL_SPREAD * norm.ppf(quantiles)).mean())


def simulate(rows: int, repeats: int, graded: bool, skill: float, suites: int = SUITES) -> Rates:
    """Simulate suites with a baseline, an equal variant and a better variant."""
    rng = np.random.default_rng([rows, repeats, graded])
    shared_spread = np.sqrt(TOTAL_SPREAD**2 - VARIANT_SPREAD**2)
    ease = rng.normal(skill, shared_spread, (suites, rows, 1))

    def draw_row_scores(gain: float) -> NDArray[np.float64]:
        chance = expit(ease + rng.normal(gain, VARIANT_SPREAD, ease.shape)).repeat(repeats, axis=2)
        if graded:
            scores = rng.beta(GRADE_CONCENTRATION * chance, GRADE_CONCENTRATION * (1 - chance))
        else:
            scores = rng.random(chance.shape) < chance
        return np.asarray(scores.mean(axis=2))

    baseline = draw_row_scores(0)
    equal = draw_row_scores(0)
    better = draw_row_scores(GAIN)
    baseline_scores = [estimate_score(suite) for suite in baseline.tolist()]
    gains = [estimate_difference(suite) for suite in (better - baseline).tolist()]
    verdicts_on_equal = [get_verdict(estimate_difference(suite)) for suite in (equal - baseline).tolist()]
    return Rates(
        false_claims=1 - verdicts_on_equal.count("no evidence of a difference") / suites,
        score_covered=_compute_coverage(baseline_scores, compute_true_score(skill)),
        difference_covered=_compute_coverage(gains, _compute_true_gain(skill)),
        gain_found=sum(get_verdict(gain) == "better" for gain in gains) / suites,
    )


def _compute_true_gain(skill: float) -> float:
    return compute_true_score(skill + GAIN) - compute_true_score(skill)


def _compute_coverage(estimates: list[Estimate], truth: float) -> float:
    """Return the share of the intervals that contain the true value."""
    return sum(estimate.low <= truth <= estimate.high for estimate in estimates) / len(estimates)


def main() -> None:
    print(f"{SUITES:,} simulated suites for each line\n")
    print("| Scores | Baseline | Gain | Rows | Repeats | False claims | Score covered | Gain covered | Gain found |")
    print("|---" * 9 + "|")
    for skill, graded, rows, repeats in product((0.0, 3.0), (False, True), (10, 30, 164), (1, 5)):
        rates = simulate(rows, repeats, graded, skill)
        cells = [
            "graded" if graded else "0 or 1",
            f"{compute_true_score(skill):.2f}",
            f"{_compute_true_gain(skill):.2f}",
            str(rows),
            str(repeats),
            *(f"{rate:.1%}" for rate in astuple(rates)),
        ]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
