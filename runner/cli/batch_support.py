"""What `batch` and `eval` share: their options, the progress bar and the ending."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import click

from runner.batch.scheduler import BatchProgress
from runner.cli.output import ERR, tell
from runner.cli.output_capture import stray_output
from runner.cli.run_support import EXIT_CODES, F, mock_option, on_cluster, until_signal
from runner.report.formatting import counted, dollars, duration

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_PLAIN_EVERY = 10
"""Seconds between two lines of progress, where there is no terminal."""


def many_options(command: F) -> F:
    concurrency = click.option(
        "--concurrency",
        type=click.IntRange(1, 10_000),
        help="Runs at once: 8, or 1 on the embedded model, or 64 on a cluster.",
    )
    quiet = click.option("--quiet", "-q", is_flag=True, help="Show no progress.")
    return concurrency(on_cluster(mock_option(quiet(command))))


def state_of(tally: BatchProgress) -> str:
    statuses = ", ".join(f"{count:,} {status}" for status, count in tally.statuses.most_common()) or "none ended"
    spend = tally.spend.usage()
    return f"{statuses}; {counted(spend['model_calls'], 'model call')}, {dollars(spend['usd'])}"


def exit_code(tally: BatchProgress) -> int:
    """That of the gravest ending among the runs."""
    codes = {"limit": "limit", "failed": "failed", "invalid": "failed", "paused": "paused", "running": "paused"}
    codes |= {"queued": "paused", "interrupted": "interrupted"}
    return next((EXIT_CODES[code] for status, code in codes.items() if tally.statuses[status]), 0)


def drive_many(work: Callable[[Callable[[str], None]], Awaitable[T]], tally: BatchProgress, *, quiet: bool) -> T | None:
    """None where a signal ended it."""

    async def watched(show: Callable[[str], None], every: float) -> T:
        watcher = asyncio.ensure_future(_watch(tally, show, every))
        try:
            return await work(lambda notice: print(notice, file=sys.stderr))
        finally:
            watcher.cancel()

    if quiet or not ERR.isatty():
        with stray_output():
            return asyncio.run(until_signal(watched(lambda line: None if quiet else tell(line), _PLAIN_EVERY)))
    with _bar() as bar, stray_output(lambda line: bar.console.print(line, markup=False, soft_wrap=True)):
        task = bar.add_task("checking…", total=None)

        def show(line: str) -> None:
            bar.update(task, description=line, total=tally.total, completed=tally.statuses.total())

        return asyncio.run(until_signal(watched(show, 0.2)))


async def _watch(tally: BatchProgress, show: Callable[[str], None], every: float) -> None:
    started = time.monotonic()
    while True:
        await asyncio.sleep(every)
        ended = tally.statuses.total()
        fresh = ended - tally.already_done
        left = f", {duration((time.monotonic() - started) / fresh * (tally.total - ended))} left" if fresh > 0 else ""
        show(f"{ended:,}/{tally.total:,}: {state_of(tally)}{left}")


@contextmanager
def _bar() -> Iterator["Progress"]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(24), TextColumn("{task.description}")
    console = Console(file=ERR, highlight=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False) as bar:
        yield bar
