"""Execute one run, show its progress and print its result. `run`, `resume`, `approve` and `deny` share this."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from runner import log
from runner.cli import EXIT_CODES
from runner.cli.log_setup import is_log_enabled
from runner.cli.output import ERR, print_error, print_json, print_masked_json, print_stderr, print_text, supports_ansi
from runner.cli.output_capture import capture_output, print_captured
from runner.cli.signals import run_until_signal
from runner.errors import JournalError
from runner.journal.events import Event, RunFinished
from runner.journal.writer import Listener
from runner.language.checks.safety import NO_BUDGET_WARNING
from runner.language.loader import LoadedWorkflow
from runner.models.protocol import OnToken
from runner.report.formatting import format_usage
from runner.report.log_lines import ProgressPrinter
from runner.report.pending_items import describe_item, describe_write_in_doubt, format_commands
from runner.runtime.lifecycle import resume_run
from runner.runtime.queries import failed_by_denial, get_run, run_events, unresolved_writes
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks
from runner.secrets import SECRETS


@dataclass(frozen=True)
class DisplayOptions:
    as_json: bool
    quiet: bool
    log_file: Path | None


@dataclass
class _RunObserver:
    """Collects what the final report needs besides the result."""

    run: str | None = None
    """A run that is cancelled returns no result, so its id is known only from its events."""
    budget_key: str | None = None
    """The kind of budget that the run reached."""

    def on_event(self, event: Event) -> None:
        self.run = event.run
        if isinstance(event, RunFinished) and event.key is not None:
            self.budget_key = event.key


def print_warnings(loaded: LoadedWorkflow, *, needs_budget: bool) -> None:
    for warning in loaded.warnings:
        if needs_budget or warning.message != NO_BUDGET_WARNING:
            print_stderr(f"{warning.location}: warning: {warning.message}")


def resume_and_report(run: str, display: DisplayOptions, **overrides: Any) -> int:
    return execute_and_report(lambda callbacks: resume_run(run, callbacks, **overrides), display, resumed_run=run)


def execute_and_report(
    execute: Callable[[Callbacks], Awaitable[Result]], display: DisplayOptions, resumed_run: str | None = None
) -> int:
    """Execute a run while showing its progress, print its result, and return the exit code."""
    progress, on_token = _create_progress(display, resumed_run)
    on_pause = None
    if ERR.isatty() and sys.stdin and sys.stdin.isatty():
        from runner.cli.approval_prompt import ApprovalPrompt

        on_pause = ApprovalPrompt(progress).ask

    observer = _RunObserver()
    with (
        open_event_log(display.log_file, progress.print_line) as log_listeners,
        progress.show(),
        capture_output(progress.print_line) as relay,
    ):
        listeners = [observer.on_event, relay.on_event, progress.on_event, *log_listeners]
        callbacks = Callbacks(listeners=listeners, on_token=on_token, on_notice=print_captured, on_pause=on_pause)
        result = run_until_signal(execute(callbacks))
    if result is None:
        result = get_run(observer.run).result if observer.run else Result(None, "interrupted")

    _print_output(result, display)
    _print_problems(result)
    _print_summary(result, display, observer.budget_key)
    return EXIT_CODES.get(result.status, EXIT_CODES["interrupted"])  # On a cluster, it may still be queued or running.


def _create_progress(display: DisplayOptions, resumed_run: str | None) -> tuple[ProgressPrinter, OnToken | None]:
    """Return the progress display, and its callback for streamed tokens if it shows them."""
    if display.quiet or not supports_ansi() or is_log_enabled():
        return ProgressPrinter(ERR, quiet=display.quiet), None
    from runner.report.live import LiveTree

    tree = LiveTree(ERR, run_events(resumed_run) if resumed_run else ())
    return tree, tree.on_token


@contextmanager
def open_event_log(file: Path | None, warn: Callable[[str], None]) -> Iterator[list[Listener]]:
    """Yield the listeners that write the `--log` file, if there is one."""
    if file is None:
        yield []
        return
    from runner.report.json_log import open_json_log

    with open_json_log(file, warn) as listener:
        yield [listener]


def _print_output(result: Result, display: DisplayOptions) -> None:
    if display.as_json:
        print_masked_json(result.to_dict() | {"output": SECRETS.redact(result.output)})
    elif isinstance(result.output, str):
        print_text(result.output)
    elif result.output is not None or result.status == "done":
        print_json(result.output)


def _print_problems(result: Result) -> None:
    """Print the error, the pending requests and the writes in doubt."""
    if result.error and result.status == "failed":
        print_error(result.error)
    elif result.error:
        print_stderr(f"stopped: {result.error}")
    for item in result.pending:
        print_stderr("\n".join(["", *describe_item(item), "Answer with one of:", *format_commands(item), ""]))
    if result.run and result.usage.tool_calls:
        try:
            writes = unresolved_writes(result.run)
        except JournalError as error:  # The run's own error has reported this.
            log.debug("cannot read the writes in doubt", exception=error)
            return
        for write in writes:
            print_stderr(describe_write_in_doubt(write))


def _print_summary(result: Result, display: DisplayOptions, budget_key: str | None) -> None:
    """Print the run's status and usage, and how to continue it."""
    if not result.run or (display.quiet and result.status == "done"):
        return
    label = "mock run" if result.mock else "run"
    print_stderr(f"{label} {result.run} {result.status}: {format_usage(asdict(result.usage))}")
    resume = f"runner resume {result.run}"
    if result.status == "interrupted":
        print_stderr(f"Continue with: {resume}")
    elif result.status == "limit":
        print_stderr(f"Continue with: {resume} --budget {budget_key or 'KEY'}=MORE")
    elif result.status == "failed" and _was_denied(result.run, str(result.error)):
        print_stderr(
            "The denial is final: a resumed run does not ask about the same thing again. "
            f"Start a new run, or edit the workflow and continue with: {resume}"
        )
    elif result.status == "failed":
        print_stderr(f"Fix the error, then continue with: {resume}")


def _was_denied(run: str, message: str) -> bool:
    try:
        return failed_by_denial(run, message)
    except JournalError as error:
        log.debug("cannot read the run's decisions", exception=error)
        return False
