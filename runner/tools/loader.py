"""Load tools: turn the specs in a workflow into actions that can be called."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path

from runner import log
from runner.journal.store import portable_path
from runner.json_data import Json, digest
from runner.language.builtins import BuiltinTool
from runner.language.risk import Risk, highest_risk
from runner.language.tools import NO_PARAMS, McpTool, Tool, WorkflowTool
from runner.language.validation import Schema
from runner.language.workflow import Workflow
from runner.secrets import SECRETS
from runner.tools.protocol import Action, Scope, ToolContext, ToolError, ToolStub

ANY_PARAMS = {"type": "object", "properties": {}, "additionalProperties": True}

_MAX_INSTRUCTIONS_LENGTH = 8000
_VALID_WIRE_NAME = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class LoadedTool:
    spec: Tool
    action: Action
    modules: Mapping[str, str] = field(default_factory=dict)
    """The digests of the user's modules that it imports, at the time when it was loaded."""

    @property
    def name(self) -> str:
        return self.action.name

    @cached_property
    def risk(self) -> Risk:
        return highest_risk(*self.spec.get_risks(self.name), self.action.least_risk)

    @cached_property
    def params(self) -> Schema:
        if self.spec.params:
            return self.spec.params
        if self.action.params is not None:
            return Schema(self.action.params)
        return self.spec.known_params or NO_PARAMS

    @cached_property
    def free_params(self) -> Schema:
        """The parameters that are not set by `bind`."""
        return self.params.without(self.spec.bound)

    @cached_property
    def wire_name(self) -> str:
        """The name that models see. Providers allow only ASCII letters, digits, `_` and `-`."""
        name = self.name.replace(".", "__")
        if _VALID_WIRE_NAME.fullmatch(name):
            return name
        readable = re.sub(r"[^A-Za-z0-9]", "", name)
        return f"tool_{readable[:40]}{digest(name)[:6]}"

    @property
    def description(self) -> str:
        if isinstance(self.spec, McpTool):  # The workflow describes the server, and the server describes each tool.
            text = " ".join(part for part in (self.spec.description, self.action.description) if part)
        else:
            text = self.spec.description or self.action.description
        return text if self.name.isascii() else f"{self.name}: {text}"

    @property
    def instructions(self) -> str | None:
        """What its MCP server tells models. It is the same for all tools of one server."""
        text = (self.action.instructions or "").strip()
        if len(text) > _MAX_INSTRUCTIONS_LENGTH:
            length = SECRETS.safe_length(text[:_MAX_INSTRUCTIONS_LENGTH])  # Half a secret would not be masked.
            return f"{text[:length]}\n[cut: these are the first {length:,} of {len(text):,} characters]"
        return text or None


LoadResult = list[LoadedTool] | ToolError
"""One tool, the tools of an MCP server, or why they are unavailable."""


class ToolLoader:
    """Loads each tool once, however often its workflow runs."""

    def __init__(
        self,
        context: ToolContext,
        stub: ToolStub | None = None,
        *,
        mock: bool,
        project_path: Callable[[Path], str] | None = None,
    ) -> None:
        """`project_path` returns the path that identifies a workflow without a `name`."""
        self.context = context
        self._stub = stub
        self._mock = mock
        self._project_path = project_path or partial(portable_path, home=context.home)
        self._cache: dict[tuple[int, str], LoadResult] = {}
        self._lock = asyncio.Lock()

    async def load(self, name: str, spec: Tool, workflow: Workflow, scope: Scope) -> LoadResult:
        key = (id(spec), digest(scope["inputs"]) if _settings_read_inputs(spec) else "")
        async with self._lock:
            if key not in self._cache:
                try:
                    actions = await self._load_actions(name, spec, self._context_for(workflow), scope)
                    self._cache[key] = [LoadedTool(spec, action, spec.modules()) for action in actions]
                except ToolError as error:
                    log.debug("tool unavailable", tool=name, exception=error)
                    self._cache[key] = error
        return self._cache[key]

    def _context_for(self, workflow: Workflow) -> ToolContext:
        name = workflow.name or self._project_path(workflow.path)
        return replace(self.context, folder=workflow.folder, workflow=name)

    async def _load_actions(self, name: str, spec: Tool, context: ToolContext, scope: Scope) -> list[Action]:
        if isinstance(spec, WorkflowTool):
            description = spec.workflow.workflow.description or ""
            return [Action(name, failing_call("a workflow is run by the engine"), description)]

        stub = self._stub if self._stub and self._stub.replaces(name, spec) else None
        is_simulated = self._mock or stub is not None
        never_called = failing_call("no real tool is called here")
        if is_simulated and isinstance(spec, McpTool):
            names = stub.mcp_tool_names(name) if stub else []
            actions = [Action(tool_name, never_called, params=ANY_PARAMS) for tool_name in names]
        elif is_simulated and isinstance(spec, BuiltinTool):
            actions = [Action(name, never_called, spec.default_description, spec.params_schema, spec.result_schema)]
        else:
            actions = await import_module(f"runner.tools.kinds.{spec.kind}").open_tools(name, spec, context, scope)

        if stub:
            return [replace(action, call=partial(stub.call, action.name)) for action in actions]
        return actions


class IsolatedToolLoader(ToolLoader):
    """Gives one run its own instances of the `per_run` built-ins. It shares all other tools."""

    def __init__(self, shared: ToolLoader, isolation_id: str) -> None:
        context = replace(shared.context, isolation_id=isolation_id)
        super().__init__(context, shared._stub, mock=shared._mock, project_path=shared._project_path)
        self._shared = shared

    async def load(self, name: str, spec: Tool, workflow: Workflow, scope: Scope) -> LoadResult:
        if isinstance(spec, BuiltinTool) and spec.per_run:
            return await super().load(name, spec, workflow, scope)
        return await self._shared.load(name, spec, workflow, scope)


def failing_call(message: str) -> Callable[[Scope], Awaitable[Json]]:
    async def call(scope: Scope) -> Json:
        raise ToolError(message, started=False, transient=False)

    return call


def _settings_read_inputs(spec: Tool) -> bool:
    settings = spec.mcp if isinstance(spec, McpTool) else getattr(spec, "with_", None)
    return settings is not None and any("inputs" in template.names for template in settings.templates())
