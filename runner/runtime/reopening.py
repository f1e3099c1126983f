"""A run as the journal left it, ready to go on."""

from pathlib import Path

from runner.errors import InvalidError, NodeError
from runner.journal.histories import digests_of, histories_after
from runner.journal.run_state import Record
from runner.journal.store import Store
from runner.journal.writer import Journal, unsealed
from runner.json_data import Json
from runner.language.inputs import checked_inputs
from runner.language.loader import Loaded
from runner.runtime.options import Options
from runner.runtime.runtime import Workshop
from runner.runtime.session import Job, Session


def opening_of(store: Store, run: str) -> Record:
    """Its start, and its latest options and files."""
    return Record(unsealed(store.events(run, ["run.started", "run.resumed"]), strict=False))


def reopened(shop: Workshop, opening: Record, loaded: Loaded, options: Options, inputs: Json = None) -> Session:
    """For the run's owner. `inputs` replace the recorded ones."""
    store, run = shop.store, opening.start["run"]
    histories = histories_after(store, opening.start["continues"])
    record = Record(unsealed(store.events(run)), digests_of(histories))
    job = Job(loaded, _checked_again(loaded, inputs or record.start["inputs"]), options)
    return Session(shop, Journal(store, run, record, shop.observers.on_event), job, histories)


def _checked_again(loaded: Loaded, inputs: Json) -> Json:
    """An edit may have added an input with a default, or taken one away."""
    kept = {name: value for name, value in inputs.items() if name in loaded.workflow.inputs.fields}
    try:
        return checked_inputs(loaded.workflow, kept, Path.cwd())
    except NodeError as error:
        raise InvalidError(
            f"after the edit of {loaded.workflow.path.name}, {error}; give a new input a `default`"
        ) from None
