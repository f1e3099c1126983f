"""Starting and resuming runs."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.control.interrupts import BATCH
from runner.errors import InvalidError, NodeError
from runner.journal.histories import load_histories, message_digests
from runner.journal.run_state import RunState
from runner.journal.store import portable_path
from runner.journal.store_factory import open_store
from runner.journal.writer import Journal, unsealed
from runner.json_data import Json, replace_surrogates, to_json
from runner.language.inputs import check_inputs, files_in, read_attachment
from runner.language.loader import LoadedWorkflow, load
from runner.runtime.options import Limits, Models, Options
from runner.runtime.reopening import opening_of, reopened
from runner.runtime.results import Result, result_of
from runner.runtime.run_lock import lock_run
from runner.runtime.runtime import Callbacks, Runtime, TestDouble
from runner.runtime.session import RunRequest, Session
from runner.secrets import SECRETS


async def start_run(
    loaded: LoadedWorkflow,
    inputs: Mapping[str, object] | None,
    observers: Callbacks,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    thread: str | None = None,
    mock: bool = False,
    reuse: str | None = None,
    cluster: bool = False,
    script: TestDouble | None = None,
) -> Result:
    """Raises `InvalidError` or `JournalError` where no run can start."""
    SECRETS.refresh()
    options = Options(mock=mock).on_cluster(cluster).changed(model, budget, approve)
    given = validate_inputs(loaded, inputs or {})
    if thread is not None and not thread.strip():
        raise InvalidError("a thread needs a name, such as `--thread support-42`")
    with open_store() as store:
        job = RunRequest(loaded, given, replace(options, reuse=store.find(reuse).id if reuse else None))
        async with Runtime(store, observers, mock=mock, script=script) as shop:
            return await start_request(shop, uuid.uuid4().hex[:12], job, thread and replace_surrogates(thread))


async def start_request(shop: Runtime, run: str, job: RunRequest, thread: str | None = None) -> Result:
    store, workflow, mock = shop.store, job.loaded.workflow, job.options.mock
    name = workflow.name or portable_path(workflow.path, store.home)
    heads = store.thread_heads(thread) if thread else []
    continues = next((head.id for head in heads if head.workflow == SECRETS.mask(name)), None)
    start = {"workflow": name, "file": store.place_of(workflow.path), "inputs": job.inputs, "mock": mock}
    start |= {"thread": None if mock else thread, "continues": continues}  # made-up turns stay out of a thread
    if job.options.queue:
        return await shop.cluster.begin(run, job, start)
    histories = load_histories(store, continues)
    journal = Journal(store, run, RunState((), message_digests(histories)), shop.observers.on_event)
    with lock_run(store, run):
        return await Session(shop, journal, job, histories).run(start)


async def resume_run(
    run: str,
    observers: Callbacks,
    *,
    model: Models = None,
    budget: Limits = None,
    approve: str | None = None,
    cluster: bool | None = None,
) -> Result:
    """Raises `InvalidError` or `JournalError` where the run cannot go on."""
    SECRETS.refresh()
    with open_store(create=False) as store:
        found = store.find(run)
        # Who raises the very budget that stopped this row takes the row out of its batch's.
        leaves = found.last.get("of") == BATCH and found.last["key"] in (budget or {})

        def change(options: Options) -> Options:
            options = options.on_cluster(cluster).changed(model, budget, approve)
            return replace(options, pool=None) if leaves else options

        async with Runtime(store, observers, mock=opening_of(store, found.id).options["mock"]) as shop:
            return await continue_run(shop, found.id, change)


async def continue_run(
    shop: Runtime, run: str, change: Callable[[Options], Options], loaded: LoadedWorkflow | None = None
) -> Result:
    store = shop.store
    if store.status_of(run) != "done" and (options := change(Options(**opening_of(store, run).options))).queue:
        return await shop.cluster.go_on(run, options, loaded)
    with lock_run(store, run):
        if store.status_of(run) == "done":
            return result_of(RunState(unsealed(store.events(run), strict=False)))
        opening = opening_of(store, run)
        loaded = loaded or load(store.home.parent / opening.start["file"], opening.texts)
        return await reopened(shop, opening, loaded, change(Options(**opening.options))).run(None)


def validate_inputs(loaded: LoadedWorkflow, inputs: Mapping[str, object]) -> Json:
    try:
        checked = check_inputs(loaded.workflow, to_jsonable_python(dict(inputs)), Path.cwd())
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
