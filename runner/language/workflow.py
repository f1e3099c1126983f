"""The spec of a whole workflow file. Its docstrings are also the help that editors show."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, PrivateAttr, ValidationInfo, WithJsonSchema

from runner.errors import InvalidError
from runner.json_data import digest
from runner.language.diagnostics import Diagnostic, FileError, SourceLocation
from runner.language.fields import TYPES_BY_NAME_SCHEMA, Fields, Label, parse_text
from runner.language.nodes import Block, Node, WorkflowNode
from runner.language.risk import Approval, Risk
from runner.language.settings import Budget, ModelSpec
from runner.language.spec import ParseContext, get_context, without_extensions
from runner.language.templates import Template
from runner.language.tool_kinds import Tools
from runner.language.tools import NO_PARAMS, Tool, WorkflowTool
from runner.language.yaml_reader import Map


def _check_version(raw: Any) -> int:
    if type(raw) is not int or raw != 1:
        raise ValueError("this runner supports only version `1`; use that, or upgrade the runner")
    return raw


def _parse_shared_prompt(raw: Any, info: ValidationInfo) -> Template:
    if not isinstance(raw, Map):
        return parse_text(raw, info)
    if list(raw) != ["file"] or not isinstance(raw["file"], str):
        raise ValueError("a shared prompt must be text, or `{file: PATH}`")
    context = get_context(info)
    try:
        source = context.read_source(raw["file"])
        return Template(source.text, SourceLocation(source, last_line=len(source.lines) - 1))
    except FileError as error:
        context.diagnostics.extend(error.diagnostics)
    except InvalidError as error:
        context.report(raw.locations["file"], str(error))
    return Template("", raw.location)


_PROMPT_FILE_SCHEMA = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}
SharedPrompt = Annotated[
    Template, PlainValidator(_parse_shared_prompt), WithJsonSchema({"anyOf": [{"type": "string"}, _PROMPT_FILE_SCHEMA]})
]


class Workflow(Block):
    """A workflow for language models."""

    version: Annotated[Literal[1], BeforeValidator(_check_version)] = 1
    """The version of the workflow language."""
    name: Label | None = None
    """The name of the workflow. Threads are stored under this name."""
    description: Label | None = None
    """What the workflow does."""
    inputs: Fields = NO_PARAMS
    """The inputs of a run, as a mapping of names to types."""
    types: Annotated[dict[str, Any], WithJsonSchema(TYPES_BY_NAME_SCHEMA)] = Field(default_factory=dict)
    """Reusable types, by name."""
    prompts: Annotated[dict[str, SharedPrompt], BeforeValidator(without_extensions)] = Field(default_factory=dict)
    """Shared templates, called as `{{ prompts.NAME(argument=...) }}`."""
    models: Annotated[dict[str, ModelSpec], BeforeValidator(without_extensions)] = Field(default_factory=dict)
    """Models by alias. Nodes use `default` unless they name another."""
    tools: Tools = Field(default_factory=dict)
    """Tools by name."""
    approvals: dict[Risk, Approval] = Field(default_factory=dict)
    """Overrides the default approval policy of a risk level."""
    budget: Budget | None = None
    """Limits for the whole run."""

    _path: Path = PrivateAttr()

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        self._path = context.path
        if self.approvals.get("critical") == "allow":
            yield Diagnostic(
                self.locate("approvals", "critical"), "`critical` tools always ask a person; use `ask` or `deny`"
            )

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.parent

    def model_chain(self, alias: str) -> list[str]:
        """Return `alias`, then its fallbacks, then theirs, without duplicates."""
        chain = []
        queue = deque([alias])
        while queue:
            current = queue.popleft()
            if current in chain:
                continue
            chain.append(current)
            if current in self.models:
                queue.extend(self.models[current].fallback)
        return chain

    def tool(self, name: str) -> Tool | None:
        """Return the tool that `NAME` or `NAME.PART` refers to."""
        return self.tools.get(name.partition(".")[0])

    def find_callable_tools(self, nodes: Iterable[Node]) -> dict[str, Tool]:
        """Return the tools of this file that `nodes` can call, including fallbacks."""
        tools: dict[str, Tool] = {}

        def add_with_fallbacks(name: str | None) -> None:
            while name and name not in tools and (tool := self.tool(name)):
                tools[name] = tool
                name = tool.fallback

        for node in nodes:
            for tool_name in node.tool_names:
                add_with_fallbacks(tool_name)
        return tools

    def find_called_workflows(self, nodes: Iterable[Node]) -> list["Workflow"]:
        """Return the other workflows that `nodes` run directly, as a node or as a tool."""
        nodes = list(nodes)
        workflows_by_id = {}
        for spec in (*nodes, *self.find_callable_tools(nodes).values()):
            if isinstance(spec, WorkflowNode | WorkflowTool):
                workflow = spec.workflow.workflow
                workflows_by_id[id(workflow)] = workflow
        return list(workflows_by_id.values())

    @cached_property
    def definition(self) -> str:
        """A fingerprint of this file and of everything that it uses. Journals store it, so it must not change."""
        return digest(self.to_raw(), self.definition_of(self.order))

    def definition_of(self, nodes: Iterable[Node]) -> str:
        """Return a fingerprint of `nodes`, and of the tools, prompts and workflows that they can use."""
        all_nodes = [nested for node in nodes for nested in node.walk()]
        return digest(
            [node.to_raw() for node in all_nodes],
            [[tool.to_raw(), tool.definition] for tool in self.find_callable_tools(all_nodes).values()],
            [prompt.text for prompt in self.prompts.values()],
            [workflow.definition for workflow in self.find_called_workflows(all_nodes)],
        )

    def modules(self) -> list[dict[str, str]]:
        """Return `Tool.modules` for each tool that a run can call, including those of other workflows."""
        modules = []
        for workflow in self.all_workflows():
            for tool in workflow.find_callable_tools(workflow.walk()).values():
                modules.append(tool.modules())
        return modules

    def all_workflows(self) -> list["Workflow"]:
        """Return this workflow and every workflow that it can run, breadth first."""
        workflows_by_id: dict[int, Workflow] = {}
        queue: deque[Workflow] = deque([self])
        while queue:
            workflow = queue.popleft()
            if id(workflow) not in workflows_by_id:
                workflows_by_id[id(workflow)] = workflow
                queue.extend(workflow.find_called_workflows(workflow.walk()))
        return list(workflows_by_id.values())
