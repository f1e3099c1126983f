"""Runs workflows for language models that are written in YAML.

The names in `__all__` are the whole public API. They load on first use, so that the command starts quickly.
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


def __getattr__(name: str) -> object:
    for module in ("errors", "runtime.results", "runtime.decisions", "api") if name in __all__ else ():
        if value := getattr(import_module(f"runner.{module}"), name, None):
            return value
    raise AttributeError(f"module 'runner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
