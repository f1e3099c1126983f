"""How often `runner eval` claims a difference between equal variants, and how often its intervals hold the truth.

Run with `python -m benchmarks.false_claims`.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import norm

from runner.evals.statistics import Estimate, mean_difference, mean_score, verdict

SUITES = 4000
SPREAD = 1.5
"""Of the rows' ease, in log-odds."""
GAIN = 0.6
"""In log-odds: about 10 points of score at a middling skill."""


@dataclass(frozen=True)
class Rates:
    false_claims: float
    score_covered: float
    difference_covered: float
    gain_found: float


def true_score(skill: float) -> float:
    return float(expit(skill + SPREAD * norm.ppf(np.linspace(0, 1, 20001)[1::2])).mean())


def simulate(rows: int, repeats: int, graded: bool, skill: float, suites: int = SUITES) -> Rates:
    """Each variant also has its own luck on each row, which repeats share: counting them apart would claim too much."""
    random = np.random.default_rng([rows, repeats, graded])
    own = 0.5
    ease = random.normal(skill, np.sqrt(SPREAD**2 - own**2), (suites, rows, 1))

    def row_scores(gain: float) -> NDArray[np.float64]:
        chance = expit(ease + random.normal(gain, own, ease.shape)).repeat(repeats, axis=2)
        scores = random.beta(4 * chance, 4 * (1 - chance)) if graded else random.random(chance.shape) < chance
        return np.asarray(scores.mean(axis=2))

    baseline, equal, better = row_scores(0), row_scores(0), row_scores(GAIN)
    gains = [mean_difference(suite) for suite in (better - baseline).tolist()]
    found = [verdict(mean_difference(suite)) for suite in (equal - baseline).tolist()]
    return Rates(
        false_claims=1 - found.count("no evidence of a difference") / suites,
        score_covered=_covered([mean_score(suite) for suite in baseline.tolist()], true_score(skill)),
        difference_covered=_covered(gains, true_score(skill + GAIN) - true_score(skill)),
        gain_found=sum(verdict(gain) == "better" for gain in gains) / suites,
    )


def _covered(estimates: list[Estimate], truth: float) -> float:
    return sum(each.low <= truth <= each.high for each in estimates) / len(estimates)


def main() -> None:
    print(f"{SUITES:,} simulated suites for each line\n")
    print("| Scores | Baseline | Gain | Rows | Repeats | False claims | Score covered | Gain covered | Gain found |")
    print("|---" * 9 + "|")
    for skill, graded, rows, repeats in product((0.0, 3.0), (False, True), (10, 30, 164), (1, 5)):
        score, rates = true_score(skill), simulate(rows, repeats, graded, skill)
        cells = ["graded" if graded else "0 or 1", f"{score:.2f}", f"{true_score(skill + GAIN) - score:.2f}"]
        cells += [str(rows), str(repeats), *(f"{rate:.1%}" for rate in vars(rates).values())]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
