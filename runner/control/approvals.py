"""Requests for a person's decision. A run never waits for one: it pauses, and the next execution finds the decision."""

from runner.control.call_context import CallContext
from runner.control.interrupts import Paused
from runner.journal.events import (
    ABSENT,
    ApprovalDecided,
    ApprovalKind,
    ApprovalRequested,
    NodeFields,
    ToolEvent,
    ToolSignature,
    Verdict,
)
from runner.journal.run_state import RunState
from runner.journal.writer import Journal
from runner.json_data import Json, digest


class RequestFields(NodeFields):
    """The arguments that identify an `ApprovalRequested`."""

    id: str
    key: str
    kind: ApprovalKind


def request_fields(state: RunState, context: CallContext, kind: ApprovalKind, subject: Json) -> RequestFields:
    """Identify a request. Its decision applies only at this path, and only while `subject` stays the same.

    The id is the next free one, so pass the request to `require_decision` with no `await` in between.
    """
    return {
        **context.event_fields(),
        "id": _next_id(state, context.run),
        "key": digest(context.path, kind, subject),
        "kind": kind,
    }


def in_doubt_request(
    state: RunState, write: ToolEvent, signature: ToolSignature, definition: str | None, *, time: str
) -> ApprovalRequested:
    """Build the request about the last write at a position. `definition` is that of the tool as it is now."""
    subject = [write.call, len(state.tool_calls[write.path, write.call].writes), definition]
    return ApprovalRequested(
        time=time,
        run=write.run,
        node=write.node,
        path=write.path,
        id=_next_id(state, write.run),
        key=digest(write.path, "in_doubt", subject),
        kind="in_doubt",
        call=write.call,
        tool=write.tool,
        args=write.args,
        risk=write.risk,
        reason=write.reason,
        **signature,
    )


def _next_id(state: RunState, run: str) -> str:
    return f"{run}-{len(state.requests) + 1}"


def find_request(state: RunState, context: CallContext, kind: ApprovalKind, subject: Json) -> ApprovalRequested | None:
    if not state.requests:  # The usual case needs no digest.
        return None
    return state.requests.get(digest(context.path, kind, subject))


async def require_decision(
    journal: Journal, context: CallContext, request: ApprovalRequested, *, approved_by: str | None = None
) -> ApprovalDecided:
    """Record the request if it is new, and return its decision. Raise `Paused` if there is none yet.

    With `approved_by`, an undecided request is approved in that name.
    """
    state = journal.state
    in_doubt = request.kind == "in_doubt"
    if request.key in state.requests:
        request = state.requests[request.key]
    else:
        if not in_doubt:  # A write in doubt must be reported even if the run is failing.
            context.cancel_flag.raise_if_set()
        await journal.write(request)
    if approved_by and request.id not in state.decisions:
        await journal.write_decision(build_decision(request, "approved", by=approved_by))
    if request.id not in state.decisions:
        raise Paused([request.id], in_doubt=in_doubt)
    return state.decisions[request.id]


def build_decision(
    request: ApprovalRequested,
    verdict: Verdict,
    *,
    by: str,
    note: str | None = None,
    edited_args: Json = None,
    value: Json = ABSENT,
) -> ApprovalDecided:
    return ApprovalDecided(
        run=request.run,
        node=request.node,
        path=request.path,
        call=request.call,
        id=request.id,
        kind=request.kind,
        tool=request.tool,
        args_before=request.args,
        args=request.args if edited_args is None else edited_args,
        decision=verdict,
        by=by,
        note=note,
        value=value,
    )


def denial_message(decision: ApprovalDecided) -> str:
    if decision.note:
        return f"denied by {decision.by}: {decision.note}"
    return f"denied by {decision.by}"
