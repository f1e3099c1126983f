"""Compare a variant with the baseline, row by row. The dataclass fields are those of `runner eval --json`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from runner.evals.statistics import Estimate, Verdict, estimate_difference, get_verdict
from runner.evals.trials import Trial
from runner.json_data import Json

MAX_DIFFERING_ROWS = 50
_DIFFERENCE_DIGITS = 12

TrialsByRow = Mapping[int, Sequence[Trial]]
"""The repeats of one variant, by row number."""


@dataclass(frozen=True)
class ScoreComparison:
    """A variant against the baseline on one scorer. `won`, `lost` and `tied` count rows."""

    difference: Estimate
    won: int
    lost: int
    tied: int
    verdict: Verdict


@dataclass(frozen=True)
class TrialOutcome:
    repeat: int
    run: str | None
    status: str
    output: Json
    error: str | None
    scores: dict[str, float]
    scorer_errors: dict[str, str]


@dataclass(frozen=True)
class RowOutcome:
    """One variant's results on one row. It has every repeat, because a single one could mislead."""

    inputs: Json
    scores: dict[str, float]
    runs: list[TrialOutcome]


@dataclass(frozen=True)
class DifferingRow:
    row: int
    differences: dict[str, float]
    baseline: RowOutcome
    variant: RowOutcome


@dataclass(frozen=True)
class BaselineComparison:
    scores: dict[str, ScoreComparison]
    differing_rows: list[DifferingRow]
    """Sorted by the largest difference on any scorer."""
    more_differing_rows: int
    """How many were left out of `differing_rows`."""


def average_score(repeats: Sequence[Trial], scorer: str) -> float:
    return fmean(trial.scores[scorer] for trial in repeats)


def has_scored_trial(rows: TrialsByRow, scorer: str) -> bool:
    return any(trial.is_scored(scorer) for repeats in rows.values() for trial in repeats)


def compare(baseline: TrialsByRow, variant: TrialsByRow, scorers: Sequence[str]) -> BaselineComparison:
    differences: dict[int, dict[str, float]] = {}
    for row in baseline:
        differences[row] = {scorer: _subtract_scores(variant[row], baseline[row], scorer) for scorer in scorers}

    scores = {}
    for scorer in scorers:
        is_measured = has_scored_trial(baseline, scorer) and has_scored_trial(variant, scorer)
        row_differences = [by_scorer[scorer] for by_scorer in differences.values()]
        scores[scorer] = _compare_scores(row_differences, is_measured=is_measured)

    ranked_rows = _rank_differing_rows(differences)
    listed_rows = [
        DifferingRow(
            row=row,
            differences=differences[row],
            baseline=_build_row_outcome(baseline[row], scorers),
            variant=_build_row_outcome(variant[row], scorers),
        )
        for row in ranked_rows[:MAX_DIFFERING_ROWS]
    ]
    return BaselineComparison(scores, listed_rows, more_differing_rows=len(ranked_rows) - len(listed_rows))


def _subtract_scores(variant: Sequence[Trial], baseline: Sequence[Trial], scorer: str) -> float:
    """Return the difference on one row. It is rounded, so that 0.1 + 0.2 does not win against 0.3."""
    difference = average_score(variant, scorer) - average_score(baseline, scorer)
    return round(difference, _DIFFERENCE_DIGITS) or 0.0  # Never -0.0.


def _compare_scores(differences: Sequence[float], *, is_measured: bool) -> ScoreComparison:
    estimate = estimate_difference(differences)
    won = sum(difference > 0 for difference in differences)
    lost = sum(difference < 0 for difference in differences)
    return ScoreComparison(
        difference=estimate,
        won=won,
        lost=lost,
        tied=len(differences) - won - lost,
        verdict=get_verdict(estimate) if is_measured else "no verdict",
    )


def _rank_differing_rows(differences: Mapping[int, Mapping[str, float]]) -> list[int]:
    """Return the rows that differ on any scorer, largest difference first."""

    def sort_key(row: int) -> tuple[float, int]:
        largest = max(abs(difference) for difference in differences[row].values())
        return -largest, row

    differing = [row for row, by_scorer in differences.items() if any(by_scorer.values())]
    return sorted(differing, key=sort_key)


def _build_row_outcome(repeats: Sequence[Trial], scorers: Sequence[str]) -> RowOutcome:
    runs = [
        TrialOutcome(
            repeat=trial.repeat,
            run=trial.run,
            status=trial.status,
            output=trial.output,
            error=trial.error,
            scores=trial.scores,
            scorer_errors=trial.scorer_errors,
        )
        for trial in repeats
    ]
    scores = {scorer: average_score(repeats, scorer) for scorer in scorers}
    return RowOutcome(repeats[0].inputs, scores, runs)
