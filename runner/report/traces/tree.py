"""The open spans of one run, each under the path that the journal gives it."""

from dataclasses import dataclass, field
from datetime import datetime

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from runner.journal.paths import enclosing_paths
from runner.json_data import replace_surrogates
from runner.report.traces.conventions import Attributes

_ERRORS = ("failed", "limit", "interrupted")


@dataclass(eq=False)
class Open:
    key: str
    span: Span
    parent: "Open | None"
    children: dict[str, "Open"] = field(default_factory=dict)
    call_ids: dict[str, str] = field(default_factory=dict)
    """The model's ids for the calls of its last reply, by their places in this node."""
    implied_end: int | None = None
    """A resume records no start, and perhaps no end, of a finished node in which an edit causes new calls. Such a span
    lasts as long as those in it."""


def nanoseconds(time: str) -> int:
    return round(datetime.fromisoformat(time).timestamp() * 1e6) * 1000


def clean(attributes: Attributes) -> Attributes:
    return {k: replace_surrogates(v) if isinstance(v, str) else v for k, v in attributes.items() if v is not None}


class Tree:
    def __init__(self, tracer: Tracer, shared: Attributes) -> None:
        self.tracer, self.shared = tracer, shared
        self.open: dict[str, Open] = {}

    def start(
        self, key: str, parent: Open | None, name: str, at: int, attributes: Attributes, kind: SpanKind | None = None
    ) -> Open:
        """Without a parent, it joins the trace that the caller of the run is in."""
        context = set_span_in_context(parent.span) if parent else None
        described = clean(self.shared | attributes)
        span = self.tracer.start_span(
            replace_surrogates(name), context, kind or SpanKind.INTERNAL, described, start_time=at
        )
        self.open[key] = opened = Open(key, span, parent)
        if parent:
            parent.children[key] = opened
        return opened

    def node(self, path: str, at: int, *, implied: bool = True) -> Open:
        """Started where it is not open."""
        if path not in self.open:
            name = path.rpartition("/")[2].partition("@")[0]
            opened = self.start(path, self.around(path, at), f"node {name}", at, {"runner.path": path})
            opened.implied_end = at if implied else None
        return self.open[path]

    def around(self, path: str, at: int) -> Open:
        """Rounds and items have no spans of their own."""
        for outer in reversed(enclosing_paths(path)[1:-1]):
            if outer in self.open:
                return self.open[outer]
            if not outer.endswith("]") and "#" not in outer.rpartition("/")[2]:
                return self.node(outer, at)
        return self.open[""]

    def end(self, opened: Open, at: int, status: str, *, error: str | None = None, kind: str | None = None) -> None:
        """What is still open inside it was cut short, and ends the same way."""
        for child in list(opened.children.values()):
            if child.implied_end and not _is_busy(child):
                self.end(child, child.implied_end, "ok")
            else:
                self.end(child, at, status)
        opened.span.set_attribute("runner.status", status)
        if status in _ERRORS:
            opened.span.set_attribute("error.type", kind or status)
            opened.span.set_status(StatusCode.ERROR, error and replace_surrogates(error))
        opened.span.end(at)
        del self.open[opened.key]
        if outer := opened.parent:
            del outer.children[opened.key]
        while outer:
            outer.implied_end = outer.implied_end and max(outer.implied_end, at)
            outer = outer.parent


def _is_busy(opened: Open) -> bool:
    return opened.implied_end is None or any(map(_is_busy, opened.children.values()))
