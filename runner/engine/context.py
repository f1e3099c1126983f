"""The state that nodes are executed with."""

from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, TypedDict

from runner.control.call_context import CallContext
from runner.engine.modes import ExecutionMode
from runner.journal.events import NodeStatus
from runner.journal.histories import Histories
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.nodes import Block
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoints
from runner.models.gateway import ModelGateway
from runner.tools.gateway import ToolGateway
from runner.tools.loader import ToolLoader
from runner.tools.toolbox import Toolbox

_NON_DATA_NAMES = ("prompts", "meta", "run")


class Meta(TypedDict):
    """What templates see as `meta.NODE`."""

    status: NodeStatus
    error: str | None
    errors: list[Json]
    """The skipped items of a `for_each`."""
    stopped: Literal["answer", "max", "until", "break", "budget"] | None
    """Why an agent or a loop stopped."""
    rounds: int | None
    kept: int | None
    steps: list[Json]
    """An agent's tool calls."""


def new_meta(status: NodeStatus) -> Meta:
    return Meta(status=status, error=None, errors=[], stopped=None, rounds=None, kept=None, steps=[])


_NOT_RUN = new_meta("skipped")


@dataclass(frozen=True)
class Execution:
    """One pass through a run, from its first node. A resume starts a new one, which replays recorded outcomes."""

    journal: Journal
    models: ModelGateway
    tools: ToolGateway
    tool_loader: ToolLoader
    mode: ExecutionMode
    run_block: Callable[[Block, "Context"], Awaitable["Frame"]]
    """Passed in to avoid an import cycle: blocks run nodes, and some nodes run blocks."""
    inline_prompts: Iterator[int] = field(default_factory=count)
    """Counts the prompts that ran without a task of their own."""


@dataclass(frozen=True)
class WorkflowRun:
    """One run of one workflow file: the run's own, or one that a node or a tool calls."""

    workflow: Workflow
    inputs: Json
    endpoints: Endpoints
    toolbox: Toolbox
    caller: "Context | None"
    barriers: dict[str, bool] = field(default_factory=dict)
    """The cache of `is_barrier`, by node name."""


@dataclass(frozen=True, slots=True)
class Context:
    """Everything that a node needs in order to run."""

    execution: Execution
    workflow_run: WorkflowRun
    call_context: CallContext
    scope: ChainMap[str, Any]
    """The variables of templates."""
    histories: Histories

    @property
    def path(self) -> str:
        return self.call_context.path

    @property
    def journal(self) -> Journal:
        return self.execution.journal

    def at(self, call_context: CallContext, scope: ChainMap[str, Any] | None = None) -> "Context":
        if scope is None:
            scope = self.scope
        return Context(self.execution, self.workflow_run, call_context, scope, self.histories)

    def data_in_scope(self, names: frozenset[str] | None = None) -> Mapping[str, Json]:
        """Return the inputs and results in scope, or those among `names`. Every replay finds the same ones."""
        wanted = [name for name in self.scope if names is None or name in names]
        return {name: self.scope[name] for name in wanted if name not in _NON_DATA_NAMES}


class Frame:
    """The results so far of one run of one block."""

    def __init__(self, block: Block, outer: Context) -> None:
        self.block = block
        self.results: dict[str, Json] = {}
        self.metas = dict.fromkeys(block.nodes, _NOT_RUN)
        self.ended_with_break = False
        metas_in_scope = outer.scope["meta"].new_child(self.metas)
        self.scope = outer.scope.new_child({"meta": metas_in_scope}).new_child(self.results)

    def output(self) -> Json:
        """Return the block's `output`, or else the result of its last node that has one."""
        if self.block.has("output"):
            return self.block.output.value(self.scope) if self.block.output else None
        for name in reversed(self.block.nodes):
            if name in self.results:
                return self.results[name]
        return None
