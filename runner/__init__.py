"""Run workflows for language models that are written in YAML.

The names in `__all__` are the whole public API. They are imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runner.api import Workflow, approve, aresume, arun, deny, load, resume, run
    from runner.errors import InvalidError, RunnerError
    from runner.runtime.decisions import pending
    from runner.runtime.results import Pending, Result, Usage

__all__ = [
    "InvalidError",
    "Pending",
    "Result",
    "RunnerError",
    "Usage",
    "Workflow",
    "approve",
    "aresume",
    "arun",
    "deny",
    "load",
    "pending",
    "resume",
    "run",
]

# Lightest first, so that importing an exception does not import the engine.
_MODULES = ("runner.errors", "runner.runtime.results", "runner.runtime.decisions", "runner.api")


def __getattr__(name: str) -> object:
    if name in __all__:
        for module_name in _MODULES:
            module = import_module(module_name)
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'runner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
