"""Notices when an edited file no longer leads past the writes that its run has made.

Writes happen in file order, but for the items of a `for_each`. So a walk passes every recorded write before it comes
to a new one. Where it has not, the new write may be an old one under another name.
"""

from runner.control.call_context import Spot
from runner.journal.events import Event, enclosing
from runner.journal.run_state import Record
from runner.json_data import brief
from runner.language.risk import changes_world
from runner.tools.calls import Call


class RecordedWrites:
    def __init__(self, record: Record) -> None:
        self._edited = record.edited
        self._ahead: dict[tuple[str, str], Event] = {
            key: site.fired[-1] for key, site in record.sites.items() if site.fired
        }
        self.were_made = bool(self._ahead)

    def passed(self, path: str, call: str) -> None:
        self._ahead.pop((path, call), None)

    def passed_all_in(self, path: str) -> None:
        for key in [key for key in self._ahead if path in enclosing(key[0])]:
            del self._ahead[key]

    def repeated_by(self, call: Call) -> str | None:
        """Why this call may repeat a write, so that only a person can allow it."""
        is_write, here = changes_world(call.tool.risk), call.site.fired[-1:]
        if here and (is_write or here[0]["tool"] == call.order.name):
            outcome = call.site.outcomes.get(here[0]["fingerprint"], {})
            gave = f", and gave {brief(outcome['result'], 200)}" if "result" in outcome else ""
            since = "".join(f"; `{name}` has changed since" for name in call.changed_since(here[0]))
            return f"`{here[0]['tool']}` already ran here with {brief(here[0]['args'], 200)}{gave}{since}"
        if is_write and (write := self._left_behind(call.order.spot, call.order.call, call.fingerprint)):
            return (
                f"`{write['tool']}` already ran at `{write['path']}` with {brief(write['args'], 200)}, "
                "and the run no longer passes there before this call"
            )
        return None

    def _left_behind(self, spot: Spot, call: str, fingerprint: str) -> Event | None:
        """A recorded write that this walk should have passed by now."""
        for (path, other_call), write in self._ahead.items():
            around = enclosing(path)
            beside = any(item not in around and not items.isdisjoint(around) for item, items in spot.items)
            moved = self._edited and write["fingerprint"] == fingerprint
            if (path, other_call) != (spot.path, call) and (moved or not beside):
                return write
        return None
