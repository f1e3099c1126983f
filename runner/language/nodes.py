"""The specs of nodes and blocks. Their docstrings are also the help that editors show."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, cast, get_args

from pydantic import Field, PrivateAttr, ValidationInfo, WrapValidator

from runner.errors import closest_match
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.fields import (
    Arguments,
    CountField,
    Data,
    ExampleReply,
    Expression,
    Items,
    Label,
    Names,
    Returns,
    Text,
    WorkflowFile,
    one_or_more,
)
from runner.language.settings import Budget, ModelSpec, NonNegativeInt
from runner.language.spec import (
    ParseContext,
    Spec,
    detect_kind,
    get_context,
    parse_or_placeholder,
    parse_spec,
    without_extensions,
)
from runner.language.templates import Count
from runner.language.yaml_reader import Map

EVERY_NODE = "*"
"""Appears in `Node.reads` if the node uses `meta` in a way that could refer to any node."""


class Route(Spec):
    """The node to run next, with an optional condition. Can be just the node's name."""

    short = "to"

    to: str
    """A node in the same block, `end` or `break`."""
    when: Expression | None = None
    """The route is taken only if this condition is true."""
    max: CountField | None = None
    """How many times the route can be taken in one run of its block. Required for a route that points backwards."""


class Handler(Spec):
    """Where to continue after a failure."""

    to: str
    """A later node in the same block."""


def _parse_on_error(raw: Any, _handler: object, info: ValidationInfo) -> Any:
    if isinstance(raw, Map):
        return parse_spec(Handler, raw, get_context(info)) or "continue"  # A placeholder, if it is invalid.
    if raw not in ("fail", "continue"):
        raise ValueError("expected `fail`, `continue` or `{to: LATER_NODE}`")
    return str(raw)


class Node(Spec):
    """The keys that all kinds of node have in common."""

    kind: ClassVar[str] = ""

    description: Label | None = None
    """What the node is for."""
    if_: Expression | None = Field(None, alias="if")
    """The node is skipped unless this condition is true."""
    after: Names = Field(default_factory=list)
    """Nodes to wait for, in addition to those whose results this node uses."""
    next: Annotated[list[Route], one_or_more(Route)] = Field(default_factory=list)
    """What runs next: a node, `end`, `break`, or a list of routes. The first route that matches is taken."""
    on_error: Annotated[Literal["fail", "continue"] | Handler, WrapValidator(_parse_on_error)] = "fail"
    """What happens if this node fails."""
    budget: Budget | None = None
    """Limits for this node, including everything that runs inside it."""

    _name: str = PrivateAttr()
    _location: SourceLocation = PrivateAttr()

    @cached_property
    def name(self) -> str:
        return self._name

    @property
    def location(self) -> SourceLocation:
        return self._location

    @property
    def block(self) -> "Block | None":
        return None

    def walk(self) -> Iterator["Node"]:
        """Yield this node and all nodes nested in it. Other workflow files are not entered."""
        yield self
        if self.block:
            yield from self.block.walk()

    @cached_property
    def reads(self) -> frozenset[str]:
        """Every name that this node, or a node nested in it, reads or waits for."""
        names = set(self.after)
        for template in self.templates():
            for variable, *fields in template.chains:
                if variable != "meta":
                    names.add(str(variable))
                elif fields:
                    names.add(str(fields[0]))  # `meta.NODE` depends on that node.
                else:
                    names.add(EVERY_NODE)
        if self.block:
            for node in self.block.nodes.values():
                names.update(node.reads)
        return frozenset(names)

    @cached_property
    def histories(self) -> frozenset[str]:
        """The histories of the enclosing scope that this node appends to."""
        return frozenset()

    @property
    def tool_names(self) -> list[str]:
        return []


class InvalidNode(Node):
    """Replaces a node that could not be parsed, so that the rest of the file is still checked. It never runs."""


def _parse_nodes(raw: Json, _handler: object, info: ValidationInfo) -> dict[str, Node]:
    if not isinstance(raw, Map) or not without_extensions(raw):
        raise ValueError("expected nodes by name (a mapping, not a list), such as `draft: {prompt: ...}`")
    context = get_context(info)
    nodes = {}
    for name, raw_node in without_extensions(raw).items():
        location = raw.key_locations[name]
        node_type = detect_kind(raw_node, location, NODE_KINDS, f"the node `{name}`", context)
        node = parse_or_placeholder(node_type, raw_node, InvalidNode, location, context)
        node._name = name
        node._location = location
        nodes[name] = node
    return nodes


class Block(Spec):
    """A sequence of nodes: a whole workflow, or the body of a `loop` or a `for_each`."""

    nodes: Annotated[dict[str, Node], WrapValidator(_parse_nodes)]
    """The steps, by name and in order."""
    output: Data | None = None
    """The result. Defaults to the result of the last node that ran."""

    @cached_property
    def order(self) -> list["AnyNode"]:
        """The nodes in file order."""
        return cast("list[AnyNode]", list(self.nodes.values()))

    @cached_property
    def position(self) -> dict[str, int]:
        """The index of each node in `order`, by name."""
        return {name: index for index, name in enumerate(self.nodes)}

    def walk(self) -> Iterator[Node]:
        for node in self.order:
            yield from node.walk()


class Example(Spec):
    """An example exchange that shows the model how to reply."""

    user: Text
    """The user's message."""
    assistant: ExampleReply
    """The reply to it: text, or data that is sent as JSON."""


