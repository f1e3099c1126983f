"""How the figures of an evaluation read, the same in the terminal and on the page."""

from collections.abc import Iterator

from runner.evals.comparison import Comparison
from runner.evals.statistics import Estimate
from runner.evals.summary import Summary, Variant
from runner.report.formatting import counted, dollars, duration

Table = list[list[str]]
"""The first row is the header."""


def score(estimate: Estimate) -> str:
    return f"{estimate.mean:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def signed(number: float) -> str:
    return f"{number:+.3f}" if number else "0.000"


def difference(estimate: Estimate) -> str:
    return f"{signed(estimate.mean)} ({signed(estimate.low)} to {signed(estimate.high)})"


def extent(summary: Summary) -> str:
    return ", ".join(
        [counted(summary.rows, "row"), counted(summary.repeats, "repeat"), counted(len(summary.variants), "variant")]
    )


def comparisons(summary: Summary, scorer: str) -> Iterator[tuple[Variant, Comparison]]:
    return ((each, each.against_baseline.scores[scorer]) for each in summary.variants if each.against_baseline)


def sentence(summary: Summary, variant: Variant, scorer: str, comparison: Comparison) -> str:
    if comparison.verdict == "no verdict":
        return f"There is no verdict on {variant.name} against {summary.baseline}: one has no run scored on {scorer}."
    if comparison.verdict == "no evidence of a difference":
        return f"There is no evidence of a difference between {variant.name} and {summary.baseline} on {scorer}."
    return f"{variant.name} is {comparison.verdict} than {summary.baseline} on {scorer}."


def troubles(summary: Summary) -> Iterator[str]:
    for variant in summary.variants:
        for scorer, errors in variant.scorer_errors.items():
            if errors:
                yield f"The scorer {scorer} failed on {counted(errors, 'run')} of {variant.name}, counted as 0."


def scores_table(summary: Summary, scorer: str) -> Table:
    table = [["variant", "score (95% interval)", "difference (95% interval)", "won", "lost", "tied"]]
    for variant in summary.variants:
        compared = ["baseline", "", "", ""]
        if variant.against_baseline:
            found = variant.against_baseline.scores[scorer]
            compared = [difference(found.difference), f"{found.won:,}", f"{found.lost:,}", f"{found.tied:,}"]
        table.append([variant.name, score(variant.scores[scorer]), *compared])
    return table if len(summary.variants) > 1 else [row[:2] for row in table]


def costs_table(summary: Summary) -> Table:
    return [["variant", "runs", "total cost", "cost/run", "calls/run", "median time", "p95 time"]] + [
        [
            variant.name,
            ", ".join(f"{runs:,} {status}" for status, runs in variant.statuses.items()),
            cost(variant.total_usd),
            cost(variant.mean_usd),
            f"{variant.mean_model_calls:.1f}",
            duration(variant.median_seconds),
            duration(variant.p95_seconds),
        ]
        for variant in summary.variants
    ]


def rounds_table(variant: Variant, scorer: str) -> Table:
    return [["round", "score (95% interval)", "cost/run", "calls/run", "reached by"]] + [
        [
            str(after.round),
            score(after.scores[scorer]),
            cost(after.mean_usd),
            f"{after.mean_model_calls:.1f}",
            counted(after.reached_by, "run"),
        ]
        for after in variant.rounds
    ]


def cost(usd: float | None) -> str:
    return "unknown" if usd is None else dollars(usd)
