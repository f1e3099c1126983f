"""Runs a block. It reads top to bottom, and overlaps whatever cannot tell the difference."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from runner.control.interrupts import BudgetExceeded, CancelFlag, Interrupt, PartialResult
from runner.engine.concurrency import dependencies_of, is_barrier, parallel_group_at
from runner.engine.context import Context, Frame
from runner.engine.error_handling import StepError
from runner.engine.partial_output import salvage
from runner.engine.steps import Step
from runner.engine.together import most_severe, run_in_parallel
from runner.errors import NodeError
from runner.language.nodes import Block, Handler, Node


async def run_block(block: Block, outer: Context) -> Frame:
    return await _Run(block, outer).to_the_end()


class _Run:
    def __init__(self, block: Block, outer: Context) -> None:
        self.block = block
        self.frame = Frame(block, outer)
        self.halt = CancelFlag(outer.spot.halt)
        self.context = outer.at(outer.spot.at(outer.spot.path, halt=self.halt), self.frame.scope)
        self.visits: Counter[str] = Counter()
        self.taken: Counter[tuple[str, int]] = Counter()
        self.unfinished: dict[str, PartialResult | None] = {}

    async def to_the_end(self) -> Frame:
        order, index = self.block.order, 0
        while index < len(order):
            stretch = parallel_group_at(self.block, index, self.is_barrier)
            try:
                await self.run_all(stretch)
            except BudgetExceeded as limit:
                below = dict.fromkeys(node.name for node in order[index + len(stretch) :])
                limit.so_far = salvage(self.frame, self.unfinished | below, self.is_barrier)
                raise
            index = self.route(stretch[0]) if self.is_barrier(stretch[0]) else index + len(stretch)
        return self.frame

    def is_barrier(self, node: Node) -> bool:
        return is_barrier(node, self.context)

    async def run_all(self, nodes: Sequence[Node]) -> None:
        """When one fails or stops, the calls in flight finish first."""
        loop = asyncio.get_running_loop()
        done = {node.name: loop.create_future() for node in nodes}
        self.unfinished = dict.fromkeys(done)
        stops: dict[int, Exception] = {}

        async def run(node: Node, waits: Sequence[str]) -> None:
            if all([await done[name] for name in waits]) and not self.halt.raised:
                self.visits[node.name] += 1
                try:
                    await Step(node, self.context, self.frame, self.visits[node.name]).run()
                    del self.unfinished[node.name]
                except (NodeError, Interrupt) as stop:
                    stops[self.block.position[node.name]] = stop
                    self.halt.raised |= isinstance(stop, NodeError)
                    self.unfinished[node.name] = stop.so_far if isinstance(stop, BudgetExceeded) else None
            done[node.name].set_result(node.name not in self.unfinished)

        if len(nodes) == 1 and nodes[0].kind == "prompt":  # which is quicker without a task of its own
            await run(nodes[0], ())
            if next(self.context.walk.lone_prompts) % 64 == 63:  # so that a long replay lets other work in
                await asyncio.sleep(0)
        else:
            await run_in_parallel([run(node, waits) for node, waits in zip(nodes, dependencies_of(nodes), strict=True)])
        if stops:
            raise most_severe(stops)

    def route(self, node: Node) -> int:
        """The position of the node to go on with."""
        status, target = self.frame.metas[node.name]["status"], None
        if status == "failed" and isinstance(node.on_error, Handler):
            target = node.on_error.to
        elif status != "skipped":
            try:
                target = self.first_open_route(node)
            except NodeError as error:
                raise StepError(node.name, str(error)) from None
        self.frame.broke = target == "break"
        if target is None:
            return self.block.position[node.name] + 1
        return self.block.position.get(target, len(self.block.order))

    def first_open_route(self, node: Node) -> str | None:
        for number, route in enumerate(node.next):
            used_up = route.max and self.taken[node.name, number] >= route.max.of(self.context.file.inputs)
            if not used_up and (route.when is None or route.when.holds(self.frame.scope)):
                self.taken[node.name, number] += 1
                return route.to
        return None
