"""A tool that comes with the runner."""

from importlib import import_module

from runner.language.builtins import BuiltinTool
from runner.tools.protocol import Action, Scope, ToolContext


async def open_tools(name: str, spec: BuiltinTool, host: ToolContext, scope: Scope) -> list[Action]:
    call = await import_module(f"runner.tools.builtin.{spec.builtin}").open_call(spec, host, scope)
    return [Action(name, call, spec.about, spec.takes, spec.gives)]
