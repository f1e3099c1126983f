"""Show the progress of many runs. `batch` and `eval` share this."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from runner.batch.scheduler import BatchProgress
from runner.cli.log_setup import is_log_enabled
from runner.cli.output import ERR, print_stderr
from runner.cli.output_capture import capture_output, print_captured
from runner.cli.signals import run_until_signal
from runner.report.formatting import format_cost, format_count, format_duration

T = TypeVar("T")
BatchWork = Callable[[Callable[[str], None]], Awaitable[T]]
"""Executes the runs. Its argument shows a notice."""

_LINE_INTERVAL_SECONDS = 10
_BAR_INTERVAL_SECONDS = 0.2
_BAR_WIDTH = 24


def format_totals(progress: BatchProgress) -> str:
    statuses = ", ".join(f"{count:,} {status}" for status, count in progress.statuses.most_common())
    usage = progress.spend.usage()
    calls = format_count(usage["model_calls"], "model call")
    return f"{statuses or 'none finished'}; {calls}, {format_cost(usage['usd'])}"


def run_with_progress(work: BatchWork[T], progress: BatchProgress, *, quiet: bool) -> T | None:
    """Return the result of `work`, or None if a signal cancelled it."""
    if not quiet and ERR.isatty() and not is_log_enabled():
        return _run_with_bar(work, progress)
    with capture_output():
        if quiet:
            return run_until_signal(work(print_captured))
        return run_until_signal(_run_and_report(work, progress, print_stderr, _LINE_INTERVAL_SECONDS))


def _run_with_bar(work: BatchWork[T], progress: BatchProgress) -> T | None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bar = Progress(
        BarColumn(_BAR_WIDTH),
        TextColumn("{task.description}"),
        console=Console(file=ERR, highlight=False),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("checking…", total=None)

    def print_above_bar(line: str) -> None:
        bar.console.print(line, markup=False, soft_wrap=True)

    def update_bar(line: str) -> None:
        bar.update(task, description=line, total=progress.total, completed=progress.statuses.total())

    with bar, capture_output(print_above_bar):
        return run_until_signal(_run_and_report(work, progress, update_bar, _BAR_INTERVAL_SECONDS))


async def _run_and_report(
    work: BatchWork[T], progress: BatchProgress, show: Callable[[str], None], interval: float
) -> T:
    reporter = asyncio.create_task(_report_periodically(progress, show, interval))
    try:
        return await work(print_captured)
    finally:
        reporter.cancel()


async def _report_periodically(progress: BatchProgress, show: Callable[[str], None], interval: float) -> None:
    started_at = time.monotonic()
    while True:
        await asyncio.sleep(interval)
        show(_format_progress(progress, elapsed=time.monotonic() - started_at))


def _format_progress(progress: BatchProgress, elapsed: float) -> str:
    finished = progress.statuses.total()
    line = f"{finished:,}/{progress.total:,}: {format_totals(progress)}"
    newly_finished = finished - progress.already_done
    if newly_finished > 0:
        seconds_left = elapsed / newly_finished * (progress.total - finished)
        line += f", {format_duration(seconds_left)} left"
    return line
