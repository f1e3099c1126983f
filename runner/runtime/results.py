"""What the API returns. The fields are those of `--json`."""

from dataclasses import asdict, dataclass, field
from typing import Any

from runner.journal.events import ApprovalRequested, or_none
from runner.journal.run_state import RunState
from runner.json_data import Json
from runner.secrets import SECRETS

ACTIVE_STATUSES = ("queued", "running")


class _Subscriptable:
    def __getitem__(self, key: str) -> Any:
        """Allow `result["status"]`, as in the JSON."""
        return vars(self)[key]


@dataclass(frozen=True)
class Usage(_Subscriptable):
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0.0
    """None if a price is unknown."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Pending(_Subscriptable):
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
    """Why this call may repeat a write, or may act differently from what was approved."""
    params: Json = None
    """The JSON Schema of the arguments that can be edited."""
    question: str | None = None
    choices: list[Json] | None = None
    returns: Json = None
    """The JSON Schema of the value that answers it."""


@dataclass(frozen=True)
class Result(_Subscriptable):
    run: str | None
    """None if no run was started."""
    status: str
    """`done`, `failed`, `invalid`, `paused`, `limit` or `interrupted`. In a listing, also `running` and `queued`."""
    output: Json = None
    error: str | None = None
    pending: list[Pending] = field(default_factory=list)
    usage: Usage = Usage()
    mock: bool = False

    def to_dict(self) -> dict[str, Json]:
        return asdict(self)


def pending_items(state: RunState) -> list[Pending]:
    return [_to_pending(request) for request in state.pending()]


def build_result(state: RunState, status_if_unfinished: str = "interrupted") -> Result:
    finish = state.finish_event
    return Result(
        run=state.start.run,
        status=finish.status if finish else status_if_unfinished,
        output=finish.output if finish else None,
        error=SECRETS.redact(finish.error) if finish else None,
        pending=pending_items(state),
        usage=Usage(**state.usage()),
        mock=state.is_mock,
    )


def _to_pending(request: ApprovalRequested) -> Pending:
    redact = SECRETS.redact
    return Pending(
        id=request.id,
        kind=request.kind,
        run=request.run,
        node=request.node,
        path=request.path,
        tool=redact(request.tool),
        args=redact(request.args),
        risk=request.risk,
        reason=redact(or_none(request.reason)),
        warning=redact(request.warning),
        params=redact(request.params),
        question=redact(request.question),
        choices=redact(request.choices),
        returns=redact(or_none(request.returns)),
    )
