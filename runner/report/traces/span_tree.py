"""Track the open spans of one run, as a tree that follows the journal's paths. All times are in nanoseconds."""

from dataclasses import dataclass, field

from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context

from runner.journal.paths import ROOT_PATH, enclosing_paths
from runner.json_data import replace_surrogates
from runner.report.traces.conventions import Attributes, sanitize

_ERROR_STATUSES = ("failed", "limit", "interrupted")


@dataclass(eq=False)
class OpenSpan:
    key: str
    span: Span
    parent: "OpenSpan | None"
    children: dict[str, "OpenSpan"] = field(default_factory=dict)
    call_ids: dict[str, str] = field(default_factory=dict)
    """The model's ids for the tool calls of its last reply, by their positions in this node."""
    implied_end: int | None = None
    """Set if the node has no `node.started`. Its span then lasts as long as the spans inside it.

    This happens when an edit causes new calls in a finished node: the resume records no start, and perhaps no end.
    """

    def is_running(self) -> bool:
        return self.implied_end is None or any(child.is_running() for child in self.children.values())


class SpanTree:
    def __init__(self, tracer: Tracer, common_attributes: Attributes) -> None:
        self._tracer = tracer
        self._common_attributes = common_attributes
        self._open: dict[str, OpenSpan] = {}

    def get(self, key: str) -> OpenSpan | None:
        return self._open.get(key)

    def start(
        self,
        key: str,
        parent: OpenSpan | None,
        name: str,
        time: int,
        attributes: Attributes,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> OpenSpan:
        """Start a span. Without a parent, it joins the current trace of the run's caller."""
        span = self._tracer.start_span(
            replace_surrogates(name),
            context=set_span_in_context(parent.span) if parent else None,
            kind=kind,
            attributes=sanitize(self._common_attributes | attributes),
            start_time=time,
        )
        open_span = OpenSpan(key, span, parent)
        self._open[key] = open_span
        if parent:
            parent.children[key] = open_span
        return open_span

    def ensure_node(self, path: str, time: int, *, implied: bool = True) -> OpenSpan:
        """Return a node's span, and start it if it is not open."""
        if path in self._open:
            return self._open[path]
        name = path.rpartition("/")[2].partition("@")[0]
        parent = self.ensure_parent(path, time)
        node = self.start(path, parent, f"node {name}", time, {"runner.path": path})
        if implied:
            node.implied_end = time
        return node

    def ensure_parent(self, path: str, time: int) -> OpenSpan:
        """Return the nearest span that encloses a path. Rounds and items have no spans of their own."""
        ancestors = enclosing_paths(path)[1:-1]
        for ancestor in reversed(ancestors):
            if ancestor in self._open:
                return self._open[ancestor]
            if _is_node_path(ancestor):
                return self.ensure_node(ancestor, time)
        return self._open[ROOT_PATH]

    def end(
        self, open_span: OpenSpan, time: int, status: str, *, error: str | None = None, error_type: str | None = None
    ) -> None:
        """End a span. Spans that are still running inside it were cut short, and end with the same status."""
        for child in list(open_span.children.values()):
            if child.implied_end is not None and not child.is_running():
                self.end(child, child.implied_end, "ok")
            else:
                self.end(child, time, status)

        span = open_span.span
        span.set_attribute("runner.status", status)
        if status in _ERROR_STATUSES:
            span.set_attribute("error.type", error_type or status)
            span.set_status(StatusCode.ERROR, error and replace_surrogates(error))
        span.end(time)

        del self._open[open_span.key]
        if open_span.parent:
            del open_span.parent.children[open_span.key]
        _extend_implied_ancestors(open_span, time)


def _is_node_path(path: str) -> bool:
    is_round_or_item = path.endswith("]")
    is_tool_call = "#" in path.rpartition("/")[2]
    return not is_round_or_item and not is_tool_call


def _extend_implied_ancestors(open_span: OpenSpan, time: int) -> None:
    ancestor = open_span.parent
    while ancestor:
        if ancestor.implied_end is not None:
            ancestor.implied_end = max(ancestor.implied_end, time)
        ancestor = ancestor.parent
