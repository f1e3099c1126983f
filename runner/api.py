"""The functions that `runner` exports. Their names and arguments are a promise."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from copy import deepcopy
from threading import Thread
from typing import Any

from runner.errors import InvalidError, JournalError
from runner.language import loader
from runner.runtime.arguments import as_data, check_arguments
from runner.runtime.decisions import NOTHING, record_decision
from runner.runtime.lifecycle import resume_run, start_run
from runner.runtime.options import Limits, Models
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks
from runner.secrets import SECRETS

OnEvent = Callable[[dict[str, Any]], None] | None


class Workflow:
    """A checked workflow file, to run as often as needed."""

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
    """Reads and checks a file. Raises `InvalidError` with all its faults."""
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
    """Runs a workflow. However that ends, the result's `status` says so."""
    try:
        options: dict[str, Any] = {"model": model, "budget": budget, "approve": approve, "cluster": cluster}
        options |= {"thread": thread, "mock": mock, "reuse": reuse}
        check_arguments(inputs=inputs, on_event=on_event, **options)
        return await start_run(_loaded(workflow), inputs, _observers(on_event), **options)
    except (InvalidError, JournalError) as error:
        return Result(None, "invalid", error=SECRETS.redact(str(error)))


async def aresume(
    run: str, *, model: Models = None, budget: Limits = None, approve: str | None = None, on_event: OnEvent = None
) -> Result:
    """Goes on with a run, named by its id, a unique start of that, or `last`."""
    try:
        check_arguments(run=run, model=model, budget=budget, approve=approve, on_event=on_event)
        return await resume_run(run, _observers(on_event), model=model, budget=budget, approve=approve)
    except (InvalidError, JournalError) as error:
        return Result(None, "invalid", error=SECRETS.redact(str(error)))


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
    """`arun` for code that does not await. It works inside a running event loop too, as in a notebook."""
    options: dict[str, Any] = {"model": model, "budget": budget, "approve": approve, "on_event": on_event}
    return _wait_for(arun(workflow, inputs, **options, thread=thread, mock=mock, reuse=reuse, cluster=cluster))


def resume(
    run: str, *, model: Models = None, budget: Limits = None, approve: str | None = None, on_event: OnEvent = None
) -> Result:
    """`aresume` for code that does not await."""
    return _wait_for(aresume(run, model=model, budget=budget, approve=approve, on_event=on_event))


def approve(
    id: str,
    *,
    args: Mapping[str, Any] | None = None,
    value: Any = NOTHING,
    note: str | None = None,
    by: str | None = None,
) -> str:
    """Records a yes, and gives the id of the run to resume. Raises `InvalidError` where it cannot be recorded."""
    check_arguments(id=id, args=args, note=note, by=by)
    edited = None if args is None else as_data("args", dict(args))
    answer = value if value is NOTHING else as_data("value", value)
    return record_decision(id, "approved", args=edited, value=answer, note=note, by=by)


def deny(id: str, *, note: str | None = None, by: str | None = None) -> str:
    """Records a no, and gives the id of the run to resume. Raises `InvalidError` where it cannot be recorded."""
    check_arguments(id=id, note=note, by=by)
    return record_decision(id, "denied", note=note, by=by)


def _loaded(workflow: Workflow | str | os.PathLike[str]) -> loader.LoadedWorkflow:
    if isinstance(workflow, Workflow):
        return workflow._loaded
    check_arguments(workflow=workflow)
    return loader.load(workflow)


def _observers(on_event: OnEvent) -> Callbacks:
    def notify(notice: str) -> None:
        import logging

        logging.getLogger("runner").warning(SECRETS.redact(notice))

    return Callbacks([] if on_event is None else [lambda event: on_event(deepcopy(event))], on_notice=notify)


def _wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _in_own_thread(work)
    return asyncio.run(work)


def _in_own_thread(work: Coroutine[Any, Any, Result]) -> Result:
    task: Future[asyncio.Task[Any]] = Future()
    result: Future[Result] = Future()

    async def watched() -> Result:
        task.set_result(inner := asyncio.ensure_future(work))
        return await inner

    def run() -> None:
        try:
            result.set_result(asyncio.run(watched()))
        except BaseException as error:
            result.set_exception(error)

    (thread := Thread(target=run, daemon=True)).start()
    try:
        return result.result()
    except KeyboardInterrupt:  # a notebook's stop button
        with suppress(RuntimeError):
            task.result().get_loop().call_soon_threadsafe(task.result().cancel)
        thread.join()
        raise
