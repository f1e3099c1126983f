"""The text and tables that the terminal report and the HTML report share."""

from runner.evals.comparison import ScoreComparison
from runner.evals.statistics import Estimate
from runner.evals.summary import Summary, VariantSummary
from runner.report.formatting import format_cost, format_count, format_duration

Table = list[list[str]]
"""The first row is the header."""


def format_score(estimate: Estimate) -> str:
    return f"{estimate.mean:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def format_signed(number: float) -> str:
    return f"{number:+.3f}" if number else "0.000"


def format_difference(estimate: Estimate) -> str:
    return f"{format_signed(estimate.mean)} ({format_signed(estimate.low)} to {format_signed(estimate.high)})"


def format_optional_cost(usd: float | None) -> str:
    return "unknown" if usd is None else format_cost(usd)


def describe_size(summary: Summary) -> str:
    rows = format_count(summary.rows, "row")
    repeats = format_count(summary.repeats, "repeat")
    variants = format_count(len(summary.variants), "variant")
    return f"{rows}, {repeats}, {variants}"


def list_comparisons(summary: Summary, scorer: str) -> list[tuple[VariantSummary, ScoreComparison]]:
    """Return each variant other than the baseline, with its comparison on this scorer."""
    return [
        (variant, variant.against_baseline.scores[scorer]) for variant in summary.variants if variant.against_baseline
    ]


def describe_verdict(summary: Summary, variant: VariantSummary, scorer: str, comparison: ScoreComparison) -> str:
    if comparison.verdict == "no verdict":
        return f"There is no verdict on {variant.name} against {summary.baseline}: one has no run scored on {scorer}."
    if comparison.verdict == "no evidence of a difference":
        return f"There is no evidence of a difference between {variant.name} and {summary.baseline} on {scorer}."
    return f"{variant.name} is {comparison.verdict} than {summary.baseline} on {scorer}."


def list_notes(summary: Summary) -> list[str]:
    """Return how often each scorer failed, followed by the summary's own notes."""
    notes = []
    for variant in summary.variants:
        for scorer, error_count in variant.scorer_errors.items():
            if error_count:
                runs = format_count(error_count, "run")
                notes.append(f"The scorer {scorer} failed on {runs} of {variant.name}, counted as 0.")
    return notes + summary.notes


def build_scores_table(summary: Summary, scorer: str) -> Table:
    header = ["variant", "score (95% interval)"]
    has_comparisons = len(summary.variants) > 1
    if has_comparisons:
        header += ["difference (95% interval)", "won", "lost", "tied"]
    table = [header]
    for variant in summary.variants:
        row = [variant.name, format_score(variant.scores[scorer])]
        if has_comparisons:
            row += _format_comparison_cells(variant, scorer)
        table.append(row)
    return table


def _format_comparison_cells(variant: VariantSummary, scorer: str) -> list[str]:
    if variant.against_baseline is None:
        return ["baseline", "", "", ""]
    comparison = variant.against_baseline.scores[scorer]
    counts = [f"{count:,}" for count in (comparison.won, comparison.lost, comparison.tied)]
    return [format_difference(comparison.difference), *counts]


def build_costs_table(summary: Summary) -> Table:
    header = ["variant", "runs", "total cost", "cost/run", "calls/run", "median time", "p95 time"]
    rows = [
        [
            variant.name,
            ", ".join(f"{count:,} {status}" for status, count in variant.statuses.items()),
            format_optional_cost(variant.total_usd),
            format_optional_cost(variant.mean_usd),
            f"{variant.mean_model_calls:.1f}",
            format_duration(variant.median_seconds),
            format_duration(variant.p95_seconds),
        ]
        for variant in summary.variants
    ]
    return [header, *rows]


def build_rounds_table(variant: VariantSummary, scorer: str) -> Table:
    header = ["round", "score (95% interval)", "cost/run", "calls/run", "reached by"]
    rows = [
        [
            str(round_summary.round),
            format_score(round_summary.scores[scorer]),
            format_optional_cost(round_summary.mean_usd),
            f"{round_summary.mean_model_calls:.1f}",
            format_count(round_summary.reached_by, "run"),
        ]
        for round_summary in variant.rounds
    ]
    return [header, *rows]
