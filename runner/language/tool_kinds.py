"""Parses a workflow's `tools` section, choosing the class of each tool."""

from typing import Annotated, Any

from pydantic import ValidationInfo, WrapValidator

from runner.errors import suggest
from runner.json_data import Json
from runner.language.builtins import BUILTINS, BuiltinTool
from runner.language.diagnostics import SourceLocation
from runner.language.spec import ParseContext, detect_kind, get_context, parse_or_placeholder, without_extensions
from runner.language.tools import CommandTool, HttpTool, McpTool, PythonTool, SqlTool, Tool, WorkflowTool
from runner.language.yaml_reader import Map

TOOL_KINDS: dict[str, type[Tool]] = {
    tool_type.kind: tool_type
    for tool_type in (PythonTool, HttpTool, CommandTool, SqlTool, McpTool, WorkflowTool, BuiltinTool)
}


def _parse_tools(raw: Json, _handler: object, info: ValidationInfo) -> dict[str, Tool]:
    if not isinstance(raw, Map):
        raise ValueError("expected a mapping of names to tools, such as `price: {python: ./shop.py:price}`")
    context = get_context(info)
    tools = {}
    for name, raw_tool in without_extensions(raw).items():
        location = raw.key_locations[name]
        if not name.replace("-", "_").isidentifier():
            context.report(location, f"`{name}` is not a valid tool name; use letters, digits, `_` and `-`")
        tool_type = _detect_tool_type(name, raw_tool, location, context)
        tools[name] = parse_or_placeholder(tool_type, raw_tool, Tool, location, context)
    return tools


def _detect_tool_type(name: str, raw: Any, location: SourceLocation, context: ParseContext) -> type[Tool] | None:
    tool_type = detect_kind(raw, location, TOOL_KINDS, f"the tool `{name}`", context)
    if tool_type is not BuiltinTool:
        return tool_type
    builtin = str(raw["builtin"])
    if builtin not in BUILTINS:
        context.report(raw.locations["builtin"], f"unknown built-in `{builtin}`; {suggest(builtin, BUILTINS)}")
    return BUILTINS.get(builtin)


Tools = Annotated[dict[str, Tool], WrapValidator(_parse_tools)]
