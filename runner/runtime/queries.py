"""Past runs and threads, as the journal holds them: with secrets masked."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from runner.control.approvals import denial
from runner.errors import InvalidError, suggest
from runner.journal.events import Event, now, seconds_between
from runner.journal.histories import stored_turns, thread_runs
from runner.journal.run_state import RunState
from runner.journal.store import RunRow, Store
from runner.journal.store_factory import open_store
from runner.json_data import Json, replace_surrogates
from runner.language.loader import load
from runner.language.workflow import Workflow
from runner.runtime.results import Result, Usage, result_of

_UNFINISHED = ("queued", "running", "paused", "limit", "interrupted")


@dataclass(frozen=True)
class RunSummary:
    result: Result
    workflow: str
    thread: str | None
    started: str

    def to_json(self) -> dict[str, Json]:
        return self.result.to_dict() | {"workflow": self.workflow, "thread": self.thread, "started": self.started}


def _opened() -> closing[Store]:
    return open_store(create=False)


def summarize_run(store: Store, row: RunRow) -> RunSummary:
    if row.status in ("done", "failed", "limit"):
        end = row.last
        result = Result(row.id, row.status, end["output"], end["error"], [], Usage(**end["usage"]), end["mock"])
    else:
        died = row.status == "running" and not store.has_owner(row.id)
        record = RunState(store.events(row.id))
        result = result_of(record, None if record.end else "interrupted" if died else row.status)
    return RunSummary(result, row.workflow, row.thread, row.started)


def list_runs(
    limit: int = -1, *, status: str | None = None, workflow: str | None = None, before: str | None = None
) -> list[RunSummary]:
    """Newest first. `before` is the id of the last run of the page before."""
    stored = {None: (), "interrupted": ("interrupted", "running")}.get(status, (str(status),))
    found: list[RunSummary] = []
    with _opened() as store:
        while rows := store.newest(limit, stored, workflow=workflow, before=before):
            # A run that is stored as running may have lost its process.
            found += (run for run in (summarize_run(store, row) for row in rows) if status in (None, run.result.status))
            if limit < 0 or len(found) >= limit:
                break
            before = rows[-1].id
    return found if limit < 0 else found[:limit]


def list_workflows() -> list[str]:
    with _opened() as store:
        return store.workflows()


def get_run(run: str) -> RunSummary:
    with _opened() as store:
        return summarize_run(store, store.find(run))


def events(run: str, skip: int = 0) -> Iterator[Event]:
    with _opened() as store:
        yield from store.events(store.find(run).id, skip=skip)


def workflow_path(run: str) -> Path:
    """The file that a resume of the run reads."""
    with _opened() as store:
        return store.home.parent / str(next(store.events(store.find(run).id, ["run.started"]))["file"])


def recorded_texts(run: str) -> dict[str, str]:
    with _opened() as store:
        return RunState(store.events(store.find(run).id, ["run.started", "run.resumed"])).texts


def recorded_workflow(run: str) -> Workflow:
    """As it was when the run last started, whatever has become of its files."""
    return load(workflow_path(run), recorded_texts(run), as_recorded=True).workflow


def interrupted_runs() -> list[str]:
    with _opened() as store:
        return [row.id for row in store.newest(statuses=("running", "interrupted")) if not store.has_owner(row.id)]


def unresolved_writes(run: str) -> list[Event]:
    """The intents of writes that may have happened, and that the run is not asking anybody about."""
    kinds = ("run.finished", "tool.called", "tool.returned", "tool.failed", "approval.requested")
    with _opened() as store:
        record = RunState(() if store.has_owner(run) else store.events(run, kinds))
    asked = {(request["path"], request.get("call")) for request in record.pending()}
    return [site.fired[-1] for key, site in record.sites.items() if site.in_doubt and key not in asked]


def failed_by_denial(run: str, error: str) -> bool:
    """Whether `error` is a person's no that a resume would meet again. After a write in doubt, it asks anew."""
    with _opened() as store:
        return any(
            f"node `{event['path']}`: " in error and denial(event) in error
            for event in store.events(run, ["approval.decided"])
            if event["decision"] == "denied" and event["kind"] != "in_doubt"
        )


def threads(thread: str | None = None) -> list[dict[str, Json]]:
    """One entry for each thread and workflow. For a given thread, with its histories."""
    with _opened() as store:
        heads = store.thread_heads(thread and replace_surrogates(thread))
        if thread is not None and not heads:
            known = {str(head.thread) for head in store.thread_heads()}
            raise InvalidError(f"no run has finished in a thread `{thread}`; {suggest(thread, sorted(known))}")
        found = []
        for head in heads:
            entry = {"thread": head.thread, "workflow": head.workflow, "run": head.id, "updated": head.last["time"]}
            if thread is not None:
                turns = stored_turns(store, head.id).items()
                entry["histories"] = {name: [message for turn in own for message in turn] for name, own in turns}
            found.append(entry)
        return found


def prune(older_than: float, *, unfinished: bool = False, dry_run: bool = False) -> list[str]:
    """Deletes runs whose last activity is that many seconds ago, but none that a kept run's thread builds on."""
    from runner.tools.builtin.lessons import forget_own_lessons

    with _opened() as store:
        rows, today = store.newest(), now()
        old = {row.id for row in rows if seconds_between(row.last["time"], today) >= older_than}
        for row in rows:
            if row.id in old and row.status in _UNFINISHED and (not unfinished or _is_live(store, row)):
                old.remove(row.id)
        for row in rows:
            if row.id not in old and (row.thread or row.status != "done"):
                start = next(store.events(row.id, ["run.started"]))
                for earlier, _ in thread_runs(store, start["continues"]):
                    if earlier not in old:
                        break
                    old.remove(earlier)
        doomed = [row.id for row in rows if row.id in old]
        if doomed and not dry_run:
            pools = _pools(store, doomed)
            store.delete(doomed)
            forget_own_lessons(store.home, doomed)
            for pool in pools and pools - _pools(store, [row.id for row in rows if row.id not in old]):
                store.delete_budget(pool)
            for run in doomed:
                store.retire(run)
        return doomed


def _is_live(store: Store, row: RunRow) -> bool:
    return row.status == "queued" or store.has_owner(row.id)


def _pools(store: Store, runs: list[str]) -> set[str]:
    """The budgets of the batches that they belong to."""
    return {
        pool for run in runs for start in store.events(run, ["run.started"]) if (pool := start["options"].get("pool"))
    }
