"""The program that drives the portable sandbox. `running.py` says what it reads and writes.

Monty interprets the code in a worker, and is given no file, variable or function to lend it. The worker is started
from here and not from the runner, so that it is in a process group that ends with the run.
"""

import json
import sys
from typing import Any

from pydantic_monty import Monty, MontyError, MontyRuntimeError, MontySession, MontySyntaxError, ResourceLimits


def main() -> None:
    job = json.loads(sys.stdin.buffer.read())
    seconds = job["seconds"] + 2  # the runner keeps the time; this is for where it was killed and has no watchdog
    limits = ResourceLimits(max_feed_duration_secs=seconds, max_memory=job["memory"], max_suspensions=10**6)
    with (
        Monty(max_processes=1) as pool,
        pool.checkout(
            limits=limits, assert_message_annotations=False, os_policy={"sleep_system_max": seconds}
        ) as session,
    ):
        _write("stdout", job["mark"])
        report = _run(session, job)
        _write("stdout", job["mark"] + json.dumps(report))


def _run(session: MontySession, job: dict[str, Any]) -> dict[str, object]:
    raised = None
    try:
        for _, source in job["steps"]:
            session.feed_run(f"{source}\nNone", print_callback=_write)  # a last value would be copied out
    except MontyError as error:
        raised = _described(error, [name for name, _ in job["steps"]])
    try:
        return {"raised": raised, "answer": session.feed_run(job["ask"], print_callback=_write)}
    except (MontyError, RuntimeError):  # the session is lost
        return {"raised": raised, "answer": None}


def _described(error: MontyError, steps: list[str]) -> dict[str, object]:
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return {"kind": "RuntimeError", "message": "the portable sandbox crashed", "lines": []}
    kind, _, message = error.display("type-msg").partition(": ")
    names = {f"<python-input-{number}>": name for number, name in enumerate(steps)}
    innermost = {names[frame.filename]: frame.line for frame in error.traceback() if frame.filename in names}
    if kind == "ModuleNotFoundError":
        message += " in the portable sandbox"
    return {"kind": kind[:100], "message": message[:1000], "lines": list(innermost.items())}


def _write(stream: str, text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
