"""Detect a call that may repeat a write, after the workflow or the data that it works on has changed.

Writes happen in file order, except among the items of a `for_each`. So an execution reaches every recorded write before
it comes to a new one. If it has not, the new write may be an old one under another name.
"""

from collections import defaultdict

from runner.control.call_context import CallContext
from runner.journal.events import ToolEvent, ToolReturned
from runner.journal.paths import enclosing_paths
from runner.journal.run_state import RunState
from runner.json_data import abbreviate, digest
from runner.secrets import SECRETS
from runner.tools.calls import PreparedCall

_QUOTE_WIDTH = 200


class WriteTracker:
    """Tracks which recorded writes one execution has not reached yet."""

    def __init__(self, state: RunState) -> None:
        self._unreached = {key: call.writes[-1] for key, call in state.tool_calls.items() if call.writes}
        """The last write at each position that this execution has not come to."""
        self._unmatched: defaultdict[str, dict[tuple[str, str], ToolEvent]] = defaultdict(dict)
        """The writes that this execution has not made again at their own position, by fingerprint and position."""
        for key, call in state.tool_calls.items():
            for write in call.writes:
                self._unmatched[write.fingerprint][key] = write
        self.has_recorded_writes = bool(self._unreached)

    def mark_reached(self, call: PreparedCall) -> None:
        self._unreached.pop(call.request.key, None)
        self._unmatched[call.fingerprint].pop(call.request.key, None)

    def mark_all_reached(self, path: str) -> None:
        """Mark the writes at and inside a path whose outcome is replayed as a whole."""
        inside = [key for key, write in self._unreached.items() if path in enclosing_paths(write.path)]
        for key in inside:
            write = self._unreached.pop(key)
            self._unmatched[write.fingerprint].pop(key, None)

    def repeat_warning(self, call: PreparedCall) -> str | None:
        """Return why this call may repeat a write, if it may. Only a person can allow it then."""
        if call.state.writes:
            earlier = call.state.writes[-1]
            if call.is_write or earlier.tool == call.request.name:
                return _already_ran_here(call, earlier)
        if call.is_write and (missed := self._find_missed_write(call)):
            return (
                f"`{missed.tool}` already ran at `{missed.path}` with {abbreviate(missed.args, _QUOTE_WIDTH)}, "
                "and the run no longer passes there before this call"
            )
        if call.is_write and (marker := SECRETS.find_unrestored(call.args)):
            return f"its arguments have the text `{marker}`, because that secret has changed since it was recorded"
        return None

    def _find_missed_write(self, call: PreparedCall) -> ToolEvent | None:
        """Return a recorded write that this execution should have reached by now, or that this call may be."""
        for key, write in self._unmatched[call.fingerprint].items():
            if key != call.request.key and not _is_in_unchanged_item(write, call.context):
                return write
        for key, write in self._unreached.items():
            if key != call.request.key and not _is_in_sibling_item(write.path, call.context):
                return write
        return None


def _already_ran_here(call: PreparedCall, earlier: ToolEvent) -> str:
    warning = f"`{earlier.tool}` already ran here with {abbreviate(earlier.args, _QUOTE_WIDTH)}"
    outcome = call.state.outcomes.get(earlier.fingerprint)
    if isinstance(outcome, ToolReturned):
        warning += f", and gave {abbreviate(outcome.result, _QUOTE_WIDTH)}"
    for name in call.changed_since(earlier):
        warning += f"; `{name}` has changed since"
    return warning


def _is_in_sibling_item(path: str, context: CallContext) -> bool:
    """Return whether `path` is in another item of a `for_each` that encloses `context`."""
    enclosing = enclosing_paths(path)
    others = (item for item in context.items if item.path not in enclosing)
    return any(not item.all_items.keys().isdisjoint(enclosing) for item in others)


def _is_in_unchanged_item(write: ToolEvent, context: CallContext) -> bool:
    """Return whether a write belongs to another item that is still in the list, and that will replay it."""
    recorded = write.items or {}
    for item in context.items:
        for path, item_digest in recorded.items():
            if path != item.path and path in item.all_items and digest(item.all_items[path]) == item_digest:
                return True
    return False
