"""Walks a workflow as the engine does, with the worst case in place of each outcome."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import groupby
from operator import or_

from runner.errors import InvalidError
from runner.language.checks.control_flow import Flow
from runner.language.nodes import AskNode, Block, ForEachNode, LoopNode, Node, PromptNode, ToolNode, WorkflowNode
from runner.language.risk import Risk
from runner.language.settings import limits_of
from runner.language.templates import Template, Tree
from runner.language.tools import McpTool, WorkflowTool
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoints
from runner.plan.bounds import CHAIN, SPEND, Amount, CostBounds, NoBound, largest, plus, smaller, times
from runner.plan.conditions import Known
from runner.plan.model_cost import dearest_token, endpoints_of, one_reply
from runner.plan.sizes import Sizes
from runner.plan.worst_path import Passage, Ways
from runner.plan.write_tools import can_run, gated
from runner.tools.toolbox import Toolbox

MOST_NODES = 20_000
MOST_ROUNDS = 1000
"""Of a loop with more, no round is told from another."""


class CautiousToolbox(Toolbox):
    def needs_order(self, name: str) -> bool:
        """An MCP server may raise its tools' risks, and so keep them from overlapping."""
        return isinstance(self.workflow.tool(name), McpTool) or super().needs_order(name)


@dataclass(frozen=True, order=True)
class NodeEstimate:
    """A node at one place. A file that is run from two places has two rows for each of its nodes."""

    order: tuple[int, ...] = ()
    path: str = ""
    kind: str = ""


@dataclass(frozen=True)
class EstimateContext:
    sizes: Sizes
    endpoints: Endpoints
    toolbox: Toolbox
    row: NodeEstimate = field(default_factory=NodeEstimate)
    counts_tokens: bool = False
    """Whether a `usd` or `tokens` budget covers it."""
    tool_calls: float = math.inf
    """The lowest `tool_calls` budget that covers it."""
    after: tuple[str, ...] = ()
    """The gates that have been passed."""
    round: int | None = None
    """It stands for all the rounds whose conditions read alike, so only conditions may read it."""

    def under(self, limits: Mapping[str, float]) -> "EstimateContext":
        counts = self.counts_tokens or "usd" in limits or "tokens" in limits
        return replace(self, counts_tokens=counts, tool_calls=min(self.tool_calls, limits.get("tool_calls", math.inf)))

    def at(self, position: int, name: str, kind: str) -> "EstimateContext":
        return replace(
            self, row=NodeEstimate((*self.row.order, position), f"{self.row.path}/{name}".removeprefix("/"), kind)
        )


