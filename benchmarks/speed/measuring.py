"""One whole process: what it is to do, whether it did, and what that took."""

import asyncio
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from benchmarks.speed.server import Call, Server, text_of

_STOPWATCH = [sys.executable, "-I", "-S", Path(__file__).with_name("stopwatch.py")]
_PATIENCE = 900


class WrongWorkError(Exception):
    """A program did something else than it was to, so its time means nothing."""


@dataclass(frozen=True)
class Case:
    work: str
    who: str
    command: Sequence[str | Path]
    folder: Path
    """Where it runs, and keeps its journal or checkpoints."""
    prompts: Sequence[str] | int = ()
    """The requests that it has to make, in any order, or only how many."""
    output: str = ""
    """What it has to print."""
    delay: float = 0
    code: int = 0


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu: float
    mib: float
    step: float
    """The mean time from a reply to the next request. The first is left out: libraries load parts in it."""
    after_start: float
    """From the first request to the exit."""


async def measure(case: Case, server: Server) -> Sample:
    case.folder.mkdir(parents=True, exist_ok=True)
    server.calls, server.delay = [], case.delay
    report, out, err = (case.folder / name for name in ("stopwatch.txt", "stdout.txt", "stderr.txt"))
    with out.open("w") as stdout, err.open("w") as stderr:
        process = await asyncio.create_subprocess_exec(
            *(*_STOPWATCH, report, *case.command),
            cwd=case.folder,
            env=_environment(server.url),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
    try:
        await asyncio.wait_for(process.wait(), _PATIENCE)
    except TimeoutError:
        raise WrongWorkError(f"{case.who}, {case.work}: it did not end within {_PATIENCE} s") from None
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
    code, start, end, cpu, mib = map(float, report.read_text().split()) if not process.returncode else [-1.0] * 5
    calls = server.calls
    if code != case.code:
        raise WrongWorkError(f"{case.who}, {case.work}: it exited with {code:.0f}\n{err.read_text()[-2000:]}")
    if fault := _wrong_requests(case, calls) or (case.output not in out.read_text() and "it printed a wrong result"):
        raise WrongWorkError(f"{case.who}, {case.work}: {fault}")
    gaps = [later.came - earlier.left for earlier, later in pairwise(calls[1:])]
    return Sample(end - start, cpu, mib, fmean(gaps or [0]), end - calls[0].came if calls else 0)


def _environment(url: str) -> dict[str, str]:
    """None of the user's keys, proxies or tracing, and no PYTHONDONTWRITEBYTECODE."""
    return {name: os.environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in os.environ} | {
        "LANG": "C.UTF-8",
        "OPENAI_BASE_URL": f"{url}/v1",
        "OPENAI_API_KEY": "sk-for-the-benchmark",
        "ANTHROPIC_API_BASE": url,
        "ANTHROPIC_API_KEY": "sk-for-the-benchmark",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # else PDL's time would include a download
        "LITELLM_OFFLINE_MODE": "true",
        "PYTHON_DOTENV_DISABLED": "1",
    }


def _wrong_requests(case: Case, calls: Sequence[Call]) -> str | None:
    count = case.prompts if isinstance(case.prompts, int) else len(case.prompts)
    if len(calls) != count:
        return f"it made {len(calls)} requests, not {count}"
    if isinstance(case.prompts, int):
        return None
    for call in calls:
        usual = {"model", "messages", "max_tokens"} if "claude" in call.body["model"] else {"model", "messages"}
        if extras := {key: value for key, value in call.body.items() if value and key not in usual}:
            return f"it also sent {extras}"
    sent = sorted([(message["role"], text_of(message)) for message in call.body["messages"]] for call in calls)
    wanted = sorted([("user", prompt)] for prompt in case.prompts)
    return next((f"it sent {one}, not {other}" for one, other in zip(sent, wanted, strict=True) if one != other), None)
