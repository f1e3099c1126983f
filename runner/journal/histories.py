"""The histories of a thread. Each run stores only the turns that it added, and names the run that it continues."""

from collections.abc import Iterator, Mapping

from runner.journal.events import RunFinished
from runner.journal.masking import unmask_value
from runner.journal.reader import find_events, read_start
from runner.journal.store import Store
from runner.json_data import Json
from runner.messages import Message, Turn

Histories = dict[str, tuple[Turn, ...]]


def thread_runs(store: Store, run: str | None) -> Iterator[str]:
    """Yield `run` and the runs that it continues, newest first."""
    while run:
        yield run
        run = read_start(store, run).continues


def stored_turns(store: Store, run: str | None) -> dict[str, list[Json]]:
    """Return a thread's turns up to and including `run`, by history, with secrets masked."""
    turns: dict[str, list[Json]] = {}
    for earlier_run in reversed(list(thread_runs(store, run))):
        finish = find_events(store, earlier_run, RunFinished)[-1]
        for name, added in (finish.turns or {}).items():
            turns.setdefault(name, []).extend(added)
    return turns


def inherited_messages(store: Store, run: str | None) -> list[Json]:
    """Return the messages that a run which continues `run` starts with, in the order of their numbers."""
    histories = stored_turns(store, run).values()
    return [message for turns in histories for turn in turns for message in turn]


def load_histories(store: Store, run: str | None) -> Histories:
    """Return the histories as `run` left them, with their secrets and attachments restored."""
    return parse_turns(unmask_value(stored_turns(store, run)), store)


def parse_turns(stored: Mapping[str, Json], store: Store) -> Histories:
    def parse_turn(turn: list[Json]) -> Turn:
        return tuple(Message.from_json(message, store.file_content) for message in turn)

    return {name: tuple(map(parse_turn, turns)) for name, turns in stored.items()}


def turns_added(before: Histories, after: Histories) -> dict[str, list[Json]]:
    """Return the turns that only `after` has, as JSON."""
    added = {}
    for name, turns in after.items():
        new_turns = turns[len(before.get(name, ())) :]
        added[name] = [[message.to_json() for message in turn] for turn in new_turns]
    return added


def message_digests(histories: Histories) -> list[str]:
    return [message.digest for turns in histories.values() for turn in turns for message in turn]
