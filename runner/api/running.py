"""Starting and resuming runs."""

import uuid
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.api.options import Limits, Models, Options
from runner.api.results import Result, result_of
from runner.api.session import Observers, Script, Session
from runner.data import Json, to_json, well_formed
from runner.errors import InvalidError, NodeError
from runner.journal.histories import digests_of, histories_after
from runner.journal.record import Record
from runner.journal.sqlite import Store, default_home, portable
from runner.journal.writer import Journal, unsealed
from runner.language.inputs import checked_inputs, files_in, read_attachment
from runner.language.loader import Loaded, load
from runner.secrets import SECRETS


async def start_run(
    loaded: Loaded,
    inputs: Mapping[str, object] | None,
    observers: Observers,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    thread: str | None = None,
    mock: bool = False,
    reuse: str | None = None,
    script: Script | None = None,
) -> Result:
    """Raises `InvalidError` or `JournalError` where no run can start."""
    SECRETS.refresh()
    options = Options(mock=mock).changed(model, budget, approve)
    given = _checked(loaded, inputs or {})
    if thread is not None and not thread.strip():
        raise InvalidError("a thread needs a name, such as `--thread support-42`")
    thread = thread and well_formed(thread)
    with closing(Store(default_home())) as store:
        options = replace(options, reuse=store.find(reuse).id if reuse else None)
        file = portable(loaded.workflow.path, store.home)
        name = loaded.workflow.name or file
        heads = (
            [head.id for head in store.thread_heads(thread) if head.workflow == SECRETS.seal(name)] if thread else []
        )
        continues = heads[0] if heads else None
        histories = histories_after(store, continues)
        journal = Journal(store, uuid.uuid4().hex[:12], Record((), digests_of(histories)), observers.on_event)
        session = Session(journal, loaded, given, options, histories, _reusable(store, options), observers, script)
        start = {"workflow": name, "file": file, "inputs": given, "mock": mock}
        start |= {"thread": None if mock else thread, "continues": continues}  # made-up turns stay out of a thread
        try:
            with store.owning(journal.run):
                return await session.run(start)
        finally:
            _tidy(journal)


async def resume_run(
    run: str, observers: Observers, *, model: Models = None, budget: Limits = None, approve: str | None = None
) -> Result:
    """Raises `InvalidError` or `JournalError` where the run cannot go on."""
    SECRETS.refresh()
    with closing(Store(default_home(), create=False)) as store:
        run = store.find(run).id
        with store.owning(run) as owned:
            if not owned:
                raise RunningError(f"run {run} is still going on in another process; wait for it, or stop that one")
            if store.find(run).status == "done":
                store.retire(run)
                return result_of(Record(unsealed(store.events(run), strict=False)))
            opening = Record(unsealed(store.events(run, ["run.started", "run.resumed"]), strict=False))
            loaded = load(store.home.parent / opening.start["file"], opening.texts)
            histories = histories_after(store, opening.start["continues"])
            journal = Journal(
                store, run, Record(unsealed(store.events(run)), digests_of(histories)), observers.on_event
            )
            options = Options(**journal.record.options).changed(model, budget, approve)
            inputs = _checked_again(loaded, journal.record.start["inputs"])
            result = await Session(
                journal, loaded, inputs, options, histories, _reusable(store, options), observers
            ).run(None)
        _tidy(journal)
        return result


class RunningError(InvalidError):
    """The run has a live owner."""


def _checked(loaded: Loaded, inputs: Mapping[str, object]) -> Json:
    try:
        checked = checked_inputs(loaded.workflow, to_jsonable_python(dict(inputs)), Path.cwd())
        for name, value in checked.items():
            _check_finite(name, value)
        for path in files_in(loaded.workflow, checked):
            read_attachment(Path(path))
    except (NodeError, PydanticSerializationError, UnicodeError) as error:
        raise InvalidError(str(error)) from None
    return checked


def _check_finite(name: str, value: Json) -> None:
    try:
        to_json(value)
    except ValueError:
        raise InvalidError(f"the input `{name}` holds NaN or an infinity, which JSON lacks; give None") from None


def _checked_again(loaded: Loaded, inputs: Json) -> Json:
    """An edit may have added an input with a default, or taken one away."""
    kept = {name: value for name, value in inputs.items() if name in loaded.workflow.inputs.fields}
    try:
        return checked_inputs(loaded.workflow, kept, Path.cwd())
    except NodeError as error:
        raise InvalidError(
            f"after the edit of {loaded.workflow.path.name}, {error}; give a new input a `default`"
        ) from None


def _reusable(store: Store, options: Options) -> Record | None:
    record = Record(unsealed(store.events(options.reuse))) if options.reuse else None
    return record if record and record.start and not record.options["mock"] else None


def _tidy(journal: Journal) -> None:
    record = journal.record
    if not record.start or (record.end and record.end["status"] == "done"):
        journal.store.retire(journal.run)
