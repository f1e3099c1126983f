"""Finds the most expensive path through one block."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from runner.engine.concurrency import dependencies_of, must_run_alone, parallel_group_at
from runner.language.checks.control_flow import can_continue
from runner.language.nodes import Block, Handler, Node
from runner.plan.bounds import LONGEST_CHAIN, Bound, CostBounds, Unbounded, add, max_of_bounds
from runner.plan.conditions import KnownValues
from runner.plan.sizes import SizeEstimator
from runner.tools.toolbox import Toolbox

MAX_SEARCH_SIZE = 30_000
"""The limit on states times nodes. A larger block gets a rough estimate, which does not follow each path."""


@dataclass(frozen=True)
class BlockCost:
    worst: CostBounds
    """The worst case however the block ends, including by `break` or by failing."""
    to_end: CostBounds | None
    """The worst case over the paths after which a loop continues. None if there is no such path."""


class _PathState(NamedTuple):
    position: int
    route_counts: tuple[int, ...] | None
    """How often each route with a `max` has been taken. None if not tracked: any route may or may not be used up."""

    def move_to(self, position: int) -> "_PathState":
        return _PathState(position, self.route_counts)


class _Transition(NamedTuple):
    target: _PathState
    runs_node: bool = True
    """False if the node's `if` skips it."""


