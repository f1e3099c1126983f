"""The journal's schema: one class for each event.

An event is stored as a JSON object with `time`, `run` and `event` first. A field with a default is left out while it
has that default. The default is `ABSENT` if the field can also be stored as null. An event in which a secret was masked
is also stored with `secret_checks`: see `runner.journal.masking`.
"""

from dataclasses import dataclass, field, fields
from enum import Enum
from typing import ClassVar, Literal, TypedDict, TypeVar, get_args

from runner.errors import CorruptJournalError
from runner.journal.timestamps import now
from runner.json_data import Json
from runner.language.risk import Risk

T = TypeVar("T")

EventJson = dict[str, Json]
"""An event as it is stored and printed."""

FinalStatus = Literal["done", "failed", "paused", "limit", "interrupted"]
NodeStatus = Literal["ok", "skipped", "failed", "paused", "limit", "stopped"]
ToolFailure = Literal["refused", "not_started", "error", "interrupted", "in_doubt"]
ApprovalKind = Literal["tool", "ask", "in_doubt"]
Verdict = Literal["approved", "denied"]


class Absent(Enum):
    ABSENT = "absent"

    def __bool__(self) -> Literal[False]:
        return False


ABSENT = Absent.ABSENT


def or_none(value: T | Absent) -> T | None:
    return None if isinstance(value, Absent) else value


class UsageTotals(TypedDict):
    model_calls: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    usd: float | None
    """None if a price is unknown."""
    seconds: float


class BundleReference(TypedDict):
    digest: str
    entry: str
    """The path of the bundle's main file."""


class Bundles(TypedDict, total=False):
    """The files that are sent to a worker with a run."""

    workflow: BundleReference
    origin: str
    """The workflow's path in the submitter's project."""
    inputs: dict[str, BundleReference]
    """The input files, by their paths on the submitter's machine."""


class ToolSignature(TypedDict):
    """What a person may give for a tool call. See the fields of the same names in `ApprovalRequested`."""

    params: Json
    bound: list[str]
    returns: Json


class EditCondition(TypedDict):
    """A tool's `only_if`, and the inputs that it reads."""

    text: str
    inputs: dict[str, Json]


@dataclass(frozen=True, kw_only=True)
class BaseEvent:
    """The fields of every event."""

    name: ClassVar[str]
    """Stored as `event`."""

    time: str = field(default_factory=now)
    run: str

    def to_json(self) -> EventJson:
        data: EventJson = {"time": self.time, "run": self.run, "event": self.name}
        for key, default in _FIELD_DEFAULTS[self.name].items():
            value = getattr(self, key)
            if value is not default:
                data[key] = value
        return data


# Runs


@dataclass(frozen=True, kw_only=True)
class RunStarted(BaseEvent):
    """The first event of a run."""

    name = "run.started"

    workflow: str
    """Its `name`, or else its path."""
    file: str
    inputs: Json
    mock: bool
    thread: str | None
    continues: str | None
    """The run of the thread that finished last."""
    merges: list[str] | None = None
    """Other finished runs of the thread, which that run does not build on because they overlapped."""
    options: dict[str, Json]
    texts: dict[str, str]
    """The workflow's files, by path."""
    parcels: Bundles | None = None
    status: Literal["queued"] | None = None
    worker: str | None = None

    @property
    def parents(self) -> list[str]:
        """The runs whose turns it starts with, in order."""
        return [*(self.merges or ()), self.continues] if self.continues else []


@dataclass(frozen=True, kw_only=True)
class RunResumed(BaseEvent):
    """The run continues, or is queued for a worker to continue it."""

    name = "run.resumed"

    options: dict[str, Json]
    texts: dict[str, str]
    """The files that are new or edited, by path."""
    parcels: Bundles | None = None
    status: Literal["queued"] | None = None
    worker: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunFinished(BaseEvent):
    """The run stopped. It can be resumed unless its status is `done`."""

    name = "run.finished"

    status: FinalStatus
    output: Json
    error: str | None
    pending: list[str]
    """The ids of the requests that it paused for."""
    usage: UsageTotals
    mock: bool
    key: str | None = None
    """For `limit`: the kind of budget that was reached."""
    of: str | None = None
    """For `limit`: the path that has this budget."""
    turns: dict[str, list[Json]] | None = None
    """For a run in a thread: the turns that it added, by history."""


