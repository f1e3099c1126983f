"""Runs the live checks on one model, as ordinary runs in a temporary journal."""

import re
import uuid
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from runner.doctor.findings import Finding
from runner.doctor.live_checks import LIVE_CHECKS, TEXT_CHECK, WORKFLOWS_FOLDER, LiveCheck, Verdict
from runner.errors import InvalidError
from runner.journal.events import Event, ModelFailed, RunFinished
from runner.journal.sqlite import SQLiteStore
from runner.language.loader import load
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoint, Endpoints, ModelSelection
from runner.models.protocol import Tokens
from runner.report.formatting import format_count
from runner.runtime.lifecycle import LocalExecutor
from runner.runtime.options import Options
from runner.runtime.request import RunRequest
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks, Runtime

_MAX_MODEL_CALLS = 6
_MAX_SECONDS = 180
_MAX_TOKENS = 20_000
_MAX_USD = 0.10
_NODE_PREFIX = re.compile(r"^node `\w+`[^:]*: ")


class _OneEndpoint(Endpoints):
    """Sends every prompt to one model, and never to a fallback."""

    def __init__(self, workflow: Workflow, endpoint: Endpoint) -> None:
        super().__init__(workflow, {}, ModelSelection({}, None))
        self._endpoint = endpoint

    def chain(self, alias: str) -> list[Endpoint]:
        return [self._endpoint]


@dataclass(frozen=True)
class _CheckRequest(RunRequest):
    endpoint: Endpoint

    def endpoints(self, runtime: Runtime) -> Endpoints:
        return _OneEndpoint(self.loaded.workflow, self.endpoint)


@dataclass
class _RunObserver:
    """Collects what a verdict needs besides the result."""

    streamed_pieces: int = 0
    failed_requests: int = 0
    budget_key: str | None = None

    def on_token(self, path: str, text: str) -> None:
        self.streamed_pieces += 1

    def on_event(self, event: Event) -> None:
        if isinstance(event, ModelFailed):
            self.failed_requests += 1
        elif isinstance(event, RunFinished):
            self.budget_key = event.key


async def run_live_checks(
    subject: str, endpoint: Endpoint, budget: Mapping[str, float], home: Path, notify: Callable[[str], None]
) -> AsyncIterator[Finding]:
    """Yield a finding for each live check. `budget` replaces limits of each check's default budget."""
    options = Options(budget={**_build_default_budget(endpoint), **budget})
    with closing(SQLiteStore(home)) as store:
        async with Runtime(store, Callbacks(on_notice=notify), mock=False) as runtime:
            for check in LIVE_CHECKS:
                request = _CheckRequest(load(WORKFLOWS_FOLDER / check.file), {}, options, endpoint)
                finding = await _run_check(subject, check, request, runtime)
                yield finding
                if check is TEXT_CHECK and finding.status == "failed":
                    yield Finding(subject, "other calls", "skipped", "fix the error above first")
                    return


def _build_default_budget(endpoint: Endpoint) -> dict[str, float]:
    budget: dict[str, float] = {"model_calls": _MAX_MODEL_CALLS, "time": _MAX_SECONDS}
    if endpoint.model.unbounded_param:  # A limit on tokens or dollars would reject the model.
        return budget
    thinking_tokens = endpoint.model.thinking_budget  # No request can be made with less.
    budget["tokens"] = _MAX_TOKENS + thinking_tokens
    if endpoint.price:
        budget["usd"] = _MAX_USD + endpoint.price.cost(Tokens(input=0, output=thinking_tokens))
    return budget


async def _run_check(subject: str, check: LiveCheck, request: RunRequest, runtime: Runtime) -> Finding:
    observer = _RunObserver()
    runtime.callbacks = replace(runtime.callbacks, on_token=observer.on_token if check.streams else None)
    runtime.listeners = [observer.on_event]  # This also leaves out tracing.
    try:
        result = await LocalExecutor(runtime).start(uuid.uuid4().hex, request)
    except InvalidError as error:
        return Finding(subject, check.name, "failed", str(error))
    status, message = _judge(check, result, observer)
    return Finding(subject, check.name, status, message, result.usage)


def _judge(check: LiveCheck, result: Result, observer: _RunObserver) -> Verdict:
    if result.status == "limit":
        return "failed", f"{result.error}; allow more with `--budget {observer.budget_key}=MORE`"
    if result.status != "done":
        error = _NODE_PREFIX.sub("", result.error or result.status)
        if error.startswith("the reply is unusable"):
            error += "; use a stronger model, or a server that enforces JSON schemas"
        return "failed", error
    if check.streams and observer.streamed_pieces < 2:  # A short reply may fit in one piece.
        return "note", "the reply came in one piece, so the server or its proxy may not stream"
    status, message = check.judge(result.output)
    if status == "ok" and observer.failed_requests:
        return status, f"works after {format_count(observer.failed_requests, 'failed request')}; `--verbose` says why"
    return status, message