class Estimator:
    def __init__(self, approve: Risk | None) -> None:
        self.approve, self.visited = approve, 0
        self.prices: list[Amount] = []
        """The dearest token of each model, in the order in which they are met."""

    def block(self, block: Block, place: EstimateContext) -> Passage:
        gates = [node for node in block.order if isinstance(node, AskNode) and not (node.choices or node.returns)]
        before = Flow(block).before if gates else {}

        def visit(node: Node) -> CostBounds:
            index = block.position[node.name]
            passed = (g for g in gates if index in before and before[index].always >> block.position[g.name] & 1)
            after = (*place.after, *(place.at(0, gate.name, "").row.path for gate in passed))
            return self.node(node, replace(place.at(index, node.name, node.kind), after=after))

        return Ways(block, place.sizes, Known(place.sizes.known.inputs, place.round), place.toolbox, visit).passage()

    def node(self, node: Node, place: EstimateContext) -> CostBounds:
        self.visited += 1
        if self.visited > MOST_NODES:
            raise InvalidError(
                f"with the files that it runs, this has over {MOST_NODES:,} nodes; plan those one by one"
            )
        limits, first = limits_of(node.budget), len(self.prices)
        tally = self.capped(self.work(node, place.under(limits)), limits, first)
        return tally + CostBounds.of(place.row, runs=1, **{measure: tally.get(measure) for measure in SPEND})

    def capped(self, tally: CostBounds, limits: Mapping[str, float], first_price: int) -> CostBounds:
        tokens = limits.get("tokens", NoBound())
        usd = smaller(limits.get("usd", NoBound()), times(tokens, largest(*self.prices[first_price:])))
        ceilings = {**limits, "output_tokens": tokens, "output_usd": usd, "usd": usd}
        return tally.capped({key: most for key, most in ceilings.items() if not isinstance(most, NoBound)})

    def work(self, node: Node, place: EstimateContext) -> CostBounds:
        match node:
            case PromptNode():
                return self.prompt(node, place)
            case ToolNode():
                return self.tool(node.tool, place, node.args or Tree({}))
            case LoopNode():
                return self.loop(node, place)
            case ForEachNode():
                return self.for_each(node, place)
            case WorkflowNode():
                return self.file(node.workflow.workflow, place, node.with_ or Tree({}), {})
        return CostBounds()

    def prompt(self, node: PromptNode, place: EstimateContext) -> CostBounds:
        steps = place.sizes.count(node.max_steps, f"the `max_steps` of `{node.name}`") if node.tools else 1
        chain = place.endpoints.chain(node.model)
        self.prices += map(dearest_token, chain)
        replies = plus(steps, node.repairs if node.returns or node.check else 0)
        own = one_reply(chain, counts_tokens=place.counts_tokens) * replies
        if steps == 1:  # the last reply is asked for with tools switched off
            return own
        call = reduce(or_, (self.tool(name, place, None) for name in node.tools))
        calls: Amount = place.tool_calls
        if calls == math.inf:
            calls = NoBound.since(
                f"one reply of `{node.name}` may hold any number of tool calls, which only a budget limits"
            )
        in_a_row = calls if any(map(place.toolbox.needs_order, node.tools)) else smaller(calls, plus(steps, -1))
        return own + (call * calls).with_chain(times(call.get(CHAIN), in_a_row))

    def tool(self, name: str, place: EstimateContext, args: Tree | None) -> CostBounds:
        """One call, and its fallbacks. `args` is None where they are not the file's to say."""
        workflow, policy = place.toolbox.workflow, place.toolbox.policy
        tool, tally = workflow.tools[name.partition(".")[0]], CostBounds()
        for one in gated(place.row.path, name, tool, policy, self.approve, place.after):
            tally += CostBounds.of(one, tool_calls=int(can_run(tool, one.risk, policy)))
        if not any(can_run(tool, risk, policy) for risk in tool.risks_of(name)):
            return tally
        tally += CostBounds.of(tool_calls=1)
        if isinstance(tool, WorkflowTool):
            fixed = None if tool.params or policy.needs_order(tool, "safe") else args  # a person may edit them
            inner = place.at(list(workflow.tools).index(name), name, "tool")
            tally += self.file(tool.workflow.workflow, inner, fixed, tool.bound)
        return tally + self.tool(tool.fallback, place, None) if tool.fallback else tally

    def file(
        self, file: Workflow, place: EstimateContext, given: Tree | None, bound: Mapping[str, object]
    ) -> CostBounds:
        named = given.root if given and isinstance(given.root, dict) else None
        sizes = place.sizes.in_file(file, {**(named or {}), **bound}, complete=named is not None)
        endpoints = endpoints_of(file, sizes.known.inputs, place.endpoints.choice, place.endpoints)
        toolbox = CautiousToolbox.unopened(file, place.toolbox.policy)
        limits, first = limits_of(file.budget), len(self.prices)
        inside = replace(place, sizes=sizes, endpoints=endpoints, toolbox=toolbox, round=None).under(limits)
        return self.capped(self.block(file, inside).most, limits, first)

    def loop(self, node: LoopNode, place: EstimateContext) -> CostBounds:
        """Only the last round can be one that breaks or fails."""
        most = before = CostBounds()
        for number, rounds in _alike_rounds(node, place.sizes):
            one = self.block(node.loop, replace(place, round=number))
            most |= before + (one.to_the_end or CostBounds()) * plus(rounds, -1) + one.most
            if one.to_the_end is None:
                break
            before += one.to_the_end * rounds
        return most

    def for_each(self, node: ForEachNode, place: EstimateContext) -> CostBounds:
        each, sizes = node.for_each, place.sizes
        items, lanes = sizes.items(each, node.name), sizes.exactly(each.concurrency) or 1
        one = self.block(each, replace(place, round=None) if each.as_ == "round" else place).most
        waves = items if isinstance(items, NoBound) else -(-items // lanes)
        return (one * items).with_chain(times(one.get(CHAIN), waves))


def _alike_rounds(node: LoopNode, sizes: Sizes) -> Iterator[tuple[int | None, Amount]]:
    """Each run of rounds in which the conditions read alike: its first round, and its length."""
    rounds = sizes.count(node.loop.max, f"the `max` of `{node.name}`")
    conditions = [condition for condition in _conditions(node.loop) if "round" in condition.names]
    if not conditions or isinstance(rounds, NoBound) or rounds > MOST_ROUNDS:
        yield None, rounds
        return
    verdicts = ([Known(sizes.known.inputs, n).verdict(one) for one in conditions] for n in range(1, int(rounds) + 1))
    first = 1
    for length in (len(list(alike)) for _, alike in groupby(verdicts)):
        yield first, length
        first += length


def _conditions(block: Block) -> list[Template]:
    return [one for node in block.walk() for one in (node.if_, *(route.when for route in node.next)) if one]
