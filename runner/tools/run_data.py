"""Delete the data that `per_run` built-ins have kept for isolated runs."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from pathlib import Path

from runner.language.builtins import BUILTINS, BuiltinTool
from runner.language.workflow import Workflow


def per_run_builtins(workflow: Workflow) -> set[str]:
    """Return the names of the `per_run` built-ins that a workflow has, at any depth."""
    tools = [tool for file in workflow.all_workflows() for tool in file.tools.values()]
    return {tool.builtin for tool in tools if isinstance(tool, BuiltinTool) and tool.per_run}


def delete_run_data(home: Path, runs: Sequence[str], builtins: Iterable[str] = BUILTINS) -> None:
    """Call the `delete_run_data` hook of each built-in that has one. This blocks."""
    for name in builtins:
        if BUILTINS[name].per_run:
            module = import_module(f"runner.tools.builtin.{name}")
            if hasattr(module, "delete_run_data"):
                module.delete_run_data(home, runs)
