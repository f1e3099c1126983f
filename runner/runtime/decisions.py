"""List the requests that wait for a person, and record decisions on them."""

import getpass
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from runner.control.approvals import build_decision
from runner.errors import InvalidError, JournalError, NodeError, format_names
from runner.journal.events import (
    ABSENT,
    ApprovalDecided,
    ApprovalRequested,
    RunFinished,
    RunResumed,
    RunStarted,
    Verdict,
    or_none,
    parse_event,
)
from runner.journal.masking import mask_event
from runner.journal.reader import read_events, read_unmasked
from runner.journal.run_state import RunState
from runner.journal.store import Store
from runner.journal.store_factory import open_store
from runner.journal.writer import Listener
from runner.json_data import Json, abbreviate
from runner.language.diagnostics import Source, SourceLocation
from runner.language.templates import Template
from runner.language.validation import Schema, parse_as
from runner.runtime.abandoned_writes import request_decisions
from runner.runtime.results import Pending, pending_items
from runner.secrets import SECRETS

_DECISION_EVENTS = (RunStarted, RunResumed, RunFinished, ApprovalRequested, ApprovalDecided)
_MAX_SUGGESTED_IDS = 3


@dataclass(frozen=True)
class TypedText:
    """Text that a person typed. It is parsed as the type that the request asks for."""

    text: str


def pending() -> list[Pending]:
    """Return everything that waits for a person, oldest run first."""
    items = []
    with open_store(create=False) as store:
        for run in reversed(store.newest(statuses=("paused", "queued", "running", "interrupted"))):
            if run.status in ("running", "interrupted"):
                with suppress(JournalError):  # The journal may be read-only. A resume makes the same requests.
                    request_decisions(store, run.id)
            items += pending_items(RunState(read_events(store, run.id, _DECISION_EVENTS)))
    return items


def decided_runs() -> list[str]:
    """Return the paused runs that have a decision to act on, and that no process is continuing."""
    with open_store(create=False) as store:
        runs = [row.id for row in reversed(store.newest(statuses=("paused",)))]
        decided = [run for run in runs if RunState(read_events(store, run, _DECISION_EVENTS)).can_continue()]
        return [run for run in decided if not store.is_locked(run)]


def record_decision(
    id: str,
    verdict: Verdict,
    *,
    args: Json = None,
    value: Json = ABSENT,
    note: str | None = None,
    by: str | None = None,
    listeners: Sequence[Listener] = (),
) -> str:
    """Record a decision and return the id of its run. If it is not valid, record nothing and raise `InvalidError`."""
    SECRETS.refresh()
    run = id.partition("-")[0]
    with open_store(create=False) as store:
        request = _find_open_request(store, run, id)
        if verdict == "approved":
            _check_answer_form(request, args, value)
            args = None if args is None else _validate_args(request, args)
            value = ABSENT if value is ABSENT else _validate_value(request, value)
        else:
            args = None
            value = ABSENT
        decision = build_decision(request, verdict, by=by or _user_name(), note=note, edited_args=args, value=value)
        stored = mask_event(decision)
        if not store.append_once(stored, id):
            raise _already_decided(_read_decisions(store, run).decisions[id])
    for listener in listeners:
        listener(parse_event(stored))
    return run


def _read_decisions(store: Store, run: str) -> RunState:
    if not run.isalnum():  # It cannot be an id, and the database may not accept it.
        return RunState()
    return RunState(read_unmasked(store, run, _DECISION_EVENTS, strict=False))


def _find_open_request(store: Store, run: str, id: str) -> ApprovalRequested:
    state = _read_decisions(store, run)
    if id in state.decisions:
        raise _already_decided(state.decisions[id])
    for request in state.pending():
        if request.id == id:
            return request
    if any(request.id == id for request in state.requests.values()):
        raise InvalidError(f"the run has moved past `{id}`; `runner pending` lists what is waiting now")
    # People often give `last` or a run's id, as other commands accept.
    ids = [item.id for item in pending() if id in ("last", item.run)]
    hint = f"did you mean {format_names(ids[-_MAX_SUGGESTED_IDS:])}?" if ids else "`runner pending` lists the ids"
    raise InvalidError(f"nothing is pending with the id `{id}` in {store.name}; {hint}")


def _already_decided(decision: ApprovalDecided) -> InvalidError:
    return InvalidError(f"`{decision.id}` was already {decision.decision} by {decision.by}, and a decision is final")


def _check_answer_form(request: ApprovalRequested, args: Json, value: Json) -> None:
    has_value = value is not ABSENT
    needs_value = request.kind == "ask" and or_none(request.returns) is not None
    accepts_value = needs_value or request.kind == "in_doubt" or request.warning is not None
    if args is not None and (request.kind == "ask" or has_value):
        raise InvalidError("arguments apply only to a tool call that will run; leave `--args` out")
    if has_value and not accepts_value:
        raise InvalidError("this is a yes or a no, and takes no value; leave `--value` out, or use `--note`")
    if needs_value and not has_value:
        schema = abbreviate(request.returns, 400)
        raise InvalidError(f"this question needs an answer that fits {schema}; give it with `--value`")


def _validate_value(request: ApprovalRequested, value: Json) -> Json:
    schema = or_none(request.returns)
    if isinstance(value, TypedText):
        value = parse_as(value.text, schema)
    return _validate(value, schema, "value")


def _validate_args(request: ApprovalRequested, args: Json) -> Json:
    if not isinstance(args, dict):
        raise InvalidError(f'the arguments must be a JSON object, such as {{"amount": 20}}, not {abbreviate(args)}')
    bound = {key: request.args[key] for key in request.bound or () if key in request.args}
    for key, bound_value in bound.items():
        if key in args and SECRETS.redact(args[key]) != SECRETS.redact(bound_value):
            raise InvalidError(f"`{key}` is fixed by the tool's `bind`, and cannot be edited")
    free = {key: value for key, value in args.items() if key not in bound}
    validated = _validate(free, request.params, "arguments")
    edited = {}
    for key, value in free.items():
        # An argument that comes back as it was shown, with a secret masked, keeps its real value.
        is_unchanged = key in request.args and SECRETS.redact(request.args[key]) == value
        edited[key] = request.args[key] if is_unchanged else validated[key]
    _check_only_if(request, validated | edited | bound)
    return edited | bound


def _check_only_if(request: ApprovalRequested, args: Json) -> None:
    if request.only_if is None:
        return
    text = request.only_if["text"]
    condition = Template(text, SourceLocation(Source("only_if", text), 0), expression=True)
    try:
        is_allowed = condition.is_true({"args": args, "inputs": request.only_if["inputs"]})
    except NodeError:
        return  # The run tests it again, and can say where it fails.
    if not is_allowed:
        raise InvalidError(
            f"`{request.tool}` may be called only if {text}, so these arguments are not accepted; "
            "the request is still open: give others, approve it as it is, or deny it"
        )


def _validate(value: Json, schema: Json, what: str) -> Json:
    value, errors = Schema(schema or {}).conform(value)
    if errors:
        raise InvalidError(f"the {what} given cannot be used: {'; '.join(errors)}")
    return value


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "an unnamed user"
