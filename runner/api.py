"""The functions that `runner` exports. Their names and arguments stay compatible in later releases."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from threading import Thread
from typing import Any

from runner import log
from runner.errors import InvalidError, JournalError
from runner.journal.events import ABSENT, Event
from runner.language import loader
from runner.runtime.arguments import as_json_data, check_arguments
from runner.runtime.decisions import record_decision
from runner.runtime.lifecycle import resume_run, start_run
from runner.runtime.options import Limits, Models
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks
from runner.secrets import SECRETS

OnEvent = Callable[[dict[str, Any]], None] | None


class Workflow:
    """A validated workflow file, which can be run any number of times."""

    def __init__(self, loaded: loader.LoadedWorkflow) -> None:
        self._loaded = loaded
        self.path = loaded.workflow.path
        self.name = loaded.workflow.name
        self.description = loaded.workflow.description
        self.inputs = deepcopy(dict(loaded.workflow.inputs.json))
        """As a JSON Schema."""
        self.warnings = [str(warning) for warning in loaded.warnings]

    def __repr__(self) -> str:
        return f"<Workflow {self.path}>"


def load(path: str | os.PathLike[str]) -> Workflow:
    """Read and validate a file. Raise `InvalidError` with all of its errors."""
    check_arguments(path=path)
    return Workflow(loader.load(path))


async def arun(
    workflow: Workflow | str | os.PathLike[str],
    inputs: Mapping[str, object] | None = None,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    thread: str | None = None,
    mock: bool = False,
    reuse: str | None = None,
    cluster: bool = False,
    on_event: OnEvent = None,
) -> Result:
    """Run a workflow. A failure is not raised: the result's `status` says how the run ended."""
    options: dict[str, Any] = {
        "model": model,
        "budget": budget,
        "approve": approve,
        "cluster": cluster,
        "thread": thread,
        "mock": mock,
        "reuse": reuse,
    }
    try:
        check_arguments(inputs=inputs, on_event=on_event, **options)
        return await start_run(_ensure_loaded(workflow), inputs, _callbacks(on_event), **options)
    except (InvalidError, JournalError) as error:
        return _invalid_result(error)


async def aresume(
    run: str, *, model: Models = None, budget: Limits = None, approve: str | None = None, on_event: OnEvent = None
) -> Result:
    """Continue a run, given its id, a unique prefix of its id, or `last`."""
    try:
        check_arguments(run=run, model=model, budget=budget, approve=approve, on_event=on_event)
        return await resume_run(run, _callbacks(on_event), model=model, budget=budget, approve=approve)
    except (InvalidError, JournalError) as error:
        return _invalid_result(error)


def run(
    workflow: Workflow | str | os.PathLike[str],
    inputs: Mapping[str, object] | None = None,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    thread: str | None = None,
    mock: bool = False,
    reuse: str | None = None,
    cluster: bool = False,
    on_event: OnEvent = None,
) -> Result:
    """The blocking form of `arun`. It also works inside a running event loop, as in a notebook."""
    running = arun(
        workflow,
        inputs,
        model=model,
        budget=budget,
        approve=approve,
        thread=thread,
        mock=mock,
        reuse=reuse,
        cluster=cluster,
        on_event=on_event,
    )
    return _run_blocking(running)


def resume(
    run: str, *, model: Models = None, budget: Limits = None, approve: str | None = None, on_event: OnEvent = None
) -> Result:
    """The blocking form of `aresume`."""
    return _run_blocking(aresume(run, model=model, budget=budget, approve=approve, on_event=on_event))


def approve(
    id: str,
    *,
    args: Mapping[str, Any] | None = None,
    value: Any = ABSENT,
    note: str | None = None,
    by: str | None = None,
) -> str:
    """Record an approval, and return the id of the run to resume. Raise `InvalidError` if it cannot be recorded."""
    check_arguments(id=id, args=args, note=note, by=by)
    if args is not None:
        args = as_json_data("args", dict(args))
    if value is not ABSENT:
        value = as_json_data("value", value)
    return record_decision(id, "approved", args=args, value=value, note=note, by=by)


def deny(id: str, *, note: str | None = None, by: str | None = None) -> str:
    """Record a denial, and return the id of the run to resume. Raise `InvalidError` if it cannot be recorded."""
    check_arguments(id=id, note=note, by=by)
    return record_decision(id, "denied", note=note, by=by)


def _ensure_loaded(workflow: Workflow | str | os.PathLike[str]) -> loader.LoadedWorkflow:
    if isinstance(workflow, Workflow):
        return workflow._loaded
    check_arguments(workflow=workflow)
    return loader.load(workflow)


def _invalid_result(error: Exception) -> Result:
    log.debug("run not started", exception=error)
    return Result(None, "invalid", error=SECRETS.redact(str(error)))


def _callbacks(on_event: OnEvent) -> Callbacks:
    def log_notice(notice: str) -> None:
        log.LOGGER.warning(SECRETS.redact(notice))

    if on_event is None:
        return Callbacks(on_notice=log_notice)

    def pass_as_json(event: Event) -> None:
        on_event(deepcopy(event.to_json()))  # A copy, so that the caller cannot change the run's state.

    return Callbacks(listeners=[pass_as_json], on_notice=log_notice)


def _run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    if _has_running_loop():
        return _run_in_new_thread(coroutine)
    return asyncio.run(coroutine)


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_in_new_thread(coroutine: Coroutine[Any, Any, Result]) -> Result:
    started_task: Future[asyncio.Task[Result]] = Future()
    result: Future[Result] = Future()

    async def run_as_task() -> Result:
        task = asyncio.create_task(coroutine)
        started_task.set_result(task)
        return await task

    def run_loop() -> None:
        try:
            result.set_result(asyncio.run(run_as_task()))
        except BaseException as error:
            result.set_exception(error)

    thread = Thread(target=run_loop, daemon=True)
    thread.start()
    try:
        return result.result()
    except KeyboardInterrupt:  # A notebook's stop button.
        task = started_task.result()
        with suppress(RuntimeError):  # The loop may have closed already.
            task.get_loop().call_soon_threadsafe(task.cancel)
        thread.join()
        raise
