"""The most that one reply of a model can cost, with the attempts and the fallbacks before it."""

import os
from collections.abc import Mapping
from dataclasses import replace

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.settings import ModelSpec
from runner.language.templates import Template
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoint, Endpoints, ModelSelection
from runner.models.prices import output_limit
from runner.models.protocol import LENGTH_KEYS
from runner.plan.bounds import Amount, CostBounds, NoBound, plus, times
from runner.plan.conditions import Known

_LENGTH_KEYS = (*LENGTH_KEYS, "n")
_INPUT = NoBound.since("what is sent to a model may have any size, which only a `usd` or `tokens` budget limits")


def endpoints_of(
    workflow: Workflow, inputs: Mapping[str, Json], choice: ModelSelection, caller: Endpoints | None
) -> Endpoints:
    """Without keys and addresses, which change no figure, so that a plan needs none of them set."""
    models = {alias: _for_plan(spec, Known(inputs)) for alias, spec in workflow.models.items()}
    choice = replace(choice, default=choice.default or "a model that is not chosen yet")
    return Endpoints(workflow.model_copy(update={"models": models}), inputs, choice, caller)


def _for_plan(spec: ModelSpec, known: Known) -> ModelSpec:
    name, params = spec.name, spec.params
    if name and not _can_render(name, known):
        reads = ", ".join(sorted(".".join(map(str, chain[:2])) for chain in name.chains))
        name = Template(f"the model named by {reads}".replace("{", ""), name.location)
    if params:
        keys = params.root if isinstance(params.root, dict) else _LENGTH_KEYS
        params = replace(params, root=dict.fromkeys(key for key in keys if key in _LENGTH_KEYS))
    return spec.model_copy(update={"name": name, "params": params, "api_key": None, "base_url": None})


def _can_render(name: Template, known: Known) -> bool:
    try:
        name.render({"inputs": known.inputs, "env": os.environ})
    except NodeError:
        return False
    return all(known.has(chain) for chain in name.chains if chain[0] == "inputs")


def one_reply(chain: list[Endpoint], *, counts_tokens: bool) -> CostBounds:
    """Only one request gives the reply, but each before it may be billed for an empty one."""
    requests = (_one_request(endpoint, counts_tokens) * endpoint.retry.attempts for endpoint in chain)
    return sum(requests, CostBounds.of(model_calls=1, longest_chain=1))


def _one_request(endpoint: Endpoint, counts_tokens: bool) -> CostBounds:
    tokens, price = _longest(endpoint, counts_tokens), endpoint.price
    if price is None:
        unknown = NoBound.since(
            f"the price of {endpoint.model.name} is unknown; give the model `{endpoint.alias}` a `price`, "
            "without which a `usd` budget refuses the run"
        )
        return CostBounds.of(output_tokens=tokens, output_usd=unknown, usd=unknown)
    made = times(tokens, price.output / 1e6)
    return CostBounds.of(
        output_tokens=tokens, output_usd=made, usd=plus(made, _INPUT if price.input or price.cached else 0)
    )


def _longest(endpoint: Endpoint, counts_tokens: bool) -> Amount:
    if endpoint.model.params:
        reason = f"the `params` of the model `{endpoint.alias}` can change how much it writes, whatever a budget says"
        return NoBound.since(reason, despite_budgets=True)
    if endpoint.spec.max_tokens:
        return endpoint.spec.max_tokens
    if counts_tokens:
        return endpoint.usual_length
    return output_limit(endpoint.model.name) or NoBound.since(
        f"the longest reply of {endpoint.model.name} is unknown; give the model `{endpoint.alias}` a `max_tokens`"
    )


def dearest_token(endpoint: Endpoint) -> Amount:
    price = endpoint.price
    return max(price.max_input_rate, price.output) / 1e6 if price else NoBound()
