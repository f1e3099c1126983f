"""The histories of a thread. Each run stores only the turns that it added, and names the runs that it continues."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from runner.journal.events import RunFinished, RunStarted
from runner.journal.masking import unmask_field
from runner.journal.reader import find_events
from runner.journal.store import Store
from runner.json_data import Json
from runner.messages import Message, Turn

Histories = dict[str, tuple[Turn, ...]]


def thread_runs(store: Store, parents: Sequence[str]) -> list[str]:
    """Return `parents` and the runs that they build on, in the order of their turns. A pruned run is left out."""
    ordered = []
    seen: set[str] = set()
    stack = [(run, False) for run in reversed(parents)]
    while stack:
        run, has_parents_listed = stack.pop()
        if has_parents_listed:
            ordered.append(run)
        elif run not in seen:
            seen.add(run)
            for start in find_events(store, run, RunStarted):
                stack.append((run, True))
                stack += [(parent, False) for parent in reversed(start.parents)]
    return ordered


def find_parents(store: Store, thread: str, workflow: str) -> list[str]:
    """Return the runs that a new turn continues: the last to finish, after any that overlapped and that it lacks."""
    finished = store.finished_in_thread(thread, workflow)
    if not finished:
        return []
    covered = set(thread_runs(store, finished[-1:]))
    return [*(run for run in finished if run not in covered), finished[-1]]


def stored_turns(store: Store, parents: Sequence[str]) -> dict[str, list[Json]]:
    """Return a thread's turns up to and including `parents`, by history, with secrets masked."""
    return _join_turns(finish.get("turns") for finish in _read_finishes(store, parents))


def inherited_messages(store: Store, start: RunStarted) -> list[Json]:
    """Return the messages that a run starts with, in the order of their numbers."""
    histories = stored_turns(store, start.parents).values()
    return [message for turns in histories for turn in turns for message in turn]


def load_histories(store: Store, start: RunStarted) -> Histories:
    """Return the histories that a run starts with, with their secrets and attachments restored."""
    turns = _join_turns(unmask_field(finish, "turns") for finish in _read_finishes(store, start.parents))
    return parse_turns(turns, store)


def _read_finishes(store: Store, parents: Sequence[str]) -> Iterator[Json]:
    for run in thread_runs(store, parents):
        yield from list(store.events(run, [RunFinished.name]))[-1:]


def _join_turns(added_by_run: Iterable[Mapping[str, list[Json]] | None]) -> dict[str, list[Json]]:
    turns: dict[str, list[Json]] = {}
    for added_by_history in added_by_run:
        for name, added in (added_by_history or {}).items():
            turns.setdefault(name, []).extend(added)
    return turns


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
