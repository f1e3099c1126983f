"""Record a decision and resume its run. `approve` and `deny` share this."""

import time
from dataclasses import replace

import click

from runner import log
from runner.cli import EXIT_CODES
from runner.cli.output import print_error, print_masked_json, print_stderr
from runner.cli.run_support import DisplayOptions, open_event_log, resume_and_report
from runner.errors import RunnerError
from runner.journal.events import ABSENT, Verdict
from runner.json_data import Json
from runner.runtime.decisions import record_decision
from runner.runtime.queries import get_run
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.run_lock import RunLockedError
from runner.secrets import SECRETS

_LOCK_TIMEOUT = 10

no_resume_option = click.option("--no-resume", is_flag=True, help="Record the decision without resuming the run.")
note_option = click.option(
    "--note", metavar="TEXT", help="Give a reason. After a denial, it is sent to the model or added to the error."
)


def decide_and_resume(
    id: str,
    verdict: Verdict,
    display: DisplayOptions,
    *,
    resume: bool,
    note: str | None,
    args: Json = None,
    value: Json = ABSENT,
) -> int:
    """Record a decision, resume the run if `resume` is set, and return the exit code."""
    with open_event_log(display.log_file, print_stderr) as listeners:
        run = record_decision(id, verdict, args=args, value=value, note=note, listeners=listeners)
    try:
        if resume:
            code = _try_resume(run, display)
            if code is not None:
                return code
        _report_recorded(run, display, is_running_elsewhere=resume)
    except RunnerError as error:
        log.debug("cannot resume the run", run=run, exception=error)
        _report_resume_error(run, error, display)
        return EXIT_CODES["failed"]  # `invalid` would mean that nothing was recorded.
    return 0


def _try_resume(run: str, display: DisplayOptions) -> int | None:
    """Resume the run and return the exit code, or None if another process is executing it."""
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while True:
        try:
            return resume_and_report(run, display)
        except RunLockedError:
            # If it is running, its process will find the decision. If not, that process is about to release the lock.
            if get_run(run).result.status == "running" or time.monotonic() > deadline:
                return None


def _report_recorded(run: str, display: DisplayOptions, *, is_running_elsewhere: bool) -> None:
    result = get_run(run).result
    if display.as_json:
        print_masked_json(result.to_dict())
    if is_running_elsewhere or result.status in ACTIVE_STATUSES:
        print_stderr(f"Recorded. Run {run} continues in its own process.")
    else:
        print_stderr(f"Recorded. Continue with: runner resume {run}")


def _report_resume_error(run: str, error: RunnerError, display: DisplayOptions) -> None:
    if display.as_json:
        try:
            result = get_run(run).result
        except RunnerError:
            result = Result(run, "paused")
        print_masked_json(replace(result, error=SECRETS.redact(str(error))).to_dict())
    print_error(str(error))
    print_stderr(f"The decision is recorded and still applies. Fix the error, then continue with: runner resume {run}")
