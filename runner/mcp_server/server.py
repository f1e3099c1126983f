"""The MCP server, on standard input and output."""

import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import IO, Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from runner import log
from runner.blocking import run_in_thread
from runner.errors import InvalidError, JournalError, suggest
from runner.mcp_server.catalog import RESULT_TOOL, ServedWorkflow
from runner.mcp_server.handlers import RESULT_PARAMS, build_tool_result, make_encodable, read_run_result, run_workflow
from runner.runtime.results import Result
from runner.secrets import SECRETS

_STDIN_DESCRIPTOR = 0
_RESULT_TOOL_DESCRIPTION = (
    "Tells how a run of one of this server's workflows stands, with its output once it is done. "
    "Use it for a run that paused, after a person has decided. It changes nothing."
)


async def serve(
    catalog: Mapping[str, ServedWorkflow], options: Mapping[str, Any], out: IO[str], notify: Callable[[str], None]
) -> None:
    """Serve until standard input ends. `options` apply to every run, and `out` is a copy of standard output."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        workflow_tools = [_define_workflow_tool(served) for served in catalog.values()]
        return types.ListToolsResult(tools=[*workflow_tools, _define_result_tool()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        names = [*catalog, RESULT_TOOL]
        if call.name not in names:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool `{call.name}`; {suggest(call.name, names)}")
        arguments = call.arguments or {}
        try:
            if call.name == RESULT_TOOL:
                result = await run_in_thread(lambda: read_run_result(arguments, catalog.values()))
            else:
                served = catalog[call.name]
                result = await run_workflow(served, arguments, options, context.session.report_progress, notify)
            return await run_in_thread(lambda: build_tool_result(result))  # It may read the journal.
        except (InvalidError, JournalError) as error:
            log.debug("MCP call failed", tool=call.name, exception=error)
            return build_tool_result(Result(run=None, status="invalid", error=str(error)))

    server = Server("runner", version=version("llm-workflow-runner"), on_list_tools=list_tools, on_call_tool=call_tool)
    requests = _CancellableReader(_take_over_stdin())
    async with stdio_server(requests, anyio.wrap_file(out)) as (read_stream, write_stream):
        await server.run(read_stream, write_stream, server.create_initialization_options())


def _define_workflow_tool(served: ServedWorkflow) -> types.Tool:
    properties = make_encodable(SECRETS.redact(served.inputs.fields))
    return types.Tool(
        name=served.name,
        title=make_encodable(SECRETS.redact(served.title)),
        description=make_encodable(SECRETS.redact(served.description)),
        input_schema={**served.inputs.json, "properties": properties},
    )


def _define_result_tool() -> types.Tool:
    return types.Tool(
        name=RESULT_TOOL,
        description=_RESULT_TOOL_DESCRIPTION,
        input_schema=dict(RESULT_PARAMS.json),
        annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )


class _CancellableReader(anyio.AsyncFile[str]):
    """AnyIO's own `readline` cannot be cancelled, so a signal would have to wait for the next line."""

    async def readline(self) -> str:
        return await run_in_thread(self.wrapped.readline)


def _take_over_stdin() -> IO[str]:
    """Return a private copy of standard input, and leave an empty one for tools and their child processes."""
    private_copy = os.dup(_STDIN_DESCRIPTOR)
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, _STDIN_DESCRIPTOR)
    os.close(empty)
    return os.fdopen(private_copy, encoding="utf-8", errors="replace")
