"""Each event as one plain line: in full for `runner logs`, and in brief for a run whose progress is piped."""

from collections.abc import Callable

from runner.journal.events import EventJson as Event
from runner.report.formatting import call_of, dollars, duration, one_line, spend

Width = int | None


def _model_replied(event: Event, width: Width) -> str:
    cost = f"{event['input_tokens']} + {event['output_tokens']} tokens, {dollars(event['usd'])}"
    cost = f"reused from {event['reused']}" if event.get("reused") else f"{cost}, {duration(event['seconds'])}"
    calls = "".join(f" [calls {one_line(call['name'])}]" for call in event.get("calls", ()))
    return f"{event['model']} ({cost}): {one_line(event['reply'], width)}{calls}{' [cut off]' * ('cut_off' in event)}"


def _tool_called(event: Event, width: Width) -> str:
    facts = [f"risk {event['risk']}", f"allowed by {event['allowed_by']}", f"attempt {event['attempt']}"]
    return f"{call_of(event, width)} [{', '.join(facts)}]{_reason(event, width)}"


def _reason(event: Event, width: Width) -> str:
    return f" because: {one_line(event['reason'], width)}" if event.get("reason") else ""


def tool_outcome(event: Event, width: Width) -> str:
    if event["event"] == "tool.returned":
        source = (
            f" (as stated by {event['settled_by']})" if "settled_by" in event else " (reused)" * ("reused" in event)
        )
        return f"→ {one_line(event['result'], width)}{source}"
    how = {"refused": "not run", "in_doubt": "in doubt"}.get(event["how"], "failed")
    return f"{how}: {one_line(event['error'], width and width * 3)}"


def _tool_ended(event: Event, width: Width) -> str:
    if event.get("how") == "refused":  # no `tool.called` has shown the arguments
        return f"{call_of(event, width)} {tool_outcome(event, width)}{_reason(event, width)}"
    return f"{one_line(event['tool'])} {tool_outcome(event, width)}"


def _requested(event: Event, width: Width) -> str:
    what = one_line(event["question"], width) if event["kind"] == "ask" else call_of(event, width)
    return f"{event['id']} waits for a person{' (in doubt)' * (event['kind'] == 'in_doubt')}: {what}"


def decision_of(event: Event, width: Width) -> str:
    text = f"{event['decision']} by {one_line(event['by'])}"
    if event.get("args") != event.get("args_before"):
        text += f", with the arguments changed from {one_line(event['args_before'], width)}"
        text += f" to {one_line(event['args'], width)}"
    text += f", with the value {one_line(event['value'], width)}" if "value" in event else ""
    return text + (f": {one_line(event['note'], width)}" if event["note"] else "")


def verdict_of(event: Event) -> str:
    score = [] if event["score"] is None else [f"score {event['score']:g}"]
    return ", ".join([*score, *(["passed"] if event["passed"] else [])])


def ending_of(event: Event) -> str:
    """How a loop, an agent or a `for_each` ended."""
    parts = [f"kept round {event['kept']} of {event['rounds']}"] if "kept" in event else []
    parts += [f"stopped at {event['stopped']}"] if event.get("stopped") not in (None, "answer") else []
    return ", ".join(parts + ([f"{len(event['errors'])} left out"] if "errors" in event else []))


def _node_finished(event: Event, width: Width) -> str:
    parts = [event["status"], duration(event["seconds"]), ending_of(event)]
    return ", ".join(filter(None, parts)) + (f": {one_line(event['error'], width)}" if "error" in event else "")


def _resumed(event: Event, width: Width) -> str:
    worker = f"on the worker {one_line(event['worker'])}" if "worker" in event else ""
    edited = f"after an edit of {one_line(', '.join(event['texts']))}" if event["texts"] else ""
    return ", ".join(filter(None, [event.get("status"), worker, edited]))


_DESCRIBE: dict[str, Callable[[Event, Width], str]] = {
    "run.started": lambda e, w: f"{one_line(e['file'])} with {one_line(e['inputs'], w)}{' (mock)' * e['mock']}",
    "run.resumed": _resumed,
    "run.finished": lambda e, w: f"{e['status']}: {spend(e['usage'])}",
    "node.started": lambda e, w: str(e["kind"]),
    "node.finished": _node_finished,
    "round.finished": lambda e, w: f"round {e['round']} {verdict_of(e) or 'finished'}",
    "error.caught": lambda e, w: f"goes on after: {one_line(e['error'], w)}",
    "model.called": lambda e, w: f"{e['model']}, attempt {e['attempt']}",
    "model.replied": _model_replied,
    "model.failed": lambda e, w: f"{e['model']}, attempt {e['attempt']}: {one_line(e['error'], w and w * 3)}",
    "tool.called": _tool_called,
    "tool.returned": _tool_ended,
    "tool.failed": _tool_ended,
    "approval.requested": _requested,
    "approval.decided": lambda e, w: f"{e['id']} {decision_of(e, w)}",
}


def log_line(event: Event) -> str:
    detail = _DESCRIBE.get(event["event"], lambda e, w: "")(event, None)
    return "  ".join(filter(None, (event["time"][:23] + "Z", f"{event['event']:<18}", event.get("path"), detail)))


def progress_line(event: Event) -> str | None:
    kind = event["event"]
    if kind == "node.finished" and (event["status"] != "ok" or event["kind"] in ("prompt", "tool", "value")):
        return None
    if kind.startswith("run.") or kind in ("node.started", "model.called", "approval.requested"):
        return None
    return f"{event['path']}: {_DESCRIBE[kind](event, 100)}"
