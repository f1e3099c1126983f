"""Data-flow analysis of one block: which nodes have a result at each point."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.language.checks.narrowing import Guards, narrow
from runner.language.nodes import Block, FailNode, Handler, Node

NEXT_NODE = ""
"""The route target that stands for the next node in the file."""

_ALL_NODES = -1  # Every bit is set.


@dataclass(frozen=True)
class Availability:
    """The nodes that have a result at one point in a block. Each field is a bit set, indexed by node position."""

    always: int = 0
    """The nodes that have a result on every path to this point."""
    sometimes: int = 0
    """The nodes that have a result on at least one path."""

    def always_has(self, position: int) -> bool:
        return bool(self.always & (1 << position))

    def sometimes_has(self, position: int) -> bool:
        return bool(self.sometimes & (1 << position))

    def with_result(self, position: int) -> "Availability":
        return Availability(self.always | (1 << position), self.sometimes | (1 << position))

    def without_guarantee(self, position: int) -> "Availability":
        return Availability(self.always & ~(1 << position), self.sometimes)

    def merge(self, other: "Availability | None") -> "Availability":
        """Return what is available where two paths join."""
        if other is None:
            return self
        return Availability(self.always & other.always, self.sometimes | other.sometimes)


class ControlFlow:
    """The paths through a block. A position is a node's index, or one of the two exits that follow the last node."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self.end_position = len(block.order)
        self.break_position = self.end_position + 1
        self.before: dict[int, Availability] = {0: Availability()}
        """What is available on reaching each position. Unreachable positions are omitted."""
        self._propagate()

    @property
    def at_end(self) -> Availability | None:
        """What is available when the block ends without a `break`. None if it never does."""
        return self.before.get(self.end_position)

    @property
    def at_exit(self) -> Availability | None:
        """What is available when the block ends, with or without a `break`. None if it never does."""
        at_break = self.before.get(self.break_position)
        return self.at_end.merge(at_break) if self.at_end else at_break

    def after(self, position: int) -> Availability:
        """Return what is available to the conditions of a node's routes."""
        before = self.before.get(position, Availability(_ALL_NODES, _ALL_NODES))
        available = before.with_result(position)
        if self.block.order[position].on_error == "continue":
            return available.without_guarantee(position)
        return available

    def find_successors(self, position: int) -> set[int]:
        if position not in self.before:
            return set()
        return {target for target, _ in self._follow_edges(position)}

    def explain_missing_result(self, node: Node, reader_position: int) -> str:
        """Return why a node that has a result on some paths may have none at `reader_position`."""
        position = self.block.position[node.name]
        # A node's own routes read it from the next position. They are not evaluated if it was skipped.
        may_have_just_failed = node.on_error == "continue" and position == reader_position - 1
        if node.if_ and not may_have_just_failed:
            return "its `if` may skip it"
        if node.on_error != "fail":
            return "it may fail, and the run continues without it"
        if position >= reader_position:
            return "it may not have run yet"
        return "a route may bypass it"

    def _propagate(self) -> None:
        """Update `before` along every edge until nothing changes."""
        worklist = {0}
        while worklist:
            position = min(worklist)
            worklist.remove(position)
            for target, available in self._follow_edges(position):
                previous = self.before.get(target)
                merged = available.merge(previous)
                if merged != previous:
                    self.before[target] = merged
                    if target < self.end_position:
                        worklist.add(target)

    def _follow_edges(self, position: int) -> Iterator[tuple[int, Availability]]:
        """Yield each position that can follow a node, and what is available there."""
        node = self.block.order[position]
        without_result = self.before[position].without_guarantee(position)
        if node.if_:
            yield position + 1, self._apply_guards(without_result, narrow(node.if_, False))
        if isinstance(node.on_error, Handler):
            yield self._resolve_target(node.on_error.to, position), without_result
        if can_continue(node):
            for target, guards in list_routes(node):
                yield self._resolve_target(target, position), self._apply_guards(self.after(position), guards)

    def _resolve_target(self, target: str, position: int) -> int:
        """Return a route target's position. An unknown name, which `names` reports, leads to the next node."""
        if target == "end":
            return self.end_position
        if target == "break":
            return self.break_position
        return self.block.position.get(target, position + 1)

    def _apply_guards(self, available: Availability, guards: Guards) -> Availability:
        """Add the nodes that a condition has proved to have a result."""
        always = available.always
        for chain in guards:
            name = str(chain[0])
            if len(chain) == 1 and name in self.block.position:
                always |= 1 << self.block.position[name]
        return Availability(always, available.sometimes)


def can_continue(node: Node) -> bool:
    """Return whether a node can reach its routes. A `fail` node does so only with `on_error: continue`."""
    return not isinstance(node, FailNode) or node.on_error == "continue"


def list_routes(node: Node) -> list[tuple[str, Guards]]:
    """Return each target that a node can continue to, with the guards that hold on that route."""
    routes = []
    guards = narrow(node.if_, True)
    for route in node.next:
        routes.append((route.to, guards | narrow(route.when, True)))
        if route.max:
            continue  # The route can be used up, so passing it says nothing about its condition.
        if not route.when:
            return routes
        guards |= narrow(route.when, False)
    routes.append((NEXT_NODE, guards))
    return routes