class WorstPathFinder:
    """Searches the states that a run of a block can reach. A position past the last node is `end` or `break`."""

    def __init__(
        self,
        block: Block,
        sizes: SizeEstimator,
        known: KnownValues,
        toolbox: Toolbox,
        estimate_node_at: Callable[[int], CostBounds],
    ) -> None:
        self._block = block
        self._sizes = sizes
        self._known = known
        self._runs_alone = partial(must_run_alone, toolbox=toolbox)
        self._estimate_node_at = cache(estimate_node_at)
        self._get_group = cache(lambda position: parallel_group_at(block, position, self._runs_alone))
        self._end = len(block.order)
        self._positions = block.position | {"end": self._end, "break": self._end + 1}

        # A route is identified by its node's position and its index in that node's `next`.
        self._route_limits = {
            (position, index): sizes.bound_count(route.max, f"the `max` of a route of `{node.name}`")
            for position, node in enumerate(block.order)
            for index, route in enumerate(node.next)
            if route.max
        }
        self._counter_indexes = {route_key: index for index, route_key in enumerate(self._route_limits)}

    def estimate(self) -> BlockCost:
        start = _PathState(0, (0,) * len(self._route_limits))
        graph = self._explore(start, max_states=max(self._end + 2, MAX_SEARCH_SIZE // self._end))
        if graph is None:
            rough = self._estimate_roughly()
            return BlockCost(rough, rough)

        # Each transition moves forward or raises a route's count, so this order visits a state after its successors.
        states = sorted(graph, key=lambda state: (sum(state.route_counts or ()), state.position), reverse=True)
        estimate_group = cache(self._estimate_group)
        costs: dict[_PathState, BlockCost] = {}
        for state in states:
            if state.position == self._end:
                costs[state] = BlockCost(CostBounds(), to_end=CostBounds())
            elif state.position > self._end:
                costs[state] = BlockCost(CostBounds(), to_end=None)
            else:
                costs[state] = _combine_transitions(estimate_group(state.position), graph[state], costs)
        return costs[start]

    def _explore(self, start: _PathState, max_states: int) -> dict[_PathState, list[_Transition]] | None:
        """Return the transitions out of every reachable state, or None if there are too many states."""
        graph: dict[_PathState, list[_Transition]] = {}
        queue = deque([start])
        while queue:
            state = queue.popleft()
            if state in graph:
                continue
            graph[state] = list(self._find_transitions(state))
            if len(graph) > max_states:
                return None
            queue.extend(transition.target for transition in graph[state])
        return graph

    def _will_run(self, node: Node) -> bool | None:
        """Return whether a node's `if` holds, or None if only a run can tell."""
        # An error in the `if` fails the node. With `on_error`, that may lead somewhere other than a skip does.
        return self._known.evaluate_condition(node.if_, allow_partial=node.on_error == "fail")

    def _find_transitions(self, state: _PathState) -> Iterator[_Transition]:
        position = state.position
        if position >= self._end:
            return
        node = self._block.order[position]
        if not self._runs_alone(node):
            yield _Transition(state.move_to(position + len(self._get_group(position))))
            return
        will_run = self._will_run(node)
        if will_run is not True:
            yield _Transition(state.move_to(position + 1), runs_node=False)
        if will_run is False:
            return
        if isinstance(node.on_error, Handler):
            yield _Transition(state.move_to(self._positions[node.on_error.to]))
        if can_continue(node):
            for target in self._follow_routes(node, state):
                yield _Transition(target)

    def _follow_routes(self, node: Node, state: _PathState) -> Iterator[_PathState]:
        """Yield the state after each route that can be taken, including the default one to the next node."""
        for index, route in enumerate(node.next):
            holds = self._known.evaluate_condition(route.when)
            counts = state.route_counts
            if route.max and counts is not None:
                limit = self._route_limits[state.position, index]
                counter = self._counter_indexes[state.position, index]
                if not isinstance(limit, Unbounded) and counts[counter] >= limit:
                    continue
                counts = (*counts[:counter], counts[counter] + 1, *counts[counter + 1 :])
            if holds is False:
                continue
            yield _PathState(self._positions[route.to], counts)
            may_be_used_up = route.max and (counts is None or self._sizes.resolve_count(route.max) is None)
            if holds and not may_be_used_up:
                return
        yield state.move_to(state.position + 1)

    def _estimate_group(self, start: int) -> CostBounds:
        """Bound the cost of the nodes that run in parallel from position `start`."""
        group = self._get_group(start)
        total = CostBounds()
        chain_lengths: dict[str, Bound] = {}
        for node, dependencies in zip(group, dependencies_of(group), strict=True):
            cost = CostBounds()
            if self._will_run(node) is not False:
                cost = self._estimate_node_at(self._block.position[node.name])
            total += cost
            longest_wait = max_of_bounds(chain_lengths[name] for name in dependencies)
            chain_lengths[node.name] = add(longest_wait, cost.get(LONGEST_CHAIN))
        return total.with_longest_chain(max_of_bounds(chain_lengths.values()))

    def _estimate_roughly(self) -> CostBounds:
        """Count each reachable node once, plus once for each time that a route can jump back over it."""
        # Without route counts there is at most one state for each position, so the search cannot exceed its limit.
        graph = self._explore(_PathState(0, route_counts=None), max_states=self._end + 2)
        assert graph is not None
        group_starts = {state.position for state in graph}
        reachable = {node.name for start in group_starts for node in self._get_group(start)}

        jumps: list[tuple[range, Bound]] = []
        for (position, index), limit in self._route_limits.items():
            route = self._block.order[position].next[index]
            if position in group_starts and self._known.evaluate_condition(route.when) is not False:
                jumps.append((range(self._positions[route.to], position + 1), limit))

        total = CostBounds()
        for position, node in enumerate(self._block.order):
            if node.name not in reachable or self._will_run(node) is False:
                continue
            runs: Bound = 1
            for repeated_positions, limit in jumps:
                if position in repeated_positions:
                    runs = add(runs, limit)
            total += self._estimate_node_at(position) * runs
        return total


def _combine_transitions(
    group_cost: CostBounds, transitions: list[_Transition], costs: dict[_PathState, BlockCost]
) -> BlockCost:
    """Return the cost from a state onwards, given the cost of its own nodes and that of each state after it."""
    worst = group_cost  # The block may fail here.
    to_end = None
    for transition in transitions:
        step = group_cost if transition.runs_node else CostBounds()
        rest = costs[transition.target]
        worst |= step + rest.worst
        if rest.to_end is not None:
            path_cost = step + rest.to_end
            to_end = path_cost if to_end is None else to_end | path_cost
    return BlockCost(worst, to_end)
