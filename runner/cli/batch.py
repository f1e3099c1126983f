import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runner.batch.file_batch import FileBatch
from runner.batch.rows import ReadOptions
from runner.batch.scheduler import BatchProgress
from runner.cli.batch_support import drive_many, exit_code, many_options, state_of
from runner.cli.output import as_json, print_masked, tell
from runner.cli.run_support import EXIT_CODES, control_options, pairs
from runner.language.loader import load
from runner.report.formatting import counted, duration
from runner.runtime.inputs import parse_input_options
from runner.runtime.options import Options


@click.command()
@click.argument("file", type=Path)
@click.argument("rows", type=Path)
@click.option("--out", required=True, type=Path, metavar="RESULTS", help="A .jsonl, .csv or .xlsx file.")
@click.option("--input", "-i", "typed", multiple=True, metavar="NAME=VALUE", help="An input that all rows share.")
@control_options
@many_options
@click.option("--encoding", help="Of ROWS, where it is not clear, such as cp949.")
@click.option("--delimiter", help="Of ROWS, where it is not clear.")
@click.option("--sheet", help="The sheet of an xlsx file.")
@click.option("--header-row", type=click.IntRange(1), help="The row that holds the column names.")
@as_json
def command(
    file: Path,
    rows: Path,
    out: Path,
    typed: list[str],
    model: dict[str, str],
    budget: dict[str, str],
    approve: str | None,
    concurrency: int | None,
    cluster: bool,
    mock: bool,
    quiet: bool,
    as_json: bool,
    **layout: Any,
) -> int:
    """ROWS is CSV, TSV, JSON Lines, JSON or xlsx. --budget covers all rows together.

    The same command goes on after any stop, and runs no finished row again.
    """
    loaded, tally, started = load(file), BatchProgress(), time.monotonic()
    common = parse_input_options(loaded.workflow, pairs(typed, "-i tone=dry"), lambda: sys.stdin.buffer.read())
    options = Options(mock=mock).with_cluster(cluster).with_overrides(model, None, approve)
    batch = FileBatch(loaded, rows, ReadOptions(**layout), out, common, options)

    async def work(notify: Callable[[str], None]) -> int:
        await batch.run(tally, notify, budget=budget, concurrency=concurrency)
        return exit_code(tally)

    code = drive_many(work, tally, quiet=quiet)
    code = EXIT_CODES["interrupted"] if code is None else code
    tally.spend.seconds = time.monotonic() - started
    if as_json:
        status = next(status for status, known in EXIT_CODES.items() if known == code)
        summary = {"status": status, "rows": tally.total, "statuses": dict(tally.statuses), "out": str(out)}
        print_masked(summary | {"usage": tally.spend.usage()})
    where = f"{'Made-up results' if mock else 'Results'}: {out}"
    tell(f"{counted(tally.total, 'row')}: {state_of(tally)}, {duration(tally.spend.seconds)}. {where}")
    if tally.statuses["paused"]:
        tell("`runner pending` lists what waits.")
    if tally.statuses["limit"]:
        tell("Raise the budget that the rows' `error` names: the batch's with --budget, or a run's in the file.")
    if code:
        tell("The same command goes on with the rest.")
    return code
