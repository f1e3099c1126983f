"""The histories of a thread. Each run stores only the turns that it added, and names the run that it continues."""

from collections.abc import Iterator, Mapping

from runner.journal.events import Event
from runner.journal.store import Store
from runner.journal.writer import unsealed
from runner.json_data import Json
from runner.messages import Message, Turn

Histories = dict[str, tuple[Turn, ...]]


def thread_runs(store: Store, run: str | None) -> Iterator[tuple[str, Event]]:
    """`run` and the runs that it continues, newest first, each with its last `run.*` event."""
    while run:
        start, *_, end = store.events(run, ["run.started", "run.finished"])
        yield run, end
        run = start["continues"]


def stored_turns(store: Store, run: str | None) -> dict[str, list[Json]]:
    """By history, as they are stored: with secrets masked."""
    turns: dict[str, list[Json]] = {}
    for _, end in reversed(list(thread_runs(store, run))):
        for name, added in end["turns"].items():
            turns.setdefault(name, []).extend(added)
    return turns


def load_histories(store: Store, run: str | None) -> Histories:
    (thread,) = unsealed([{"event": "thread", "turns": stored_turns(store, run)}])
    return parse_turns(thread["turns"], store)


def parse_turns(stored: Mapping[str, Json], store: Store) -> Histories:
    return {
        name: tuple(tuple(Message.from_json(message, store.file_content) for message in turn) for turn in turns)
        for name, turns in stored.items()
    }


def turns_added(before: Mapping[str, tuple[Turn, ...]], after: Mapping[str, tuple[Turn, ...]]) -> dict[str, Json]:
    return {
        name: [[message.to_json() for message in turn] for turn in turns[len(before.get(name, ())) :]]
        for name, turns in after.items()
    }


def message_digests(histories: Histories) -> Iterator[str]:
    return (message.digest for turns in histories.values() for turn in turns for message in turn)
