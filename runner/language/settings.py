"""Budgets, retries and models, as a file writes them."""

from typing import Annotated, Literal

from pydantic import Field

from runner.language.fields import Arguments, Names, Seconds, Text
from runner.language.spec import Spec

Positive = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(ge=0)]


class Budget(Spec):
    """Ceilings on all that happens inside a run or a node."""

    usd: Amount | None = None
    """US dollars spent on models."""
    tokens: Whole | None = None
    """Input and output tokens together."""
    model_calls: Whole | None = None
    """Replies of models."""
    tool_calls: Whole | None = None
    """Calls of tools."""
    time: Seconds | None = None
    """Running time, without waiting for people."""

    @property
    def limits(self) -> dict[str, float]:
        return {key: limit for key in type(self).model_fields if (limit := getattr(self, key)) is not None}


def limits_of(budget: Budget | None) -> dict[str, float]:
    return budget.limits if budget else {}


class Retry(Spec):
    """How a failed request is tried again."""

    attempts: Positive = 3
    """Requests in all, the first included."""
    wait: Seconds = 1.0
    """The first pause. It doubles each time, with jitter."""
    max_wait: Seconds = 30.0
    """The longest pause, unless the server asks for more."""


class Pricing(Spec):
    """US dollars per million tokens."""

    input: Amount
    """The price of a million input tokens."""
    output: Amount
    """The price of a million output tokens."""
    cached: Amount | None = None
    """The price of a million input tokens that the provider had cached."""


class ModelSpec(Spec):
    """A model and its settings, or just its name."""

    short = "name"

    name: Text | None = None
    """Any LiteLLM model name, such as `openai/gpt-4o-mini`, or `local/REPO_OR_FOLDER`."""
    base_url: Text | None = None
    """The server's address, where it is not the provider's own."""
    api_key: Text | None = None
    """Such as `{{ env.MY_KEY }}`. By default the provider's usual variable."""
    temperature: Amount | None = None
    """How much the replies vary."""
    max_tokens: Positive | None = None
    """The longest reply."""
    params: Arguments | None = None
    """Passed to the provider as they are. A null takes a key out of the request."""
    timeout: Seconds = 300.0
    """How long one request may take."""
    retry: Retry | None = None
    """How a failed request is tried again."""
    fallback: Names = Field(default_factory=list)
    """Aliases to try, in order, when this model gives no reply."""
    concurrency: Positive | None = None
    """The most requests in flight at once."""
    rpm: Annotated[float, Field(gt=0)] | None = None
    """The most requests a minute."""
    price: Pricing | None = None
    """US dollars per million tokens, where LiteLLM's table lacks the model."""
    via: Literal["litellm"] | None = None
    """Sends a model of an OpenAI-compatible provider through LiteLLM too."""
