"""`mcp` tools: each tool of a server, under the name `NAME.TOOL`."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from functools import partial

from mcp import Client, types

from runner.errors import format_names
from runner.json_data import Json
from runner.language.risk import Risk
from runner.language.tools import McpServer, McpTool
from runner.tools.kinds.command_script import check_script
from runner.tools.kinds.http_request import headers_of, url_of
from runner.tools.kinds.mcp_connection import Connection, McpTransport, silence, unstarted
from runner.tools.kinds.mcp_http import HttpLink
from runner.tools.kinds.mcp_stdio import StdioLink
from runner.tools.output_limits import plain, start_of
from runner.tools.protocol import Action, Scope, ToolContext, ToolError
from runner.tools.subprocesses import Launcher
from runner.tools.templating import named_texts, pieces_of, preparing, rejection

_QUIET = logging.NullHandler()


async def open_tools(name: str, spec: McpTool, host: ToolContext, scope: Scope) -> list[Action]:
    _silence_sdk()
    server = f"the MCP server `{name}`"
    with preparing():
        new_link = _linker(server, spec.mcp, host, scope)
    # Connecting gives up just before the time-out, so that a call that was never sent is not left in doubt.
    patience = max(spec.timeout * 0.95, spec.timeout - 0.5)
    connection = Connection(new_link, patience)
    host.exits.push_async_callback(connection.close)
    try:
        async with asyncio.timeout(patience):
            tools = await connection.use(_list_tools)
    except TimeoutError:
        raise silence(connection.link) from None
    except ToolError as error:
        raise unstarted(error) from None
    offered = format_names(tools, most=100) or "none"
    if unknown := [part for part in spec.only or () if part not in tools]:
        raise rejection(f"{server} has no tool {format_names(unknown)}; mend `only`, choosing from {offered}")
    if unknown := [part for part in spec.risks if part not in tools]:
        host.notify(f"{server} has no tool {format_names(unknown)}; mend `risks`, choosing from {offered}")
    chosen = tools if spec.only is None else dict.fromkeys(spec.only)
    return [_action(f"{name}.{part}", tools[part], connection) for part in chosen]


def _silence_sdk() -> None:
    """It logs, with tracebacks, the failures that become tool errors here. Its session logs as plain `client`."""
    for logger in map(logging.getLogger, ("mcp.client", "mcp.shared", "client")):
        logger.addHandler(_QUIET)
        logger.propagate = False


def _linker(server: str, spec: McpServer, host: ToolContext, scope: Scope) -> Callable[[], McpTransport]:
    if spec.url:
        return partial(HttpLink, server, url_of(spec.url, scope), headers_of(spec.headers, scope))
    words = ["".join(piece.text for piece in pieces_of(word, scope)) for word in spec.command or ()]
    check_script(words[0], host.folder)
    return partial(StdioLink, server, Launcher(host), words, named_texts(spec.env, scope, "env"))


async def _list_tools(client: Client) -> dict[str, types.Tool]:
    tools: dict[str, types.Tool] = {}
    cursor, seen = None, set()
    while True:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor) or cursor in seen:
            return tools
        seen.add(cursor)


def _action(name: str, tool: types.Tool, connection: Connection) -> Action:
    wrapped = _wrapped_schema(tool.output_schema)

    async def call(scope: Scope) -> Json:
        result = await connection.use(lambda client: client.call_tool(tool.name, plain(dict(scope["args"]))))
        text = "\n".join(map(_text_of, result.content))
        if result.is_error:
            raise ToolError(f"`{name}` failed: {start_of(text) or 'it gave no reason'}")
        value = result.structured_content
        if wrapped is not None and isinstance(value, dict) and list(value) == ["result"]:
            return plain(value["result"])
        return plain(text if value is None else value)

    returns = tool.output_schema if wrapped is None else wrapped
    description = plain(tool.description or tool.title or "")
    return Action(name, call, description, plain(tool.input_schema), plain(returns), _least_risk(tool.annotations))


def _wrapped_schema(schema: Mapping[str, Json] | None) -> dict[str, Json] | None:
    """The schema of a plain value that the server's SDK wraps as `{"result": ...}`, where it does."""
    match schema:
        case {"properties": {"result": dict(inner), **others}, **rest} if not others:
            return inner | ({"$defs": rest["$defs"]} if "$defs" in rest else {})
    return None


def _least_risk(hints: types.ToolAnnotations | None) -> Risk:
    """The protocol's defaults would make every silent tool destructive, so only what was said counts."""
    if hints is None or hints.read_only_hint:
        return "safe"
    if hints.destructive_hint:
        return "destructive"
    return "write" if hints.read_only_hint is False else "safe"


def _text_of(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return str(block.uri)
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "text", f"[the binary resource {block.resource.uri} is left out]")
    return f"[{block.mime_type} content is left out]"
