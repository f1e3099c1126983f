"""`mcp` tools: each tool of an MCP server, under the name `NAME.TOOL`."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial

from mcp import Client, types

from runner.errors import format_names
from runner.json_data import Json
from runner.language.risk import Risk
from runner.language.tools import McpServer, McpTool
from runner.tools.kinds.command import check_shebang
from runner.tools.kinds.http_request import render_headers, render_url
from runner.tools.kinds.mcp_connection import McpConnection, McpTransport, as_not_started, no_answer_error
from runner.tools.kinds.mcp_http import McpHttpTransport
from runner.tools.kinds.mcp_result import convert_result, describe_failure
from runner.tools.kinds.mcp_stdio import McpStdioTransport
from runner.tools.output_limits import quote_start, sanitize_json
from runner.tools.protocol import Action, Scope, ToolContext, ToolError, ToolResult
from runner.tools.subprocesses import Launcher
from runner.tools.templating import (
    join_fragments,
    reject_template_errors,
    rejection_error,
    render_fragments,
    render_text_mapping,
)

_MAX_LISTED_TOOLS = 100
_SDK_LOGGERS = ("mcp.client", "mcp.shared", "client")  # The SDK's session logs as plain `client`.
_NULL_HANDLER = logging.NullHandler()


async def open_tools(name: str, spec: McpTool, context: ToolContext, scope: Scope) -> list[Action]:
    _silence_sdk_loggers()
    server = f"the MCP server `{name}`"
    with reject_template_errors():
        create_transport = _make_transport_factory(server, spec.mcp, context, scope)
    # Connecting gives up just before the tool's timeout, so that a call that was never sent is not left in doubt.
    connect_timeout = max(spec.timeout * 0.95, spec.timeout - 0.5)
    connection = McpConnection(create_transport, connect_timeout)
    context.exits.push_async_callback(connection.close)
    try:
        async with asyncio.timeout(connect_timeout):
            tools = await connection.request(_list_tools)
            instructions = await connection.request(_read_instructions)
    except TimeoutError as error:
        raise no_answer_error(connection.transport) from error
    except ToolError as error:
        raise as_not_started(error) from error

    available = format_names(tools, limit=_MAX_LISTED_TOOLS) or "none"
    unknown_in_only = [tool_name for tool_name in spec.only or () if tool_name not in tools]
    if unknown_in_only:
        raise rejection_error(
            f"{server} has no tool {format_names(unknown_in_only)}; fix `only`, choosing from {available}"
        )
    unknown_in_risks = [tool_name for tool_name in spec.risks if tool_name not in tools]
    if unknown_in_risks:
        context.notify(f"{server} has no tool {format_names(unknown_in_risks)}; fix `risks`, choosing from {available}")

    if spec.only is not None:
        tools = {tool_name: tools[tool_name] for tool_name in spec.only}
    return [_build_action(f"{name}.{tool_name}", tool, connection, instructions) for tool_name, tool in tools.items()]


def _silence_sdk_loggers() -> None:
    """Stop the SDK from logging, with tracebacks, the failures that become tool errors here."""
    for name in _SDK_LOGGERS:
        logger = logging.getLogger(name)
        logger.addHandler(_NULL_HANDLER)
        logger.propagate = False


def _make_transport_factory(
    server: str, spec: McpServer, context: ToolContext, scope: Scope
) -> Callable[[], McpTransport]:
    if spec.url:
        return partial(McpHttpTransport, server, render_url(spec.url, scope), render_headers(spec.headers, scope))
    argv = [join_fragments(render_fragments(word, scope)) for word in spec.command or ()]
    check_shebang(argv[0], context.folder)
    return partial(McpStdioTransport, server, Launcher(context), argv, render_text_mapping(spec.env, scope, "env"))


async def _list_tools(client: Client) -> dict[str, types.Tool]:
    """Fetch every page of the tool list. Stops if the server repeats a cursor."""
    tools: dict[str, types.Tool] = {}
    seen_cursors: set[str] = set()
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools.update({tool.name: tool for tool in page.tools})
        cursor = page.next_cursor
        if not cursor or cursor in seen_cursors:
            return tools
        seen_cursors.add(cursor)


async def _read_instructions(client: Client) -> str | None:
    return client.instructions


def _build_action(name: str, tool: types.Tool, connection: McpConnection, instructions: str | None) -> Action:
    unwrapped_schema = _unwrap_result_schema(tool.output_schema)

    async def call(scope: Scope) -> ToolResult:
        result = await connection.request(
            lambda client: client.call_tool(tool.name, sanitize_json(dict(scope["args"])))
        )
        if result.is_error:
            raise ToolError(f"`{name}` failed: {quote_start(describe_failure(result)) or 'it gave no reason'}")
        return convert_result(result, unwrap=unwrapped_schema is not None)

    result_schema = tool.output_schema if unwrapped_schema is None else unwrapped_schema
    return Action(
        name,
        call,
        description=sanitize_json(tool.description or tool.title or ""),
        params=sanitize_json(tool.input_schema),
        returns=sanitize_json(result_schema),
        least_risk=_risk_from_annotations(tool.annotations),
        instructions=sanitize_json(instructions),
    )


def _unwrap_result_schema(schema: Mapping[str, Json] | None) -> dict[str, Json] | None:
    """Return the inner schema if the server's SDK wraps a plain value as `{"result": ...}`, and None otherwise."""
    match schema:
        case {"properties": {"result": dict(inner), **other_properties}, **keywords} if not other_properties:
            if "$defs" in keywords:
                return {**inner, "$defs": keywords["$defs"]}
            return inner
        case _:
            return None


def _risk_from_annotations(annotations: types.ToolAnnotations | None) -> Risk:
    """Use only the hints that the server states. The protocol's defaults would make every other tool destructive."""
    if annotations is None or annotations.read_only_hint:
        return "safe"
    if annotations.destructive_hint:
        return "destructive"
    if annotations.read_only_hint is False:
        return "write"
    return "safe"
