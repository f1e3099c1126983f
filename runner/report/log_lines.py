"""Show each event as one plain line: in full for `runner logs`, and truncated for a run's progress."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO, assert_never

from runner.journal.events import (
    ABSENT,
    ApprovalDecided,
    ApprovalRequested,
    ErrorCaught,
    Event,
    ModelCalled,
    ModelFailed,
    ModelReplied,
    NodeEvent,
    NodeFinished,
    NodeStarted,
    RoundFinished,
    RunFinished,
    RunResumed,
    RunStarted,
    ToolCalled,
    ToolEvent,
    ToolFailed,
    ToolReturned,
)
from runner.report.formatting import (
    DEFAULT_WIDTH,
    format_call,
    format_cost,
    format_duration,
    format_usage,
    join_parts,
    one_line,
)
from runner.secrets import SECRETS

Width = int | None
"""The length to which each value is truncated, or None to keep it whole."""

_TIME_LENGTH = len("2000-01-01T00:00:00.000")
_ERROR_WIDTH_FACTOR = 3
_TOOL_FAILURE_LABELS = {"refused": "not run", "in_doubt": "in doubt"}


class ProgressPrinter:
    """Prints a run's progress as plain lines. If `quiet`, it prints only tool output and notices."""

    def __init__(self, stream: TextIO, *, quiet: bool = False) -> None:
        self._stream = stream
        self._quiet = quiet

    def on_event(self, event: Event) -> None:
        if not self._quiet and isinstance(event, NodeEvent) and _is_progress(event):
            self.print_line(f"{event.path}: {_describe_event(event, DEFAULT_WIDTH)}")

    def print_line(self, line: str) -> None:
        self._stream.write(SECRETS.redact(line) + "\n")

    @contextmanager
    def show(self) -> Iterator[None]:
        """Show the progress during this block. Plain lines need no setup."""
        yield

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """Leave the terminal to a prompt during this block."""
        yield


def _is_progress(event: NodeEvent) -> bool:
    if isinstance(event, NodeFinished):
        return event.status == "ok" and event.kind not in ("prompt", "tool", "value")
    return not isinstance(event, NodeStarted | ModelCalled | ApprovalRequested)


def format_log_line(event: Event) -> str:
    time = event.time[:_TIME_LENGTH] + "Z"
    path = event.path if isinstance(event, NodeEvent) else None
    return join_parts(time, f"{event.name:<18}", path, _describe_event(event, None), separator="  ")


def _describe_event(event: Event, width: Width) -> str:  # noqa: C901 (one case for each event)
    match event:
        case RunStarted():
            suffix = " (mock)" if event.mock else ""
            return f"{one_line(event.file)} with {one_line(event.inputs, width)}{suffix}"
        case RunResumed():
            return _describe_resume(event)
        case RunFinished():
            return f"{event.status}: {format_usage(event.usage)}"
        case NodeStarted():
            return event.kind
        case NodeFinished():
            return _describe_node_outcome(event, width)
        case RoundFinished():
            return f"round {event.round} {describe_round(event) or 'finished'}"
        case ErrorCaught():
            return f"continuing after: {one_line(event.error, width)}"
        case ModelCalled():
            return f"{event.model}, attempt {event.attempt}"
        case ModelReplied():
            return _describe_reply(event, width)
        case ModelFailed():
            return f"{event.model}, attempt {event.attempt}: {_format_error(event.error, width)}"
        case ToolCalled():
            details = f"risk {event.risk}, allowed by {event.allowed_by}, attempt {event.attempt}"
            return f"{format_call(event.tool, event.args, width)} [{details}]{_format_reason(event, width)}"
        case ToolReturned() | ToolFailed():
            return _describe_finished_call(event, width)
        case ApprovalRequested():
            return _describe_request(event, width)
        case ApprovalDecided():
            return f"{event.id} {describe_decision(event, width)}"
        case _:
            assert_never(event)


def _describe_resume(event: RunResumed) -> str:
    parts: list[str | None] = [event.status]
    if event.worker is not None:
        parts.append(f"on the worker {one_line(event.worker)}")
    if event.texts:
        parts.append(f"after an edit of {one_line(', '.join(event.texts))}")
    return join_parts(*parts)


def _describe_node_outcome(event: NodeFinished, width: Width) -> str:
    text = join_parts(event.status, format_duration(event.seconds), describe_stop(event))
    if event.error is not None:
        text += f": {one_line(event.error, width)}"
    return text


def describe_stop(event: NodeFinished) -> str:
    """Describe how a loop, an agent or a `for_each` ended."""
    parts = []
    if event.kept is not None:
        parts.append(f"kept round {event.kept} of {event.rounds}")
    if event.stopped not in (None, "answer"):
        parts.append(f"stopped at {event.stopped}")
    if event.errors is not None:
        parts.append(f"{len(event.errors)} left out")
    return ", ".join(parts)


def describe_round(event: RoundFinished) -> str:
    parts = []
    if event.score is not None:
        parts.append(f"score {event.score:g}")
    if event.passed:
        parts.append("passed")
    return ", ".join(parts)


def _describe_reply(event: ModelReplied, width: Width) -> str:
    if event.reused:
        cost = f"reused from {event.reused}"
    else:
        tokens = f"{event.input_tokens} + {event.output_tokens} tokens"
        cost = f"{tokens}, {format_cost(event.usd)}, {format_duration(event.seconds)}"
    text = f"{event.model} ({cost}): {one_line(event.reply, width)}"
    for call in event.calls or ():
        text += f" [calls {one_line(call['name'])}]"
    if event.cut_off:
        text += " [cut off]"
    return text


def _describe_finished_call(event: ToolReturned | ToolFailed, width: Width) -> str:
    outcome = describe_tool_outcome(event, width)
    if isinstance(event, ToolFailed) and event.how == "refused":  # No `tool.called` has shown the arguments.
        return f"{format_call(event.tool, event.args, width)} {outcome}{_format_reason(event, width)}"
    return f"{one_line(event.tool)} {outcome}"


def describe_tool_outcome(event: ToolReturned | ToolFailed, width: Width) -> str:
    if isinstance(event, ToolFailed):
        label = _TOOL_FAILURE_LABELS.get(event.how, "failed")
        return f"{label}: {_format_error(event.error, width)}"
    text = f"→ {one_line(event.result, width)}"
    if event.settled_by is not None:
        return f"{text} (as stated by {event.settled_by})"
    if event.reused is not None:
        return f"{text} (reused)"
    return text


def _describe_request(event: ApprovalRequested, width: Width) -> str:
    if event.kind == "ask":
        return f"{event.id} is waiting for a person: {one_line(event.question, width)}"
    suffix = " (in doubt)" if event.kind == "in_doubt" else ""
    return f"{event.id} is waiting for a person{suffix}: {format_call(event.tool, event.args, width)}"


def describe_decision(event: ApprovalDecided, width: Width) -> str:
    text = f"{event.decision} by {one_line(event.by)}"
    if event.args != event.args_before:
        before = one_line(event.args_before, width)
        text += f", with the arguments changed from {before} to {one_line(event.args, width)}"
    if event.value is not ABSENT:
        text += f", with the value {one_line(event.value, width)}"
    if event.note:
        text += f": {one_line(event.note, width)}"
    return text


def _format_reason(event: ToolEvent, width: Width) -> str:
    return f" because: {one_line(event.reason, width)}" if event.reason else ""


def _format_error(error: str, width: Width) -> str:
    """Format an error, which gets more room than other values."""
    return one_line(error, None if width is None else width * _ERROR_WIDTH_FACTOR)
