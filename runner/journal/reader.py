"""Read a run's events from a store."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from runner.errors import CorruptJournalError
from runner.journal.events import BaseEvent, Event, RunResumed, RunStarted, parse_event
from runner.journal.masking import unmask_events
from runner.journal.run_state import RunState
from runner.journal.store import Store

E = TypeVar("E", bound=BaseEvent)


def read_events(store: Store, run: str, only: Sequence[type[Event]] = (), *, skip: int = 0) -> Iterator[Event]:
    """Yield all events, or those of the given types, with their secrets masked."""
    names = [event_type.name for event_type in only]
    return map(parse_event, store.events(run, names, skip))


def read_unmasked(store: Store, run: str, only: Sequence[type[Event]] = (), *, strict: bool) -> Iterator[Event]:
    """Yield events with their secrets restored. See `unmask_events` for `strict`."""
    names = [event_type.name for event_type in only]
    return unmask_events(store.events(run, names), strict=strict)


def find_events(store: Store, run: str, event_type: type[E]) -> list[E]:
    """Return the events of one type, with their secrets masked."""
    events = map(parse_event, store.events(run, [event_type.name]))
    return [event for event in events if isinstance(event, event_type)]


def read_start(store: Store, run: str) -> RunStarted:
    """Return a run's first event, with its secrets masked."""
    events = find_events(store, run, RunStarted)
    if not events:
        raise CorruptJournalError(f"run {run} is missing from the journal {store.name}; restore it from a backup")
    return events[0]


def read_setup(store: Store, run: str) -> RunState:
    """Return a state that has only the run's start, and its latest options and files."""
    return RunState(read_unmasked(store, run, [RunStarted, RunResumed], strict=False))
