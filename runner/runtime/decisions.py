"""A person's answers to what waits."""

import getpass
from collections.abc import Sequence
from dataclasses import dataclass

from runner.control.approvals import decide
from runner.errors import InvalidError, format_names
from runner.journal.events import Event
from runner.journal.run_state import RunState
from runner.journal.store_factory import open_store
from runner.journal.writer import Journal, Listener, unsealed
from runner.json_data import Json, abbreviate
from runner.language.validation import Schema, parse_as
from runner.runtime.results import Pending, pending_of
from runner.secrets import SECRETS

_ABOUT_DECISIONS = ("run.started", "run.resumed", "run.finished", "approval.requested", "approval.decided")


@dataclass(frozen=True)
class TypedText:
    """Text that a person typed, to be read as the type that is asked for."""

    text: str


class _Nothing:
    def __repr__(self) -> str:
        return "NOTHING"


NOTHING = _Nothing()
"""No value, as opposed to null."""


def pending() -> list[Pending]:
    """All that waits for a person, oldest run first."""
    with open_store(create=False) as store:
        runs = reversed(store.newest(statuses=("paused", "queued", "running", "interrupted")))
        return [pending_of(item) for run in runs for item in RunState(store.events(run.id, _ABOUT_DECISIONS)).pending()]


def record_decision(
    id: str,
    decision: str,
    *,
    args: Json = None,
    value: Json = NOTHING,
    note: str | None = None,
    by: str | None = None,
    listeners: Sequence[Listener] = (),
) -> str:
    """Gives the id of the run. Raises `InvalidError`, with nothing recorded, where the decision cannot be made."""
    SECRETS.refresh()
    with open_store(create=False) as store:
        run = id.partition("-")[0]
        record = RunState(unsealed(store.events(run, _ABOUT_DECISIONS), strict=False) if run.isalnum() else ())
        request = next((request for request in record.requests.values() if request["id"] == id), None)
        if request is None:
            ids = [item.id for item in pending() if id in ("last", item.run)]
            mend = f"did you mean {format_names(ids[-3:])}?" if ids else "`runner pending` lists the ids"
            raise InvalidError(f"nothing waits under the id `{id}` in {store.name}; {mend}")
        journal = Journal(store, run, record, listeners)
        if id not in record.decisions:
            if request not in record.pending():
                raise InvalidError(f"the run has gone past `{id}`; `runner pending` lists what waits now")
            answer = _answer(request, args, value) if decision == "approved" else {}
            if decide(journal, request, decision, by or _user(), note, **answer):
                return run
            Journal(store, run, record).fetch_decisions()
        earlier = record.decisions[id]
        raise InvalidError(f"`{id}` was already {earlier['decision']} by {earlier['by']}, and a decision is made once")


def _answer(request: Event, args: Json, value: Json) -> dict[str, Json]:
    kind, returns = request["kind"], request.get("returns")
    takes_value = kind == "in_doubt" or "warning" in request or (kind == "ask" and returns is not None)
    if args is not None and (kind == "ask" or value is not NOTHING):
        raise InvalidError("arguments go only with a call that is to run; leave `--args` out")
    if value is not NOTHING and not takes_value:
        raise InvalidError("this is a yes or a no, and takes no value; leave `--value` out, or use `--note`")
    if value is NOTHING and kind == "ask" and takes_value:
        raise InvalidError(
            f"this question needs an answer that fits {abbreviate(returns, 400)}; give it with `--value`"
        )
    if value is not NOTHING:
        return {
            "value": _fitted(parse_as(value.text, returns) if isinstance(value, TypedText) else value, returns, "value")
        }
    return {} if args is None else {"args": _arguments(request, args)}


def _arguments(request: Event, args: Json) -> Json:
    if not isinstance(args, dict):
        raise InvalidError(f'the arguments have to be a JSON object, such as {{"amount": 20}}, not {abbreviate(args)}')
    bound = {key: request["args"][key] for key in request["bound"] if key in request["args"]}
    for key, fixed in bound.items():
        if key in args and SECRETS.redact(args[key]) != SECRETS.redact(fixed):
            raise InvalidError(f"`{key}` is fixed by the tool's `bind`, and cannot be edited")
    free = {key: value for key, value in args.items() if key not in bound}
    fitted = _fitted(free, request["params"], "arguments")
    shown = {key: SECRETS.redact(value) for key, value in request["args"].items()}
    # An argument that is given back as it was shown, with a secret masked, keeps its real value.
    return {
        key: request["args"][key] if key in shown and shown[key] == free[key] else fitted[key] for key in free
    } | bound


def _fitted(value: Json, schema: Json, what: str) -> Json:
    value, faults = Schema(schema or {}).conform(value)
    if faults:
        raise InvalidError(f"the {what} given cannot be used: {'; '.join(faults)}")
    return value


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "an unnamed user"
