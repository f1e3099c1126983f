"""Starting and resuming runs."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.api.options import Limits, Models, Options
from runner.api.results import Result, result_of
from runner.api.session import Job, Session
from runner.api.workshop import Observers, Script, Workshop
from runner.data import Json, to_json, well_formed
from runner.errors import InvalidError, JournalError, NodeError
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
    given = checked_values(loaded, inputs or {})
    if thread is not None and not thread.strip():
        raise InvalidError("a thread needs a name, such as `--thread support-42`")
    with closing(Store(default_home())) as store:
        job = Job(loaded, given, replace(options, reuse=store.find(reuse).id if reuse else None))
        async with Workshop(store, observers, mock=mock, script=script) as shop:
            return await begin(shop, uuid.uuid4().hex[:12], job, thread and well_formed(thread))


async def begin(shop: Workshop, run: str, job: Job, thread: str | None = None) -> Result:
    store, workflow, mock = shop.store, job.loaded.workflow, job.options.mock
    file = portable(workflow.path, store.home)
    name = workflow.name or file
    heads = store.thread_heads(thread) if thread else []
    continues = next((head.id for head in heads if head.workflow == SECRETS.seal(name)), None)
    histories = histories_after(store, continues)
    journal = Journal(store, run, Record((), digests_of(histories)), shop.observers.on_event)
    start = {"workflow": name, "file": file, "inputs": job.inputs, "mock": mock}
    start |= {"thread": None if mock else thread, "continues": continues}  # made-up turns stay out of a thread
    with _owned(store, run):
        return await Session(shop, journal, job, histories).run(start)


async def resume_run(
    run: str, observers: Observers, *, model: Models = None, budget: Limits = None, approve: str | None = None
) -> Result:
    """Raises `InvalidError` or `JournalError` where the run cannot go on."""
    SECRETS.refresh()
    with closing(Store(default_home(), create=False)) as store:
        run = store.find(run).id
        mock = Record(store.events(run, ["run.started"])).options["mock"]
        async with Workshop(store, observers, mock=mock) as shop:
            return await go_on(shop, run, lambda options: options.changed(model, budget, approve))


async def go_on(shop: Workshop, run: str, change: Callable[[Options], Options], loaded: Loaded | None = None) -> Result:
    store = shop.store
    with _owned(store, run):
        if store.find(run).status == "done":
            return result_of(Record(unsealed(store.events(run), strict=False)))
        opening = Record(unsealed(store.events(run, ["run.started", "run.resumed"]), strict=False))
        loaded = loaded or load(store.home.parent / opening.start["file"], opening.texts)
        histories = histories_after(store, opening.start["continues"])
        record = Record(unsealed(store.events(run)), digests_of(histories))
        job = Job(loaded, _checked_again(loaded, record.start["inputs"]), change(Options(**record.options)))
        return await Session(shop, Journal(store, run, record, shop.observers.on_event), job, histories).run(None)


@contextmanager
def _owned(store: Store, run: str) -> Iterator[None]:
    with store.owning(run) as owned:
        if not owned:
            raise RunningError(f"run {run} is still going on in another process; wait for it, or stop that one")
        try:
            yield
        finally:
            with suppress(JournalError):
                if store.status_of(run) in (None, "done"):
                    store.retire(run)


class RunningError(InvalidError):
    """The run has a live owner."""


def checked_values(loaded: Loaded, inputs: Mapping[str, object]) -> Json:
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
