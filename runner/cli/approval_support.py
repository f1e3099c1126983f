"""What `approve` and `deny` share."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from runner.cli.output import print_error, print_masked, tell
from runner.cli.run_support import EXIT_CODES, Display, logging_to, resume
from runner.errors import RunnerError
from runner.runtime.decisions import record_decision
from runner.runtime.queries import get_run
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.run_lock import RunLockedError
from runner.secrets import SECRETS

no_resume = click.option("--no-resume", is_flag=True, help="Only record the decision.")
note = click.option("--note", metavar="TEXT", help="Say why. After a denial, the model or the error gets this.")


def decide_and_go_on(id: str, decision: str, display: Display, *, resumes: bool, **answer: Any) -> int:
    with logging_to(display.log, tell) as listeners:
        run = record_decision(id, decision, listeners=[lambda e, f=f: f(e.to_json()) for f in listeners], **answer)
    try:
        return _go_on(run, display, resumes=resumes)
    except RunnerError as error:  # not exit code 2, which says that nothing was recorded
        result = Result(run, "paused")
        with suppress(RunnerError):
            result = get_run(run).result
        if display.as_json:
            print_masked(replace(result, error=SECRETS.redact(str(error))).to_dict())
        print_error(str(error))
        tell(f"The decision is recorded, and it stands. After a mend, go on with: runner resume {run}")
        return EXIT_CODES["failed"]


def _go_on(run: str, display: Display, *, resumes: bool) -> int:
    deadline = time.monotonic() + 10
    while resumes:
        try:
            return resume(run, display)
        except RunLockedError:
            if get_run(run).result.status == "running" or time.monotonic() > deadline:
                break  # its owner finds the decision; otherwise that owner is only just leaving
    result = get_run(run).result
    if display.as_json:
        print_masked(result.to_dict())
    goes_on = resumes or result.status in ACTIVE_STATUSES
    tell(
        f"Recorded. Run {run} goes on in its own process." if goes_on else f"Recorded. Go on with: runner resume {run}"
    )
    return 0
