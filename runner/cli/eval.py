from pathlib import Path

import click

from runner.batch.scheduler import BatchProgress
from runner.cli import EXIT_CODES
from runner.cli.batch_support import format_totals, run_with_progress
from runner.cli.options import batch_options, control_options
from runner.cli.output import json_option, print_masked_json, print_stderr, print_text
from runner.errors import InvalidError
from runner.evals.evaluation import Evaluation
from runner.evals.html_report import render_html
from runner.evals.summary import Summary
from runner.evals.text_report import render_lines
from runner.report.formatting import format_count
from runner.runtime.options import Options

_NEXT_STEPS = {
    "limit": "Raise --budget, then run the same command again to continue.",
    "paused": "Decide the requests that `runner pending` lists, then run the same command again to continue.",
    "interrupted": "Run the same command again to continue.",
}


@click.command()
@click.argument("suite", type=Path)
@click.option("--rows", type=click.IntRange(1), metavar="N", help="Use a random sample of N rows, the same each time.")
@click.option("--html", "html_file", type=Path, metavar="FILE", help="Also write the report as a standalone HTML page.")
@click.option(
    "--fail-under", type=click.FloatRange(0, 1), metavar="SCORE", help="Exit with code 1 if any score is below SCORE."
)
@click.option(
    "--seed", default="", metavar="WORD", help="Use a new WORD to start new runs instead of reusing the recorded ones."
)
@control_options
@batch_options
@json_option
def command(
    suite: Path,
    rows: int | None,
    html_file: Path | None,
    fail_under: float | None,
    seed: str,
    model: dict[str, str],
    budget: dict[str, str],
    approve: str | None,
    concurrency: int | None,
    cluster: bool,
    mock: bool,
    quiet: bool,
    as_json: bool,
) -> int:
    """--budget applies to all runs together.

    If the evaluation stops, run the same command again to continue. No call is paid for twice.
    """
    if html_file:
        _check_html_path(html_file)
    options = Options(mock=mock).with_cluster(cluster).with_overrides(model, None, approve)
    evaluation = Evaluation(suite, options, rows=rows, seed=seed)
    progress = BatchProgress()
    outcome = run_with_progress(
        lambda notify: evaluation.run(progress, notify, budget=budget, concurrency=concurrency), progress, quiet=quiet
    )
    print_stderr(f"{format_count(progress.total, 'run')}: {format_totals(progress)}")
    if not isinstance(outcome, Summary):
        return _report_unfinished(outcome or "interrupted", progress, as_json=as_json)
    code = _report_summary(outcome, min_score=fail_under or 0, as_json=as_json)
    if html_file:
        _write_html(outcome, html_file)
    return code


def _check_html_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir() or not path.parent.is_dir():
        raise InvalidError(f"cannot write `{path}`; name an .html file in a folder that exists")


def _write_html(summary: Summary, path: Path) -> None:
    try:
        path.write_text(render_html(summary), encoding="utf-8")
    except OSError as error:
        raise InvalidError(f"cannot write `{path}`: {error.strerror}") from error


def _report_unfinished(status: str, progress: BatchProgress, *, as_json: bool) -> int:
    if as_json:
        print_masked_json({"status": status, "statuses": dict(progress.statuses), "usage": progress.spend.usage()})
    print_stderr(f"There is no report until every run has finished. {_NEXT_STEPS[status]}")
    return EXIT_CODES[status]


def _report_summary(summary: Summary, *, min_score: float, as_json: bool) -> int:
    error = "\n".join(_list_errors(summary, min_score)) or None
    status = "failed" if error else "done"
    if as_json:
        print_masked_json({"status": status, **summary.to_json(), "error": error})
    else:
        print_text("\n".join(render_lines(summary)))
    if error:
        print_stderr(error)
    return EXIT_CODES[status]


def _list_errors(summary: Summary, min_score: float) -> list[str]:
    errors = [summary.error] if summary.error else []
    for variant in summary.variants:
        for scorer, score in variant.scores.items():
            if score.mean < min_score:
                errors.append(f"`{variant.name}` scores {score.mean:.3f} on `{scorer}`, which is under {min_score:g}")
    return errors
