"""The tools of one run of one workflow, with the policy that applies to them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from runner.control.policy import Policy
from runner.errors import NodeError, suggest
from runner.json_data import Json
from runner.language.tools import McpTool, WorkflowTool
from runner.language.workflow import Workflow
from runner.tools.loader import ANY_PARAMS, LoadedTool, LoadResult, ToolLoader, failing_call
from runner.tools.protocol import Action, Scope, ToolError


@dataclass(frozen=True)
class Toolbox:
    """A tool's name is a key of the workflow's `tools`, or `KEY.TOOL` for one tool of an MCP server."""

    workflow: Workflow
    scope: Scope
    policy: Policy
    loaded: Mapping[str, LoadResult]
    """By key."""

    @classmethod
    async def load(cls, workflow: Workflow, inputs: Json, loader: ToolLoader, caller: Policy | None = None) -> Self:
        """Load the tools that the workflow's nodes use."""
        scope = {"inputs": inputs, "env": dict(os.environ)} if workflow.tools else {}
        specs = {_key_of(name): spec for name, spec in workflow.find_callable_tools(workflow.walk()).items()}
        loaded = {key: await loader.load(key, spec, workflow, scope) for key, spec in specs.items()}
        return cls(workflow, scope, Policy(workflow.approvals, caller), loaded)

    @classmethod
    def unloaded(cls, workflow: Workflow, caller: Policy | None = None) -> Self:
        """Create a toolbox for static analysis. It knows what the workflow says of its tools, and can call none."""
        return cls(workflow, {}, Policy(workflow.approvals, caller), {key: [] for key in workflow.tools})

    def get(self, name: str) -> LoadedTool:
        """Return one tool. An unavailable one fails only when it is called, so that its fallback can run."""
        key = _key_of(name)
        tools = self.loaded[key]
        if isinstance(tools, ToolError):
            message = str(tools)
        else:
            for tool in tools:
                if tool.name == name:
                    return tool
            message = _unknown_tool_message(name, tools)
        return LoadedTool(self.workflow.tools[key], Action(name, failing_call(message), params=ANY_PARAMS))

    def select(self, names: Iterable[str]) -> list[LoadedTool]:
        """Return an agent's tools. The key of an MCP server selects all of its tools."""
        selected: dict[str, LoadedTool] = {}
        for name in names:
            tools = self.loaded[_key_of(name)]
            if isinstance(tools, ToolError):
                raise NodeError(f"the tool `{name}` is unavailable: {tools}") from tools
            matching = _matching(name, tools)
            if tools and not matching:
                raise NodeError(_unknown_tool_message(name, tools))
            selected.update({tool.name: tool for tool in matching})
        return list(selected.values())

    def is_sequential(self, name: str) -> bool:
        """Return whether this tool, its fallback or the workflow it runs can have side effects or wait for a person."""
        spec = self.workflow.tools[_key_of(name)]
        tools = self.loaded[_key_of(name)]
        matching = [] if isinstance(tools, ToolError) else _matching(name, tools)
        risks = {tool.risk for tool in matching} or spec.get_risks(name)
        if any(self.policy.is_sequential(spec, risk) for risk in risks):
            return True
        if isinstance(spec, WorkflowTool) and workflow_is_sequential(spec.workflow.workflow, self.policy):
            return True
        return spec.fallback is not None and self.is_sequential(spec.fallback)


def workflow_is_sequential(workflow: Workflow, caller: Policy) -> bool:
    """Return whether a workflow whose tools are not loaded yet can have side effects or wait for a person."""
    policy = Policy(workflow.approvals, caller)
    nodes = list(workflow.walk())
    if any(node.kind == "ask" for node in nodes):
        return True
    for name, spec in workflow.find_callable_tools(nodes).items():
        if isinstance(spec, McpTool):  # The server may declare a higher risk once it is connected.
            return True
        if any(policy.is_sequential(spec, risk) for risk in spec.get_risks(name)):
            return True
    return any(workflow_is_sequential(called, policy) for called in workflow.find_called_workflows(nodes))


def _key_of(name: str) -> str:
    return name.partition(".")[0]


def _matching(name: str, tools: list[LoadedTool]) -> list[LoadedTool]:
    return [tool for tool in tools if name in (tool.name, _key_of(tool.name))]


def _unknown_tool_message(name: str, tools: list[LoadedTool]) -> str:
    return f"the server has no tool `{name}`; {suggest(name, [tool.name for tool in tools])}"
