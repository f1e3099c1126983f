"""What a picture shows, before it has a form."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

from runner.diagram.labels import Badge, badges_of, captions_of, next_round, otherwise, route_caption
from runner.engine.concurrency import dependencies_of, must_run_alone, parallel_group_at
from runner.language.checks.control_flow import routes_of
from runner.language.nodes import Block, FailNode, Handler, Loop, Node, WorkflowNode
from runner.language.workflow import Workflow
from runner.tools.toolbox import Toolbox

MOST_NODES = 500
"""Once so many are drawn, a called file is one box. Files that each call the next twice would double the picture."""


@dataclass(frozen=True)
class DiagramShape:
    kind: str
    """A kind of node, or one of the marks `start`, `end` and `break`."""
    name: str = ""
    path: str = ""
    """A node's name after those of the nodes around it. A mark has none."""
    captions: tuple[str, ...] = ()
    badges: tuple[Badge, ...] = ()
    inner: "Diagram | None" = None


@dataclass(frozen=True)
class Arrow:
    source: int
    target: int
    kind: str = "order"
    """`order`, `route`, `error` or `round`."""
    caption: str = ""


@dataclass(frozen=True)
class Diagram:
    """One block. Its shapes are in the order of the file, and keyed by their position in it."""

    shapes: dict[int, DiagramShape]
    arrows: list[Arrow]


def diagram_of(workflow: Workflow) -> Diagram:
    return _diagram(workflow, Toolbox.unopened(workflow), "", count())


def _diagram(block: Block, toolbox: Toolbox, path: str, drawn: Iterator[int]) -> Diagram:
    ways = _Ways(block, toolbox)
    arrows = list(dict.fromkeys(ways.arrows()))
    if path:
        arrows = _as_inner(arrows, block)
    shapes = {-1: DiagramShape("start", "start")}
    shapes |= {index: _shape(node, toolbox, path, drawn) for index, node in enumerate(block.order)}
    shapes |= {ways.end: DiagramShape("end", "end"), ways.end + 1: DiagramShape("break", "break")}
    touched = {end for arrow in arrows for end in (arrow.source, arrow.target)}
    return Diagram({index: shape for index, shape in shapes.items() if shape.path or index in touched}, arrows)


def _shape(node: Node, toolbox: Toolbox, outer: str, drawn: Iterator[int]) -> DiagramShape:
    path, inner, has_room = f"{outer}/{node.name}".removeprefix("/"), None, next(drawn) < MOST_NODES
    if node.block:
        inner = _diagram(node.block, toolbox, path, drawn)
    elif isinstance(node, WorkflowNode) and has_room:
        file = node.workflow.workflow
        inner = _diagram(file, Toolbox.unopened(file, toolbox.policy), path, drawn)
    return DiagramShape(node.kind, node.name, path, tuple(captions_of(node)), tuple(badges_of(node, toolbox)), inner)


def _as_inner(arrows: list[Arrow], block: Block) -> list[Arrow]:
    """Without the marks that say nothing, and for a loop with the way to its next round."""
    end = len(block.order)
    first = [arrow for arrow in arrows if arrow.source == -1]
    last = [arrow for arrow in arrows if arrow.target == end]
    plain = all(arrow.kind == "order" and not arrow.caption for arrow in last)
    if not isinstance(block, Loop) or not last:
        return [arrow for arrow in arrows if arrow not in first and not (plain and arrow in last)]
    left_out = [*(first if len(first) == 1 else ()), *(last if plain and len(last) == 1 else ())]
    source, target = last[0].source if last[0] in left_out else end, 0 if first[0] in left_out else -1
    return [*(arrow for arrow in arrows if arrow not in left_out), Arrow(source, target, "round", next_round(block))]


class _Ways:
    """The arrows of one block, by the engine's own rules of overlap."""

    def __init__(self, block: Block, toolbox: Toolbox) -> None:
        self.block, self.is_alone, self.end = block, partial(must_run_alone, toolbox=toolbox), len(block.order)

    def arrows(self) -> Iterator[Arrow]:
        yield from self.into(-1, 0)
        index = 0
        while index < self.end:
            stretch = parallel_group_at(self.block, index, self.is_alone)
            alone = self.is_alone(stretch[0])
            yield from self.routes(stretch[0], index) if alone else self.overlapping(stretch, index)
            index += len(stretch)

    def into(self, source: int, target: int, kind: str = "order", caption: str = "") -> Iterator[Arrow]:
        """To each node that starts at once when a run comes to `target`."""
        waits = list(dependencies_of(parallel_group_at(self.block, target, self.is_alone))) or [[]]
        return (Arrow(source, index, kind, caption) for index, names in enumerate(waits, target) if not names)

    def overlapping(self, stretch: list[Node], start: int) -> Iterator[Arrow]:
        """A wait that follows from others is left out."""
        above: dict[int, set[int]] = {}
        for index, names in enumerate(dependencies_of(stretch), start):
            direct = {self.block.position[name] for name in names}
            implied = set[int]().union(*(above[other] for other in direct))
            above[index] = direct | implied
            yield from (Arrow(other, index) for other in sorted(direct - implied))
        for index in sorted(above.keys() - set[int]().union(*above.values())):
            yield from self.into(index, start + len(stretch))

    def routes(self, node: Node, index: int) -> Iterator[Arrow]:
        places = self.block.position | {"end": self.end, "break": self.end + 1}
        goes_on = not isinstance(node, FailNode) or node.on_error == "continue"
        ways = [name for name, _ in routes_of(node)] if goes_on else []
        for number, route in enumerate(node.next[: len(ways)]):
            yield from self.into(index, places[route.to], "route", route_caption(route, node.next[:number]))
        if "" in ways:
            yield from self.into(index, index + 1, "route" if node.next else "order", otherwise(node.next))
        elif node.if_:
            yield from self.into(index, index + 1, "route", "if skipped")
        if isinstance(node.on_error, Handler):
            yield from self.into(index, places[node.on_error.to], "error", "on error")
