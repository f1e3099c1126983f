"""The dearest way through one block."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import or_

from runner.engine.concurrency import dependencies_of, must_run_alone, parallel_group_at
from runner.language.nodes import Block, FailNode, Handler, Node
from runner.plan.bounds import CHAIN, Amount, CostBounds, NoBound, largest, plus
from runner.plan.conditions import Known
from runner.plan.sizes import Sizes
from runner.tools.toolbox import Toolbox

MOST_WORK = 30_000
"""States times nodes. Past it, routes are not followed one by one."""

Taken = tuple[int, ...]
"""How often each route with a `max` has been taken."""
State = tuple[int, Taken]
Way = tuple[bool, State]
"""Whether the node runs on this way, and what follows."""


@dataclass(frozen=True)
class Passage:
    most: CostBounds
    """However the block ends, by a failure too."""
    to_the_end: CostBounds | None
    """On the ways after which a loop goes on, if there is one."""


class Ways:
    def __init__(
        self, block: Block, sizes: Sizes, known: Known, toolbox: Toolbox, visit: Callable[[Node], CostBounds]
    ) -> None:
        self.block, self.sizes, self.known = block, sizes, known
        self.is_alone = partial(must_run_alone, toolbox=toolbox)
        self.visit = cache(lambda name: visit(block.nodes[name]))
        self.end = len(block.order)
        self.locations = block.position | {"end": self.end, "break": self.end + 1}
        self.limits = {
            (index, number): sizes.count(route.max, f"the `max` of a route of `{node.name}`")
            for index, node in enumerate(block.order)
            for number, route in enumerate(node.next)
            if route.max
        }
        self.counters = {key: counter for counter, key in enumerate(self.limits)}
        self.stretch = cache(lambda index: parallel_group_at(block, index, self.is_alone))

    def passage(self) -> Passage:
        """A route's count only grows, so the states form no circle, and the last of them can be settled first."""
        start = (0, (0,) * len(self.limits))
        if (states := self._explored(start)) is None:
            return Passage(rough := self._roughly(), rough)
        cost, found = cache(self._together), dict[State, Passage]()
        for state in sorted(states, key=lambda state: (sum(state[1]), state[0]), reverse=True):
            if state[0] >= self.end:
                found[state] = Passage(CostBounds(), CostBounds() if state[0] == self.end else None)
                continue
            ways = [(cost(state[0]) if runs else CostBounds(), found[target]) for runs, target in states[state]]
            ends = [own + rest.to_the_end for own, rest in ways if rest.to_the_end]
            most = reduce(or_, (own + rest.most for own, rest in ways), cost(state[0]))
            found[state] = Passage(most, reduce(or_, ends) if ends else None)
        return found[start]

    def _explored(self, start: State) -> dict[State, list[Way]] | None:
        states: dict[State, list[Way]] = {}
        for state in (queue := [start]):
            if state not in states:
                states[state] = list(self._ways(*state))
                queue += (target for _, target in states[state])
            if len(states) > max(self.end + 2, MOST_WORK // self.end):
                return None
        return states

    def _runs(self, node: Node) -> bool | None:
        """An `if` that cannot be tested fails its node, which then need not go where a skipped one does."""
        return self.known.verdict(node.if_, in_part=node.on_error == "fail")

    def _ways(self, index: int, taken: Taken | None) -> Iterator[Way]:
        """Without `taken`, any route may or may not be used up."""
        if index >= self.end:
            return
        node, same = self.block.order[index], taken or ()
        if not self.is_alone(node):
            yield True, (index + len(self.stretch(index)), same)
            return
        if (runs := self._runs(node)) is not True:
            yield False, (index + 1, same)
        if runs is not False and isinstance(node.on_error, Handler):
            yield True, (self.locations[node.on_error.to], same)
        if runs is not False and (not isinstance(node, FailNode) or node.on_error == "continue"):
            yield from ((True, state) for state in self._routes(node, index, taken))

    def _routes(self, node: Node, index: int, taken: Taken | None) -> Iterator[State]:
        for number, route in enumerate(node.next):
            holds, after = self.known.verdict(route.when), taken or ()
            if route.max and taken is not None:
                limit, counter = self.limits[index, number], self.counters[index, number]
                if not isinstance(limit, NoBound) and taken[counter] >= limit:
                    continue
                after = (*taken[:counter], taken[counter] + 1, *taken[counter + 1 :])
            if holds is not False:
                yield self.locations[route.to], after
            if holds and not (route.max and (taken is None or self.sizes.exactly(route.max) is None)):
                return
        yield index + 1, taken or ()

    def _together(self, index: int) -> CostBounds:
        stretch, total, chains = self.stretch(index), CostBounds(), dict[str, Amount]()
        for node, waits in zip(stretch, dependencies_of(stretch), strict=True):
            own = CostBounds() if self._runs(node) is False else self.visit(node.name)
            total, chains[node.name] = total + own, plus(largest(*(chains[name] for name in waits)), own.get(CHAIN))
        return total.with_chain(largest(*chains.values()))

    def _roughly(self) -> CostBounds:
        """A node runs once, and once more for each time that a route can lead back over it."""
        reached: set[int] = set()
        for index in (queue := [0]):
            if index not in reached:
                reached.add(index)
                queue += (target for _, (target, _) in self._ways(index, None))
        spans: list[tuple[int, int, Amount]] = []
        for (index, number), limit in self.limits.items():
            route = self.block.order[index].next[number]
            if index in reached and self.known.verdict(route.when) is not False:
                spans.append((self.locations[route.to], index, limit))
        total, running = CostBounds(), {self.locations[node.name] for index in reached for node in self.stretch(index)}
        for index, node in enumerate(self.block.order):
            if index in running and self._runs(node) is not False:
                total += self.visit(node.name) * reduce(
                    plus, [1, *(n for first, last, n in spans if first <= index <= last)]
                )
        return total
