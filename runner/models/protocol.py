"""What the model gateway and a backend say to each other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from runner.errors import NodeError
from runner.json_data import Json
from runner.messages import Message

OnText = Callable[[str], None]

LENGTH_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Model:
    """Where a request goes, and with which settings."""

    name: str
    """With its provider, such as `openai/gpt-4o-mini` or `local/HuggingFaceTB/SmolLM2-135M-Instruct`."""
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    temperature: float | None = None
    params: Mapping[str, Json] = field(default_factory=dict)
    """Passed through, over what the backend would send. A null takes that key out of the request."""

    @property
    def lengths(self) -> dict[str, int]:
        """The `params` that limit a reply."""
        return {key: self.params[key] for key in LENGTH_KEYS if type(self.params.get(key)) is int}

    @property
    def thinking(self) -> int:
        """The tokens that `params` set aside for thinking, which `max_tokens` has to exceed."""
        match self.params.get("thinking"):
            case {"budget_tokens": int(tokens)}:
                return max(tokens, 0)
        return 0

    @property
    def unbounding(self) -> str | None:
        """The key among `params` that leaves the output without a limit."""
        odd = (key for key in LENGTH_KEYS if key in self.params and key not in self.lengths)
        removing = next((key for key in odd if self.params[key] is not None or not self.lengths), None)
        return removing or ("n" if self.params.get("n") not in (None, 1) else None)


@dataclass(frozen=True)
class ToolDefinition:
    """A tool as a model sees it."""

    name: str
    description: str
    parameters: Mapping[str, Json]


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[ToolDefinition, ...] = ()
    may_call: bool = True
    """False where the reply has to be an answer. The tools stay listed, since earlier messages call them."""
    schema: Mapping[str, Json] | None = None
    """The JSON Schema of an answer, of any root type. The system message already asks for it in words."""
    max_tokens: int | None = None
    path: str = ""
    """The place in the run that asks. It is not sent."""
    step: int = 1
    """Which of the node's replies it asks for. It is not sent."""


@dataclass(frozen=True)
class Tokens:
    input: int
    """All of them, the cached ones included."""
    output: int
    """All of them, those spent on reasoning included."""
    cached: int = 0
    written: int = 0
    """Those of the input that the provider put into its cache."""


@dataclass(frozen=True)
class Reply:
    message: Message
    """May be empty, and its calls may lack ids: the gateway sees to both."""
    tokens: Tokens | None = None
    """None where the server did not say."""
    cut_off: bool = False
    """Whether it ended at `max_tokens`."""


@dataclass(frozen=True)
class Price:
    """US dollars per million tokens."""

    input: float
    output: float
    cached: float | None = None
    written: float | None = None

    @property
    def max_input_rate(self) -> float:
        """What a ceiling has to reckon with, since only the reply says how the input was billed."""
        return max(self.input, self.cached or 0, self.written or 0)

    def of(self, tokens: Tokens) -> float:
        plain = (tokens.input - tokens.cached - tokens.written) * self.input
        cached = tokens.cached * (self.input if self.cached is None else self.cached)
        return (plain + cached + tokens.written * (self.written or self.input) + tokens.output * self.output) / 1e6


class ModelError(NodeError):
    """A request that gave no reply. The message says what to do about it."""

    def __init__(
        self, message: str, *, transient: bool = False, retry_after: float | None = None, too_long: bool = False
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.retry_after = retry_after
        self.too_long = too_long
        self.billed: Reply | None = None
        """What came all the same, and has to be paid for."""


class Backend(Protocol):
    """Makes single requests. Retries, fallbacks, time-outs and budgets are the gateway's business."""

    async def prepare(self, model: Model) -> None:
        """Checks keys and loads what `send` needs, outside any time-out. Called once a model. Raises `ModelError`."""

    async def send(self, model: Model, request: Request, on_text: OnText | None) -> Reply:
        """Makes exactly one request, streamed where there is an `on_text`. Raises `ModelError`. May be cancelled."""

    async def close(self) -> None: ...
