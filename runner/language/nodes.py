"""Nodes and blocks, as a file writes them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, cast, get_args

from pydantic import Field, PrivateAttr, ValidationInfo, WrapValidator

from runner.errors import closest_match
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.fields import (
    Arguments,
    Counted,
    Data,
    Expression,
    Items,
    Label,
    Names,
    OtherFile,
    Reply,
    Returns,
    Text,
    one_or_more,
)
from runner.language.settings import Budget, ModelSpec, Whole
from runner.language.spec import ParseContext, Spec, kind_of, read_spec, reading_of, without_extensions
from runner.language.templates import Count
from runner.language.yaml_reader import Map

EVERY_NODE = "*"
"""Among a node's `reads`: it reads `meta` in a way that could mean any node."""


class Route(Spec):
    """Where to go on, or just that node's name."""

    short = "to"

    to: str
    """A node of the same block, `end` or `break`."""
    when: Expression | None = None
    """The route is taken only if this holds."""
    max: Counted | None = None
    """How often it can be taken in one run of its block. A route that points backwards needs it."""


class Handler(Spec):
    """Where to go on after a failure."""

    to: str
    """A later node of the same block."""


def _on_error(raw: Any, handler: Any, info: ValidationInfo) -> Any:
    if isinstance(raw, Map):
        return read_spec(Handler, raw, reading_of(info)) or "continue"
    if raw not in ("fail", "continue"):
        raise ValueError("expected `fail`, `continue` or `{to: LATER_NODE}`")
    return str(raw)


class Node(Spec):
    """The keys that every kind of node takes."""

    kind: ClassVar[str] = ""

    description: Label | None = None
    """What the node is for."""
    if_: Expression | None = Field(None, alias="if")
    """The node is skipped unless this holds."""
    after: Names = Field(default_factory=list)
    """Nodes to wait for, besides those that it reads."""
    next: Annotated[list[Route], one_or_more(Route)] = Field(default_factory=list)
    """A node, `end`, `break`, or a list of routes of which the first that holds is taken."""
    on_error: Annotated[Literal["fail", "continue"] | Handler, WrapValidator(_on_error)] = "fail"
    """What a failure of this node does."""
    budget: Budget | None = None
    """Ceilings on all that happens inside this node."""

    _name: str = PrivateAttr()
    _place: SourceLocation = PrivateAttr()

    @cached_property
    def name(self) -> str:
        return self._name

    @property
    def location(self) -> SourceLocation:
        return self._place

    @property
    def block(self) -> "Block | None":
        return None

    def walk(self) -> Iterator["Node"]:
        """This node and those inside it, in this file."""
        yield self
        if self.block:
            yield from self.block.walk()

    @cached_property
    def reads(self) -> frozenset[str]:
        """Every name that it, or anything inside it, reads or waits for."""
        names = set(self.after)
        for template in self.templates():
            for first, *fields in template.chains:
                names.add(str(first if first != "meta" else fields[0] if fields else EVERY_NODE))
        return frozenset(names.union(*(node.reads for node in self.block.nodes.values())) if self.block else names)

    @cached_property
    def histories(self) -> frozenset[str]:
        """The histories, of those around it, that it extends."""
        return frozenset()

    @property
    def tool_names(self) -> list[str]:
        return []


class InvalidNode(Node):
    """Replaces a node that could not be parsed, so that the rest of the file is still checked. It never runs."""


def _read_nodes(raw: Json, _: object, info: ValidationInfo) -> dict[str, Node]:
    if not isinstance(raw, Map) or not without_extensions(raw):
        raise ValueError("expected nodes by name (a mapping, not a list), such as `draft: {prompt: ...}`")
    reading, nodes = reading_of(info), {}
    for name in without_extensions(raw):
        place = raw.key_locations[name]
        kind = kind_of(raw[name], place, NODE_KINDS, f"the node `{name}`", reading)
        node = (kind and read_spec(kind, raw[name], reading)) or read_spec(InvalidNode, Map(place), reading)
        assert node is not None
        node._name, node._place = name, place
        nodes[name] = node
    return nodes


class Block(Spec):
    nodes: Annotated[dict[str, Node], WrapValidator(_read_nodes)]
    """The steps by name, in the order in which they read."""
    output: Data | None = None
    """The result. By default that of the last node that ran."""

    @cached_property
    def order(self) -> list["AnyNode"]:
        return cast("list[AnyNode]", list(self.nodes.values()))

    @cached_property
    def position(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.nodes)}

    def walk(self) -> Iterator[Node]:
        for node in self.order:
            yield from node.walk()


class Example(Spec):
    """An exchange that shows the model what is wanted."""

    user: Text
    """What the user says."""
    assistant: Reply
    """The answer to it: text, or data that is sent as JSON."""


class Check(Spec):
    """A rule that a reply has to meet."""

    that: Expression
    """A condition over `result`."""
    else_: Text = Field(alias="else")
    """What the model is told where it does not hold."""


