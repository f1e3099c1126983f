from pathlib import Path

import click

from runner.batch.scheduler import BatchProgress
from runner.cli.batch_support import drive_many, many_options, state_of
from runner.cli.output import as_json, print_masked, print_text, tell
from runner.cli.run_support import EXIT_CODES, control_options
from runner.errors import InvalidError
from runner.evals.evaluation import Evaluation
from runner.evals.html_report import html
from runner.evals.summary import Summary
from runner.evals.text_report import lines
from runner.report.formatting import counted
from runner.runtime.options import Options


@click.command()
@click.argument("suite", type=Path)
@click.option("--rows", type=click.IntRange(1), metavar="N", help="Use a random sample of N rows, the same each time.")
@click.option("--html", "page", type=Path, metavar="FILE", help="Also write the report as one self-contained page.")
@click.option(
    "--fail-under", type=click.FloatRange(0, 1), metavar="SCORE", help="Exit with 1 if any score is below it."
)
@click.option("--seed", default="", metavar="WORD", help="Make new runs, in place of those in the journal.")
@control_options
@many_options
@as_json
def command(
    suite: Path,
    rows: int | None,
    page: Path | None,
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
    """--budget covers all runs together. The same command goes on after any stop, and pays for no call again."""
    if page and (page.suffix.lower() not in (".html", ".htm") or page.is_dir() or not page.parent.is_dir()):
        raise InvalidError(f"cannot write `{page}`; name an .html file in a folder that exists")
    options = Options(mock=mock).with_cluster(cluster).with_overrides(model, None, approve)
    evaluation, tally = Evaluation(suite, options, rows=rows, seed=seed), BatchProgress()
    summary = drive_many(
        lambda notify: evaluation.run(tally, notify, budget=budget, concurrency=concurrency), tally, quiet=quiet
    )
    tell(f"{counted(tally.total, 'run')}: {state_of(tally)}")
    if not isinstance(summary, Summary):
        return _unfinished(summary or "interrupted", tally, as_json)
    error = "\n".join(filter(None, [summary.error, *_misses(summary, fail_under or 0)])) or None
    status = "failed" if error else "done"
    if as_json:
        print_masked({"status": status, **summary.to_json(), "error": error})
    else:
        print_text("\n".join(lines(summary)))
    if error:
        tell(error)
    if page:
        try:
            page.write_text(html(summary), encoding="utf-8")
        except OSError as fault:
            raise InvalidError(f"cannot write `{page}`: {fault.strerror}") from None
    return EXIT_CODES[status]


def _unfinished(status: str, tally: BatchProgress, as_json: bool) -> int:
    first = {"limit": "Raise --budget", "paused": "Decide what `runner pending` lists", "interrupted": "When you like"}
    if as_json:
        print_masked({"status": status, "statuses": dict(tally.statuses), "usage": tally.spend.usage()})
    tell(f"There is no report until every run has ended. {first[status]}: the same command goes on.")
    return EXIT_CODES[status]


def _misses(summary: Summary, least: float) -> list[str]:
    return [
        f"`{variant.name}` scores {score.mean:.3f} on `{scorer}`, which is under {least:g}"
        for variant in summary.variants
        for scorer, score in variant.scores.items()
        if score.mean < least
    ]
