import pytest
from scipy.stats import binomtest

from benchmarks.false_claims import simulate
from runner.evals.statistics import estimate_score
from runner.evals.summary import summarize
from runner.evals.trials import Trial


def summarize_scores(baseline, other, repeats=1):
    trials = [
        Trial(name, row, repeat, None, "done", {}, "", None, {"s": score}, 0.5, 1, seconds=row)
        for name, scores in (("a", baseline), ("b", other))
        for row, score in enumerate(scores, 1)
        for repeat in range(repeats)
    ]
    return summarize("suite", trials, ["a", "b"], ["s"], [])


@pytest.mark.parametrize(("graded", "repeats"), [(False, 1), (False, 5), (True, 1)])
def test_equal_variants_are_told_apart_about_one_time_in_twenty(graded, repeats):
    rates = simulate(rows=164, repeats=repeats, graded=graded, skill=0, suites=1500)
    assert 0.03 < rates.false_claims < 0.065
    assert min(rates.score_covered, rates.difference_covered) > 0.93
    assert rates.gain_found > 0.5


@pytest.mark.parametrize(("right", "rows"), [(0, 164), (20, 50), (131, 164), (164, 164)])
def test_the_interval_of_a_proportion_is_close_to_wilsons(right, rows):
    ours, wilson = (
        estimate_score([1] * right + [0] * (rows - right)),
        binomtest(right, rows).proportion_ci(method="wilson"),
    )
    assert (ours.low, ours.high) == pytest.approx((wilson.low, wilson.high), abs=0.015)


def test_repeats_that_agree_add_no_evidence():
    once, often = (summarize_scores([0, 0, 0, 1], [1, 1, 1, 1], repeats).variants[1] for repeats in (1, 50))
    assert (often.scores, often.against_baseline.scores) == (once.scores, once.against_baseline.scores)
    assert often.against_baseline.scores["s"].verdict == "no evidence of a difference"


def test_rows_are_paired():
    baseline = [row / 40 for row in range(30)]
    comparison = (
        summarize_scores(baseline, [score + 0.1 for score in baseline]).variants[1].against_baseline.scores["s"]
    )
    assert (comparison.verdict, comparison.won, comparison.difference.mean) == ("better", 30, pytest.approx(0.1))
    assert summarize_scores([1] * 9, [0] * 9).variants[1].against_baseline.scores["s"].verdict == "worse"


def test_cost_and_time():
    variant = summarize_scores([0] * 21, [0] * 21).variants[0]
    assert (variant.total_usd, variant.mean_usd, variant.median_seconds, variant.p95_seconds) == (10.5, 0.5, 11, 20)
