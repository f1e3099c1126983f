"""Traverses a workflow as the engine does, assuming the worst case for every outcome."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby
from operator import or_
from typing import assert_never

from runner.errors import InvalidError
from runner.language.checks.control_flow import ControlFlow
from runner.language.nodes import (
    AnyNode,
    AskNode,
    Block,
    FailNode,
    ForEachNode,
    InvalidNode,
    LoopNode,
    PromptNode,
    ToolNode,
    ValueNode,
    WorkflowNode,
)
from runner.language.risk import Risk
from runner.language.settings import get_limits
from runner.language.templates import DataTemplate, Template
from runner.language.tools import McpTool, WorkflowTool
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoints
from runner.plan.bounds import (
    LONGEST_CHAIN,
    SPEND_METRICS,
    Bound,
    CostBounds,
    Unbounded,
    add,
    max_of_bounds,
    min_bound,
    multiply,
)
from runner.plan.conditions import KnownValues
from runner.plan.model_cost import bound_token_price, build_endpoints, estimate_reply
from runner.plan.sizes import SizeEstimator
from runner.plan.worst_path import BlockCost, WorstPathFinder
from runner.plan.write_tools import can_run, find_write_tools
from runner.tools.toolbox import Toolbox

MAX_NODES = 20_000
MAX_DISTINGUISHED_ROUNDS = 1000
"""In a longer loop, all rounds are estimated alike, with `round` unknown."""


class CautiousToolbox(Toolbox):
    def is_sequential(self, name: str) -> bool:
        """Treat MCP tools as sequential, because a server may raise their risk so that they cannot run in parallel."""
        return isinstance(self.workflow.tool(name), McpTool) or super().is_sequential(name)


@dataclass(frozen=True, order=True)
class NodeEstimate:
    """Identifies one row of the plan. A file that is called from two nodes has two rows for each of its own nodes."""

    order: tuple[int, ...] = ()
    """The positions of the enclosing nodes and of this one, which sort the rows."""
    path: str = ""
    kind: str = ""

    def join_path(self, child_name: str) -> str:
        return f"{self.path}/{child_name}".removeprefix("/")


@dataclass(frozen=True)
class EstimateContext:
    """What is known at one point in the workflow."""

    sizes: SizeEstimator
    endpoints: Endpoints
    toolbox: Toolbox
    row: NodeEstimate = field(default_factory=NodeEstimate)
    has_token_budget: bool = False
    """Whether a `usd` or `tokens` budget applies."""
    max_tool_calls: float = math.inf
    """The lowest `tool_calls` budget that applies."""
    passed_gates: tuple[str, ...] = ()
    round: int | None = None
    """This represents all the rounds whose conditions have the same outcomes, so only conditions may use it."""

    def with_budget(self, limits: Mapping[str, float]) -> "EstimateContext":
        return replace(
            self,
            has_token_budget=self.has_token_budget or "usd" in limits or "tokens" in limits,
            max_tool_calls=min(self.max_tool_calls, limits.get("tool_calls", math.inf)),
        )

    def enter(self, position: int, name: str, kind: str) -> "EstimateContext":
        """Return the context for a node or a tool inside the current row."""
        return replace(self, row=NodeEstimate((*self.row.order, position), self.row.join_path(name), kind))


class Estimator:
    def __init__(self, approve: Risk | None) -> None:
        self._approve = approve
        self._node_count = 0
        self._token_prices: list[Bound] = []
        """The highest token price of each model, in the order in which the models were visited."""

    def estimate_block(self, block: Block, context: EstimateContext) -> BlockCost:
        gates = [node.name for node in block.order if isinstance(node, AskNode) and not (node.choices or node.returns)]
        available_before = ControlFlow(block).before if gates else {}

        def estimate_node_at(position: int) -> CostBounds:
            node = block.order[position]
            passed_gates = context.passed_gates
            if available := available_before.get(position):
                passed = [gate for gate in gates if available.always_has(block.position[gate])]
                passed_gates += tuple(context.row.join_path(gate) for gate in passed)
            node_context = context.enter(position, node.name, node.kind)
            return self._estimate_node(node, replace(node_context, passed_gates=passed_gates))

        known = KnownValues(context.sizes.known.inputs, context.round)
        return WorstPathFinder(block, context.sizes, known, context.toolbox, estimate_node_at).estimate()

    def apply_budget(self, cost: CostBounds, limits: Mapping[str, float], first_price_index: int = 0) -> CostBounds:
        """Cap a cost by a budget.

        A `tokens` limit also caps dollars, at the highest price among the models visited since `first_price_index`.
        """
        max_tokens = limits.get("tokens", Unbounded())
        highest_price = max_of_bounds(self._token_prices[first_price_index:])
        max_usd = min_bound(limits.get("usd", Unbounded()), multiply(max_tokens, highest_price))
        return cost.cap({**limits, "output_tokens": max_tokens, "output_usd": max_usd, "usd": max_usd})

    def _estimate_node(self, node: AnyNode, context: EstimateContext) -> CostBounds:
        """Bound a node's cost within its own budget, and add the node's row to the result."""
        self._node_count += 1
        if self._node_count > MAX_NODES:
            raise InvalidError(
                f"this workflow and the files that it calls have over {MAX_NODES:,} nodes; plan those files one by one"
            )
        limits = get_limits(node.budget)
        first_price_index = len(self._token_prices)
        cost = self._estimate_by_kind(node, context.with_budget(limits))
        cost = self.apply_budget(cost, limits, first_price_index)
        spend = {metric: cost.get(metric) for metric in SPEND_METRICS}
        return cost + CostBounds.of(context.row, runs=1, **spend)

    def _estimate_by_kind(self, node: AnyNode, context: EstimateContext) -> CostBounds:
        match node:
            case PromptNode():
                return self._estimate_prompt(node, context)
            case ToolNode():
                return self._estimate_tool_call(node.tool, node.args or DataTemplate({}), context)
            case LoopNode():
                return self._estimate_loop(node, context)
            case ForEachNode():
                return self._estimate_for_each(node, context)
            case WorkflowNode():
                return self._estimate_workflow(node.workflow.workflow, node.with_ or DataTemplate({}), {}, context)
            case ValueNode() | AskNode() | FailNode() | InvalidNode():
                return CostBounds()  # These call no model and no tool.
            case _:
                assert_never(node)

    def _estimate_prompt(self, node: PromptNode, context: EstimateContext) -> CostBounds:
        steps = context.sizes.bound_count(node.max_steps, f"the `max_steps` of `{node.name}`") if node.tools else 1
        repairs = node.repairs if node.returns or node.check else 0
        endpoints = context.endpoints.chain(node.model)
        self._token_prices += [bound_token_price(endpoint) for endpoint in endpoints]
        cost = estimate_reply(endpoints, has_token_budget=context.has_token_budget) * add(steps, repairs)
        if steps == 1:  # Tools are switched off for the last reply.
            return cost
        return cost + self._estimate_agent_tool_calls(node, steps, context)

    def _estimate_agent_tool_calls(self, node: PromptNode, steps: Bound, context: EstimateContext) -> CostBounds:
        worst_call = reduce(or_, (self._estimate_tool_call(name, None, context) for name in node.tools))
        calls: Bound = context.max_tool_calls
        if calls == math.inf:
            calls = Unbounded.because(
                f"one reply of `{node.name}` may contain any number of tool calls, which only a budget limits"
            )
        if any(context.toolbox.is_sequential(name) for name in node.tools):
            sequential_calls = calls
        else:  # The calls of one step run in parallel, and the last step makes none.
            sequential_calls = min_bound(calls, add(steps, -1))
        return (worst_call * calls).with_longest_chain(multiply(worst_call.get(LONGEST_CHAIN), sequential_calls))

    def _estimate_tool_call(self, name: str, args: DataTemplate | None, context: EstimateContext) -> CostBounds:
        """Bound one tool call and its fallbacks. `args` is None if the workflow file does not determine them."""
        workflow = context.toolbox.workflow
        policy = context.toolbox.policy
        tool = workflow.tools[name.partition(".")[0]]

        cost = CostBounds()
        for entry in find_write_tools(context.row.path, name, tool, policy, self._approve, context.passed_gates):
            cost += CostBounds.of(entry, tool_calls=1 if can_run(tool, entry.risk, policy) else 0)
        if not any(can_run(tool, risk, policy) for risk in tool.get_risks(name)):
            return cost

        cost += CostBounds.of(tool_calls=1)
        if isinstance(tool, WorkflowTool):
            # The tool's own `params` may change the arguments, and a person may edit them at an approval.
            if tool.params or policy.is_sequential(tool, "safe"):
                args = None
            tool_context = context.enter(list(workflow.tools).index(name), name, "tool")
            cost += self._estimate_workflow(tool.workflow.workflow, args, tool.bound, tool_context)
        if tool.fallback:
            cost += self._estimate_tool_call(tool.fallback, None, context)
        return cost

    def _estimate_workflow(
        self, workflow: Workflow, args: DataTemplate | None, bound_args: Mapping[str, object], context: EstimateContext
    ) -> CostBounds:
        """Bound one call of another workflow. `bound_args` are those that a tool's `bind` sets."""
        if args and isinstance(args.root, dict):
            sizes = context.sizes.enter_workflow(workflow, {**args.root, **bound_args}, is_complete=True)
        else:
            sizes = context.sizes.enter_workflow(workflow, bound_args, is_complete=False)
        endpoints = build_endpoints(workflow, sizes.known.inputs, context.endpoints.selection, context.endpoints)
        toolbox = CautiousToolbox.unloaded(workflow, context.toolbox.policy)
        inner_context = replace(context, sizes=sizes, endpoints=endpoints, toolbox=toolbox, round=None)

        limits = get_limits(workflow.budget)
        first_price_index = len(self._token_prices)
        cost = self.estimate_block(workflow, inner_context.with_budget(limits)).worst
        return self.apply_budget(cost, limits, first_price_index)

    def _estimate_loop(self, node: LoopNode, context: EstimateContext) -> CostBounds:
        """Bound a loop. Any round may be the last, and only the last round can break or fail."""
        worst = CostBounds()
        earlier_rounds = CostBounds()
        for first_round, round_count in _group_similar_rounds(node, context.sizes):
            one_round = self.estimate_block(node.loop, replace(context, round=first_round))
            if one_round.to_end is None:  # The loop cannot get past this round.
                return worst | (earlier_rounds + one_round.worst)
            all_but_last = one_round.to_end * add(round_count, -1)
            worst |= earlier_rounds + all_but_last + one_round.worst
            earlier_rounds += one_round.to_end * round_count
        return worst

    def _estimate_for_each(self, node: ForEachNode, context: EstimateContext) -> CostBounds:
        for_each = node.for_each
        items = context.sizes.bound_items(for_each, node.name)
        concurrency = context.sizes.resolve_count(for_each.concurrency) or 1
        if for_each.as_ == "round":  # The item hides the round number of an enclosing loop.
            context = replace(context, round=None)
        one_item = self.estimate_block(for_each, context).worst
        batches = items if isinstance(items, Unbounded) else _divide_rounding_up(items, concurrency)
        return (one_item * items).with_longest_chain(multiply(one_item.get(LONGEST_CHAIN), batches))


