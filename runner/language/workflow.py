"""A whole workflow file."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, PrivateAttr, ValidationInfo, WithJsonSchema

from runner.errors import InvalidError
from runner.json_data import digest
from runner.language.diagnostics import Diagnostic, FileError, SourceLocation
from runner.language.fields import Fields, Label, text_of
from runner.language.nodes import Block, Node, WorkflowNode
from runner.language.risk import Approval, Risk
from runner.language.settings import Budget, ModelSpec
from runner.language.spec import ParseContext, reading_of, without_extensions
from runner.language.templates import Template
from runner.language.tool_kinds import Tools
from runner.language.tools import NO_PARAMS, Tool, WorkflowTool
from runner.language.yaml_reader import Map


def _version(raw: Any) -> int:
    if type(raw) is not int or raw != 1:
        raise ValueError("this runner reads version `1`; write that, or upgrade the runner")
    return raw


def _shared_prompt(raw: Any, info: ValidationInfo) -> Template:
    if not isinstance(raw, Map):
        return text_of(raw, info)
    if list(raw) != ["file"] or not isinstance(raw["file"], str):
        raise ValueError("a shared prompt is a text, or `{file: PATH}`")
    reading = reading_of(info)
    try:
        source = reading.read(raw["file"])
        return Template(source.text, SourceLocation(source, last_line=len(source.lines) - 1))
    except FileError as error:
        reading.faults.extend(error.faults)
    except InvalidError as error:
        reading.faults.append(Diagnostic(raw.locations["file"], str(error)))
    return Template("", raw.location)


_FILE = {"type": "object", "properties": {"file": {"type": "string"}}, "required": ["file"]}
SharedPrompt = Annotated[
    Template, PlainValidator(_shared_prompt), WithJsonSchema({"anyOf": [{"type": "string"}, _FILE]})
]


class Workflow(Block):
    """A workflow for language models."""

    version: Annotated[Literal[1], BeforeValidator(_version)] = 1
    """The version of the language."""
    name: Label | None = None
    """What the workflow is called. Threads belong to this name."""
    description: Label | None = None
    """What it does."""
    inputs: Fields = NO_PARAMS
    """What a run is given, with types."""
    types: Annotated[dict[str, Any], WithJsonSchema({"type": "object", "additionalProperties": {"x-use": "Type"}})] = (
        Field(default_factory=dict)
    )
    """Types by name."""
    prompts: Annotated[dict[str, SharedPrompt], BeforeValidator(without_extensions)] = Field(default_factory=dict)
    """Shared templates, called as `{{ prompts.NAME(argument=...) }}`."""
    models: Annotated[dict[str, ModelSpec], BeforeValidator(without_extensions)] = Field(default_factory=dict)
    """Models by alias. Nodes use `default` unless they name another."""
    tools: Tools = Field(default_factory=dict)
    """Tools by name."""
    approvals: dict[Risk, Approval] = Field(default_factory=dict)
    """The answer for each risk level, where it is not the default."""
    budget: Budget | None = None
    """Ceilings on the whole run."""

    _path: Path = PrivateAttr()

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        self._path = reading.path
        if self.approvals.get("critical") == "allow":
            yield Diagnostic(self.at("approvals", "critical"), "`critical` tools always ask; write `ask` or `deny`")

    @property
    def path(self) -> Path:
        return self._path

    @property
    def folder(self) -> Path:
        return self._path.parent

    def model_chain(self, alias: str) -> list[str]:
        """`alias`, then its fallbacks, then theirs."""
        for known in (found := [alias]):
            spec = self.models.get(known)
            found += [other for other in dict.fromkeys(spec.fallback if spec else ()) if other not in found]
        return found

    def tool(self, name: str) -> Tool | None:
        """The tool that `NAME` or `NAME.PART` belongs to."""
        return self.tools.get(name.partition(".")[0])

    def tools_of(self, nodes: Iterable[Node]) -> dict[str, Tool]:
        """The tools of this file that `nodes` can call, fallbacks included."""
        found: dict[str, Tool] = {}
        for first in (name for node in nodes for name in node.tool_names):
            name: str | None = first
            while name and name not in found and (tool := self.tool(name)):
                found[name], name = tool, tool.fallback
        return found

    def files_of(self, nodes: Iterable[Node]) -> list["Workflow"]:
        """The other files that `nodes` run directly, as a node or as a tool."""
        nodes = list(nodes)
        users = (*nodes, *self.tools_of(nodes).values())
        files = (user.workflow.workflow for user in users if isinstance(user, WorkflowNode | WorkflowTool))
        return list({id(file): file for file in files}.values())

    @cached_property
    def definition(self) -> str:
        """A fingerprint of this file and of all that it uses."""
        return digest(self.written(), self.definition_of(self.order))

    def definition_of(self, nodes: Iterable[Node]) -> str:
        """A fingerprint of what `nodes` do."""
        inner = [part for node in nodes for part in node.walk()]
        tools = [[tool.written(), tool.definition] for tool in self.tools_of(inner).values()]
        prompts = [prompt.text for prompt in self.prompts.values()]
        return digest([node.written() for node in inner], tools, prompts, [f.definition for f in self.files_of(inner)])

    def modules(self) -> list[dict[str, str]]:
        """Those that its tools import, at any depth."""
        return [tool.modules() for file in self.all_workflows() for tool in file.tools_of(file.walk()).values()]

    def all_workflows(self) -> list["Workflow"]:
        """This file and every file that it can run."""
        found = {id(self): self}
        for file in (queue := [self]):
            queue += [
                found.setdefault(id(other), other) for other in file.files_of(file.walk()) if id(other) not in found
            ]
        return queue