# Nodes


class NodeFields(TypedDict):
    """The arguments that every `NodeEvent` takes."""

    run: str
    node: str
    path: str


@dataclass(frozen=True, kw_only=True)
class NodeEvent(BaseEvent):
    """The fields of every event inside a node."""

    node: str
    path: str


@dataclass(frozen=True, kw_only=True)
class NodeStarted(NodeEvent):
    """A visit of a node began."""

    name = "node.started"

    kind: str
    agent: bool = False
    """Whether it is a `prompt` node with tools."""


@dataclass(frozen=True, kw_only=True)
class NodeFinished(NodeEvent):
    """A visit of a node ended. The optional fields after `error` repeat the node's `meta`."""

    name = "node.finished"

    kind: str
    status: NodeStatus
    result: Json = ABSENT
    error: str | None = None
    errors: list[Json] | None = None
    stopped: str | None = None
    rounds: int | None = None
    kept: int | None = None
    seconds: float


@dataclass(frozen=True, kw_only=True)
class RoundFinished(NodeEvent):
    """A round of a loop ended."""

    name = "round.finished"

    round: int
    score: float | None
    passed: bool
    result: Json
    kept: int
    """The round whose result the loop has kept so far."""


@dataclass(frozen=True, kw_only=True)
class ErrorCaught(NodeEvent):
    """The run continues after a failure, because of `on_error` or `on_item_error`."""

    name = "error.caught"

    fingerprint: str
    origin: str
    """The path of the node that failed."""
    error: str
    meta: dict[str, Json]
    turns: dict[str, list[Json]]
    """The turns that were added before the failure, by history."""


# Models


@dataclass(frozen=True, kw_only=True)
class ModelEvent(NodeEvent):
    """The fields of every event about a request to a model."""

    step: int
    """Which of the node's replies this is, counted from 1."""
    fingerprint: str
    model: str
    alias: str
    attempt: int


@dataclass(frozen=True, kw_only=True)
class ModelCalled(ModelEvent):
    """A request is about to be sent."""

    name = "model.called"

    messages: list[Json]
    """New messages in full, and stored ones as ranges such as `{"from": 0, "to": 5}`."""
    turns_left_out: int
    max_tokens: int | None
    server: str | None = None
    """The `HOST[:PORT]` that it goes to, if that is known."""
    feedback: list[Json] | None = None
    """Messages that are sent after `messages`: the unusable replies of earlier attempts, and what was wrong."""


@dataclass(frozen=True, kw_only=True)
class ModelReplied(ModelEvent):
    """A reply arrived, or was taken from another run."""

    name = "model.replied"

    settings: str
    """A fingerprint of the model and its parameters."""
    masked_fingerprint: str | None = None
    """The fingerprint with secrets masked, if the request has any. It still matches after one is changed."""
    response_model: str | None = None
    """The model's name as the server reports it."""
    reply: str
    calls: list[Json] | None = None
    original: Json = None
    """The message as the model wrote it, if `reply` or `calls` differs. See `runner.models.normalization`."""
    native: Json = None
    cut_off: Literal["budget", "max_tokens"] | None = None
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    usd: float | None
    estimated: bool = False
    """Whether the token counts are estimates, because the server reported none."""
    seconds: float
    reused: str | None = None
    """The run that the reply was taken from."""


@dataclass(frozen=True, kw_only=True)
class ModelFailed(ModelEvent):
    """A request gave no usable reply. It has token counts if it was billed anyway, as an empty reply is."""

    name = "model.failed"

    error: str
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    usd: float | Absent | None = ABSENT
    estimated: bool = False


# Tools


@dataclass(frozen=True, kw_only=True)
class ToolEvent(NodeEvent):
    """The fields of every event about a tool call."""

    call: str
    """The call's position in its node: `1`, or `STEP.POSITION` in an agent. A fallback appends `~NAME`."""
    tool: str
    args: Json
    reason: str | None
    fingerprint: str
    risk: Risk | None
    """None if a model called a tool that does not exist."""
    definition: str | None = None
    """A fingerprint of the tool."""
    surroundings: dict[str, str] | None = None
    """Digests of the environment variables and the modules that the tool uses."""
    items: dict[str, str] | None = None
    """For a write inside a `for_each`: the digest of each enclosing item, by its path."""
    allowed_by: str | None = None
    edited: bool = False
    """Whether a person changed the arguments."""
    attempt: int
    """Counted from 1. It is 0 if the tool was not called."""


