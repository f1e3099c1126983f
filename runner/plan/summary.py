"""A plan, as `runner plan --json` prints it."""

from collections.abc import Mapping
from dataclasses import asdict

from runner.json_data import Json
from runner.language.risk import RISKS, Risk
from runner.language.settings import limits_of
from runner.language.workflow import Workflow
from runner.models.endpoints import ModelSelection
from runner.plan.bounds import CHAIN, SPEND, TOTAL, Amount, CostBounds, NoBound
from runner.plan.estimator import CautiousToolbox, EstimateContext, Estimator, NodeEstimate
from runner.plan.model_cost import endpoints_of
from runner.plan.sizes import Sizes
from runner.plan.write_tools import Gated

_FIGURES = (*SPEND, CHAIN)


def plan_of(
    workflow: Workflow,
    inputs: Mapping[str, Json],
    choice: ModelSelection,
    budget: Mapping[str, float],
    approve: Risk | None,
) -> dict[str, Json]:
    """`inputs` are checked and have their defaults, but some may be missing. `budget` goes over the file's."""
    choice.check_against(workflow)
    limits = {**limits_of(workflow.budget), **budget}
    endpoints = endpoints_of(workflow, inputs, choice, None)
    place = EstimateContext(Sizes.of(workflow, inputs), endpoints, CautiousToolbox.unopened(workflow))
    walk, others = Estimator(approve), {key: limit for key, limit in limits.items() if key != "tool_calls"}
    worst = walk.block(workflow, place.under(others)).most
    # Fewer tool calls mean fewer runs of the workflows that an agent has as tools.
    held = Estimator(approve).block(workflow, place.under(limits)).most if "tool_calls" in limits else worst
    ceiling = walk.capped(held, limits, 0)
    needs = {key: _need(key, worst if key == "tool_calls" else held) for key in limits}
    passed = {key: _share(limits[key], need) for key, (need, _) in needs.items() if _share(limits[key], need) < 1}
    owners = list(dict.fromkeys(owner for owner, _ in worst.figures))
    rows = sorted(owner for owner in owners if isinstance(owner, NodeEstimate))
    places = {row.path: number for number, row in enumerate(rows)}
    tools = sorted(
        (owner for owner in owners if isinstance(owner, Gated)),
        key=lambda one: (places[one.node], RISKS.index(one.risk), one.tool),
    )
    return {
        "worst_case": _figures(worst, _FIGURES),
        "unbounded": {key: sorted(most.reasons) for key in _FIGURES if isinstance(most := worst.get(key), NoBound)},
        "ceiling": _figures(ceiling, _FIGURES),
        "budgets": {
            key: {"limit": _shown(limits[key]), "binds": True if key in passed else False if is_all else None}
            for key, (_, is_all) in needs.items()
        },
        "binds_first": min(passed, key=passed.__getitem__, default=None),
        "nodes": [{"node": row.path, "kind": row.kind, **_figures(worst, ("runs", *SPEND), row)} for row in rows],
        "tools": [
            asdict(one) | {"after": [*one.after], "calls": _shown(ceiling.get("tool_calls", one))} for one in tools
        ],
    }


def _need(key: str, tally: CostBounds) -> tuple[Amount, bool]:
    """What the worst case takes of a budget, input aside, and whether that is all."""
    match key:
        case "time":
            return 0, False
        case "tokens":
            return tally.get("output_tokens"), tally.get("model_calls") == 0
        case "usd":
            return tally.get("output_usd"), tally.get("usd") == tally.get("output_usd")
    return tally.get(key), True


def _share(limit: float, need: Amount) -> float:
    return 0 if isinstance(need, NoBound) else limit / round(need, 10) if round(need, 10) else 1


def _figures(tally: CostBounds, measures: tuple[str, ...], owner: object = TOTAL) -> dict[str, Json]:
    return {measure: _shown(tally.get(measure, owner)) for measure in measures}


def _shown(amount: Amount) -> float | None:
    return None if isinstance(amount, NoBound) else int(amount) if amount == int(amount) else round(amount, 10)
