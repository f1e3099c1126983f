"""What a model was sent, put together again from the messages that the journal stores once."""

from itertools import islice

from runner.errors import InvalidError
from runner.journal.histories import stored_turns
from runner.journal.run_state import messages_sent, messages_stored_by
from runner.journal.store_factory import open_store
from runner.json_data import Json


def prompt_of(run: str, position: int) -> list[Json]:
    """The messages of the `model.called` at this position among the run's events, from 0. Secrets are masked."""
    with open_store(create=False) as store:
        events = list(islice(store.events(store.find(run).id), position + 1))
        if len(events) <= position or events[position]["event"] != "model.called":
            raise InvalidError(f"event {position} of run {run} is no `model.called`; events count from 0")
        inherited = stored_turns(store, events[0]["continues"])
    stored = [message for turns in inherited.values() for turn in turns for message in turn]
    return messages_sent(events[position], stored + [new for event in events for new in messages_stored_by(event)])
