"""Handle tool calls, and build the results that the calling agent reads.

An agent can start a run and ask for a run's result. It cannot approve, deny or resume anything.
"""

import asyncio
import json
import os
import shlex
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from mcp.types import CallToolResult, TextContent

from runner.errors import InvalidError, JournalError
from runner.journal.events import Event, NodeFinished, RunFinished, RunStarted
from runner.json_data import Json, abbreviate, replace_surrogates, to_json, to_text
from runner.language.validation import Schema
from runner.mcp_server.catalog import RESULT_TOOL, ServedWorkflow
from runner.report.formatting import format_usage
from runner.report.pending_items import describe_item, describe_write_in_doubt, format_commands
from runner.runtime.lifecycle import start_run
from runner.runtime.queries import get_run, unresolved_writes, workflow_path
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.runtime.runtime import Callbacks
from runner.secrets import SECRETS

RESULT_PARAMS = Schema(
    {
        "type": "object",
        "properties": {"run": {"type": "string", "description": "The run's whole id."}},
        "required": ["run"],
        "additionalProperties": False,
    }
)

ReportProgress = Callable[[float, float | None, str | None], Awaitable[None]]
"""Takes the progress so far, the total, and a message."""

_HEARTBEAT_SECONDS = 3
"""Many clients give up on a call after some time without progress."""
_NON_ERROR_STATUSES = ("done", "paused", *ACTIVE_STATUSES)
_PHRASE_BY_STATUS = {"paused": "is paused", "limit": "stopped", "interrupted": "was interrupted"}


# Calls


async def run_workflow(
    served: ServedWorkflow,
    arguments: Mapping[str, Json],
    options: Mapping[str, Any],
    report_progress: ReportProgress,
    notify: Callable[[str], None],
) -> Result:
    """Run a workflow, and report each finished node as progress, and that it is still running in between."""
    inputs = served.validate_arguments(arguments)
    updates: asyncio.Queue[str | None] = asyncio.Queue()

    def on_event(event: Event) -> None:
        if isinstance(event, RunStarted):
            updates.put_nowait(f"run {event.run} started")
        elif isinstance(event, NodeFinished):
            updates.put_nowait(replace_surrogates(f"{event.path}: {event.status}"))
        elif isinstance(event, RunFinished):
            notify(f"{served.name}: run {event.run} {event.status}: {format_usage(event.usage)}")

    # The run needs its own task. In this one, the SDK would cancel every `await`, even those that end child processes.
    callbacks = Callbacks(listeners=[on_event], on_notice=notify)
    task = asyncio.create_task(start_run(served.loaded, inputs, callbacks, **options))
    task.add_done_callback(lambda _: updates.put_nowait(None))
    try:
        progress = 0
        started_at = time.monotonic()
        while update := await _wait_for_update(updates, started_at):
            progress += 1
            await report_progress(progress, None, update)
        return task.result()
    finally:
        if not task.done():
            task.cancel()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])


async def _wait_for_update(updates: asyncio.Queue[str | None], started_at: float) -> str | None:
    try:
        async with asyncio.timeout(_HEARTBEAT_SECONDS):
            return await updates.get()
    except TimeoutError:
        return f"still running after {time.monotonic() - started_at:.0f}s"


def read_run_result(arguments: Mapping[str, Json], workflows: Iterable[ServedWorkflow]) -> Result:
    """Return the result of a run of a served workflow.

    The full id is required. With `last` or a prefix, an agent could browse other people's runs.
    """
    _, errors = RESULT_PARAMS.conform(arguments)
    if errors:
        raise InvalidError(f"the arguments do not fit: {'; '.join(errors)}")
    run = arguments["run"]
    served_paths = {served.path for served in workflows}
    with suppress(InvalidError):
        result = get_run(run).result
        if result.run == run and Path(os.path.realpath(workflow_path(run))) in served_paths:
            return result
    raise InvalidError(
        f"no workflow of this server has a run {abbreviate(run)}; give the whole id, as its call returned it"
    )


# Results


def build_tool_result(result: Result) -> CallToolResult:
    """Describe a run both as text and as data, because some clients show the model only one of them."""
    message = SECRETS.redact(_format_message(result)) or None
    redacted = {"output": SECRETS.redact(result.output), "error": SECRETS.redact(result.error), "message": message}
    data = make_encodable(result.to_dict() | redacted)
    texts = []
    if message:
        texts.append(data["message"])
    if result.status == "done" or result.output is not None:
        texts.append(to_text(data["output"]))
    return CallToolResult(
        content=[TextContent(type="text", text=text) for text in texts],
        structured_content=data,
        is_error=result.status not in _NON_ERROR_STATUSES,
    )


def make_encodable(value: Json) -> Json:
    """Replace lone surrogates, which would make the SDK's writer close the connection."""
    return json.loads(to_json(value))


def _format_message(result: Result) -> str:
    """Tell the agent why a run is not done, and what must happen next."""
    if result.status == "done":
        return ""
    if result.run is None:
        return str(result.error)
    ask_later = f'Call `{RESULT_TOOL}` with {{"run": "{result.run}"}} later to learn how it ended.'
    if result.status in ACTIVE_STATUSES:
        return f"Run {result.run} is still going on. {ask_later}"

    headline = f"Run {result.run} {_PHRASE_BY_STATUS.get(result.status, 'failed')}"
    lines = [f"{headline}: {result.error}" if result.error else f"{headline}."]
    if result.usage.tool_calls:
        with suppress(JournalError):  # The run's error already reports this.
            lines += [describe_write_in_doubt(write) for write in unresolved_writes(result.run)]
    lines.append("Only a person can continue it. They open a terminal, and type:")
    lines += _format_setup_commands()
    lines += _format_continue_commands(result)
    lines.append("")
    lines.append(f"Tell your user. {ask_later} Calling the workflow again would start another run.")
    return "\n".join(lines)


def _format_setup_commands() -> list[str]:
    """Return the commands that give a terminal this server's folder and variables, which the MCP client chose."""
    lines = [f"  cd {shlex.quote(str(Path.cwd()))}"]
    if home := os.environ.get("RUNNER_HOME"):
        lines.append(f"  export RUNNER_HOME={shlex.quote(home)}")
    if os.environ.get("RUNNER_JOURNAL"):  # The agent must not see the database's URL.
        lines.append("  export RUNNER_JOURNAL=...  # as this server has it")
    return lines


def _format_continue_commands(result: Result) -> list[str]:
    if not result.pending:
        budget_flag = " --budget KEY=MORE" if result.status == "limit" else ""
        return [f"  runner resume {result.run}{budget_flag}"]
    lines = []
    for item in result.pending:
        lines += ["", *describe_item(item), "They answer with one of:", *format_commands(item)]
    return lines
