"""The specs of budgets, retries and models. Their docstrings are also the help that editors show."""

from typing import Annotated, Literal

from pydantic import Field

from runner.language.fields import Arguments, Names, Seconds, Text
from runner.language.spec import Spec

PositiveInt = Annotated[int, Field(ge=1)]
NonNegativeInt = Annotated[int, Field(ge=0)]
NonNegativeFloat = Annotated[float, Field(ge=0)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
OpenAIApi = Literal["chat", "responses"]


class Budget(Spec):
    """Limits for a run or a node, including everything that runs inside it."""

    usd: NonNegativeFloat | None = None
    """US dollars spent on models."""
    tokens: NonNegativeInt | None = None
    """Input and output tokens combined."""
    model_calls: NonNegativeInt | None = None
    """The number of model replies."""
    tool_calls: NonNegativeInt | None = None
    """The number of tool calls."""
    time: Seconds | None = None
    """Running time, excluding time spent waiting for people."""

    @property
    def limits(self) -> dict[str, float]:
        """The limits that are set, by key."""
        values = {key: getattr(self, key) for key in type(self).model_fields}
        return {key: value for key, value in values.items() if value is not None}


def get_limits(budget: Budget | None) -> dict[str, float]:
    return budget.limits if budget else {}


class Retry(Spec):
    """How a failed request is retried."""

    attempts: PositiveInt = 3
    """The total number of attempts, including the first."""
    wait: Seconds = 1.0
    """The delay before the first retry. It doubles each time, with jitter."""
    max_wait: Seconds = 30.0
    """The maximum delay, unless the server asks for a longer one."""


class Pricing(Spec):
    """US dollars per million tokens."""

    input: NonNegativeFloat
    """The price of a million input tokens."""
    output: NonNegativeFloat
    """The price of a million output tokens."""
    cached: NonNegativeFloat | None = None
    """The price of a million input tokens that are read from the provider's cache."""


class ModelSpec(Spec):
    """A model and its settings, or just its name."""

    short = "name"

    name: Text | None = None
    """Any LiteLLM model name, such as `openai/gpt-6-luna`, or `local/REPO_OR_FOLDER`."""
    base_url: Text | None = None
    """The server's URL, if it is not the provider's default."""
    api_key: Text | None = None
    """The API key, such as `{{ env.MY_KEY }}`. Defaults to the provider's usual environment variable."""
    temperature: NonNegativeFloat | None = None
    """The sampling temperature. Higher values make replies vary more."""
    max_tokens: PositiveInt | None = None
    """The maximum length of a reply, in tokens."""
    reasoning_effort: Effort | None = None
    """How much the model thinks before it answers. The nearest level that the model supports is used."""
    context_window: PositiveInt | None = None
    """The model's context window, in tokens. Defaults to the one in LiteLLM's table."""
    api: OpenAIApi | None = None
    """The API of an `openai/...` model. Defaults to `responses` for a reasoning model at OpenAI, otherwise `chat`."""
    params: Arguments | None = None
    """Extra parameters, passed to the provider unchanged. A null removes that key from the request."""
    timeout: Seconds = 300.0
    """How long one request may take."""
    retry: Retry | None = None
    """How a failed request is retried."""
    fallback: Names = Field(default_factory=list)
    """Model aliases to try, in order, if this model returns no reply."""
    concurrency: PositiveInt | None = None
    """The maximum number of concurrent requests."""
    rpm: Annotated[float, Field(gt=0)] | None = None
    """The maximum number of requests per minute."""
    tpm: Annotated[float, Field(gt=0)] | None = None
    """The maximum number of tokens per minute, counting input and output."""
    price: Pricing | None = None
    """US dollars per million tokens, for a model that is missing from LiteLLM's price table."""
    via: Literal["litellm"] | None = None
    """Sends requests through LiteLLM, even for a provider that the runner can call directly."""
