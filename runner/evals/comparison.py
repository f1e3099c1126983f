"""A variant against the baseline, row by row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from runner.evals.statistics import Estimate, Verdict, mean_difference, verdict
from runner.evals.trials import Trial
from runner.json_data import Json

MAX_ROWS = 50

Rows = Mapping[int, Sequence[Trial]]
"""The repeats of one variant, by row."""


@dataclass(frozen=True)
class Comparison:
    difference: Estimate
    won: int
    lost: int
    tied: int
    verdict: Verdict


@dataclass(frozen=True)
class Answer:
    """What one run gave."""

    repeat: int
    run: str | None
    status: str
    output: Json
    error: str | None
    scores: dict[str, float]
    scorer_errors: dict[str, str]


@dataclass(frozen=True)
class Side:
    """One variant on one row. It has every repeat, since a chosen one could mislead."""

    inputs: Json
    scores: dict[str, float]
    runs: list[Answer]


@dataclass(frozen=True)
class DifferingRow:
    row: int
    differences: dict[str, float]
    baseline: Side
    variant: Side


@dataclass(frozen=True)
class AgainstBaseline:
    scores: dict[str, Comparison]
    differing_rows: list[DifferingRow]
    """The largest difference under any scorer comes first."""
    more_differing_rows: int


def row_score(repeats: Sequence[Trial], scorer: str) -> float:
    return fmean(trial.scores[scorer] for trial in repeats)


def is_measured(rows: Rows, scorer: str) -> bool:
    return any(trial.is_scored(scorer) for repeats in rows.values() for trial in repeats)


def compare(baseline: Rows, variant: Rows, scorers: Sequence[str]) -> AgainstBaseline:
    gaps = {row: {scorer: _gap(baseline[row], variant[row], scorer) for scorer in scorers} for row in baseline}
    differing = [row for row in gaps if any(gaps[row].values())]
    differing.sort(key=lambda row: (-max(map(abs, gaps[row].values())), row))
    measured = {scorer: is_measured(baseline, scorer) and is_measured(variant, scorer) for scorer in scorers}
    return AgainstBaseline(
        {scorer: _comparison([gap[scorer] for gap in gaps.values()], measured[scorer]) for scorer in scorers},
        [
            DifferingRow(row, gaps[row], _side(baseline[row], scorers), _side(variant[row], scorers))
            for row in differing[:MAX_ROWS]
        ],
        len(differing[MAX_ROWS:]),
    )


def _gap(baseline: Sequence[Trial], variant: Sequence[Trial], scorer: str) -> float:
    """Rounded, so that 0.1 + 0.2 does not win against 0.3."""
    return round(row_score(variant, scorer) - row_score(baseline, scorer), 12) or 0.0


def _comparison(gaps: Sequence[float], measured: bool) -> Comparison:
    difference = mean_difference(gaps)
    won, lost = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    return Comparison(difference, won, lost, len(gaps) - won - lost, verdict(difference) if measured else "no verdict")


def _side(repeats: Sequence[Trial], scorers: Sequence[str]) -> Side:
    return Side(
        repeats[0].inputs,
        {scorer: row_score(repeats, scorer) for scorer in scorers},
        [Answer(t.repeat, t.run, t.status, t.output, t.error, t.scores, t.scorer_errors) for t in repeats],
    )
