"""Run one whole process, check that it did the expected work, and measure what that took."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from benchmarks.speed.server import Call, Server, get_message_text

_STOPWATCH = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py")]
_PROCESS_TIMEOUT = 900
_MAX_STDERR_LENGTH = 2000
_REPORT_FILE = "stopwatch.txt"
_STDOUT_FILE = "stdout.txt"
_STDERR_FILE = "stderr.txt"
_ALLOWED_KEYS = {
    "completions": {"model", "messages"},
    "responses": {"model", "input", "include"},
    "messages": {"model", "messages", "max_tokens"},
    "generateContent": {"contents"},
}
"""The keys of a request's body, by the end of its path."""


class InvalidMeasurementError(Exception):
    """A program did not do the expected work, so its time means nothing."""


@dataclass(frozen=True)
class Case:
    workload: str
    label: str
    """Its row in the workload's table."""
    command: Sequence[str | Path]
    folder: Path
    """Where it runs, and keeps its journal or checkpoints."""
    prompts: Sequence[str] | int = ()
    """The requests that it must make, in any order, or only how many."""
    output: str = ""
    """What it must print."""
    delay: float = 0
    """The seconds that the server takes for each reply."""
    exit_code: int = 0

    def error(self, problem: str) -> InvalidMeasurementError:
        return InvalidMeasurementError(f"{self.label}, {self.workload}: {problem}")


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu: float
    mib: float
    step: float
    """The mean time from a reply to the next request. The first is left out, because it includes lazy imports."""
    after_start: float
    """From the first request to the exit."""


async def measure(case: Case, server: Server) -> Sample:
    case.folder.mkdir(parents=True, exist_ok=True)
    server.calls = []
    server.delay = case.delay
    if await _run_stopwatch(case, server) != 0:
        raise _exit_error(case, -1)

    exit_code, start, end, cpu, mib = map(float, (case.folder / _REPORT_FILE).read_text().split())
    calls = server.calls
    if exit_code != case.exit_code:
        raise _exit_error(case, int(exit_code))
    _check_requests(case, calls)
    if case.output not in (case.folder / _STDOUT_FILE).read_text():
        raise case.error("it printed a wrong result")

    gaps = [later.received_at - earlier.answered_at for earlier, later in pairwise(calls[1:])]
    return Sample(
        seconds=end - start,
        cpu=cpu,
        mib=mib,
        step=fmean(gaps) if gaps else 0,
        after_start=end - calls[0].received_at if calls else 0,
    )


async def _run_stopwatch(case: Case, server: Server) -> int:
    """Run the case's command under the stopwatch, and return the stopwatch's own exit code."""
    with (case.folder / _STDOUT_FILE).open("w") as stdout, (case.folder / _STDERR_FILE).open("w") as stderr:
        process = await asyncio.create_subprocess_exec(
            *_STOPWATCH,
            case.folder / _REPORT_FILE,
            *case.command,
            cwd=case.folder,
            env=_build_environment(server.url),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        return await asyncio.wait_for(process.wait(), _PROCESS_TIMEOUT)
    except TimeoutError as error:
        raise case.error(f"it did not end within {_PROCESS_TIMEOUT} s") from error
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def _exit_error(case: Case, exit_code: int) -> InvalidMeasurementError:
    stderr = (case.folder / _STDERR_FILE).read_text()
    return case.error(f"it exited with {exit_code}\n{stderr[-_MAX_STDERR_LENGTH:]}")


def _build_environment(url: str) -> dict[str, str]:
    """Leave out the user's keys, proxies and tracing, and PYTHONDONTWRITEBYTECODE."""
    inherited = {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ}
    return inherited | {
        "LANG": "C.UTF-8",
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "sk-for-the-benchmark",
        "ANTHROPIC_API_BASE": url,
        "ANTHROPIC_API_KEY": "sk-for-the-benchmark",
        "GEMINI_API_BASE": url,
        "GEMINI_API_KEY": "sk-for-the-benchmark",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # Otherwise PDL's time would include a download.
        "LITELLM_OFFLINE_MODE": "true",
        "PYTHON_DOTENV_DISABLED": "1",
    }


def _check_requests(case: Case, calls: Sequence[Call]) -> None:
    expected_count = case.prompts if isinstance(case.prompts, int) else len(case.prompts)
    if len(calls) != expected_count:
        raise case.error(f"it made {len(calls)} requests, not {expected_count}")
    if isinstance(case.prompts, int):
        return

    conversations = []
    for call in calls:
        allowed_keys = _ALLOWED_KEYS[re.split("[/:]", call.path)[-1]]
        extras = {key: value for key, value in call.body.items() if value and key not in allowed_keys}
        if extras:
            raise case.error(f"it also sent {extras}")
        conversations.append([(message["role"], get_message_text(message)) for message in call.messages])

    expected_conversations = [[("user", prompt)] for prompt in case.prompts]
    for sent, expected in zip(sorted(conversations), sorted(expected_conversations), strict=True):
        if sent != expected:
            raise case.error(f"it sent {sent}, not {expected}")
