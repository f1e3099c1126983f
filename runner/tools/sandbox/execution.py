"""Runs code once in a new sandbox process, and collects the result.

The process runs a guest program, `cpython_guest.py` or `monty_guest.py`. The guest reads a job as JSON from standard
input (see `Sandbox.run`), and writes these to standard output:

1. the job's marker, when it is ready to run the code;
2. whatever the code prints;
3. the marker again, followed by a `_GuestReport` as JSON.

The marker is random, so that nothing the code prints can be mistaken for a report.
"""

import asyncio
import json
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import IO

from pydantic import BaseModel

from runner.json_data import Json
from runner.language.builtins import SandboxSettings
from runner.tools.output_limits import quote_start, sanitize_json
from runner.tools.protocol import ToolError
from runner.tools.subprocesses import ChildProcess, Launcher

SandboxStep = tuple[str, str]
"""A name and Python source. Steps share their globals. Errors cite lines only in the steps `code` and `test`."""

_CHUNK_BYTES = 65536
_MAX_REPORT_BYTES = 64_000
_MAX_GUEST_SECONDS = 1e6
_MAX_SHUTDOWN_SECONDS = 2.5


@dataclass(frozen=True)
class GuestCommand:
    """The command line and the environment that start a guest program."""

    argv: tuple[str, ...]
    env: Mapping[str, str]


class GuestException(BaseModel):
    """An exception that the code in the sandbox raised."""

    kind: str
    """The name of the exception's class."""
    message: str
    lines: list[tuple[str, int]]
    """The step name and line number of frames in the traceback, outermost first."""

    def __str__(self) -> str:
        summary = f"{self.kind}: {quote_start(self.message)}" if self.message else self.kind
        innermost = dict(self.lines)
        locations = [f"line {innermost[step]} of the {step}" for step in ("code", "test") if step in innermost]
        if not locations:
            return summary
        return f"{summary} ({', from '.join(locations)})"


class _GuestReport(BaseModel):
    exception: GuestException | None
    value: Json


@dataclass(frozen=True)
class SandboxResult:
    output: str
    error: str | None = None
    """None only if every step ran to its end."""
    exception: GuestException | None = None
    value: Json = None
    """The value of the `expression` that was passed to `Sandbox.run`."""


class _GuestOutput:
    """Collects what a guest writes to standard output, up to a limit."""

    def __init__(self, max_bytes: int) -> None:
        self.marker = secrets.token_hex(16)
        self.max_bytes = max_bytes
        self.ready: Future[None] = Future()
        """Completes when the first marker arrives, or when the guest ends without writing it."""
        self.ready.set_running_or_notify_cancel()  # A waiter that times out must not cancel it.
        self._content = bytearray()

    def read(self, pipe: IO[bytes]) -> None:
        """Read the pipe to its end, in a thread. Raise `OverflowError` past the limit, which kills the process."""
        try:
            while chunk := os.read(pipe.fileno(), _CHUNK_BYTES):
                self._content += chunk
                if not self.ready.done() and self.marker.encode() in self._content:
                    self.ready.set_result(None)
                if len(self._content) > self.max_bytes + _MAX_REPORT_BYTES:
                    raise OverflowError
        finally:
            if not self.ready.done():
                self.ready.set_result(None)

    def split(self) -> tuple[bool, bytes, bytes]:
        """Return whether the guest got ready, what the code printed, and the report. Missing parts are empty."""
        marker = self.marker.encode()
        _, first_marker, rest = bytes(self._content).partition(marker)
        printed, _, report = rest.partition(marker)
        return bool(first_marker), printed, report


@dataclass(frozen=True)
class Sandbox:
    launcher: Launcher
    command: GuestCommand
    limits: SandboxSettings

    async def run(
        self, steps: Sequence[SandboxStep], *, deadline: float, max_output_bytes: int, expression: str = "None"
    ) -> SandboxResult:
        """Run the steps in a new process, and then evaluate `expression`, even if a step raised an exception.

        `deadline` is a `time.monotonic` value.
        """
        output = _GuestOutput(max_output_bytes)
        job = {
            "steps": steps,
            "expression": expression,
            "marker": output.marker,
            "seconds": min(self.limits.seconds, _MAX_GUEST_SECONDS),
            "memory_bytes": self.limits.memory_mb * 2**20,
        }
        child = self.launcher.start(self.command.argv, output.read, env=self.command.env, takes_input=True)
        time_limit = 0.0
        timed_out_after = None
        try:
            child.send(json.dumps(job).encode())
            child.close_input()
            # The guest's start-up counts against the deadline, but not against the code's own time limit.
            await asyncio.wait_for(asyncio.wrap_future(output.ready), deadline - time.monotonic())
            time_limit = min(self.limits.seconds, deadline - time.monotonic())
            await asyncio.wait_for(child.wait(), time_limit)
        except TimeoutError:
            timed_out_after = time_limit
        finally:
            await child.terminate()
        return self._build_result(child, output, timed_out_after)

    def _build_result(self, child: ChildProcess, output: _GuestOutput, timed_out_after: float | None) -> SandboxResult:
        started, printed, raw_report = output.split()
        if not started and timed_out_after is None:
            raise ToolError(f"the sandbox did not start: it {child.exit_description}", started=False)

        text = printed[: output.max_bytes].decode(errors="replace")
        if child.overflowed or len(printed) > output.max_bytes:
            return SandboxResult(text, f"too much output: more than {output.max_bytes:,} bytes")
        if timed_out_after is not None:
            return SandboxResult(text, self._describe_timeout(timed_out_after))
        report = _parse_report(raw_report)
        if report is None:
            return SandboxResult(text, f"the program exited or crashed before its end (exit code {child.exit_code})")

        exception = report.exception
        if exception is None:
            return SandboxResult(text, value=report.value)
        if exception.kind == "MemoryError":
            exception.message = f"out of memory, the limit is {self.limits.memory_mb} MB"
        return SandboxResult(text, str(exception), exception, report.value)

    def _describe_timeout(self, seconds: float) -> str:
        rounded = round(max(seconds, 0), 2)
        message = f"out of time: stopped after {rounded:g}s"
        if seconds != self.limits.seconds:
            message += ", all that the tool's `timeout` left"
        return message


def compute_deadline(timeout: float) -> float:
    """Return the `time.monotonic` value by which code must finish, given the tool's `timeout`.

    It leaves time to stop the sandbox, so that slow code returns a result before the gateway times out.
    """
    shutdown_seconds = min(_MAX_SHUTDOWN_SECONDS, timeout / 4)
    return time.monotonic() + timeout - shutdown_seconds


def _parse_report(raw_report: bytes) -> _GuestReport | None:
    """Return the guest's report, or None if it is missing or malformed."""
    try:
        return _GuestReport.model_validate(sanitize_json(json.loads(raw_report)))
    except (ValueError, RecursionError):
        return None
