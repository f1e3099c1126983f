"""Summarize an evaluation's trials. The dataclass fields are those of `runner eval --json`.

The row is the statistical unit: its repeats are averaged first. Failed runs count, with a score of 0.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from scipy.stats import scoreatpercentile

from runner.evals.comparison import BaselineComparison, TrialsByRow, average_score, compare, has_scored_trial
from runner.evals.statistics import Estimate, estimate_score
from runner.evals.trials import RoundScore, Trial
from runner.json_data import Json

_MIN_ROWS_FOR_DIFFERENCE = 6


@dataclass(frozen=True)
class RoundSummary:
    """What all runs would have scored and cost if the loop's `max` had been this round."""

    round: int
    reached_by: int
    """How many runs finished this round."""
    scores: dict[str, Estimate]
    mean_usd: float | None
    mean_model_calls: float


@dataclass(frozen=True)
class VariantSummary:
    name: str
    scores: dict[str, Estimate]
    runs: int
    statuses: dict[str, int]
    scorer_errors: dict[str, int]
    total_usd: float | None
    mean_usd: float | None
    mean_model_calls: float
    median_seconds: float
    p95_seconds: float
    rounds: list[RoundSummary]
    against_baseline: BaselineComparison | None
    """None for the baseline itself."""


@dataclass(frozen=True)
class Summary:
    name: str
    rows: int
    repeats: int
    baseline: str
    scorers: list[str]
    variants: list[VariantSummary]
    notes: list[str]
    error: str | None
    """Set if a variant could not be measured at all."""

    def to_json(self) -> Json:
        return asdict(self)


def summarize(
    name: str, trials: Sequence[Trial], variants: Sequence[str], scorers: Sequence[str], notes: Sequence[str]
) -> Summary:
    """Build the summary, with the first variant as the baseline.

    There must be at least one row, and each variant must have a trial for every row and repeat.
    """
    rows_by_variant: dict[str, dict[int, list[Trial]]] = {variant: {} for variant in variants}
    for trial in sorted(trials, key=lambda trial: (trial.row, trial.repeat)):
        rows_by_variant[trial.variant].setdefault(trial.row, []).append(trial)
    baseline = variants[0]
    baseline_rows = rows_by_variant[baseline]

    variant_summaries = []
    errors: list[str] = []
    for variant, rows in rows_by_variant.items():
        comparison = None if variant == baseline else compare(baseline_rows, rows, scorers)
        variant_summaries.append(_summarize_variant(variant, rows, scorers, comparison))
        errors += _find_measurement_errors(variant, rows, scorers)

    comparison_count = (len(variants) - 1) * len(scorers)
    return Summary(
        name=name,
        rows=len(baseline_rows),
        repeats=max(len(repeats) for repeats in baseline_rows.values()),
        baseline=baseline,
        scorers=list(scorers),
        variants=variant_summaries,
        notes=[*notes, *_explain_failures(trials, scorers), *_list_caveats(len(baseline_rows), comparison_count)],
        error="\n".join(errors) or None,
    )


def _flatten(rows: TrialsByRow) -> list[Trial]:
    return [trial for repeats in rows.values() for trial in repeats]


def _summarize_variant(
    name: str, rows: TrialsByRow, scorers: Sequence[str], comparison: BaselineComparison | None
) -> VariantSummary:
    scores = {}
    for scorer in scorers:
        row_scores = [average_score(repeats, scorer) for repeats in rows.values()]
        scores[scorer] = estimate_score(row_scores)

    trials = _flatten(rows)
    seconds = [trial.seconds for trial in trials]
    total_usd = _sum_costs([trial.usd for trial in trials])
    round_count = max(len(trial.rounds) for trial in trials)
    return VariantSummary(
        name=name,
        scores=scores,
        runs=len(trials),
        statuses=dict(Counter(trial.status for trial in trials).most_common()),
        scorer_errors={scorer: sum(scorer in trial.scorer_errors for trial in trials) for scorer in scorers},
        total_usd=total_usd,
        mean_usd=None if total_usd is None else total_usd / len(trials),
        mean_model_calls=fmean(trial.model_calls for trial in trials),
        median_seconds=float(scoreatpercentile(seconds, 50)),
        p95_seconds=float(scoreatpercentile(seconds, 95)),
        rounds=[_summarize_round(number, rows, scorers) for number in range(1, round_count + 1)],
        against_baseline=comparison,
    )


def _summarize_round(number: int, rows: TrialsByRow, scorers: Sequence[str]) -> RoundSummary:
    scores = {}
    for scorer in scorers:
        row_scores = [
            fmean(_get_round_score(trial, number).scores[scorer] for trial in repeats) for repeats in rows.values()
        ]
        scores[scorer] = estimate_score(row_scores)

    trials = _flatten(rows)
    runs = [_get_round_score(trial, number) for trial in trials]
    total_usd = _sum_costs([run.usd for run in runs])
    return RoundSummary(
        round=number,
        reached_by=sum(len(trial.rounds) >= number for trial in trials),
        scores=scores,
        mean_usd=None if total_usd is None else total_usd / len(runs),
        mean_model_calls=fmean(run.model_calls for run in runs),
    )


def _get_round_score(trial: Trial, number: int) -> RoundScore:
    """Return a run's score after a round, or its last score if it stopped earlier.

    Without the runs that stopped earlier, late rounds would be judged on the hard rows alone.
    """
    if not trial.rounds:
        return RoundScore(trial.scores, trial.usd, trial.model_calls)
    last_reached = min(number, len(trial.rounds))
    return trial.rounds[last_reached - 1]


def _sum_costs(costs: Sequence[float | None]) -> float | None:
    """Return the total, or None if any cost is unknown."""
    if None in costs:
        return None
    return math.fsum(cost for cost in costs if cost)


def _find_measurement_errors(variant: str, rows: TrialsByRow, scorers: Sequence[str]) -> Iterator[str]:
    trials = _flatten(rows)
    with_output = [trial for trial in trials if trial.has_output]
    if not with_output:
        yield f"no run of `{variant}` gave an output: {trials[0].error}"
        return
    for scorer in scorers:
        if not has_scored_trial(rows, scorer):
            first_error = with_output[0].scorer_errors[scorer]
            yield f"the scorer `{scorer}` failed on every output of `{variant}`: {first_error}"


def _explain_failures(trials: Sequence[Trial], scorers: Sequence[str]) -> Iterator[str]:
    failed = [trial for trial in trials if trial.error]
    if failed:
        yield f"The first run that did not finish is {failed[0].run}: {failed[0].error}"
    for scorer in scorers:
        errors = [trial.scorer_errors[scorer] for trial in trials if scorer in trial.scorer_errors]
        distinct_scores = {trial.scores[scorer] for trial in trials if trial.has_output}
        if errors:
            yield f"The first error of the scorer {scorer}: {errors[0]}"
        elif distinct_scores == {0}:
            yield f"Every run scores 0 on {scorer}. If that is a surprise, check its types: a table's cells are text."


def _list_caveats(row_count: int, comparison_count: int) -> Iterator[str]:
    if comparison_count and row_count < _MIN_ROWS_FOR_DIFFERENCE:
        yield (
            f"Fewer than {_MIN_ROWS_FOR_DIFFERENCE} rows can never show a difference, however often they are repeated."
        )
    if comparison_count > 1:
        yield (
            f"The {comparison_count} comparisons are not corrected for their number: between equal variants, "
            "each has about a 5% chance of showing a difference."
        )
