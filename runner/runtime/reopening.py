"""A run as the journal left it, ready to go on."""

from pathlib import Path

from runner.errors import InvalidError, NodeError
from runner.journal.histories import load_histories, message_digests
from runner.journal.run_state import RunState
from runner.journal.store import Store
from runner.journal.writer import Journal, unsealed
from runner.json_data import Json
from runner.language.inputs import check_inputs
from runner.language.loader import LoadedWorkflow
from runner.runtime.options import Options
from runner.runtime.runtime import Runtime
from runner.runtime.session import RunRequest, Session


def opening_of(store: Store, run: str) -> RunState:
    """Its start, and its latest options and files."""
    return RunState(unsealed(store.events(run, ["run.started", "run.resumed"]), strict=False))


def reopened(
    shop: Runtime, opening: RunState, loaded: LoadedWorkflow, options: Options, inputs: Json = None
) -> Session:
    """For the run's owner. `inputs` replace the recorded ones."""
    store, run = shop.store, opening.start["run"]
    histories = load_histories(store, opening.start["continues"])
    record = RunState(unsealed(store.events(run)), message_digests(histories))
    job = RunRequest(loaded, _checked_again(loaded, inputs or record.start["inputs"]), options)
    return Session(shop, Journal(store, run, record, shop.observers.on_event), job, histories)


def _checked_again(loaded: LoadedWorkflow, inputs: Json) -> Json:
    """An edit may have added an input with a default, or taken one away."""
    kept = {name: value for name, value in inputs.items() if name in loaded.workflow.inputs.fields}
    try:
        return check_inputs(loaded.workflow, kept, Path.cwd())
    except NodeError as error:
        raise InvalidError(
            f"after the edit of {loaded.workflow.path.name}, {error}; give a new input a `default`"
        ) from None
