"""The worst-case cost of one model reply, including the retries and fallbacks that can precede it."""

import os
from collections.abc import Mapping
from dataclasses import replace

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.settings import ModelSpec
from runner.language.templates import DataTemplate, Template, find_templates
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoint, Endpoints, ModelSelection
from runner.models.model_table import look_up_output_limit
from runner.models.protocol import LENGTH_KEYS
from runner.plan.bounds import Bound, CostBounds, Unbounded, add, multiply
from runner.plan.conditions import KnownValues

_TOKENS_PER_PRICE_UNIT = 1e6
_OUTPUT_LENGTH_PARAMS = (*LENGTH_KEYS, "n")
_THINKING_PARAMS = ("thinking", "reasoning_effort")
_INPUT_COST = Unbounded.because("the input to a model can be any size, which only a `usd` or `tokens` budget limits")


def build_endpoints(
    workflow: Workflow, inputs: Mapping[str, Json], selection: ModelSelection, caller: Endpoints | None
) -> Endpoints:
    """Return a workflow's endpoints without API keys and URLs. They affect no figure, so a plan does not need them."""
    known = KnownValues(inputs)
    models = {alias: _simplify_model(spec, known) for alias, spec in workflow.models.items()}
    selection = replace(selection, default=selection.default or "a model that is not chosen yet")
    return Endpoints(workflow.model_copy(update={"models": models}), inputs, selection, caller)


def estimate_reply(endpoints: list[Endpoint], *, has_token_budget: bool) -> CostBounds:
    """Bound the cost of one reply from a model and its fallbacks.

    Only one request returns the reply, but each request before it may be billed for an unusable one.
    """
    cost = CostBounds.of(model_calls=1, longest_chain=1)
    for endpoint in endpoints:
        cost += _estimate_request(endpoint, has_token_budget) * endpoint.retry.attempts
    return cost


def bound_token_price(endpoint: Endpoint) -> Bound:
    """Return the price in dollars of the model's most expensive kind of token."""
    price = endpoint.price
    if price is None:
        return Unbounded()
    return max(max(tier.max_input_rate, tier.output) for tier in price.all_tiers) / _TOKENS_PER_PRICE_UNIT


def _simplify_model(spec: ModelSpec, known: KnownValues) -> ModelSpec:
    """Return a copy of a model's settings that can be resolved without running the workflow."""
    name = spec.name
    if name and not _can_render(name, known):
        references = ", ".join(sorted(".".join(map(str, chain[:2])) for chain in name.chains))
        placeholder = f"the model named by {references}".replace("{", "")  # It must not be parsed as a template.
        name = Template(placeholder, name.location)
    params = _keep_length_params(spec.params, known) if spec.params else None
    return spec.model_copy(update={"name": name, "params": params, "api_key": None, "base_url": None})


def _can_render(template: Template, known: KnownValues) -> bool:
    try:
        template.render({"inputs": known.inputs, "env": os.environ})
    except NodeError:
        return False
    return all(known.has(chain) for chain in template.chains if chain[0] == "inputs")


def _keep_length_params(params: DataTemplate, known: KnownValues) -> DataTemplate:
    """Keep only the keys that can change the length of the output. A template could produce any of them."""
    given = params.root if isinstance(params.root, dict) else dict.fromkeys(_OUTPUT_LENGTH_PARAMS)
    kept: dict[str, Json] = {key: None for key in given if key in _OUTPUT_LENGTH_PARAMS}
    for key in _THINKING_PARAMS:
        if key not in given:
            continue
        if all(_can_render(template, known) for template in find_templates(given[key])):
            kept[key] = given[key]
        else:
            kept["max_tokens"] = None  # The default depends on how much the model thinks.
    return DataTemplate(kept)


def _estimate_request(endpoint: Endpoint, has_token_budget: bool) -> CostBounds:
    tokens = _bound_output_tokens(endpoint, has_token_budget)
    price = endpoint.price
    if price is None:
        unknown_cost = Unbounded.because(
            f"the price of {endpoint.model.name} is unknown; give the model `{endpoint.alias}` a `price`, "
            "or a run with a `usd` budget will be rejected"
        )
        return CostBounds.of(output_tokens=tokens, output_usd=unknown_cost, usd=unknown_cost)
    output_rate = max(tier.output for tier in price.all_tiers)
    output_cost = multiply(tokens, output_rate / _TOKENS_PER_PRICE_UNIT)
    input_cost = _INPUT_COST if price.input or price.cached else 0
    return CostBounds.of(output_tokens=tokens, output_usd=output_cost, usd=add(output_cost, input_cost))


def _bound_output_tokens(endpoint: Endpoint, has_token_budget: bool) -> Bound:
    if endpoint.model.params.keys() & _OUTPUT_LENGTH_PARAMS:
        reason = f"the `params` of the model `{endpoint.alias}` can change its output length, regardless of any budget"
        return Unbounded.because(reason, ignores_budgets=True)
    if endpoint.spec.max_tokens:
        return endpoint.spec.max_tokens
    if has_token_budget:
        return endpoint.default_max_tokens
    if limit := look_up_output_limit(endpoint.model.name):
        return limit
    return Unbounded.because(
        f"the output limit of {endpoint.model.name} is unknown; give the model `{endpoint.alias}` a `max_tokens`"
    )
