"""Ask about the writes that were in flight when a run's process died, without waiting for a resume."""

from runner.control.approvals import in_doubt_request
from runner.journal.events import ApprovalRequested, Event, RunFinished, ToolCalled, ToolFailed, ToolReturned
from runner.journal.masking import mask_event
from runner.journal.reader import read_unmasked
from runner.journal.run_state import RunState
from runner.journal.store import Store

_WRITE_EVENTS = (ToolCalled, ToolReturned, ToolFailed, ApprovalRequested, RunFinished)


def request_decisions(store: Store, run: str) -> None:
    """Record the request that a resume would make for each write in doubt, unless the run is being executed."""
    if store.is_locked(run) or not _build_requests(store, run, _WRITE_EVENTS):
        return
    with store.lock(run, timeout=0) as acquired:
        if acquired and (requests := _build_requests(store, run, ())):
            store.append([mask_event(request) for request in requests], sync=True)


def _build_requests(store: Store, run: str, event_types: tuple[type[Event], ...]) -> list[ApprovalRequested]:
    state = RunState(read_unmasked(store, run, event_types, strict=False))
    requests = []
    for call in state.tool_calls.values():
        write = call.writes[-1] if call.in_doubt else None
        if not isinstance(write, ToolCalled) or write.signature is None:
            continue
        # It gets the time of the run's last event, because the time since then is not running time.
        request = in_doubt_request(state, write, write.signature, write.definition, time=state.last_time)
        if request.key not in state.requests:
            state.apply(request)
            requests.append(request)
    return requests
