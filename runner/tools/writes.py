"""Notices when an edited file no longer leads past the writes that its run has made.

Writes happen in file order, but for the items of a `for_each`. So a walk passes every recorded write before it comes
to a new one. Where it has not, the new write may be an old one under another name.
"""

from runner.control.spot import Spot
from runner.journal.events import Event, enclosing
from runner.journal.record import Record


class RecordedWrites:
    def __init__(self, record: Record) -> None:
        self._edited = record.edited
        self._ahead: dict[tuple[str, str], Event] = {
            key: site.fired[-1] for key, site in record.sites.items() if site.fired
        }

    def passed(self, path: str, call: str) -> None:
        self._ahead.pop((path, call), None)

    def passed_all_in(self, path: str) -> None:
        for key in [key for key in self._ahead if path in enclosing(key[0])]:
            del self._ahead[key]

    def left_behind(self, spot: Spot, call: str, fingerprint: str) -> Event | None:
        """A recorded write that this walk should have passed by now."""
        for (path, other_call), write in self._ahead.items():
            around = enclosing(path)
            beside = any(item not in around and not items.isdisjoint(around) for item, items in spot.items)
            moved = self._edited and write["fingerprint"] == fingerprint
            if (path, other_call) != (spot.path, call) and (moved or not beside):
                return write
        return None
