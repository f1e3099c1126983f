"""One call of one tool: its arguments, and its entries in the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from runner.control.call_context import CallContext
from runner.errors import NodeError
from runner.journal.events import Event
from runner.journal.writer import Journal
from runner.json_data import Json, digest
from runner.language.risk import has_side_effects
from runner.language.templates import Tree
from runner.secrets import SECRETS
from runner.tools.toolbox import Toolbox


class RejectedError(NodeError):
    """A call is not made. No retry and no fallback follows."""

    def __init__(self, message: str, args: Json) -> None:
        super().__init__(message)
        self.call_args = args


@dataclass(frozen=True)
class ToolRequest:
    """What a node or a model asks for."""

    spot: CallContext
    call: str
    """Its place in the node: `1`, or for an agent `STEP.POSITION`."""
    name: str
    args: Json
    reason: str | None = None
    by_model: bool = False
    edited: bool = False
    fixed: Mapping[str, Json] = field(default_factory=dict)
    """For a fallback: what the tool before it had bound, which stays bound."""

    def subject(self, args: Json) -> Event:
        what = {"call": self.call, "tool": self.name, "args": args, "reason": self.reason}
        return self.spot.location | what | {"fingerprint": digest(self.name, args)}


class PreparedCall:
    def __init__(self, journal: Journal, order: ToolRequest, toolbox: Toolbox, *, mock: bool) -> None:
        self.journal, self.order, self.toolbox, self.mock = journal, order, toolbox, mock
        self.tool = tool = toolbox.one(order.name)
        self.spec = tool.spec
        self.site = journal.record.sites[order.spot.path, order.call]
        self.inner_path = f"{order.spot.path}#{order.call}"
        self.repeatable = tool.spec.idempotent or not has_side_effects(tool.risk)
        self.bound = {key: value for key, value in order.fixed.items() if key in tool.params.fields} | tool.spec.bound
        self.free_params = tool.params.without(self.bound) if order.fixed else tool.free_params
        self.refusal: RejectedError | None = None
        try:
            self.args = self.completed(order.args)
        except RejectedError as refusal:
            self.args, self.refusal = order.args, refusal
        read = tool.spec.inputs_read(toolbox.scope["inputs"])
        self.fingerprint = digest(order.name, self.args, *([read] if read else []))
        env = toolbox.scope["env"]
        variables = {f"env.{name}": digest(SECRETS.without(env.get(name))) for name in tool.spec.variables_read}
        self.surroundings = {**variables, **tool.modules}
        """What shapes it from outside the file, such as an address. Secrets are left out, so they can be renewed."""

    def changed_since(self, event: Event) -> list[str]:
        then = event.get("surroundings", {})
        return [name for name, now in self.surroundings.items() if then.get(name, now) != now]

    def free(self, args: Json) -> Json:
        """The arguments that a caller sets."""
        return {key: value for key, value in args.items() if key not in self.bound} if isinstance(args, dict) else args

    def completed(self, given: Json) -> Json:
        """Valid arguments, with the bound ones. A function's or a server's own defaults are left to it."""
        fill = self.spec.params is not None or self.spec.kind not in ("python", "mcp")
        args, faults = self.free_params.conform(given, fill=fill)
        if not faults and self.bound:
            try:
                bound = Tree(self.bound).value({**self.toolbox.scope, "args": self.free_params.conform(args)[0]})
            except NodeError as error:
                raise RejectedError(str(error), given) from None
            known = {key: value for key, value in bound.items() if key in self.tool.params.fields}
            args, faults = self.tool.params.conform(args | known, fill=fill)
            args, given = args | {key: value for key, value in bound.items() if key not in known}, given | bound
        if faults and not self.mock:
            raise RejectedError(f"the arguments do not fit: {'; '.join(faults)}", given)
        return args

    def scope(self, args: Json) -> dict[str, Json]:
        """For `only_if` and `ask_if`, which see every default."""
        return {**self.toolbox.scope, "args": self.tool.params.conform(args)[0]}

    def write(self, kind: str, args: Json, *, sync: bool = False, **fields: Json) -> Event:
        identity: Event = {"risk": self.tool.risk, "fingerprint": self.fingerprint, "definition": self.spec.definition}
        identity |= {"surroundings": self.surroundings} if self.surroundings else {}
        return self.journal.write(kind, self.order.subject(args) | identity | fields, sync=sync)
