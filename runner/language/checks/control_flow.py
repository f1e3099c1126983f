"""The paths through one block, and which nodes have a result on them."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.language.checks.narrowing import Guards, given
from runner.language.nodes import Block, FailNode, Handler, Node


@dataclass(frozen=True)
class Known:
    """Sets of a block's nodes, one bit a position."""

    always: int = 0
    sometimes: int = 0

    def merged(self, other: "Known | None") -> "Known":
        return self if other is None else Known(self.always & other.always, self.sometimes | other.sometimes)


class Flow:
    def __init__(self, block: Block) -> None:
        self.block = block
        self.end, self.broken = len(block.order), len(block.order) + 1
        self.before: dict[int, Known] = {0: Known()}
        """By position, and at `end` and `broken`. A position that no path reaches is left out."""
        waiting = {0}
        while waiting:
            waiting.remove(index := min(waiting))
            for target, known in self._edges(index):
                if (merged := known.merged(self.before.get(target))) != self.before.get(target):
                    self.before[target] = merged
                    waiting |= {target} if target < self.end else set()

    def target(self, name: str, index: int) -> int:
        """An unknown name, which is reported elsewhere, leads to the next node."""
        return {"end": self.end, "break": self.broken}.get(name, self.block.position.get(name, index + 1))

    def after(self, index: int) -> Known:
        """What a node's routes see."""
        known, bit = self.before.get(index, Known(-1, -1)), 1 << index
        survives = self.block.order[index].on_error == "continue"
        return Known(known.always & ~bit if survives else known.always | bit, known.sometimes | bit)

    def at_exit(self) -> Known | None:
        ended, broken = self.before.get(self.end), self.before.get(self.broken)
        return ended.merged(broken) if ended else broken

    def successors(self, index: int) -> set[int]:
        return {target for target, _ in self._edges(index)} if index in self.before else set()

    def _edges(self, index: int) -> Iterator[tuple[int, Known]]:
        node, before = self.block.order[index], self.before[index]
        without = Known(before.always & ~(1 << index), before.sometimes)
        if node.if_:
            yield index + 1, self._with(without, given(node.if_, False))
        if isinstance(node.on_error, Handler):
            yield self.target(node.on_error.to, index), without
        if not isinstance(node, FailNode) or node.on_error == "continue":
            for name, guards in routes_of(node):
                yield self.target(name, index), self._with(self.after(index), guards)

    def _with(self, known: Known, guards: Guards) -> Known:
        positions = (self.block.position.get(str(chain[0])) for chain in guards if len(chain) == 1)
        return Known(known.always | sum(1 << at for at in positions if at is not None), known.sometimes)

    def why_absent(self, node: Node, reader: int) -> str:
        if node.if_ and not (node.on_error == "continue" and self.block.position[node.name] == reader - 1):
            return "its `if` may skip it"
        if node.on_error != "fail":
            return "it may fail, and the run goes on"
        return "it may not have run yet" if self.block.position[node.name] >= reader else "a route leads around it"


def routes_of(node: Node) -> Iterator[tuple[str, Guards]]:
    """Where a node can go on, with what is proved on that way. The empty name is the next node in the file."""
    passed = given(node.if_, True)
    for route in node.next:
        yield route.to, passed | given(route.when, True)
        if not route.max:
            if not route.when:
                return
            passed |= given(route.when, False)
    yield "", passed