class Check(Spec):
    """A rule that the reply must satisfy."""

    that: Expression
    """A condition on `result`."""
    else_: Text = Field(alias="else")
    """The message that is sent to the model if the condition is false."""


class PromptNode(Node):
    """Calls a model. With `tools`, it is an agent that calls tools in a loop until it has an answer."""

    kind = "prompt"

    prompt: Text
    """The user's message."""
    system: Text | None = None
    """The system message."""
    examples: list[Example] = Field(default_factory=list)
    """Example exchanges, sent before the prompt."""
    attach: Data | None = None
    """Images or PDFs, sent with the prompt."""
    model: str = "default"
    """An alias from `models`."""
    returns: Returns | None = None
    """The type of the reply: a mapping of field names to types, or the name of a type."""
    check: Annotated[list[Check], one_or_more(Check)] = Field(default_factory=list)
    """Rules that the reply must satisfy."""
    repairs: NonNegativeInt = 2
    """How many times an invalid reply is sent back to the model for repair."""
    history: Label | None = None
    """The name of a conversation that this node continues and appends to."""
    tools: Names = Field(default_factory=list)
    """The tools that the model may call."""
    max_steps: CountField = Count(10)
    """The maximum number of model replies for an agent. The last one must be an answer."""
    explain: bool = False
    """Whether the model must give a reason for each tool call."""

    @cached_property
    def histories(self) -> frozenset[str]:
        return frozenset([self.history] if self.history else [])

    @property
    def tool_names(self) -> list[str]:
        return self.tools

    @classmethod
    def hint_for_unknown_key(cls, key: str) -> str:
        if key in ModelSpec.known_keys() and not closest_match(key, cls.known_keys()):
            return "it is a model setting, so put it under `models`"
        return super().hint_for_unknown_key(key)


class ToolNode(Node):
    """Calls one tool."""

    kind = "tool"

    tool: str
    """A name from `tools`."""
    args: Arguments | None = None
    """The tool's arguments."""

    @property
    def tool_names(self) -> list[str]:
        return [self.tool]


class ValueNode(Node):
    """Computes a value from templates."""

    kind = "value"

    value: Data
    """Any data, with templates at any depth."""


class AskNode(Node):
    """Waits for a person's answer. Without `choices` or `returns`, it is an approval gate."""

    kind = "ask"

    ask: Text
    """The question."""
    choices: Data | None = None
    """The answers to choose from."""
    returns: Returns | None = None
    """The type of the answer."""

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        if self.choices and self.returns:
            yield Diagnostic(
                self.locate("returns", key=True), "an `ask` cannot have both `choices` and `returns`; delete one"
            )


class FailNode(Node):
    """Fails with a message."""

    kind = "fail"

    fail: Text
    """The error message."""


class Loop(Block):
    """A block that is repeated. Inside, `round`, `previous` and `rounds` are in scope."""

    placeholders: ClassVar[dict[str, Json]] = {"max": 1}

    max: CountField
    """The maximum number of rounds, such as `max: 3`."""
    until: Expression | None = None
    """A condition that is checked after each round. The loop ends once it is true."""
    best: Expression | None = None
    """The score of a round. If no round satisfies `until`, the one with the highest score is kept."""
    on_limit: Literal["keep", "fail"] = "keep"
    """What happens if the loop reaches `max` and `until` is still false."""


class ForEach(Block):
    """A block that runs once per item, in parallel. Inside, `item` and `index` are in scope."""

    over: Items
    """The list to iterate over."""
    as_: str = Field("item", alias="as")
    """The name of the variable that holds the item."""
    concurrency: CountField = Count(8)
    """The maximum number of items that run in parallel."""
    max: CountField = Count(1000)
    """The maximum number of items. A longer list is an error."""
    on_item_error: Literal["fail", "skip"] = "fail"
    """Whether a failed item fails the node, or is left out of the result."""


def _hint_for_misplaced_key(key: str, kind: str, block_type: type[Block]) -> str | None:
    return f"indent it, so that it is inside `{kind}`" if key in block_type.known_keys() else None


class LoopNode(Node):
    """Repeats a block."""

    kind = "loop"

    loop: Loop
    """The nodes to repeat, and when to stop."""

    @property
    def block(self) -> Loop:
        return self.loop

    @cached_property
    def histories(self) -> frozenset[str]:
        return frozenset(history for node in self.loop.order for history in node.histories)

    @classmethod
    def hint_for_unknown_key(cls, key: str) -> str:
        return _hint_for_misplaced_key(key, cls.kind, Loop) or super().hint_for_unknown_key(key)


class ForEachNode(Node):
    """Runs a block once for each item of a list."""

    kind = "for_each"

    for_each: ForEach
    """The list, and the nodes to run for each item."""

    @property
    def block(self) -> ForEach:
        return self.for_each

    @classmethod
    def hint_for_unknown_key(cls, key: str) -> str:
        return _hint_for_misplaced_key(key, cls.kind, ForEach) or super().hint_for_unknown_key(key)


class WorkflowNode(Node):
    """Runs another workflow file."""

    kind = "workflow"

    workflow: WorkflowFile
    """The path of the workflow file."""
    with_: Arguments | None = Field(None, alias="with")
    """The inputs for that workflow."""


AnyNode = PromptNode | ToolNode | ValueNode | AskNode | FailNode | LoopNode | ForEachNode | WorkflowNode | InvalidNode
"""Match on this union and end with `assert_never`, so that mypy finds every `match` that lacks a new kind."""

NODE_KINDS: dict[str, type[Node]] = {node_type.kind: node_type for node_type in get_args(AnyNode) if node_type.kind}
