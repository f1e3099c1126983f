"""What the calling agent is told of a run."""

import json
import os
import shlex
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from mcp.types import CallToolResult, TextContent

from runner.errors import JournalError
from runner.json_data import Json, to_json, to_text
from runner.mcp_server.catalog import RESULT_TOOL
from runner.report.pending_items import commands_for, describe, unsettled
from runner.runtime.queries import unresolved_writes
from runner.runtime.results import ACTIVE_STATUSES, Result
from runner.secrets import SECRETS

_NO_FAULT = ("done", "paused", *ACTIVE_STATUSES)


def answer(result: Result) -> CallToolResult:
    """Some clients show a model only the text, and others only the data, so each has all that matters."""
    output, message = SECRETS.redact(result.output), SECRETS.redact("\n".join(_message(result))) or None
    data = sendable(result.to_dict() | {"output": output, "error": SECRETS.redact(result.error), "message": message})
    texts = [data["message"]] if message else []
    texts += [to_text(data["output"])] if result.status == "done" or output is not None else []
    return CallToolResult(
        content=[TextContent(type="text", text=text) for text in texts],
        structured_content=data,
        is_error=result.status not in _NO_FAULT,
    )


def sendable(value: Json) -> Json:
    """Without lone surrogates, at which the SDK's writer would end the connection."""
    return json.loads(to_json(value))


def _message(result: Result) -> list[str]:
    if result.status == "done":
        return []
    if result.run is None:
        return [str(result.error)]
    later = f'Call `{RESULT_TOOL}` with {{"run": "{result.run}"}} later to learn how it ended.'
    if result.status in ACTIVE_STATUSES:
        return [f"Run {result.run} is still going on. {later}"]
    ending = {"paused": "is paused", "limit": "stopped", "interrupted": "was interrupted"}.get(result.status, "failed")
    lines = [f"Run {result.run} {ending}" + (f": {result.error}" if result.error else ".")]
    with suppress(JournalError):  # which the error has reported
        lines += map(unsettled, [w.to_json() for w in unresolved_writes(result.run)] if result.usage.tool_calls else ())
    lines += ["Only a person can go on with it. They open a terminal, and type:", *_way_here()]
    for item in map(asdict, result.pending):
        lines += ["", *describe(item), "They answer with one of:", *commands_for(item)]
    if not result.pending:
        lines.append(f"  runner resume {result.run}" + " --budget KEY=MORE" * (result.status == "limit"))
    return [*lines, "", f"Tell your user. {later} Calling the workflow again would start another run."]


def _way_here() -> list[str]:
    """The client has chosen the server's folder and variables, and a person's terminal has others."""
    lines = [f"  cd {shlex.quote(str(Path.cwd()))}"]
    if home := os.environ.get("RUNNER_HOME"):
        lines.append(f"  export RUNNER_HOME={shlex.quote(home)}")
    if os.environ.get("RUNNER_JOURNAL"):  # whose address is not for the agent
        lines.append("  export RUNNER_JOURNAL=...  # as this server has it")
    return lines
