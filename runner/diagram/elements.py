"""The shapes and arrows of a diagram, independent of the output format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from runner.diagram.labels import (
    Badge,
    build_badges,
    describe_default_route,
    describe_next_round,
    describe_node,
    describe_route,
)
from runner.engine.concurrency import dependencies_of, must_run_alone, parallel_group_at
from runner.language.checks.control_flow import NEXT_NODE, can_continue, list_routes
from runner.language.nodes import AnyNode, Block, Handler, Loop, Node, WorkflowNode
from runner.language.workflow import Workflow
from runner.tools.toolbox import Toolbox

MAX_EXPANDED_NODES = 500
"""After this many nodes, a called workflow is drawn as a single box.

Without a limit, a chain of files that each call the next one twice would double the diagram at every level.
"""

START = -1
"""The position of the `start` marker. The `end` and `break` markers follow the block's last node."""

ArrowKind = Literal["order", "route", "error", "round"]


@dataclass(frozen=True)
class DiagramShape:
    kind: str
    """A node kind, or one of the markers `start`, `end` and `break`."""
    name: str = ""
    path: str = ""
    """The node's path, such as `outer/inner`. Empty for a marker."""
    captions: tuple[str, ...] = ()
    badges: tuple[Badge, ...] = ()
    inner: "Diagram | None" = None
    """The body of a loop, a `for_each` or a called workflow."""

    @property
    def is_marker(self) -> bool:
        return not self.path


@dataclass(frozen=True)
class Arrow:
    source: int
    target: int
    kind: ArrowKind = "order"
    caption: str = ""

    @property
    def is_dashed(self) -> bool:
        return self.kind in ("error", "round")


@dataclass(frozen=True)
class Diagram:
    """One block. Its shapes are in file order, keyed by their position in the block."""

    shapes: dict[int, DiagramShape]
    arrows: list[Arrow]


def build_diagram(workflow: Workflow) -> Diagram:
    return _DiagramBuilder().build_block(workflow, Toolbox.unloaded(workflow), path="")


class _DiagramBuilder:
    def __init__(self) -> None:
        self._node_count = 0

    def build_block(self, block: Block, toolbox: Toolbox, path: str) -> Diagram:
        arrows = _ArrowBuilder(block, toolbox).build()
        if path:
            arrows = _adapt_to_nested_block(arrows, block)

        end = len(block.order)
        shapes = {START: DiagramShape("start", "start")}
        for position, node in enumerate(block.order):
            shapes[position] = self._build_shape(node, toolbox, path)
        shapes[end] = DiagramShape("end", "end")
        shapes[end + 1] = DiagramShape("break", "break")

        connected = {arrow.source for arrow in arrows} | {arrow.target for arrow in arrows}
        visible = {key: shape for key, shape in shapes.items() if key in connected or not shape.is_marker}
        return Diagram(visible, arrows)

    def _build_shape(self, node: AnyNode, toolbox: Toolbox, parent_path: str) -> DiagramShape:
        self._node_count += 1
        path = f"{parent_path}/{node.name}".removeprefix("/")
        inner = None
        if node.block:
            inner = self.build_block(node.block, toolbox, path)
        elif isinstance(node, WorkflowNode) and self._node_count <= MAX_EXPANDED_NODES:
            called = node.workflow.workflow
            inner = self.build_block(called, Toolbox.unloaded(called, toolbox.policy), path)
        captions = tuple(describe_node(node))
        badges = tuple(build_badges(node, toolbox))
        return DiagramShape(node.kind, node.name, path, captions, badges, inner)


def _adapt_to_nested_block(arrows: list[Arrow], block: Block) -> list[Arrow]:
    """Drop the `start` and `end` arrows that add no information, and give a loop an arrow to its next round."""
    end = len(block.order)
    entries = [arrow for arrow in arrows if arrow.source == START]
    exits = [arrow for arrow in arrows if arrow.target == end]
    exits_are_plain = all(arrow.kind == "order" and not arrow.caption for arrow in exits)

    if not isinstance(block, Loop) or not exits:
        dropped = entries + exits if exits_are_plain else entries
        return [arrow for arrow in arrows if arrow not in dropped]

    # The next-round arrow needs one source and one target, so a marker stays where several arrows meet in it.
    dropped = []
    source = end
    target = START
    if len(entries) == 1:
        dropped += entries
        target = 0
    if len(exits) == 1 and exits_are_plain:
        dropped += exits
        source = exits[0].source
    kept = [arrow for arrow in arrows if arrow not in dropped]
    return [*kept, Arrow(source, target, "round", describe_next_round(block))]


class _ArrowBuilder:
    """Builds the arrows of one block, using the engine's own rules for which nodes run in parallel."""

    def __init__(self, block: Block, toolbox: Toolbox) -> None:
        self._block = block
        self._runs_alone = partial(must_run_alone, toolbox=toolbox)
        self._end = len(block.order)

    def build(self) -> list[Arrow]:
        arrows = self._connect(START, 0)
        position = 0
        while position < self._end:
            group = parallel_group_at(self._block, position, self._runs_alone)
            if self._runs_alone(group[0]):
                arrows += self._connect_routes(group[0], position)
            else:
                arrows += self._connect_parallel_group(group, position)
            position += len(group)
        return list(dict.fromkeys(arrows))

    def _connect(self, source: int, target: int, kind: ArrowKind = "order", caption: str = "") -> list[Arrow]:
        """Return an arrow to each node that starts immediately when the run reaches position `target`."""
        if target >= self._end:
            return [Arrow(source, target, kind, caption)]
        group = parallel_group_at(self._block, target, self._runs_alone)
        return [
            Arrow(source, position, kind, caption)
            for position, dependencies in enumerate(dependencies_of(group), target)
            if not dependencies
        ]

    def _connect_parallel_group(self, group: Sequence[Node], start: int) -> list[Arrow]:
        """Return the arrows within and out of a group. A dependency that others imply gets no arrow."""
        arrows = []
        ancestors: dict[int, set[int]] = {}
        awaited: set[int] = set()
        for position, dependencies in enumerate(dependencies_of(group), start):
            direct = {self._block.position[name] for name in dependencies}
            implied = {ancestor for dependency in direct for ancestor in ancestors[dependency]}
            ancestors[position] = direct | implied
            awaited |= direct
            arrows += [Arrow(dependency, position) for dependency in sorted(direct - implied)]
        for position in sorted(ancestors.keys() - awaited):
            arrows += self._connect(position, start + len(group))
        return arrows

    def _connect_routes(self, node: Node, position: int) -> list[Arrow]:
        """Return the arrows out of a node that runs alone."""
        positions = self._block.position | {"end": self._end, "break": self._end + 1}
        targets = [target for target, _ in list_routes(node)] if can_continue(node) else []
        arrows = []
        for number, route in enumerate(node.next[: len(targets)]):  # Any later route can never be taken.
            caption = describe_route(route, node.next[:number])
            arrows += self._connect(position, positions[route.to], "route", caption)
        if NEXT_NODE in targets:
            kind: ArrowKind = "route" if node.next else "order"
            arrows += self._connect(position, position + 1, kind, describe_default_route(node.next))
        elif node.if_:
            arrows += self._connect(position, position + 1, "route", "if skipped")
        if isinstance(node.on_error, Handler):
            arrows += self._connect(position, positions[node.on_error.to], "error", "on error")
        return arrows