class PromptNode(Node):
    """Asks a model. With `tools`, it is an agent that thinks, acts and observes until it has an answer."""

    kind = "prompt"

    prompt: Text
    """The user's message."""
    system: Text | None = None
    """The system message."""
    examples: list[Example] = Field(default_factory=list)
    """Exchanges sent before the prompt."""
    attach: Data | None = None
    """Images or PDFs, sent with the prompt."""
    model: str = "default"
    """An alias from `models`."""
    returns: Returns | None = None
    """The type of the reply: fields, or one type's name."""
    check: Annotated[list[Check], one_or_more(Check)] = Field(default_factory=list)
    """Rules that the reply has to meet."""
    repairs: Whole = 2
    """How often a faulty reply goes back to the model."""
    history: Label | None = None
    """A conversation that this node continues and extends."""
    tools: Names = Field(default_factory=list)
    """The tools that the model may call."""
    max_steps: Counted = Count(10)
    """The most replies of an agent. The last has to be an answer."""
    explain: bool = False
    """Whether the model has to give a reason with each call."""

    @cached_property
    def histories(self) -> frozenset[str]:
        return frozenset([self.history] if self.history else [])

    @property
    def tool_names(self) -> list[str]:
        return self.tools

    @classmethod
    def mend_for(cls, unknown_key: str) -> str:
        if unknown_key in ModelSpec.known_keys() and not closest_match(unknown_key, cls.known_keys()):
            return "it is a setting of a model, so put it under `models`"
        return super().mend_for(unknown_key)


class ToolNode(Node):
    """Calls one tool."""

    kind = "tool"

    tool: str
    """A name from `tools`."""
    args: Arguments | None = None
    """The arguments."""

    @property
    def tool_names(self) -> list[str]:
        return [self.tool]


class ValueNode(Node):
    """Computes a value from templates."""

    kind = "value"

    value: Data
    """Any data, with templates at any depth."""


class AskNode(Node):
    """Waits for a person. On its own it is an approval gate."""

    kind = "ask"

    ask: Text
    """The question."""
    choices: Data | None = None
    """The answers to pick from."""
    returns: Returns | None = None
    """The type of the answer."""

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        if self.choices and self.returns:
            yield Diagnostic(self.at("returns", key=True), "an `ask` has `choices` or `returns`; delete one")


class FailNode(Node):
    """Fails with a message."""

    kind = "fail"

    fail: Text
    """The message."""


class Loop(Block):
    """A block that is repeated. Inside, `round`, `previous` and `rounds` are in scope."""

    stand_ins: ClassVar[dict[str, Json]] = {"max": 1}

    max: Counted
    """The most rounds, such as `max: 3`."""
    until: Expression | None = None
    """Tested after each round. The loop ends once it holds."""
    best: Expression | None = None
    """A round's score. Unless a round meets `until`, the highest is kept."""
    on_limit: Literal["keep", "fail"] = "keep"
    """What happens when `until` was never met."""


class ForEach(Block):
    """A block that runs once per item, side by side. Inside, `item` and `index` are in scope."""

    over: Items
    """The list to go through."""
    as_: str = Field("item", alias="as")
    """The item's name."""
    concurrency: Counted = Count(8)
    """The most items at once."""
    max: Counted = Count(1000)
    """More items than this is an error."""
    on_item_error: Literal["fail", "skip"] = "fail"
    """Whether a failed item fails the node, or is left out."""


def _inner_mend(key: str, kind: str, inner: type[Spec]) -> str | None:
    return f"indent it, so that it stands inside `{kind}`" if key in inner.known_keys() else None


class LoopNode(Node):
    """Repeats a block."""

    kind = "loop"

    loop: Loop
    """The block, and when to stop."""

    @property
    def block(self) -> Loop:
        return self.loop

    @cached_property
    def histories(self) -> frozenset[str]:
        return frozenset().union(*(node.histories for node in self.loop.order))

    @classmethod
    def mend_for(cls, unknown_key: str) -> str:
        return _inner_mend(unknown_key, cls.kind, Loop) or super().mend_for(unknown_key)


class ForEachNode(Node):
    """Runs a block per item."""

    kind = "for_each"

    for_each: ForEach
    """The block, and the items."""

    @property
    def block(self) -> ForEach:
        return self.for_each

    @classmethod
    def mend_for(cls, unknown_key: str) -> str:
        return _inner_mend(unknown_key, cls.kind, ForEach) or super().mend_for(unknown_key)


class WorkflowNode(Node):
    """Runs another file."""

    kind = "workflow"

    workflow: OtherFile
    """The path of the other file."""
    with_: Arguments | None = Field(None, alias="with")
    """Its inputs."""


AnyNode = PromptNode | ToolNode | ValueNode | AskNode | FailNode | LoopNode | ForEachNode | WorkflowNode | InvalidNode
"""Match on this union and end with `assert_never`, so that mypy finds every place that a new kind needs."""

NODE_KINDS: dict[str, type[Node]] = {node_type.kind: node_type for node_type in get_args(AnyNode) if node_type.kind}
