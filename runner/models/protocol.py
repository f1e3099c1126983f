"""The interface between the model gateway and its backends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.settings import Effort, OpenAIApi
from runner.messages import Message

OnText = Callable[[str], None]
"""Receives each piece of a streamed reply."""

OnToken = Callable[[str, str], None]
"""Receives a node's path and the next piece of its reply."""

LENGTH_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
"""The names that providers use for the limit on a reply's length."""


@dataclass(frozen=True)
class Model:
    """Where a request goes, and with which settings."""

    name: str
    """Includes the provider, as in `openai/gpt-6-luna` or `local/HuggingFaceTB/SmolLM2-135M-Instruct`."""
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    temperature: float | None = None
    params: Mapping[str, Json] = field(default_factory=dict)
    """Extra request fields, which override the backend's own. A null removes that field from the request."""
    api: OpenAIApi | None = None
    reasoning_effort: Effort | None = None
    context_window: int | None = None
    rejected: frozenset[str] = frozenset()
    """What its server has rejected, so that requests must do without it. See `runner.models.adjustments`."""

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def bare_name(self) -> str:
        """The name without its provider."""
        return self.name.partition("/")[2]

    @property
    def length_limits(self) -> dict[str, int]:
        """The entries of `params` that limit the length of a reply."""
        return {key: self.params[key] for key in LENGTH_KEYS if type(self.params.get(key)) is int}

    @property
    def thinking_budget(self) -> int:
        """The number of tokens that `params` reserves for thinking. `max_tokens` must exceed it."""
        match self.params.get("thinking"):
            case {"budget_tokens": int(tokens)}:
                return max(tokens, 0)
            case _:
                return 0

    @property
    def unbounded_param(self) -> str | None:
        """The key in `params` that leaves the amount of output unlimited, if there is one."""
        limits = self.length_limits
        for key in LENGTH_KEYS:
            if key not in self.params or key in limits:
                continue
            # A null is harmless if another key sets the limit instead.
            if self.params[key] is not None or not limits:
                return key
        if self.params.get("n") not in (None, 1):
            return "n"
        return None


@dataclass(frozen=True)
class ToolDefinition:
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: Mapping[str, Json]


@dataclass(frozen=True)
class Request:
    """One request to a model, in a form that is independent of the provider."""

    messages: tuple[Message, ...]
    tools: tuple[ToolDefinition, ...] = ()
    may_call: bool = True
    """False if the model must answer without calling a tool. The tools stay listed, as earlier messages call them."""
    schema: Mapping[str, Json] | None = None
    """The JSON Schema of the answer, with any root type. The system message already asks the model to follow it."""
    max_tokens: int | None = None
    path: str = ""
    """The path of the node that makes the request. It is not sent."""
    step: int = 1
    """Which of the node's replies is requested, counting from 1. It is not sent."""


@dataclass(frozen=True)
class Tokens:
    """The token usage of one request."""

    input: int
    """All input tokens, including those read from or written to the provider's cache."""
    output: int
    """All output tokens, including those spent on reasoning."""
    cached: int = 0
    """The input tokens that were read from the cache."""
    written: int = 0
    """The input tokens that were written to the cache."""


@dataclass(frozen=True)
class Reply:
    message: Message
    """May be empty, and its tool calls may lack ids. The gateway handles both cases."""
    tokens: Tokens | None = None
    """None if the server did not report usage."""
    cut_off: bool = False
    """Whether the reply was truncated at `max_tokens`."""
    model: str | None = field(default=None, compare=False)
    """The model's name as the server reports it, which often includes its version."""


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens, for each kind that `Tokens` counts."""

    input: float
    output: float
    cached: float | None = None
    written: float | None = None
    tiers: tuple[tuple[int, "Price"], ...] = ()
    """Other prices for a whole request whose input exceeds a number of tokens, in ascending order."""

    def at(self, input_tokens: float) -> "Price":
        """Return the price of a request with this much input."""
        for threshold, price in reversed(self.tiers):
            if input_tokens > threshold:
                return price
        return self

    @property
    def all_tiers(self) -> list["Price"]:
        return [self, *(price for _, price in self.tiers)]

    @property
    def max_input_rate(self) -> float:
        """The highest rate for input. A budget must assume it, because only the reply says how the input was billed."""
        return max(self.input, self.cached or 0, self.written or 0)

    def cost(self, tokens: Tokens) -> float:
        """Return the cost of `tokens` in US dollars."""
        rates = self.at(tokens.input)
        read_rate = rates.input if rates.cached is None else rates.cached
        write_rate = rates.written or rates.input
        uncached_tokens = tokens.input - tokens.cached - tokens.written
        input_cost = uncached_tokens * rates.input + tokens.cached * read_rate + tokens.written * write_rate
        return (input_cost + tokens.output * rates.output) / 1e6


class ModelError(NodeError):
    """A request that produced no usable reply. The message names the cause and the fix."""

    def __init__(
        self, message: str, *, transient: bool = False, retry_after: float | None = None, too_long: bool = False
    ) -> None:
        super().__init__(message)
        self.transient = transient
        """Whether the same request may succeed on a retry."""
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""
        self.too_long = too_long
        """Whether the request exceeded the model's context window."""
        self.billed: Reply | None = None
        """A partial or declined reply that the provider charges for anyway."""
        self.rejected: str | None = None
        """The part of the request that the server does not support, if the request can do without it."""
        self.feedback: str | None = None
        """For an unusable reply: what to tell the model, so that it can do better."""
        self.quote_reply = True
        """Whether the model gets its own reply before the feedback."""
        self.is_loading = False
        """Whether the server is still loading the model."""


class Backend(Protocol):
    """Makes single requests. The gateway handles retries, fallbacks, timeouts and budgets."""

    async def prepare(self, model: Model) -> str | None:
        """Check credentials and load what `send` needs, or raise `ModelError`.

        Return the server's `HOST[:PORT]`, if it is known. Called once per model, outside any timeout.
        """

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        """Make exactly one request, streamed if `on_text` is given, or raise `ModelError`. May be cancelled."""

    async def close(self) -> None: ...
