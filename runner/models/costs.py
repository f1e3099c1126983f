"""What a request can cost before it is sent, and what it did cost."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

from runner.control.budget import BudgetTracker, CallEstimate
from runner.errors import NodeError
from runner.models.endpoints import MOCK, Endpoint
from runner.models.protocol import Reply, Request, Tokens
from runner.models.token_estimate import (
    RepliesByExchange,
    estimate_input_tokens,
    estimate_message_tokens,
    estimate_request_tokens,
)

_TOKENS_PER_PRICE_UNIT = 1e6


class BillingFields(TypedDict):
    """The arguments that `ModelReplied` and `ModelFailed` take for a request that is billed."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    usd: float | None
    estimated: bool


def estimate_call(
    endpoint: Endpoint, request: Request, budgets: Sequence[BudgetTracker], replies: RepliesByExchange
) -> CallEstimate:
    """Return the most that the request can use. An `output_tokens` of 0 means that no limit is sent."""
    if not any(budget.counts_tokens for budget in budgets):
        return CallEstimate(output_tokens=endpoint.spec.max_tokens or 0)
    if endpoint.price is None and any("usd" in budget.limits for budget in budgets):
        raise NodeError(missing_price_message(endpoint))
    if key := endpoint.model.unbounded_param:
        raise NodeError(
            f"a `usd` or `tokens` budget cannot be enforced with this `{key}` in the `params` of the model "
            f"`{endpoint.alias}`; delete it, or budget `model_calls` instead"
        )
    input_tokens = estimate_input_tokens(request, replies)
    price = endpoint.price.at(input_tokens) if endpoint.price else None
    limit_in_params = max(endpoint.model.length_limits.values(), default=0)
    return CallEstimate(
        input_tokens=input_tokens,
        output_tokens=endpoint.spec.max_tokens or limit_in_params or endpoint.default_max_tokens,
        input_usd=input_tokens * price.max_input_rate / _TOKENS_PER_PRICE_UNIT if price else 0,
        usd_per_output_token=price.output / _TOKENS_PER_PRICE_UNIT if price else 0,
        thinking_tokens=endpoint.model.thinking_budget,
    )


def bill_reply(endpoint: Endpoint, request: Request, reply: Reply) -> BillingFields:
    tokens = reply.tokens or Tokens(0, 0)
    if endpoint.backend != MOCK and not (tokens.input and tokens.output):  # Some servers report 0 and count nothing.
        tokens = replace(tokens, input=tokens.input or estimate_request_tokens(request))
        if reply.tokens is None or reply.message.content or reply.message.calls:
            tokens = replace(tokens, output=tokens.output or estimate_message_tokens(reply.message))
    return {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cached_tokens": tokens.cached,
        "usd": endpoint.price.cost(tokens) if endpoint.price else None,
        "estimated": tokens != reply.tokens,
    }


def missing_price_message(endpoint: Endpoint) -> str:
    return (
        f"a `usd` budget needs the price of {endpoint.model.name}, which is unknown; give the model `{endpoint.alias}` "
        "a `price: {input: ..., output: ...}` in USD per million tokens, or budget `tokens` instead"
    )
