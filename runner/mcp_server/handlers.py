"""All that an agent can do: start a run with inputs, and ask how one stands. Nothing here decides or resumes."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import anyio

from runner.errors import InvalidError
from runner.journal.events import EventJson as Event
from runner.json_data import Json, abbreviate, replace_surrogates
from runner.language.validation import Schema
from runner.mcp_server.catalog import Served
from runner.report.formatting import spend
from runner.runtime.lifecycle import start_run
from runner.runtime.queries import get_run, workflow_path
from runner.runtime.results import Result
from runner.runtime.runtime import Callbacks

RESULT_PARAMS = Schema(
    {
        "type": "object",
        "properties": {"run": {"type": "string", "description": "The run's whole id."}},
        "required": ["run"],
        "additionalProperties": False,
    }
)

Progress = Callable[[float, float | None, str | None], Awaitable[None]]


async def run_workflow(
    served: Served,
    arguments: Mapping[str, Json],
    options: Mapping[str, Any],
    progress: Progress,
    tell: Callable[[str], None],
) -> Result:
    """The run has a task of its own. The SDK would cancel each of its awaits, also those that end its processes."""
    steps: asyncio.Queue[str | None] = asyncio.Queue()

    def on_event(event: Event) -> None:
        if event["event"] == "run.started":
            steps.put_nowait(f"run {event['run']} started")
        elif event["event"] == "node.finished":
            steps.put_nowait(replace_surrogates(f"{event['path']}: {event['status']}"))
        elif event["event"] == "run.finished":
            tell(f"{served.name}: run {event['run']} {event['status']}: {spend(event['usage'])}")

    observers = Callbacks([on_event], on_notice=tell)
    run = asyncio.ensure_future(start_run(served.loaded, served.admitted(arguments), observers, **options))
    run.add_done_callback(lambda _: steps.put_nowait(None))
    try:
        numbers = count(1)
        while step := await steps.get():
            await progress(next(numbers), None, step)
        return run.result()
    finally:
        if run.cancel():
            with anyio.CancelScope(shield=True):
                await asyncio.wait([run])


def result_of_run(arguments: Mapping[str, Json], served: Iterable[Served]) -> Result:
    """Takes neither `last` nor the start of an id, with which an agent could leaf through other people's runs."""
    if faults := RESULT_PARAMS.conform(arguments)[1]:
        raise InvalidError(f"the arguments do not fit: {'; '.join(faults)}")
    run = arguments["run"]
    with suppress(InvalidError):
        result = get_run(run).result
        if result.run == run and Path(os.path.realpath(workflow_path(run))) in {one.path for one in served}:
            return result
    raise InvalidError(
        f"no workflow of this server has a run {abbreviate(run)}; give the whole id, as its call returned it"
    )
