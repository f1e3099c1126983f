"""Read past runs and threads from the journal, with secrets masked."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from runner.control.approvals import denial_message
from runner.errors import InvalidError, suggest
from runner.journal.events import (
    ApprovalDecided,
    ApprovalRequested,
    Event,
    EventJson,
    ModelCalled,
    RunFinished,
    RunResumed,
    RunStarted,
    ToolCalled,
    ToolEvent,
    ToolFailed,
    ToolReturned,
)
from runner.journal.histories import find_parents, inherited_messages, stored_turns
from runner.journal.reader import find_events, read_events, read_start
from runner.journal.run_state import RunState
from runner.journal.store import RunRow, Store
from runner.journal.store_factory import open_store
from runner.journal.stored_messages import expand_messages, messages_stored_by
from runner.json_data import Json, replace_surrogates
from runner.language.loader import load
from runner.language.workflow import Workflow
from runner.runtime.results import Result, Usage, build_result


@dataclass(frozen=True)
class RunSummary:
    result: Result
    workflow: str
    thread: str | None
    started: str

    def to_json(self) -> dict[str, Json]:
        return self.result.to_dict() | {"workflow": self.workflow, "thread": self.thread, "started": self.started}


def summarize_run(store: Store, row: RunRow) -> RunSummary:
    last = row.last_event
    if isinstance(last, RunFinished) and last.status in ("done", "failed", "limit"):
        # Nothing is pending, so the last event has the whole result.
        result = Result(row.id, last.status, last.output, last.error, usage=Usage(**last.usage), mock=last.mock)
    else:
        has_died = row.status == "running" and not store.is_locked(row.id)
        state = RunState(read_events(store, row.id))
        result = build_result(state, status_if_unfinished="interrupted" if has_died else row.status)
    return RunSummary(result, row.workflow, row.thread, row.started)


def list_runs(
    limit: int = -1, *, status: str | None = None, workflow: str | None = None, before: str | None = None
) -> list[RunSummary]:
    """List runs, newest first. For the next page, `before` is the id of this page's last run."""
    stored_statuses = [] if status is None else [status]
    if status == "interrupted":
        stored_statuses.append("running")  # Its process may have died.
    found: list[RunSummary] = []
    with open_store(create=False) as store:
        while rows := store.newest(limit, stored_statuses, workflow=workflow, before=before):
            summaries = [summarize_run(store, row) for row in rows]
            found += [summary for summary in summaries if status in (None, summary.result.status)]
            if limit < 0 or len(found) >= limit:
                break
            before = rows[-1].id
    return found if limit < 0 else found[:limit]


def list_workflows() -> list[str]:
    with open_store(create=False) as store:
        return store.workflows()


def get_run(run: str) -> RunSummary:
    with open_store(create=False) as store:
        return summarize_run(store, store.find(run))


def run_events(run: str, skip: int = 0) -> Iterator[Event]:
    with open_store(create=False) as store:
        yield from read_events(store, store.find(run).id, skip=skip)


def events(run: str, skip: int = 0) -> Iterator[EventJson]:
    """Yield a run's events exactly as they are stored, for JSON output."""
    with open_store(create=False) as store:
        yield from store.events(store.find(run).id, skip=skip)


def prompt_at(run: str, position: int) -> list[Json]:
    """Return all messages of the `model.called` at this position among the run's events, counted from 0."""
    with open_store(create=False) as store:
        run_id = store.find(run).id
        events_so_far = list(islice(read_events(store, run_id), position + 1))
        request = events_so_far[position] if position < len(events_so_far) else None
        if not isinstance(request, ModelCalled):
            raise InvalidError(f"event {position} of run {run} is not a `model.called`; events count from 0")
        messages = inherited_messages(store, read_start(store, run_id))
    for event in events_so_far:
        messages += messages_stored_by(event)
    return expand_messages(request, messages)


def workflow_path(run: str) -> Path:
    """Return the file that a resume of the run reads."""
    with open_store(create=False) as store:
        return store.home.parent / read_start(store, store.find(run).id).file


def recorded_texts(run: str) -> dict[str, str]:
    with open_store(create=False) as store:
        return RunState(read_events(store, store.find(run).id, [RunStarted, RunResumed])).texts


def recorded_workflow(run: str) -> Workflow:
    """Load a run's workflow as it was at the last start or resume, even if its files have changed since."""
    return load(workflow_path(run), recorded_texts(run), as_recorded=True).workflow


def interrupted_runs() -> list[str]:
    with open_store(create=False) as store:
        rows = store.newest(statuses=("running", "interrupted"))
        return [row.id for row in rows if not store.is_locked(row.id)]


def unresolved_writes(run: str) -> list[ToolEvent]:
    """Return the writes in doubt that no pending request asks about."""
    with open_store(create=False) as store:
        if store.is_locked(run):  # Its writes may simply be in flight.
            return []
        state = RunState(
            read_events(store, run, [RunFinished, ToolCalled, ToolReturned, ToolFailed, ApprovalRequested])
        )
    asked_about = {(request.path, request.call) for request in state.pending()}
    return [call.writes[-1] for key, call in state.tool_calls.items() if call.in_doubt and key not in asked_about]


def failed_by_denial(run: str, error: str) -> bool:
    """Return whether `error` is a denial that a resume would replay. A denied write in doubt is asked about again."""
    with open_store(create=False) as store:
        decisions = find_events(store, run, ApprovalDecided)
    denials = [decision for decision in decisions if decision.decision == "denied" and decision.kind != "in_doubt"]
    return any(f"node `{denial.path}`: " in error and denial_message(denial) in error for denial in denials)


def list_threads(thread: str | None = None) -> list[dict[str, Json]]:
    """Return one entry for each thread and workflow. The entries of a given thread also have their histories."""
    with open_store(create=False) as store:
        if thread is None:
            return [_describe_thread(head) for head in store.thread_heads()]
        heads = store.thread_heads(replace_surrogates(thread))
        if not heads:
            known = sorted({str(head.thread) for head in store.thread_heads()})
            raise InvalidError(f"no run has finished in a thread `{thread}`; {suggest(thread, known)}")
        return [_describe_thread(head) | {"histories": _history_messages(store, head)} for head in heads]


def _describe_thread(head: RunRow) -> dict[str, Json]:
    return {"thread": head.thread, "workflow": head.workflow, "run": head.id, "updated": head.last_event.time}


def _history_messages(store: Store, head: RunRow) -> dict[str, list[Json]]:
    histories = stored_turns(store, find_parents(store, str(head.thread), head.workflow))
    return {name: [message for turn in turns for message in turn] for name, turns in histories.items()}
