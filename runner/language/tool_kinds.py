"""A file's `tools`: which kind each one is."""

from typing import Annotated

from pydantic import ValidationInfo, WrapValidator

from runner.errors import suggest
from runner.json_data import Json
from runner.language.builtins import BUILTINS, BuiltinTool
from runner.language.diagnostics import Diagnostic
from runner.language.spec import kind_of, read_spec, reading_of, without_extensions
from runner.language.tools import CommandTool, HttpTool, McpTool, PythonTool, SqlTool, Tool, WorkflowTool
from runner.language.yaml_reader import Map

TOOL_KINDS: dict[str, type[Tool]] = {
    kind.kind: kind for kind in (PythonTool, HttpTool, CommandTool, SqlTool, McpTool, WorkflowTool, BuiltinTool)
}


def _read_tools(raw: Json, _: object, info: ValidationInfo) -> dict[str, Tool]:
    if not isinstance(raw, Map):
        raise ValueError("expected tools by name, such as `price: {python: ./shop.py:price}`")
    reading, tools = reading_of(info), {}
    for name in without_extensions(raw):
        place = raw.key_locations[name]
        if not name.replace("-", "_").isidentifier():
            reading.faults.append(Diagnostic(place, f"`{name}` cannot name a tool; use letters, digits, `_` and `-`"))
        kind = kind_of(raw[name], place, TOOL_KINDS, f"the tool `{name}`", reading)
        if kind is BuiltinTool and not (kind := BUILTINS.get(wanted := str(raw[name]["builtin"]))):
            message = f"unknown built-in `{wanted}`; {suggest(wanted, BUILTINS)}"
            reading.faults.append(Diagnostic(raw[name].locations["builtin"], message))
        tool = (kind and read_spec(kind, raw[name], reading)) or read_spec(Tool, Map(place), reading)
        assert tool is not None
        tools[name] = tool
    return tools


Tools = Annotated[dict[str, Tool], WrapValidator(_read_tools)]
