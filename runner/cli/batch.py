import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runner.batch.file_batch import FileBatch
from runner.batch.rows import ReadOptions
from runner.batch.scheduler import BatchProgress
from runner.cli import EXIT_CODES
from runner.cli.batch_support import format_totals, run_with_progress
from runner.cli.options import batch_options, control_options, input_option, parse_pairs, read_stdin
from runner.cli.output import json_option, print_masked_json, print_stderr
from runner.language.loader import load
from runner.report.formatting import format_count, format_duration
from runner.runtime.inputs import parse_input_options
from runner.runtime.options import Options

_BATCH_STATUS_BY_RUN_STATUS = {
    "limit": "limit",
    "failed": "failed",
    "invalid": "failed",
    "paused": "paused",
    "running": "paused",
    "queued": "paused",
    "interrupted": "interrupted",
}
"""The most severe comes first."""


@click.command()
@click.argument("file", type=Path)
@click.argument("rows", type=Path)
@click.option(
    "--out", required=True, type=Path, metavar="RESULTS", help="Write the results to this .jsonl, .csv or .xlsx file."
)
@input_option("Set an input for all rows.")
@control_options
@batch_options
@click.option("--encoding", help="The encoding of ROWS, such as cp949, if it cannot be detected.")
@click.option("--delimiter", help="The column delimiter of ROWS, if it cannot be detected.")
@click.option("--sheet", help="The sheet to read from an xlsx file.")
@click.option("--header-row", type=click.IntRange(1), help="The number of the row that has the column names.")
@json_option
def command(
    file: Path,
    rows: Path,
    out: Path,
    input_options: list[str],
    model: dict[str, str],
    budget: dict[str, str],
    approve: str | None,
    concurrency: int | None,
    cluster: bool,
    mock: bool,
    quiet: bool,
    as_json: bool,
    **read_options: Any,
) -> int:
    """ROWS is a CSV, TSV, JSON Lines, JSON or xlsx file. --budget applies to all rows together.

    If the batch stops, run the same command again to continue. Finished rows are not repeated.
    """
    loaded = load(file)
    started_at = time.monotonic()
    shared_inputs = parse_input_options(loaded.workflow, parse_pairs(input_options, "-i tone=dry"), read_stdin)
    options = Options(mock=mock).with_cluster(cluster).with_overrides(model, None, approve)
    batch = FileBatch(loaded, rows, ReadOptions(**read_options), out, shared_inputs, options)
    progress = BatchProgress()

    async def run_batch(notify: Callable[[str], None]) -> str:
        await batch.run(progress, notify, budget=budget, concurrency=concurrency)
        return _overall_status(progress)

    status = run_with_progress(run_batch, progress, quiet=quiet) or "interrupted"
    progress.spend.seconds = time.monotonic() - started_at
    if as_json:
        summary = {
            "status": status,
            "rows": progress.total,
            "statuses": dict(progress.statuses),
            "out": str(out),
            "usage": progress.spend.usage(),
        }
        print_masked_json(summary)
    _print_summary(status, progress, out, mock=mock)
    return EXIT_CODES[status]


def _overall_status(progress: BatchProgress) -> str:
    for run_status, batch_status in _BATCH_STATUS_BY_RUN_STATUS.items():
        if progress.statuses[run_status]:
            return batch_status
    return "done"


def _print_summary(status: str, progress: BatchProgress, out: Path, *, mock: bool) -> None:
    totals = (
        f"{format_count(progress.total, 'row')}: {format_totals(progress)}, {format_duration(progress.spend.seconds)}"
    )
    label = "Mock results" if mock else "Results"
    print_stderr(f"{totals}. {label}: {out}")
    if progress.statuses["paused"]:
        print_stderr("`runner pending` lists what the paused rows are waiting for.")
    if progress.statuses["limit"]:
        print_stderr(
            "Raise the budget that the rows' `error` names: the batch's with --budget, or a run's in the workflow file."
        )
    if status != "done":
        print_stderr("Run the same command again to continue with the remaining rows.")
