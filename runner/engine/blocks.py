"""Run a block of nodes from top to bottom. Nodes run in parallel where that cannot change the result."""

import asyncio
from collections import Counter
from collections.abc import Sequence

from runner.control.interrupts import BudgetExceeded, CancelFlag, Interrupt, PartialResult
from runner.engine.concurrency import dependencies_of, is_barrier, parallel_group_at
from runner.engine.context import Context, Frame
from runner.engine.error_handling import locate_errors
from runner.engine.parallel import most_severe, run_in_parallel
from runner.engine.partial_output import partial_output
from runner.engine.steps import Step
from runner.engine.template_time import find_time_limit
from runner.errors import NodeError
from runner.language.nodes import AnyNode, Block, Handler, Node, Route
from runner.language.template_timer import TimeLimit, apply_time_limit

_PROMPTS_BETWEEN_YIELDS = 64
"""Replayed prompts never suspend, so a long replay yields to other tasks after this many."""


async def run_block(block: Block, outer: Context) -> Frame:
    return await _BlockRun(block, outer).run()


class _BlockRun:
    def __init__(self, block: Block, outer: Context) -> None:
        self._block = block
        self._frame = Frame(block, outer)
        self._cancel_flag = CancelFlag(outer.call_context.cancel_flag)
        self._context = outer.at(outer.call_context.with_cancel_flag(self._cancel_flag), self._frame.scope)
        self._visits: Counter[str] = Counter()
        self._route_uses: Counter[tuple[str, int]] = Counter()
        self._unfinished: dict[str, PartialResult | None] = {}
        """The nodes of the current group that have not finished."""
        self._errors: dict[int, Exception] = {}
        """What stopped nodes of the current group, by their position."""

    async def run(self) -> Frame:
        nodes = self._block.order
        position = 0
        while position < len(nodes):
            group = parallel_group_at(self._block, position, self._is_barrier)
            position += len(group)
            try:
                await self._run_group(group)
            except BudgetExceeded as exceeded:
                not_started = dict.fromkeys(node.name for node in nodes[position:])
                unfinished = self._unfinished | not_started
                with apply_time_limit(TimeLimit()):  # A slow template is left out of the partial result.
                    exceeded.partial_result = partial_output(self._frame, unfinished, self._is_barrier)
                raise
            if self._is_barrier(group[0]):
                position = self._next_position(group[0])
        return self._frame

    def _is_barrier(self, node: Node) -> bool:
        return is_barrier(node, self._context)

    async def _run_group(self, nodes: Sequence[AnyNode]) -> None:
        """Run nodes in parallel. If one fails or is interrupted, the calls in flight still finish."""
        self._unfinished = dict.fromkeys(node.name for node in nodes)
        if len(nodes) == 1 and nodes[0].kind == "prompt":
            await self._run_inline(nodes[0])
        else:
            await self._run_as_tasks(nodes)
        if self._errors:
            raise most_severe(self._errors)

    async def _run_inline(self, node: AnyNode) -> None:
        """Run a single prompt without the cost of a task."""
        await self._run_node(node)
        count = next(self._context.execution.inline_prompts) + 1
        if count % _PROMPTS_BETWEEN_YIELDS == 0:
            await asyncio.sleep(0)

    async def _run_as_tasks(self, nodes: Sequence[AnyNode]) -> None:
        loop = asyncio.get_running_loop()
        finished: dict[str, asyncio.Future[bool]] = {node.name: loop.create_future() for node in nodes}

        async def run_after(node: AnyNode, dependencies: Sequence[str]) -> None:
            dependencies_finished = [await finished[name] for name in dependencies]
            if all(dependencies_finished) and not self._cancel_flag.is_set_here:
                await self._run_node(node)
            finished[node.name].set_result(node.name not in self._unfinished)

        pairs = zip(nodes, dependencies_of(nodes), strict=True)
        await run_in_parallel([run_after(node, dependencies) for node, dependencies in pairs])

    async def _run_node(self, node: AnyNode) -> None:
        self._visits[node.name] += 1
        try:
            await Step(node, self._context, self._frame, self._visits[node.name]).run()
        except (NodeError, Interrupt) as error:
            self._errors[self._block.position[node.name]] = error
            if isinstance(error, NodeError):
                self._cancel_flag.set()
            elif isinstance(error, BudgetExceeded):
                self._unfinished[node.name] = error.partial_result
        else:
            del self._unfinished[node.name]

    def _next_position(self, node: Node) -> int:
        """Return the position to continue at after a barrier. `end` and `break` lead past the last node."""
        target = self._route_target(node)
        self._frame.ended_with_break = target == "break"
        if target is None:
            return self._block.position[node.name] + 1
        return self._block.position.get(target, len(self._block.order))

    def _route_target(self, node: Node) -> str | None:
        status = self._frame.metas[node.name]["status"]
        if status == "failed" and isinstance(node.on_error, Handler):
            return node.on_error.to
        if status == "skipped":
            return None
        with locate_errors(node.name):
            for index, route in enumerate(node.next):
                if self._can_take(route, self._route_uses[node.name, index]):
                    self._route_uses[node.name, index] += 1
                    return route.to
        return None

    def _can_take(self, route: Route, uses: int) -> bool:
        if route.max and uses >= route.max.evaluate(self._context.workflow_run.inputs):
            return False
        if route.when is None:
            return True
        with apply_time_limit(find_time_limit(self._context.call_context.budgets)):
            return route.when.is_true(self._frame.scope)
