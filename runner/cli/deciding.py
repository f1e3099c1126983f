"""What `approve` and `deny` share."""

import time
from typing import Any

import click

from runner.api.decisions import record_decision
from runner.api.history import past_run
from runner.api.owning import RunningError
from runner.cli.driving import Display, logging_to, resume
from runner.cli.streams import print_masked, tell
from runner.errors import InvalidError

no_resume = click.option("--no-resume", is_flag=True, help="Only record the decision.")
note = click.option("--note", metavar="TEXT", help="Say why. After a denial, the model or the error gets this.")


def decide_and_go_on(id: str, decision: str, display: Display, *, resumes: bool, **answer: Any) -> int:
    with logging_to(display.log, tell) as listeners:
        run = record_decision(id, decision, listeners=listeners, **answer)
    deadline = time.monotonic() + 10
    while resumes:
        try:
            return resume(run, display)
        except RunningError:
            if past_run(run).result.status == "running" or time.monotonic() > deadline:
                break  # its owner finds the decision; otherwise that owner is only just leaving
        except InvalidError as error:
            raise InvalidError(f"{error}\nThe decision is recorded. After a mend: runner resume {run}") from None
    if display.as_json:
        print_masked(past_run(run).result.to_json())
    tell(
        f"Recorded. Run {run} goes on in its own process." if resumes else f"Recorded. Go on with: runner resume {run}"
    )
    return 0
