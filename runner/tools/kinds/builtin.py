"""`builtin` tools: those that come with the runner."""

from importlib import import_module

from runner.language.builtins import BuiltinTool
from runner.tools.protocol import Action, Scope, ToolContext


async def open_tools(name: str, spec: BuiltinTool, context: ToolContext, scope: Scope) -> list[Action]:
    module = import_module(f"runner.tools.builtin.{spec.builtin}")
    call = await module.open_call(spec, context, scope)
    return [Action(name, call, spec.default_description, spec.params_schema, spec.result_schema)]
