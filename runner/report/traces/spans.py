"""One run's events as spans, from its start or resume until it next stops."""

from collections.abc import Callable

from opentelemetry.trace import SpanKind, Tracer

from runner.journal.events import EventJson as Event
from runner.journal.events import parse_event
from runner.journal.stored_messages import expand_messages, messages_stored_by
from runner.json_data import Json, to_json, to_text
from runner.report.traces import conventions
from runner.report.traces.conventions import own
from runner.report.traces.tree import Open, Tree, clean, nanoseconds


class RunSpans:
    def __init__(self, tracer: Tracer, start: Event, opening: Event, messages: list[Json] | None) -> None:
        """`messages` has those that are stored, by number. Without it, no span gets any text of the run."""
        self.messages, self.with_content = messages or [], messages is not None
        self.tree = Tree(tracer, {"runner.run": start["run"], "gen_ai.conversation.id": start["thread"]})
        described = conventions.of_run(start, resumed=opening["event"] == "run.resumed")
        described |= conventions.of_inputs(start["inputs"]) if self.with_content else {}
        name = f"invoke_workflow {start['workflow']}"
        self.root = self.tree.start("", None, name, nanoseconds(opening["time"]), described)

    def add(self, event: Event) -> None:
        handle: Callable[[Event, int], None] | None = getattr(self, "_on_" + event["event"].replace(".", "_"), None)
        if handle:
            handle(event, nanoseconds(event["time"]))

    def abandon(self, time: str) -> None:
        self.tree.end(self.root, nanoseconds(time), "interrupted")

    def _end(self, opened: Open, event: Event, at: int, status: str, kind: str | None = None) -> None:
        """An error's text may quote inputs, replies and results."""
        self.tree.end(opened, at, status, error=event.get("error") if self.with_content else None, kind=kind)

    def _on_run_finished(self, event: Event, at: int) -> None:
        if self.with_content and event["output"] is not None:
            self.root.span.set_attributes(conventions.output_messages({"reply": to_text(event["output"])}))
        self._end(self.root, event, at, event["status"])

    def _on_node_started(self, event: Event, at: int) -> None:
        self.tree.node(event["path"], at, implied=False).span.set_attribute("runner.kind", event["kind"])

    def _on_node_finished(self, event: Event, at: int) -> None:
        node = self.tree.node(event["path"], at)
        node.span.set_attribute("runner.kind", event["kind"])
        self._end(node, event, at, event["status"])

    def _on_round_finished(self, event: Event, at: int) -> None:
        verdict = clean(own(event, "round", "score", "passed"))
        self.tree.around(event["path"], at).span.add_event(event["event"], verdict, at)

    def _on_approval_requested(self, event: Event, at: int) -> None:
        subject = clean(own(event, "id", "kind", "tool", "risk"))
        self.tree.node(event["path"], at).span.add_event(event["event"], subject, at)

    def _request(self, event: Event, at: int) -> Open:
        """A node has one at a time. It is started here too where it failed before it was sent."""
        key, described = f"{event['path']}#", conventions.of_request(event) | own(event, "path")
        kind = SpanKind.INTERNAL if described["gen_ai.provider.name"] in ("local", "mock") else SpanKind.CLIENT
        name, node = f"chat {described['gen_ai.request.model']}", self.tree.node(event["path"], at)
        return self.tree.open.get(key) or self.tree.start(key, node, name, at, described, kind)

    def _on_model_called(self, event: Event, at: int) -> None:
        request = self._request(event, at)
        if self.with_content:
            self.messages += messages_stored_by(parse_event(event))
            request.span.set_attributes(conventions.input_messages(expand_messages(parse_event(event), self.messages)))

    def _on_model_replied(self, event: Event, at: int) -> None:
        self.messages += messages_stored_by(parse_event(event)) if self.with_content else ()
        calls = enumerate(event.get("calls", ()), 1)
        self.tree.node(event["path"], at).call_ids = {f"{event['step']}.{n}": call["id"] for n, call in calls}
        if not event.get("reused"):
            request = self._request(event, at)
            request.span.set_attributes(clean(conventions.of_reply(event)))
            request.span.set_attributes(conventions.output_messages(event) if self.with_content else {})
            self._end(request, event, at, "ok")

    def _on_model_failed(self, event: Event, at: int) -> None:
        request = self._request(event, at)
        request.span.set_attributes(clean(conventions.of_reply(event)))
        self._end(request, event, at, "failed")

    def _call(self, event: Event, at: int) -> Open:
        """Its key is the path of the workflow that it may run. It is started here too where it was refused."""
        key, node = f"{event['path']}#{event['call']}", self.tree.node(event["path"], at)
        if key not in self.tree.open:
            described = conventions.of_tool(event, node.call_ids.get(event["call"])) | own(event, "path")
            described |= {"gen_ai.tool.call.arguments": to_json(event["args"])} if self.with_content else {}
            self.tree.start(key, node, f"execute_tool {event['tool']}", at, described)
        return self.tree.open[key]

    def _on_tool_called(self, event: Event, at: int) -> None:
        self._call(event, at)

    def _on_tool_returned(self, event: Event, at: int) -> None:
        if not (event.get("reused") or "settled_by" in event):
            call = self._call(event, at)
            call.span.set_attributes({"gen_ai.tool.call.result": to_json(event["result"])} if self.with_content else {})
            self._end(call, event, at, "ok")

    def _on_tool_failed(self, event: Event, at: int) -> None:
        if "settled_by" not in event:
            self._end(self._call(event, at), event, at, "failed", event["how"])