def _divide_rounding_up(dividend: float, divisor: int) -> float:
    quotient, remainder = divmod(dividend, divisor)  # Unlike `math.ceil(a / b)`, this is exact for huge integers.
    return quotient + 1 if remainder else quotient


def _group_similar_rounds(node: LoopNode, sizes: SizeEstimator) -> Iterator[tuple[int | None, Bound]]:
    """Group consecutive rounds whose conditions have the same outcomes. Yield each group's first round and size."""
    max_rounds = sizes.bound_count(node.loop.max, f"the `max` of `{node.name}`")
    conditions = [condition for condition in _find_conditions(node.loop) if "round" in condition.names]
    if not conditions or isinstance(max_rounds, Unbounded) or max_rounds > MAX_DISTINGUISHED_ROUNDS:
        yield None, max_rounds
        return

    def evaluate_conditions(round_number: int) -> list[bool | None]:
        known = KnownValues(sizes.known.inputs, round_number)
        return [known.evaluate_condition(condition) for condition in conditions]

    for _, group in groupby(range(1, int(max_rounds) + 1), key=evaluate_conditions):
        round_numbers = list(group)
        yield round_numbers[0], len(round_numbers)


def _find_conditions(block: Block) -> Iterator[Template]:
    for node in block.walk():
        if node.if_:
            yield node.if_
        for route in node.next:
            if route.when:
                yield route.when
