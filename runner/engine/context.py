"""What a node has at hand."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from runner.control.call_context import CallContext
from runner.journal.histories import Histories
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.nodes import Block
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoints
from runner.models.gateway import ModelGateway
from runner.tools.gateway import ToolGateway
from runner.tools.toolbox import Toolbox, ToolLoader

Meta = dict[str, Json]


def new_meta(status: str) -> Meta:
    return {"status": status, "error": None, "errors": [], "stopped": None, "rounds": None, "kept": None, "steps": []}


@dataclass(frozen=True)
class Execution:
    """One pass through a run, from the top."""

    journal: Journal
    models: ModelGateway
    tools: ToolGateway
    opener: ToolLoader
    mock: bool
    run_block: Callable[[Block, "Context"], Awaitable["Frame"]]
    """Lent to the nodes that hold blocks, since blocks in turn hold nodes."""
    lone_prompts: Iterator[int] = field(default_factory=count)


@dataclass(frozen=True)
class WorkflowRun:
    """One run of one file."""

    workflow: Workflow
    inputs: Json
    endpoints: Endpoints
    toolbox: Toolbox
    caller: "Context | None"
    barriers: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Context:
    walk: Execution
    file: WorkflowRun
    spot: CallContext
    scope: ChainMap[str, Any]
    histories: Histories

    def at(self, spot: CallContext, scope: ChainMap[str, Any] | None = None) -> "Context":
        return Context(self.walk, self.file, spot, self.scope if scope is None else scope, self.histories)

    def values_of(self, names: frozenset[str] | None = None) -> Mapping[str, Json]:
        """The data in scope, or that under `names`. It is the same on every walk that has the same outcomes."""
        return {
            name: self.scope[name] for name in self.scope if name not in _NO_DATA and (names is None or name in names)
        }


_NO_DATA = ("prompts", "meta", "run")


class Frame:
    """One run of one block: its nodes' results so far."""

    def __init__(self, block: Block, outer: Context) -> None:
        self.block = block
        self.results: dict[str, Json] = {}
        self.metas = dict.fromkeys(block.nodes, _NOT_RUN)
        self.broke = False
        self.scope = outer.scope.new_child({"meta": outer.scope["meta"].new_child(self.metas)}).new_child(self.results)

    def output(self) -> Json:
        if self.block.has("output"):
            return self.block.output.value(self.scope) if self.block.output else None
        return next((self.results[name] for name in reversed(self.block.nodes) if name in self.results), None)


_NOT_RUN = new_meta("skipped")
