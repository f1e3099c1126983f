"""A run as a tree of nodes, rounds, items and tool calls."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.text import Text

from runner.journal.events import EventJson as Event
from runner.journal.paths import enclosing_paths
from runner.json_data import Json, to_text
from runner.report.formatting import call_of, duration, one_line, printable
from runner.report.log_lines import decision_of, ending_of, tool_outcome, verdict_of

_MARKS = {
    "running": ("●", "cyan"),
    "ok": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "paused": ("?", "yellow"),
    "limit": ("!", "yellow"),
    "stopped": ("·", "dim"),
}
_LIVE_CHILDREN = 8


@dataclass
class TreeRow:
    label: str
    status: str | None = None
    """None for a round or an item, which has the status of what is in it."""
    kind: str = ""
    facts: str = ""
    notes: list[tuple[str, str]] = field(default_factory=list)
    """Lines under it, each with a style."""
    result: Json = None
    stream: str = ""
    children: dict[str, "TreeRow"] = field(default_factory=dict)

    @property
    def state(self) -> str:
        states = set() if self.status else {child.state for child in self.children.values()}
        return self.status or next(
            (s for s in ("running", "paused", "limit", "stopped", "failed") if s in states), "ok"
        )


class RunTree:
    def __init__(self, *, full: bool) -> None:
        """`full` keeps every text whole, and shows results. Otherwise it is a glance at a run under way."""
        self.full = full
        self.width = None if full else 200
        self.rows = {"": TreeRow("")}

    def row(self, path: str) -> TreeRow:
        if path not in self.rows:
            outer = enclosing_paths(path)[-2]
            parent, label = self.row(outer), path[len(outer) :].removeprefix("/")
            if number := re.fullmatch(r"\[(\d+)\]", label):
                label = f"{'round' if parent.kind == 'loop' else 'item'} {number[1]}"
            self.rows[path] = parent.children[path] = TreeRow(label.replace("@", ", visit "))
        return self.rows[path]

    def add(self, event: Event) -> None:
        kind, _, what = event["event"].partition(".")
        if kind == "run":
            self.stop()
        elif "tool" in event:
            self._on_call(self.row(f"{event['path']}#{event['call']}"), event)
        else:
            self._on_node(self.row(event["path"]), kind, what, event)

    def stop(self) -> None:
        for row in self.rows.values():
            row.status = "stopped" if row.status == "running" else row.status

    def _on_node(self, row: TreeRow, kind: str, what: str, event: Event) -> None:
        match kind, what:
            case "node", "started":
                row.status, row.kind, row.facts = "running", event["kind"], ""
            case "node", "finished":
                row.status, row.result, row.stream = event["status"], event.get("result"), ""
                took = duration(event["seconds"]) if event["seconds"] >= 0.05 else ""
                row.facts = ", ".join(filter(None, (took, ending_of(event))))
                if "error" in event and not row.children and not any(style == "red" for _, style in row.notes[-1:]):
                    row.notes.append((one_line(event["error"], self.width), "red"))
            case "round", _:
                row.facts, row.status = verdict_of(event), "ok"
            case "model", "called":
                row.stream = ""
            case "model", "failed":
                fault = f"{event['model']}, attempt {event['attempt']}: {one_line(event['error'], self.width)}"
                row.notes.append((fault, "red"))
            case "approval", "requested":
                row.notes.append((one_line(event["question"], self.width), "yellow"))
            case "approval", "decided":
                row.notes.append((decision_of(event, self.width), "yellow"))

    def _on_call(self, row: TreeRow, event: Event) -> None:
        kind = event["event"]
        if not row.kind and event.get("reason"):
            row.notes.append((f"because: {one_line(event['reason'], self.width)}", "italic"))
        row.kind, row.label = "call", call_of(event, self.width)
        if kind == "approval.requested":
            row.status, row.facts = "paused", f"{event['risk']}, waits as {event['id']}"
            if why := "it may or may not have happened" if event["kind"] == "in_doubt" else event.get("warning"):
                row.notes.append((one_line(why, self.width), "yellow"))
        elif kind == "approval.decided":
            row.facts = row.facts.partition(",")[0]
            row.notes.append((decision_of(event, self.width), "yellow"))
        elif kind == "tool.called":
            attempt = f", attempt {event['attempt']}" * (event["attempt"] > 1)
            row.status, row.facts = "running", f"{event['risk']}, allowed by {event['allowed_by']}{attempt}"
        else:
            row.status = "ok" if kind == "tool.returned" else "failed"
            row.notes.append((tool_outcome(event, self.width), "" if row.status == "ok" else "red"))

    def stream(self, path: str, text: str) -> None:
        row = self.row(path)
        row.stream = (row.stream + text)[-1000:]

    def lines(self, width: int) -> list[Text]:
        return [line for row in self._shown(self.rows[""]) for line in self._lines(row, "", width)]

    def _shown(self, parent: TreeRow) -> list[TreeRow]:
        rows = list(parent.children.values())
        if self.full or len(rows) <= _LIVE_CHILDREN:
            return rows
        notable = [row for row in rows[:-2] if row.state not in ("ok", "skipped", "stopped")][-_LIVE_CHILDREN:]
        return [TreeRow(f"… {len(rows) - len(notable) - 2} more", "stopped"), *notable, *rows[-2:]]

    def _lines(self, row: TreeRow, indent: str, width: int) -> Iterator[Text]:
        mark, colour = _MARKS[row.state]
        yield Text.assemble(
            indent, (mark, colour), " ", (row.label, "bold" * (row.kind != "")), (f"  {row.facts}", "dim")
        )
        indent += "  "
        for note, style in row.notes:
            yield Text(indent + note, style)
        for child in self._shown(row):
            yield from self._lines(child, indent, width)
        if row.stream:
            tail = Text(one_line(row.stream, None))
            while tail.cell_len > max(10, width - len(indent) - 1):
                tail = tail[max(1, (tail.cell_len - width) // 2) :]
            yield Text(indent + tail.plain, "dim")
        elif row.status == "ok" and row.kind not in ("", "call", "tool") and (self.full or row.kind == "prompt"):
            shown = printable(to_text(row.result)).strip().split("\n") if self.full else [one_line(row.result, width)]
            yield from (Text(indent + line, "" if self.full else "dim") for line in shown)
