"""The MCP server, on standard input and output."""

import os
from collections.abc import Callable, Mapping
from importlib.metadata import version
from typing import IO, Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from runner.blocking import run_in_thread
from runner.errors import InvalidError, JournalError, suggest
from runner.mcp_server.answers import answer, sendable
from runner.mcp_server.catalog import RESULT_TOOL, Served
from runner.mcp_server.handlers import RESULT_PARAMS, result_of_run, run_workflow
from runner.runtime.results import Result
from runner.secrets import SECRETS

_ABOUT_RESULTS = (
    "Tells how a run of one of this server's workflows stands, with its output once it is done. "
    "Use it for a run that paused, after a person has decided. It changes nothing."
)


async def serve(
    catalog: Mapping[str, Served], options: Mapping[str, Any], out: IO[str], tell: Callable[[str], None]
) -> None:
    """Until the input ends. `options` are those of each run, and `out` is a copy of standard output."""

    async def list_tools(context: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_tool, catalog.values()), _result_tool()])

    async def call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in (names := [*catalog, RESULT_TOOL]):
            raise MCPError(types.INVALID_PARAMS, f"there is no tool `{call.name}`; {suggest(call.name, names)}")
        arguments, progress = call.arguments or {}, context.session.report_progress
        try:
            if call.name == RESULT_TOOL:
                return answer(result_of_run(arguments, catalog.values()))
            return answer(await run_workflow(catalog[call.name], arguments, options, progress, tell))
        except (InvalidError, JournalError) as error:
            return answer(Result(None, "invalid", error=str(error)))

    server = Server("runner", version=version("llm-workflow-runner"), on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server(_Requests(_taken_input()), anyio.wrap_file(out)) as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _tool(served: Served) -> types.Tool:
    title, description, fields = sendable(SECRETS.redact([served.title, served.description, served.inputs.fields]))
    schema = {**served.inputs.json, "properties": fields}
    return types.Tool(name=served.name, title=title, description=description, input_schema=schema)


def _result_tool() -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    schema = dict(RESULT_PARAMS.json)
    return types.Tool(name=RESULT_TOOL, description=_ABOUT_RESULTS, input_schema=schema, annotations=hints)


class _Requests(anyio.AsyncFile[str]):
    async def readline(self) -> str:
        """AnyIO's own cannot be abandoned, so a signal would have to wait for the next line."""
        return await run_in_thread(self.wrapped.readline)


def _taken_input() -> IO[str]:
    """Standard input, which tools and their children find empty from now on."""
    own = os.dup(0)
    os.dup2(empty := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(empty)
    return os.fdopen(own, encoding="utf-8", errors="replace")
