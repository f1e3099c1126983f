"""What the API gives back. The fields are those of `--json`."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

from runner.journal.events import Event
from runner.journal.run_state import RunState
from runner.json_data import Json
from runner.secrets import SECRETS

ACTIVE_STATUSES = ("queued", "running")
"""The statuses of a run that has not come to rest."""


class _Keyed:
    def __getitem__(self, key: str) -> Any:
        """`result["status"]` reads as in the JSON."""
        return vars(self)[key]


@dataclass(frozen=True)
class Usage(_Keyed):
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0.0
    """None where a price is unknown."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Pending(_Keyed):
    """Something that waits for a person: a `tool` call, an `ask`, or a write `in_doubt`."""

    id: str
    kind: str
    run: str
    node: str
    path: str
    tool: str | None = None
    args: Json = None
    risk: str | None = None
    reason: str | None = None
    warning: str | None = None
    """Why this call may repeat a write, or act differently than it was approved to."""
    params: Json = None
    """The JSON Schema of the arguments that can be edited."""
    question: str | None = None
    choices: list[Json] | None = None
    returns: Json = None
    """The JSON Schema of the value that answers it."""


@dataclass(frozen=True)
class Result(_Keyed):
    run: str | None
    """None where no run was started."""
    status: str
    """`done`, `failed`, `invalid`, `paused`, `limit` or `interrupted`. In a listing also `running` and `queued`."""
    output: Json = None
    error: str | None = None
    pending: list[Pending] = field(default_factory=list)
    usage: Usage = Usage()
    mock: bool = False

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)


def pending_of(request: Event) -> Pending:
    return Pending(
        **{part.name: SECRETS.redact(request[part.name]) for part in fields(Pending) if part.name in request}
    )


def result_of(record: RunState, status: str | None = None) -> Result:
    end = record.end or {}
    return Result(
        record.start["run"],
        status or end["status"],
        end.get("output"),
        SECRETS.redact(end.get("error")),
        [pending_of(request) for request in record.pending()],
        Usage(**record.usage()),
        record.options["mock"],
    )
