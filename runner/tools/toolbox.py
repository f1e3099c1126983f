"""The tools of one file, opened and ready to call."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

from runner.control.call_context import CallContext
from runner.control.policy import Policy
from runner.errors import NodeError, suggest
from runner.journal.store import portable_path
from runner.json_data import Json, digest
from runner.language.builtins import BuiltinTool
from runner.language.risk import Risk, riskiest
from runner.language.tools import NO_PARAMS, McpTool, Tool, WorkflowTool
from runner.language.validation import Schema
from runner.language.workflow import Workflow
from runner.tools.protocol import Action, Scope, ToolContext, ToolError, ToolStub

RunSubworkflow = Callable[[Workflow, Json, CallContext], Awaitable[Json]]
"""Runs another workflow with these inputs, and gives its output."""

_ANY_PARAMS = {"type": "object", "properties": {}, "additionalProperties": True}


@dataclass(frozen=True)
class LoadedTool:
    spec: Tool
    action: Action
    modules: Mapping[str, str] = field(default_factory=dict)
    """Those of `spec`, when it was opened."""

    @property
    def name(self) -> str:
        return self.action.name

    @cached_property
    def risk(self) -> Risk:
        return riskiest(*self.spec.risks_of(self.name), self.action.least_risk)

    @cached_property
    def params(self) -> Schema:
        own = self.action.params
        return self.spec.params or (Schema(own) if own is not None else self.spec.known_params or NO_PARAMS)

    @cached_property
    def free_params(self) -> Schema:
        """Those that a caller sets."""
        return self.params.without(self.spec.bound)

    @cached_property
    def wire_name(self) -> str:
        """Providers allow only ASCII letters, digits, `_` and `-`."""
        name = self.name.replace(".", "__")
        if re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII):
            return name
        return f"tool_{re.sub(r'[^A-Za-z0-9]', '', name)[:40]}{digest(name)[:6]}"

    @property
    def description(self) -> str:
        own, written = self.action.description, self.spec.description
        text = " ".join(filter(None, (written, own))) if isinstance(self.spec, McpTool) else written or own
        return text if self.name.isascii() else f"{self.name}: {text}"


class ToolLoader:
    """Opens each tool once, however often its file is run."""

    def __init__(self, host: ToolContext, stand_in: ToolStub | None = None, *, mock: bool) -> None:
        self.host, self.stand_in, self.mock = host, stand_in, mock
        self._opened: dict[object, list[LoadedTool] | ToolError] = {}
        self._opening = asyncio.Lock()
        self.place_of: Callable[[Path], str] = partial(portable_path, home=host.home)
        """What a file without a `name` is known by."""

    async def open(self, name: str, spec: Tool, workflow: Workflow, scope: Scope) -> list[LoadedTool] | ToolError:
        settings = spec.mcp if isinstance(spec, McpTool) else getattr(spec, "with_", None)
        by_inputs = settings and any("inputs" in template.names for template in settings.templates())
        key = (id(spec), digest(scope["inputs"]) if by_inputs else "")
        async with self._opening:
            if key not in self._opened:
                try:
                    actions = await self._actions(name, spec, self._host_of(workflow), scope)
                    self._opened[key] = [LoadedTool(spec, action, spec.modules()) for action in actions]
                except ToolError as error:
                    self._opened[key] = error
        return self._opened[key]

    def _host_of(self, workflow: Workflow) -> ToolContext:
        return replace(self.host, folder=workflow.folder, workflow=workflow.name or self.place_of(workflow.path))

    async def _actions(self, name: str, spec: Tool, host: ToolContext, scope: Scope) -> list[Action]:
        if isinstance(spec, WorkflowTool):
            return [
                Action(name, _unavailable("a workflow is run by the engine"), spec.workflow.workflow.description or "")
            ]
        played = self.stand_in if self.stand_in and self.stand_in.plays(name, spec) else None
        unreal = _unavailable("no real tool is called here")
        if (self.mock or played) and isinstance(spec, McpTool):
            actions = [Action(part, unreal, params=_ANY_PARAMS) for part in (played.parts_of(name) if played else ())]
        elif (self.mock or played) and isinstance(spec, BuiltinTool):
            actions = [Action(name, unreal, spec.about, spec.takes, spec.gives)]
        else:
            actions = await import_module(f"runner.tools.kinds.{spec.kind}").open_tools(name, spec, host, scope)
        return [replace(action, call=partial(played.call, action.name)) for action in actions] if played else actions


def _unavailable(why: str) -> Callable[[Scope], Awaitable[Json]]:
    async def call(scope: Scope) -> Json:
        raise ToolError(why, started=False, transient=False)

    return call


@dataclass(frozen=True)
class Toolbox:
    workflow: Workflow
    scope: Scope
    policy: Policy
    opened: Mapping[str, list[LoadedTool] | ToolError]

    @classmethod
    async def open(
        cls, workflow: Workflow, inputs: Json, opener: ToolLoader, caller: Policy | None = None
    ) -> "Toolbox":
        scope = {"inputs": inputs, "env": dict(os.environ)} if workflow.tools else {}
        used = {name.partition(".")[0]: spec for name, spec in workflow.tools_of(workflow.walk()).items()}
        opened = {name: await opener.open(name, spec, workflow, scope) for name, spec in used.items()}
        return cls(workflow, scope, Policy(workflow.approvals, caller), opened)

    @classmethod
    def unopened(cls, workflow: Workflow, caller: Policy | None = None) -> "Toolbox":
        """Knows what the file says of its tools, and can call none."""
        return cls(workflow, {}, Policy(workflow.approvals, caller), {name: [] for name in workflow.tools})

    def one(self, name: str) -> LoadedTool:
        """A tool that its server does not offer fails when it is called, so that its fallback can step in."""
        owner = name.partition(".")[0]
        tools = self.opened[owner]
        if isinstance(tools, ToolError):
            why = str(tools)
        elif found := next((tool for tool in tools if tool.name == name), None):
            return found
        else:
            why = f"the server has no tool `{name}`; {suggest(name, [tool.name for tool in tools])}"
        return LoadedTool(self.workflow.tools[owner], Action(name, _unavailable(why), params=_ANY_PARAMS))

    def all(self, names: Iterable[str]) -> list[LoadedTool]:
        """What an agent is offered."""
        found: dict[str, LoadedTool] = {}
        for name in names:
            tools = self.opened[name.partition(".")[0]]
            if isinstance(tools, ToolError):
                raise NodeError(f"the tool `{name}` is unavailable: {tools}")
            matching = [tool for tool in tools if name in (tool.name, tool.name.partition(".")[0])]
            if tools and not matching:
                raise NodeError(f"the server has no tool `{name}`; {suggest(name, [tool.name for tool in tools])}")
            found |= {tool.name: tool for tool in matching}
        return list(found.values())

    def needs_order(self, name: str) -> bool:
        """Whether a call of this tool, or of what stands behind it, can change the world or wait for a person."""
        tools = self.opened[name.partition(".")[0]]
        spec = self.workflow.tool(name)
        assert spec is not None
        named = [] if isinstance(tools, ToolError) else [t for t in tools if name in (t.name, t.name.partition(".")[0])]
        risks = {tool.risk for tool in named} or spec.risks_of(name)
        return (
            any(self.policy.needs_order(spec, risk) for risk in risks)
            or (isinstance(spec, WorkflowTool) and workflow_is_sequential(spec.workflow.workflow, self.policy))
            or (spec.fallback is not None and self.needs_order(spec.fallback))
        )


def workflow_is_sequential(workflow: Workflow, caller: Policy) -> bool:
    """The same for a file that is not open yet. An MCP server there may still raise its tools' risks."""
    policy, nodes = Policy(workflow.approvals, caller), list(workflow.walk())
    return (
        any(node.kind == "ask" for node in nodes)
        or any(
            isinstance(spec, McpTool) or any(policy.needs_order(spec, risk) for risk in spec.risks_of(name))
            for name, spec in workflow.tools_of(nodes).items()
        )
        or any(workflow_is_sequential(file, policy) for file in workflow.files_of(nodes))
    )
