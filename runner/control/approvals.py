"""Questions to people. A question is never waited for: the walk pauses, and a later walk finds the answer."""

from runner.control.call_context import CallContext
from runner.control.interrupts import Paused
from runner.journal.events import Event
from runner.journal.writer import Journal
from runner.json_data import Json, digest


def decision_on(
    journal: Journal, spot: CallContext, about: Json, item: Event, *, approved_by: str | None = None
) -> Event:
    """The decision bound to this path and to `about`. Raises `Paused` where nobody has made it."""
    record, key, in_doubt = journal.record, digest(spot.path, item["kind"], about), item["kind"] == "in_doubt"
    if key not in record.requests:
        if not in_doubt:
            spot.halt.check()
        identity = {"id": f"{journal.run}-{len(record.requests) + 1}", "key": key}
        journal.write("approval.requested", spot.location | identity | item)
    request = record.requests[key]
    if approved_by and request["id"] not in record.decisions and not decide(journal, request, "approved", approved_by):
        journal.fetch_decisions()
    if request["id"] not in record.decisions:
        raise Paused([request["id"]], in_doubt=in_doubt)
    return record.decisions[request["id"]]


def request_on(journal: Journal, spot: CallContext, kind: str, about: Json) -> Event | None:
    requests = journal.record.requests
    return requests.get(digest(spot.path, kind, about)) if requests else None


def decide(journal: Journal, request: Event, decision: str, by: str, note: str | None = None, **answer: Json) -> bool:
    """False where somebody else was first."""
    subject: Event = {key: request[key] for key in ("node", "path", "call", "id", "kind", "tool") if key in request}
    if "args" in request:
        subject |= {"args_before": request["args"], "args": request["args"]}
    fields = subject | {"decision": decision, "by": by, "note": note} | answer
    return journal.write_once("approval.decided", fields, request["id"])


def denial(decision: Event) -> str:
    return f"denied by {decision['by']}" + (f": {decision['note']}" if decision["note"] else "")