@dataclass(frozen=True, kw_only=True)
class ToolCalled(ToolEvent):
    """The intent to call a tool. It is stored before the tool starts."""

    name = "tool.called"

    signature: ToolSignature | None = None
    """For a write that must not be repeated, so that a person can decide on it if its process dies."""


@dataclass(frozen=True, kw_only=True)
class ToolReturned(ToolEvent):
    """A call has a result."""

    name = "tool.returned"

    result: Json
    text: str | None = None
    """What the model that made the call reads, if that is not just `result`."""
    files: list[dict[str, str]] | None = None
    """The images for that model. Their content is among the journal's files."""
    seconds: float
    settled_by: str | None = None
    """The person who gave the result."""
    reused: str | None = None
    """The run that the result was taken from."""


@dataclass(frozen=True, kw_only=True)
class ToolFailed(ToolEvent):
    """An attempt failed, or a call was rejected."""

    name = "tool.failed"

    error: str
    how: ToolFailure
    final: bool
    """Whether this is the call's outcome. If not, a retry, a resume or a decision follows."""
    seconds: float
    settled_by: str | None = None
    """The person who declared a write in doubt as failed."""


# Approvals


@dataclass(frozen=True, kw_only=True)
class ApprovalRequested(NodeEvent):
    """The run needs a decision on a tool call, an `ask` node, or a write in doubt."""

    name = "approval.requested"

    id: str
    key: str
    """A fingerprint of what the decision applies to."""
    kind: ApprovalKind
    question: str | None = None
    choices: list[Json] | None = None
    call: str | None = None
    tool: str | None = None
    args: Json = None
    risk: Risk | None = None
    reason: str | Absent | None = ABSENT
    warning: str | None = None
    params: Json = None
    """The JSON Schema of the arguments that can be edited."""
    bound: list[str] | None = None
    """The arguments that cannot be edited."""
    returns: Json = ABSENT
    """The JSON Schema of a value that answers the request."""
    only_if: EditCondition | None = None
    """What edited arguments must meet, if that can be tested outside the run."""
    surroundings: dict[str, str] | None = None


@dataclass(frozen=True, kw_only=True)
class ApprovalDecided(NodeEvent):
    """A request was decided. This is the only event that a process may write without holding the run's lock."""

    name = "approval.decided"

    call: str | None = None
    id: str
    kind: ApprovalKind
    tool: str | None = None
    args_before: Json = None
    args: Json = None
    decision: Verdict
    by: str
    note: str | None
    value: Json = ABSENT


Event = (
    RunStarted
    | RunResumed
    | RunFinished
    | NodeStarted
    | NodeFinished
    | RoundFinished
    | ErrorCaught
    | ModelCalled
    | ModelReplied
    | ModelFailed
    | ToolCalled
    | ToolReturned
    | ToolFailed
    | ApprovalRequested
    | ApprovalDecided
)

EVENT_TYPES: dict[str, type[Event]] = {event_type.name: event_type for event_type in get_args(Event)}
_FIELD_DEFAULTS = {
    name: {item.name: item.default for item in fields(event_type)} for name, event_type in EVENT_TYPES.items()
}


def parse_event(data: EventJson) -> Event:
    """Build an event from its JSON. Unknown fields are ignored, because a later release may add some."""
    try:
        event_type = EVENT_TYPES[data["event"]]
        known_fields = _FIELD_DEFAULTS[event_type.name]
        values = {key: value for key, value in data.items() if key in known_fields}
        values["time"] = data["time"]  # A stored event must not get the default.
        return event_type(**values)
    except (KeyError, TypeError) as error:
        raise damaged_event_error(error) from error


def damaged_event_error(cause: Exception) -> CorruptJournalError:
    return CorruptJournalError(f"an event in the journal is damaged ({cause!r}); restore it from a backup")
