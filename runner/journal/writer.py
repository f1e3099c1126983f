"""A run's way into the journal: each event is masked, stored, added to the record, and shown."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from runner.errors import InvalidError, JournalError, format_names
from runner.journal.events import STRUCTURE, Event, now
from runner.journal.run_state import RunState
from runner.journal.store import Store
from runner.json_data import Json
from runner.messages import Message
from runner.secrets import SECRETS

Listener = Callable[[Event], None]

_DERIVED = ("node.started", "node.finished", "round.finished")
"""Events that a resume finds again from the others. They are stored with the next one, which saves most commits."""
_MOST_WAITING, _LONGEST_WAIT = 100, 0.02
_NOT_SENT_AGAIN = ("model.called", "model.failed", "node.finished", "run.finished")


def sealed(event: Event) -> Event:
    return {key: value if key in STRUCTURE else SECRETS.mask(value) for key, value in event.items()}


def unsealed(events: Iterable[Event], *, strict: bool = True) -> Iterator[Event]:
    """With `strict`, a secret that the run would have to send again must be set."""
    missing: set[str] = set()
    for event in events:
        needed = set() if event["event"] in _NOT_SENT_AGAIN else missing
        yield {
            key: value if key in STRUCTURE else SECRETS.unmask(value, set() if key == "texts" else needed)
            for key, value in event.items()
        }
    if missing and strict:
        raise InvalidError(
            f"this run used the value of {format_names(sorted(missing))}, which is not stored; set it again"
        )


class Journal:
    def __init__(self, store: Store, run: str, record: RunState, listeners: Sequence[Listener] = ()) -> None:
        self.store = store
        self.run = run
        self.record = record
        self.listeners = listeners
        self._waiting: list[Event] = []
        self._timer: asyncio.TimerHandle | None = None

    def write(self, kind: str, fields: Event, *, sync: bool = False) -> Event:
        event = {"time": now(), "run": self.run, "event": kind, **fields}
        stored = sealed(event)
        if kind in _DERIVED and len(self._waiting) < _MOST_WAITING:
            self._waiting.append(stored)
            self._timer = self._timer or asyncio.get_running_loop().call_later(_LONGEST_WAIT, self._store_soon)
        else:
            self.store.append([*self._waiting, stored], sync=sync)
            self._waiting.clear()
        self._take_in(event, stored)
        return event

    def write_once(self, kind: str, fields: Event, key: str) -> bool:
        """False where another event with the same key came first."""
        event = {"time": now(), "run": self.run, "event": kind, **fields}
        self._store_waiting()
        if is_first := self.store.append_once(stored := sealed(event), key):
            self._take_in(event, stored)
        return is_first

    def _take_in(self, event: Event, stored: Event) -> None:
        self.record.add(event)
        for listener in self.listeners:
            listener(stored)

    def _store_waiting(self) -> None:
        if self._waiting:
            self.store.append(self._waiting)
            self._waiting.clear()

    def _store_soon(self) -> None:
        self._timer = None
        with suppress(JournalError):  # the next event meets it again
            self._store_waiting()

    def close(self) -> None:
        """Before its owner leaves."""
        if self._timer:
            self._timer.cancel()

    def finish(self, status: str, usage: Json, **fields: Json) -> None:
        end: Event = {"status": status, "output": None, "error": None, "pending": [], "usage": usage}
        self.write("run.finished", end | {"mock": self.record.options["mock"]} | fields)

    def fetch_decisions(self) -> None:
        """Takes in what other processes have decided meanwhile."""
        for stored in list(self.store.events(self.run, ["approval.decided"])):
            if stored["id"] not in self.record.decisions:
                self.record.replay(unsealed([stored], strict=False))
                for listener in self.listeners:
                    listener(stored)

    def compact(self, messages: Iterable[Message]) -> list[Json]:
        """A request's messages for `model.called`: new ones in full, stored ones as ranges of their numbers."""
        parts: list[Json] = []
        for message in messages:
            number = self.record.messages.get(message.digest)
            if number is None:
                parts.append(message.to_json())
                for file in message.files:
                    self.store.put_file(self.run, file.digest, file.content)
            elif parts and parts[-1].get("to") == number - 1:
                parts[-1]["to"] = number
            else:
                parts.append({"from": number, "to": number})
        return parts
