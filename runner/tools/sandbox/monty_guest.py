"""The guest program of the portable sandbox. `execution.py` describes its input and output.

Monty interprets the code in a worker process, and is given no files, variables or functions to expose to it. The
worker is started from this program and not from the runner, so that it is in a process group that ends with the run.
"""

import json
import sys
from typing import Any

from pydantic_monty import Monty, MontyError, MontyRuntimeError, MontySession, MontySyntaxError, ResourceLimits

_GRACE_SECONDS = 2
_MAX_SUSPENSIONS = 10**6
_MAX_KIND_LENGTH = 100
_MAX_MESSAGE_LENGTH = 1000


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    # The runner enforces the time limit. This one applies only if the runner was killed and has no watchdog.
    seconds = job["seconds"] + _GRACE_SECONDS
    limits = ResourceLimits(
        max_feed_duration_secs=seconds, max_memory=job["memory_bytes"], max_suspensions=_MAX_SUSPENSIONS
    )
    with (
        Monty(max_processes=1) as pool,
        pool.checkout(
            limits=limits, assert_message_annotations=False, os_policy={"sleep_system_max": seconds}
        ) as session,
    ):
        _write(job["marker"])
        report = _run_job(session, job)
        _write(job["marker"] + json.dumps(report))


def _run_job(session: MontySession, job: dict[str, Any]) -> dict[str, object]:
    """Run the job's steps, and return the report."""
    exception = None
    try:
        for _, source in job["steps"]:
            # End with `None`, or Monty would copy the value of the last expression out of the worker.
            session.feed_run(f"{source}\nNone", print_callback=_on_print)
    except MontyError as error:
        step_names = [name for name, _ in job["steps"]]
        exception = _describe_exception(error, step_names)
    try:
        value = session.feed_run(job["expression"], print_callback=_on_print)
    except (MontyError, RuntimeError):  # The session is no longer usable.
        value = None
    return {"exception": exception, "value": value}


def _describe_exception(error: MontyError, step_names: list[str]) -> dict[str, object]:
    """Return the fields of an `execution.GuestException`."""
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return {"kind": "RuntimeError", "message": "the portable sandbox crashed", "lines": []}
    kind, _, message = error.display("type-msg").partition(": ")
    if kind == "ModuleNotFoundError":
        message += " in the portable sandbox"

    steps_by_filename = {f"<python-input-{index}>": name for index, name in enumerate(step_names)}
    innermost_lines = {}
    for frame in error.traceback():
        if frame.filename in steps_by_filename:
            step = steps_by_filename[frame.filename]
            innermost_lines[step] = frame.line
    return {
        "kind": kind[:_MAX_KIND_LENGTH],
        "message": message[:_MAX_MESSAGE_LENGTH],
        "lines": list(innermost_lines.items()),
    }


def _on_print(stream: str, text: str) -> None:
    """Send what the code prints, to either stream, to standard output."""
    _write(text)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
