"""One call of one tool: its arguments, its fingerprint, and the fields of its events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from runner.control.call_context import CallContext
from runner.errors import NodeError
from runner.journal.events import ApprovalRequested, NodeFields, ToolEvent, ToolSignature
from runner.journal.writer import Journal
from runner.json_data import Json, digest
from runner.language.risk import Risk, has_side_effects
from runner.language.templates import DataTemplate
from runner.secrets import SECRETS
from runner.tools.toolbox import Toolbox


class RejectedError(NodeError):
    """A call is not made, because it is invalid or denied. No retry and no fallback follows."""

    def __init__(self, message: str, args: Json) -> None:
        super().__init__(message)
        self.call_args = args


class ToolFields(NodeFields):
    """The arguments of a `ToolEvent` that identify its call."""

    call: str
    tool: str
    args: Json
    reason: str | None
    fingerprint: str
    risk: Risk | None
    definition: str | None
    surroundings: dict[str, str] | None
    items: dict[str, str] | None


@dataclass(frozen=True)
class ToolRequest:
    """A call as a node or a model asks for it."""

    context: CallContext
    position: str
    """Its position in the node. See `ToolEvent.call`."""
    name: str
    args: Json
    reason: str | None = None
    by_model: bool = False
    edited: bool = False
    """For a fallback: whether a person edited the arguments of the tool that failed."""
    inherited_bound: Mapping[str, Json] = field(default_factory=dict)
    """For a fallback: the bound arguments of the tool that failed. They stay bound."""

    @property
    def key(self) -> tuple[str, str]:
        """Its key in `RunState.tool_calls`."""
        return self.context.path, self.position


class PreparedCall:
    """A request, with its tool and its validated arguments."""

    def __init__(self, journal: Journal, request: ToolRequest, toolbox: Toolbox, *, mock: bool) -> None:
        self.journal = journal
        self.request = request
        self.context = request.context
        self.toolbox = toolbox
        self.mock = mock
        self.tool = toolbox.get(request.name)
        self.spec = self.tool.spec
        self.state = journal.state.tool_calls[request.key]

        inherited = {key: value for key, value in request.inherited_bound.items() if key in self.tool.params.fields}
        self.bound = inherited | self.spec.bound
        self.free_params = self.tool.params.without(self.bound) if request.inherited_bound else self.tool.free_params

        self.validation_error: RejectedError | None = None
        try:
            self.args = self.complete_args(request.args)
        except RejectedError as error:
            self.args = request.args
            self.validation_error = error

        self.fingerprint = self._find_masked_fingerprint() or self._compute_fingerprint()
        self.environment_digests = self._digest_environment()

    @property
    def is_write(self) -> bool:
        return has_side_effects(self.tool.risk)

    @property
    def is_repeatable(self) -> bool:
        return self.spec.idempotent or not self.is_write

    @property
    def inner_path(self) -> str:
        """For a workflow tool: the path that its nodes run under."""
        return f"{self.context.path}#{self.request.position}"

    def changed_since(self, event: ToolEvent | ApprovalRequested) -> list[str]:
        """Return the environment variables and modules that have changed since an event."""
        recorded = event.surroundings or {}
        return [name for name, current in self.environment_digests.items() if recorded.get(name, current) != current]

    def without_bound(self, args: Json) -> Json:
        if not isinstance(args, dict):
            return args
        return {key: value for key, value in args.items() if key not in self.bound}

    def complete_args(self, given: Json) -> Json:
        """Validate arguments and add the bound ones, or raise `RejectedError`."""
        args, errors = self.free_params.conform(given, fill=self._fills_defaults)
        if self.bound and not errors:
            bound = self._evaluate_bound(args, given)
            given = given | bound
            declared = {key: value for key, value in bound.items() if key in self.tool.params.fields}
            undeclared = {key: value for key, value in bound.items() if key not in declared}
            args, errors = self.tool.params.conform(args | declared, fill=self._fills_defaults)
            args = args | undeclared
        if errors and not self.mock:
            raise RejectedError(f"the arguments do not fit: {'; '.join(errors)}", given)
        return args

    def condition_scope(self, args: Json) -> dict[str, Json]:
        """Return the variables of `only_if` and `ask_if`, which see every default."""
        with_defaults, _ = self.tool.params.conform(args)
        return {**self.toolbox.scope, "args": with_defaults}

    def event_fields(self, args: Json) -> ToolFields:
        return {
            **self.context.event_fields(),
            "call": self.request.position,
            "tool": self.request.name,
            "args": args,
            "reason": self.request.reason,
            "fingerprint": self.fingerprint,
            "risk": self.tool.risk,
            "definition": self.spec.definition,
            "surroundings": self.environment_digests or None,
            "items": self._item_digests,
        }

    @property
    def signature(self) -> ToolSignature:
        return {"params": self.free_params.json, "bound": list(self.bound), "returns": self.tool.action.returns}

    @cached_property
    def _item_digests(self) -> dict[str, str] | None:
        if not self.is_write:
            return None
        return {item.path: item.digest for item in self.context.items} or None

    @property
    def _fills_defaults(self) -> bool:
        """A function or an MCP server applies its own defaults, unless the workflow gives `params`."""
        return self.spec.params is not None or self.spec.kind not in ("python", "mcp")

    def _evaluate_bound(self, args: Json, given: Json) -> dict[str, Json]:
        with_defaults, _ = self.free_params.conform(args)
        try:
            bound: dict[str, Json] = DataTemplate(self.bound).value({**self.toolbox.scope, "args": with_defaults})
        except NodeError as error:
            raise RejectedError(str(error), given) from error
        return bound

    def _find_masked_fingerprint(self) -> str | None:
        """Return the recorded fingerprint of this call, if a secret in its arguments has changed and stays masked."""
        if not SECRETS.find_unrestored(self.args):
            return None
        for event in (*self.state.outcomes.values(), *self.state.writes):
            if event.tool == self.request.name and event.args == self.args:
                return event.fingerprint
        return None

    def _compute_fingerprint(self) -> str:
        if inputs_read := self.spec.select_inputs_read(self.toolbox.scope["inputs"]):
            return digest(self.request.name, self.args, inputs_read)
        return digest(self.request.name, self.args)

    def _digest_environment(self) -> dict[str, str]:
        """Digest what shapes the call from outside the workflow. Secrets are left out, so that they can be rotated."""
        env = self.toolbox.scope["env"]
        variables = {f"env.{name}": digest(SECRETS.remove(env.get(name))) for name in self.spec.env_vars_read}
        return {**variables, **self.tool.modules}
