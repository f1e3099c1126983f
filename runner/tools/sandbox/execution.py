"""One run of code in a sandbox of its own, and what became of it.

A guest program reads a job as JSON. It writes the job's mark when it is ready, then what the code prints, then the
mark again and a report. The mark is random, so nothing that code prints is taken for a report.
"""

import asyncio
import json
import os
import secrets
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from pydantic import BaseModel

from runner.json_data import Json
from runner.language.builtins import SandboxSettings
from runner.tools.child import Child
from runner.tools.output_limits import plain, start_of
from runner.tools.protocol import ToolError
from runner.tools.subprocesses import Launcher

Step = tuple[str, str]
"""A name and source. Steps share their globals. Errors name lines of `code` and `test`, and of no other step."""

_REPORT_BYTES = 64_000


@dataclass(frozen=True)
class Guest:
    """How to start a sandbox."""

    words: tuple[str, ...]
    env: Mapping[str, str]


class Raised(BaseModel):
    kind: str
    message: str
    lines: list[tuple[str, int]]
    """Step and line of each frame, outermost first."""

    def __str__(self) -> str:
        innermost = dict(self.lines)
        places = [f"line {innermost[name]} of the {name}" for name in ("code", "test") if name in innermost]
        said = f"{self.kind}: {start_of(self.message)}" if self.message else self.kind
        return f"{said} ({', from '.join(places)})" if places else said


class _Report(BaseModel):
    raised: Raised | None
    answer: Json


@dataclass(frozen=True)
class Ran:
    output: str
    error: str | None = None
    """None only where every step ran to its end."""
    raised: Raised | None = None
    answer: Json = None


class _Printed:
    """Reads a guest's output, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.mark = secrets.token_hex(16)
        self.limit = limit
        self.ready: Future[None] = Future()
        """Also done where the guest ended without getting ready."""
        self.ready.set_running_or_notify_cancel()
        self._content = bytearray()

    def read(self, pipe: IO[bytes]) -> None:
        try:
            while block := os.read(pipe.fileno(), 65536):
                self._content += block
                if not self.ready.done() and self.mark.encode() in self._content:
                    self.ready.set_result(None)
                if len(self._content) > self.limit + _REPORT_BYTES:
                    raise OverflowError
        finally:
            if not self.ready.done():
                self.ready.set_result(None)

    def parts(self) -> list[bytes]:
        """The output and the report, as far as the guest got."""
        return bytes(self._content).split(self.mark.encode(), 2)[1:]


@dataclass(frozen=True)
class Sandbox:
    launcher: Launcher
    guest: Guest
    limits: SandboxSettings

    async def run(self, steps: Sequence[Step], *, deadline: float, max_output: int, ask: str = "None") -> Ran:
        """`ask` is an expression, evaluated last, even after an exception. `deadline` is by `time.monotonic`."""
        printed = _Printed(max_output)
        job = {"steps": steps, "ask": ask, "mark": printed.mark}
        limits = {"seconds": min(self.limits.seconds, 1e6), "memory": self.limits.memory_mb * 2**20}
        child = self.launcher.start(self.guest.words, printed.read, env=self.guest.env, takes_input=True)
        seconds, late = 0.0, False
        try:
            child.send(json.dumps(job | limits).encode())
            child.close_input()
            await asyncio.wait_for(asyncio.wrap_future(printed.ready), deadline - time.monotonic())
            seconds = min(self.limits.seconds, deadline - time.monotonic())
            await asyncio.wait_for(child.wait(), seconds)
        except TimeoutError:
            late = True
        finally:
            await child.end()
        return self._outcome(child, printed, seconds if late else None)

    def _outcome(self, child: Child, printed: _Printed, stopped_after: float | None) -> Ran:
        parts = printed.parts()
        if not parts and stopped_after is None:
            raise ToolError(f"the sandbox did not start: it {child.ending}", started=False)
        content = parts[0] if parts else b""
        output = content[: printed.limit].decode(errors="replace")
        if child.overflowed or len(content) > printed.limit:
            return Ran(output, f"too much output: more than {printed.limit:,} bytes")
        if stopped_after is not None:
            why = "" if stopped_after == self.limits.seconds else ", all that the tool's `timeout` left"
            return Ran(output, f"out of time: stopped after {round(max(stopped_after, 0), 2):g}s{why}")
        if not (report := _report_in(parts[1:])):
            return Ran(output, f"the program exited or crashed before its end (exit code {child.code})")
        if report.raised and report.raised.kind == "MemoryError":
            report.raised.message = f"out of memory, the limit is {self.limits.memory_mb} MB"
        return Ran(output, str(report.raised) if report.raised else None, report.raised, report.answer)


def deadline_within(timeout: float) -> float:
    """Leaves time to end the sandbox, so that slow code gives a result before the gateway gives up."""
    return time.monotonic() + timeout - min(2.5, timeout / 4)


def _report_in(parts: list[bytes]) -> _Report | None:
    with suppress(IndexError, ValueError, RecursionError):
        return _Report.model_validate(plain(json.loads(parts[0])))
    return None
