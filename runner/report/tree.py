"""Show a run as a tree of nodes, rounds, items and tool calls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, assert_never

from rich.text import Text

from runner.journal.events import (
    ApprovalDecided,
    ApprovalRequested,
    ErrorCaught,
    Event,
    ModelCalled,
    ModelFailed,
    ModelReplied,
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
    or_none,
)
from runner.journal.paths import ROOT_PATH, enclosing_paths
from runner.json_data import Json, to_text
from runner.report.formatting import escape_control_characters, format_call, format_duration, join_parts, one_line
from runner.report.log_lines import describe_decision, describe_round, describe_stop, describe_tool_outcome
from runner.report.shortening import Shortener
from runner.report.unreached import UnreachedNodes

_ICONS = {
    "running": ("●", "cyan"),
    "ok": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "paused": ("?", "yellow"),
    "limit": ("!", "yellow"),
    "stopped": ("·", "dim"),
}
_STATUS_PRIORITY = ("running", "paused", "limit", "stopped", "failed")
_ERROR_STYLE = "red"
_APPROVAL_STYLE = "yellow"
_MIN_SHOWN_SECONDS = 0.05

# For a full tree with a `Shortener`.
_MAX_TEXT_LENGTH = 2000
_MAX_ROWS_IN_LIST = 50
_MAX_LINES = 600

# For the live tree.
_MAX_VALUE_WIDTH = 200
_MAX_CHILDREN = 8
_LATEST_CHILDREN = 2
_MAX_STREAMED_LENGTH = 1000
_MIN_STREAMED_WIDTH = 10


class RowNote(NamedTuple):
    """A line under a row."""

    text: str
    style: str


@dataclass
class TreeRow:
    label: str
    status: str | None = None
    """None for a round or an item, which takes its status from its children."""
    kind: str = ""
    """A node's kind, `call` for a tool call, and otherwise empty."""
    details: str = ""
    notes: list[RowNote] = field(default_factory=list)
    result: Json = None
    streamed_text: str = ""
    children: dict[str, "TreeRow"] = field(default_factory=dict)

    @property
    def effective_status(self) -> str:
        if self.status:
            return self.status
        child_statuses = {child.effective_status for child in self.children.values()}
        for status in _STATUS_PRIORITY:
            if status in child_statuses:
                return status
        return "ok"

    @property
    def needs_attention(self) -> bool:
        return self.effective_status not in ("ok", "skipped", "stopped")

    @property
    def ends_with_error(self) -> bool:
        return bool(self.notes) and self.notes[-1].style == _ERROR_STYLE

    def add_note(self, text: str, style: str = "") -> None:
        self.notes.append(RowNote(text, style))


