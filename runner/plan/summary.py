"""Builds the JSON document that `runner plan --json` prints."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from runner.json_data import Json
from runner.language.risk import RISKS, Risk
from runner.language.settings import get_limits
from runner.language.workflow import Workflow
from runner.models.endpoints import ModelSelection
from runner.plan.bounds import LONGEST_CHAIN, SPEND_METRICS, TOTAL, Bound, CostBounds, Unbounded
from runner.plan.estimator import CautiousToolbox, EstimateContext, Estimator, NodeEstimate
from runner.plan.model_cost import build_endpoints
from runner.plan.sizes import SizeEstimator
from runner.plan.write_tools import Gated

_TOTAL_METRICS = (*SPEND_METRICS, LONGEST_CHAIN)
_NODE_METRICS = ("runs", *SPEND_METRICS)
_DECIMAL_PLACES = 10
"""Figures are rounded to this, which removes floating-point noise."""


@dataclass(frozen=True)
class _BudgetUse:
    """One limit of the run's budget, compared with what the worst case needs."""

    limit: float
    needed: Bound
    """This excludes input tokens and time, which a plan cannot estimate."""
    is_complete: bool
    """Whether `needed` is everything that counts against the limit."""

    @property
    def coverage(self) -> float:
        """The fraction of the worst case that the limit allows."""
        if isinstance(self.needed, Unbounded):
            return 0
        needed = round(self.needed, _DECIMAL_PLACES)
        return self.limit / needed if needed else 1

    @property
    def binds(self) -> bool | None:
        """Whether the limit stops the worst case. None if only a run can tell."""
        if self.coverage < 1:
            return True
        return False if self.is_complete else None


def build_plan(
    workflow: Workflow,
    inputs: Mapping[str, Json],
    choice: ModelSelection,
    budget: Mapping[str, float],
    approve: Risk | None,
) -> dict[str, Json]:
    """Return the plan of a run.

    `inputs` are validated and include their defaults, but some may be missing. `budget` overrides the file's limits.
    """
    choice.validate_aliases(workflow)
    limits = {**get_limits(workflow.budget), **budget}
    endpoints = build_endpoints(workflow, inputs, choice, caller=None)
    context = EstimateContext(SizeEstimator.create(workflow, inputs), endpoints, CautiousToolbox.unloaded(workflow))

    estimator = Estimator(approve)
    other_limits = {key: limit for key, limit in limits.items() if key != "tool_calls"}
    worst = estimator.estimate_block(workflow, context.with_budget(other_limits)).worst
    within_tool_limit = worst
    if "tool_calls" in limits:  # Fewer tool calls also mean fewer runs of the workflows that an agent has as tools.
        within_tool_limit = Estimator(approve).estimate_block(workflow, context.with_budget(limits)).worst
    ceiling = estimator.apply_budget(within_tool_limit, limits)

    uses = {
        key: _measure_budget_use(key, limit, worst if key == "tool_calls" else within_tool_limit)
        for key, limit in limits.items()
    }
    binding_keys = [key for key, use in uses.items() if use.binds]
    owners = dict.fromkeys(owner for owner, _ in worst.figures)
    rows = sorted(owner for owner in owners if isinstance(owner, NodeEstimate))
    tools = [owner for owner in owners if isinstance(owner, Gated)]
    return {
        "worst_case": _format_figures(worst, _TOTAL_METRICS),
        "unbounded": _collect_unbounded_reasons(worst),
        "ceiling": _format_figures(ceiling, _TOTAL_METRICS),
        "budgets": {key: {"limit": _format_bound(use.limit), "binds": use.binds} for key, use in uses.items()},
        "binds_first": min(binding_keys, key=lambda key: uses[key].coverage, default=None),
        "nodes": [{"node": row.path, "kind": row.kind, **_format_figures(worst, _NODE_METRICS, row)} for row in rows],
        "tools": _format_tools(tools, rows, ceiling),
    }


def _measure_budget_use(key: str, limit: float, cost: CostBounds) -> _BudgetUse:
    match key:
        case "time":
            return _BudgetUse(limit, needed=0, is_complete=False)
        case "tokens":
            return _BudgetUse(limit, cost.get("output_tokens"), is_complete=cost.get("model_calls") == 0)
        case "usd":
            return _BudgetUse(limit, cost.get("output_usd"), is_complete=cost.get("usd") == cost.get("output_usd"))
        case _:
            return _BudgetUse(limit, cost.get(key), is_complete=True)


def _collect_unbounded_reasons(cost: CostBounds) -> dict[str, list[str]]:
    reasons = {}
    for metric in _TOTAL_METRICS:
        bound = cost.get(metric)
        if isinstance(bound, Unbounded):
            reasons[metric] = sorted(bound.reasons)
    return reasons


def _format_tools(tools: list[Gated], rows: list[NodeEstimate], ceiling: CostBounds) -> list[Json]:
    """List the tools in the order of their nodes, then by risk and name."""
    row_numbers = {row.path: number for number, row in enumerate(rows)}
    ordered = sorted(tools, key=lambda entry: (row_numbers[entry.node], RISKS.index(entry.risk), entry.tool))
    return [
        asdict(entry) | {"after": list(entry.after), "calls": _format_bound(ceiling.get("tool_calls", entry))}
        for entry in ordered
    ]


def _format_figures(cost: CostBounds, metrics: tuple[str, ...], owner: object = TOTAL) -> dict[str, Json]:
    return {metric: _format_bound(cost.get(metric, owner)) for metric in metrics}


def _format_bound(bound: Bound) -> float | None:
    if isinstance(bound, Unbounded):
        return None
    if bound == int(bound):
        return int(bound)
    return round(bound, _DECIMAL_PLACES)
