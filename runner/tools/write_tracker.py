"""Notices when an edited file no longer leads past the writes that its run has made.

Writes happen in file order, but for the items of a `for_each`. So a walk passes every recorded write before it comes
to a new one. Where it has not, the new write may be an old one under another name.
"""

from runner.control.call_context import CallContext
from runner.journal.events import Event, enclosing_paths
from runner.journal.run_state import RunState
from runner.json_data import abbreviate
from runner.language.risk import has_side_effects
from runner.tools.calls import PreparedCall


class WriteTracker:
    def __init__(self, record: RunState) -> None:
        self._edited = record.edited
        self._ahead: dict[tuple[str, str], Event] = {
            key: site.fired[-1] for key, site in record.sites.items() if site.fired
        }
        self.were_made = bool(self._ahead)

    def passed(self, path: str, call: str) -> None:
        self._ahead.pop((path, call), None)

    def passed_all_in(self, path: str) -> None:
        for key in [key for key in self._ahead if path in enclosing_paths(key[0])]:
            del self._ahead[key]

    def repeated_by(self, call: PreparedCall) -> str | None:
        """Why this call may repeat a write, so that only a person can allow it."""
        is_write, here = has_side_effects(call.tool.risk), call.site.fired[-1:]
        if here and (is_write or here[0]["tool"] == call.order.name):
            outcome = call.site.outcomes.get(here[0]["fingerprint"], {})
            gave = f", and gave {abbreviate(outcome['result'], 200)}" if "result" in outcome else ""
            since = "".join(f"; `{name}` has changed since" for name in call.changed_since(here[0]))
            return f"`{here[0]['tool']}` already ran here with {abbreviate(here[0]['args'], 200)}{gave}{since}"
        if is_write and (write := self._left_behind(call.order.spot, call.order.call, call.fingerprint)):
            return (
                f"`{write['tool']}` already ran at `{write['path']}` with {abbreviate(write['args'], 200)}, "
                "and the run no longer passes there before this call"
            )
        return None

    def _left_behind(self, spot: CallContext, call: str, fingerprint: str) -> Event | None:
        """A recorded write that this walk should have passed by now."""
        for (path, other_call), write in self._ahead.items():
            around = enclosing_paths(path)
            beside = any(item not in around and not items.isdisjoint(around) for item, items in spot.items)
            moved = self._edited and write["fingerprint"] == fingerprint
            if (path, other_call) != (spot.path, call) and (moved or not beside):
                return write
        return None