class RunTree:
    def __init__(self, *, full: bool, shortener: Shortener | None = None) -> None:
        """If `full`, show all that `shortener` leaves in. Otherwise abbreviate, for a run in progress."""
        self._full = full
        self._shortener = shortener or Shortener(enabled=False)
        self._unreached = UnreachedNodes()
        self._value_width = None if full else _MAX_VALUE_WIDTH
        self._rows = {ROOT_PATH: TreeRow("")}

    def add(self, event: Event) -> None:
        self._unreached.add(event)
        match event:
            case RunStarted() | RunResumed() | RunFinished():
                self.stop_running_rows()
                self._skip_unreached_rows()
            case NodeStarted():
                self._on_node_started(event)
            case NodeFinished():
                self._on_node_finished(event)
            case RoundFinished():
                row = self._ensure_row(event.path)
                row.status = "ok"
                row.details = describe_round(event)
            case ErrorCaught() | ModelReplied():
                self._ensure_row(event.path)
            case ModelCalled():
                self._ensure_row(event.path).streamed_text = ""
            case ModelFailed():
                error = f"{event.model}, attempt {event.attempt}: {self._format(event.error)}"
                self._ensure_row(event.path).add_note(error, _ERROR_STYLE)
            case ToolCalled():
                self._on_tool_called(event)
            case ToolReturned() | ToolFailed():
                self._on_tool_finished(event)
            case ApprovalRequested():
                self._on_approval_requested(event)
            case ApprovalDecided():
                self._on_approval_decided(event)
            case _:
                assert_never(event)

    def add_streamed_text(self, path: str, text: str) -> None:
        row = self._ensure_row(path)
        row.streamed_text = (row.streamed_text + text)[-_MAX_STREAMED_LENGTH:]

    def stop_running_rows(self) -> None:
        for row in self._rows.values():
            if row.status == "running":
                row.status = "stopped"

    def render(self, width: int) -> list[Text]:
        lines = list(self._render_children(self._rows[ROOT_PATH], "", width))
        return self._shortener.shorten_list(lines, _MAX_LINES, lambda label: Text(f"{label} lines", "dim"))

    def _skip_unreached_rows(self) -> None:
        for path in self._unreached.paths:
            self._rows[path].status = "skipped"
            self._rows[path].details = "not reached since the edit"

    def _on_node_started(self, event: NodeStarted) -> None:
        row = self._ensure_row(event.path)
        row.status = "running"
        row.kind = event.kind
        row.details = ""

    def _on_node_finished(self, event: NodeFinished) -> None:
        row = self._ensure_row(event.path)
        row.status = event.status
        row.result = or_none(event.result)
        row.streamed_text = ""
        elapsed = format_duration(event.seconds) if event.seconds >= _MIN_SHOWN_SECONDS else None
        row.details = join_parts(elapsed, describe_stop(event))
        if event.error is not None and not row.children and not row.ends_with_error:
            row.add_note(self._format(event.error), _ERROR_STYLE)

    def _on_tool_called(self, event: ToolCalled) -> None:
        row = self._update_call_row(event, event.reason)
        row.status = "running"
        row.details = f"{event.risk}, allowed by {event.allowed_by}"
        if event.attempt > 1:
            row.details += f", attempt {event.attempt}"

    def _on_tool_finished(self, event: ToolReturned | ToolFailed) -> None:
        row = self._update_call_row(event, event.reason)
        outcome = describe_tool_outcome(event, self._value_width)
        if isinstance(event, ToolReturned):
            row.status = "ok"
            row.add_note(outcome)
        else:
            row.status = "failed"
            row.add_note(outcome, _ERROR_STYLE)

    def _on_approval_requested(self, event: ApprovalRequested) -> None:
        if event.tool is None:
            self._ensure_row(event.path).add_note(self._format(event.question), _APPROVAL_STYLE)
            return
        row = self._update_call_row(event, or_none(event.reason))
        row.status = "paused"
        row.details = f"{event.risk}, pending as {event.id}"
        warning = "it may or may not have happened" if event.kind == "in_doubt" else event.warning
        if warning:
            row.add_note(self._format(warning), _APPROVAL_STYLE)

    def _on_approval_decided(self, event: ApprovalDecided) -> None:
        if event.tool is None:
            row = self._ensure_row(event.path)
        else:
            row = self._update_call_row(event, reason=None)
            row.details = row.details.partition(",")[0]  # Keep only the risk.
        row.add_note(describe_decision(event, self._value_width), _APPROVAL_STYLE)

    def _update_call_row(self, event: ToolEvent | ApprovalRequested | ApprovalDecided, reason: str | None) -> TreeRow:
        """Return the row of the event's tool call, labelled with the latest arguments."""
        row = self._ensure_row(f"{event.path}#{event.call}")
        is_new = not row.kind
        if is_new and reason:
            row.add_note(f"because: {self._format(reason)}", "italic")
        row.kind = "call"
        row.label = format_call(event.tool, event.args, self._value_width)
        return row

    def _ensure_row(self, path: str) -> TreeRow:
        """Return the row of a path, and create it and its ancestors if they are missing."""
        if path in self._rows:
            return self._rows[path]
        parent_path = enclosing_paths(path)[-2]
        parent = self._ensure_row(parent_path)
        label = path.removeprefix(parent_path).removeprefix("/")
        if index := re.fullmatch(r"\[(\d+)\]", label):
            noun = "round" if parent.kind == "loop" else "item"
            label = f"{noun} {index[1]}"
        row = TreeRow(label.replace("@", ", visit "))
        self._rows[path] = row
        parent.children[path] = row
        return row

    def _format(self, value: Json) -> str:
        return one_line(value, self._value_width)

    def _shorten(self, text: str) -> str:
        return self._shortener.shorten_text(text, _MAX_TEXT_LENGTH)

    def _render_children(self, parent: TreeRow, indent: str, width: int) -> Iterator[Text]:
        for child in self._visible_children(parent):
            yield from self._render_row(child, indent, width)

    def _visible_children(self, parent: TreeRow) -> list[TreeRow]:
        """Return the children. The live tree reduces a long list to the latest and those that need attention."""
        rows = list(parent.children.values())
        if self._full:
            return self._shortener.shorten_list(
                rows, _MAX_ROWS_IN_LIST, lambda label: TreeRow(label, "stopped"), lambda row: row.needs_attention
            )
        if len(rows) <= _MAX_CHILDREN:
            return rows
        earlier = rows[:-_LATEST_CHILDREN]
        notable = [row for row in earlier if row.needs_attention]
        notable = notable[-_MAX_CHILDREN:]
        placeholder = TreeRow(f"… {len(earlier) - len(notable)} more", "stopped")
        return [placeholder, *notable, *rows[-_LATEST_CHILDREN:]]

    def _render_row(self, row: TreeRow, indent: str, width: int) -> Iterator[Text]:
        icon, color = _ICONS[row.effective_status]
        label_style = "bold" if row.kind else ""
        label = self._shorten(row.label)
        yield Text.assemble(indent, (icon, color), " ", (label, label_style), (f"  {row.details}", "dim"))
        indent += "  "
        for note in row.notes:
            yield Text(indent + self._shorten(note.text), note.style)
        yield from self._render_children(row, indent, width)
        if row.streamed_text:
            yield Text(indent + _fit_tail(row.streamed_text, len(indent), width), "dim")
        elif row.status == "ok":
            yield from self._render_result(row, indent, width)

    def _render_result(self, row: TreeRow, indent: str, width: int) -> Iterator[Text]:
        if self._full and row.kind not in ("", "call", "tool"):
            text = self._shorten(to_text(row.result))
            for line in escape_control_characters(text).strip().split("\n"):
                yield Text(indent + line)
        elif row.kind == "prompt":
            yield Text(indent + one_line(row.result, width), "dim")


def _fit_tail(text: str, indent: int, width: int) -> str:
    """Return as much of the end of `text` as fits on an indented line. A character may be two cells wide."""
    tail = Text(one_line(text, None))
    max_cells = max(_MIN_STREAMED_WIDTH, width - indent - 1)
    while tail.cell_len > max_cells:
        excess = max(1, (tail.cell_len - width) // 2)
        tail = tail[excess:]
    return tail.plain
