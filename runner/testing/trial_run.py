"""Find out which of a run's decisions a new run asks for, by running its case offline."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from runner.errors import InvalidError
from runner.journal.events import ABSENT, ApprovalDecided, ApprovalRequested, Event
from runner.language.loader import load
from runner.runtime.decisions import record_decision
from runner.runtime.lifecycle import start_run
from runner.runtime.results import Pending
from runner.runtime.runtime import Callbacks
from runner.testing.cases import load_cases
from runner.testing.scripted_backend import ScriptedBackend

RequestKey = tuple[str, str | None, str | None]
"""A request's path, call and tool."""


def get_request_key(event: ApprovalRequested | ApprovalDecided) -> RequestKey:
    return event.path, event.call, event.tool


def find_requests(file: Path, decisions: Mapping[RequestKey, ApprovalDecided]) -> set[RequestKey]:
    """Run the only case in `file`, with a journal next to it, and return the requests that it pauses for."""
    workflow, cases = load_cases(file)
    (case,) = cases.cases.values()
    keys_by_id: dict[str, RequestKey] = {}
    requested = set()

    def on_event(event: Event) -> None:
        if isinstance(event, ApprovalRequested):
            keys_by_id[event.id] = get_request_key(event)

    async def decide(items: list[Pending]) -> None:
        for item in items:
            key = keys_by_id[item.id]
            requested.add(key)
            if decision := decisions.get(key):
                _repeat_decision(item, decision)

    callbacks = Callbacks(listeners=[on_event], on_pause=decide)
    budget = case.budget.limits if case.budget else None
    backend = ScriptedBackend(case)
    run = start_run(
        load(workflow), case.inputs, callbacks, budget=budget, approve=case.approve, thread="test", test_double=backend
    )
    environment = {"RUNNER_SEARCH": "", "RUNNER_HOME": str(file.parent)}
    with patch.dict(os.environ, environment), suppress(InvalidError):  # `runner test` reports an invalid case.
        asyncio.run(run)
    return requested


def _repeat_decision(item: Pending, decision: ApprovalDecided) -> None:
    is_edited = decision.decision == "approved" and decision.args != item.args
    args = decision.args if is_edited else None
    value = decision.value if decision.kind == "ask" else ABSENT
    record_decision(item.id, decision.decision, args=args, value=value, note=decision.note, by=decision.by)
