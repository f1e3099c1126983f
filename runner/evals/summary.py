"""The figures of an evaluation. The row is the unit: its repeats are averaged first, and failed runs count."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from scipy.stats import scoreatpercentile

from runner.evals.comparison import AgainstBaseline, Rows, compare, is_measured, row_score
from runner.evals.statistics import Estimate, mean_score
from runner.evals.trials import AfterRound, Trial
from runner.json_data import Json


@dataclass(frozen=True)
class Round:
    """What all runs would have scored and cost, had the loop's `max` been this round."""

    round: int
    reached_by: int
    """How many runs finished this round."""
    scores: dict[str, Estimate]
    mean_usd: float | None
    mean_model_calls: float


@dataclass(frozen=True)
class Variant:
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
    rounds: list[Round]
    against_baseline: AgainstBaseline | None


@dataclass(frozen=True)
class Summary:
    name: str
    rows: int
    repeats: int
    baseline: str
    scorers: list[str]
    variants: list[Variant]
    notes: list[str]
    error: str | None
    """Where a variant was not measured at all."""

    def to_json(self) -> Json:
        return asdict(self)


def summarise(
    name: str, trials: Sequence[Trial], variants: Sequence[str], scorers: Sequence[str], notes: Sequence[str]
) -> Summary:
    """The first variant is the baseline. Each needs a trial for every row and repeat, and there is at least one."""
    rows: dict[str, dict[int, list[Trial]]] = {variant: {} for variant in variants}
    for trial in sorted(trials, key=lambda trial: (trial.row, trial.repeat)):
        rows[trial.variant].setdefault(trial.row, []).append(trial)
    baseline, *others = variants
    against = {other: compare(rows[baseline], rows[other], scorers) for other in others}
    return Summary(
        name=name,
        rows=len(rows[baseline]),
        repeats=max(map(len, rows[baseline].values())),
        baseline=baseline,
        scorers=list(scorers),
        variants=[_variant(variant, rows[variant], scorers, against.get(variant)) for variant in variants],
        notes=[*notes, *_causes(trials, scorers), *_cautions(len(rows[baseline]), len(others) * len(scorers))],
        error="\n".join(fault for variant in variants for fault in _faults(variant, rows[variant], scorers)) or None,
    )


def _variant(name: str, rows: Rows, scorers: Sequence[str], against: AgainstBaseline | None) -> Variant:
    trials = [trial for repeats in rows.values() for trial in repeats]
    seconds = [trial.seconds for trial in trials]
    usd = _total(trial.usd for trial in trials)
    return Variant(
        name=name,
        scores={scorer: mean_score([row_score(repeats, scorer) for repeats in rows.values()]) for scorer in scorers},
        runs=len(trials),
        statuses=dict(Counter(trial.status for trial in trials).most_common()),
        scorer_errors={scorer: sum(scorer in trial.scorer_errors for trial in trials) for scorer in scorers},
        total_usd=usd,
        mean_usd=None if usd is None else usd / len(trials),
        mean_model_calls=fmean(trial.model_calls for trial in trials),
        median_seconds=float(scoreatpercentile(seconds, 50)),
        p95_seconds=float(scoreatpercentile(seconds, 95)),
        rounds=[_round(number + 1, rows, scorers) for number in range(max(len(trial.rounds) for trial in trials))],
        against_baseline=against,
    )


def _round(number: int, rows: Rows, scorers: Sequence[str]) -> Round:
    by_row = [[_after(number, trial) for trial in repeats] for repeats in rows.values()]
    runs = [run for repeats in by_row for run in repeats]
    usd = _total(run.usd for run in runs)
    return Round(
        round=number,
        reached_by=sum(len(trial.rounds) >= number for repeats in rows.values() for trial in repeats),
        scores={scorer: mean_score([fmean(run.scores[scorer] for run in row) for row in by_row]) for scorer in scorers},
        mean_usd=None if usd is None else usd / len(runs),
        mean_model_calls=fmean(run.model_calls for run in runs),
    )


def _after(number: int, trial: Trial) -> AfterRound:
    """A run that stopped earlier still counts, or the late rounds would be judged on the hard rows alone."""
    return trial.rounds[:number][-1] if trial.rounds else AfterRound(trial.scores, trial.usd, trial.model_calls)


def _total(costs: Iterable[float | None]) -> float | None:
    every = list(costs)
    return None if None in every else math.fsum(cost for cost in every if cost)


def _faults(name: str, rows: Rows, scorers: Sequence[str]) -> Iterable[str]:
    trials = [trial for repeats in rows.values() for trial in repeats]
    if (first := next((trial for trial in trials if trial.has_output), None)) is None:
        yield f"no run of `{name}` gave an output: {trials[0].error}"
        return
    for scorer in scorers:
        if not is_measured(rows, scorer):
            yield f"the scorer `{scorer}` failed on every output of `{name}`: {first.scorer_errors[scorer]}"


def _causes(trials: Sequence[Trial], scorers: Sequence[str]) -> Iterable[str]:
    for trial in [trial for trial in trials if trial.error][:1]:
        yield f"The first run that did not finish is {trial.run}: {trial.error}"
    for scorer in scorers:
        if errors := [trial.scorer_errors[scorer] for trial in trials if scorer in trial.scorer_errors]:
            yield f"The first error of the scorer {scorer}: {errors[0]}"
        elif {trial.scores[scorer] for trial in trials if trial.has_output} == {0}:
            yield f"Every run scores 0 on {scorer}. If that is a surprise, check its types: a table's cells are text."


def _cautions(rows: int, comparisons: int) -> Iterable[str]:
    if comparisons and rows < 6:
        yield "Fewer than 6 rows can never show a difference, however often they are repeated."
    if comparisons > 1:
        yield (
            f"The {comparisons} comparisons are not corrected for their number: between equal variants, "
            "each has about a 5% chance of showing a difference."
        )
