"""Convert one run's events to spans, from its start or resume until it stops."""

from datetime import datetime
from typing import assert_never

from opentelemetry.trace import SpanKind, Tracer

from runner.journal.events import (
    ApprovalDecided,
    ApprovalRequested,
    ErrorCaught,
    Event,
    ModelCalled,
    ModelEvent,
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
)
from runner.journal.paths import ROOT_PATH
from runner.journal.stored_messages import expand_messages, messages_stored_by
from runner.json_data import Json, to_json
from runner.report.traces import conventions
from runner.report.traces.conventions import sanitize
from runner.report.traces.span_tree import OpenSpan, SpanTree

_IN_PROCESS_PROVIDERS = ("local", "mock")


class RunSpans:
    def __init__(
        self, tracer: Tracer, start: RunStarted, first_event: RunStarted | RunResumed, messages: list[Json] | None
    ) -> None:
        """`messages` are the stored messages, in the order of their numbers. If it is None, no content is captured."""
        self._capture_content = messages is not None
        self._messages = messages or []
        self._tree = SpanTree(tracer, {"runner.run": start.run, "gen_ai.conversation.id": start.thread})

        attributes = conventions.describe_run(start, resumed=isinstance(first_event, RunResumed))
        if self._capture_content:
            attributes |= conventions.capture_run_inputs(start.inputs)
        time = _to_nanoseconds(first_event.time)
        self._root = self._tree.start(ROOT_PATH, None, f"invoke_workflow {start.workflow}", time, attributes)

    def add(self, event: Event) -> None:  # noqa: C901 (one case for each event)
        time = _to_nanoseconds(event.time)
        match event:
            case RunFinished():
                self._on_run_finished(event, time)
            case NodeStarted():
                self._on_node_started(event, time)
            case NodeFinished():
                self._on_node_finished(event, time)
            case RoundFinished():
                self._on_round_finished(event, time)
            case ModelCalled():
                self._on_model_called(event, time)
            case ModelReplied():
                self._on_model_replied(event, time)
            case ModelFailed():
                self._on_model_failed(event, time)
            case ToolCalled():
                self._ensure_tool_call(event, time)
            case ToolReturned():
                self._on_tool_returned(event, time)
            case ToolFailed():
                self._on_tool_failed(event, time)
            case ApprovalRequested():
                self._on_approval_requested(event, time)
            case RunStarted() | RunResumed() | ErrorCaught() | ApprovalDecided():
                pass
            case _:
                assert_never(event)

    def interrupt(self, timestamp: str) -> None:
        """End all spans of a run that stopped without a `run.finished`."""
        self._tree.end(self._root, _to_nanoseconds(timestamp), "interrupted")

    def _filter_error(self, error: str | None) -> str | None:
        """Return an error's text only if content is captured, because it may quote inputs, replies and results."""
        return error if self._capture_content else None

    # Runs and nodes

    def _on_run_finished(self, event: RunFinished, time: int) -> None:
        if self._capture_content and event.output is not None:
            self._root.span.set_attributes(conventions.capture_run_output(event.output))
        self._tree.end(self._root, time, event.status, error=self._filter_error(event.error))

    def _on_node_started(self, event: NodeStarted, time: int) -> None:
        node = self._tree.ensure_node(event.path, time, implied=False)
        node.span.set_attribute("runner.kind", event.kind)
        if event.agent:
            self._mark_as_agent(node, event.node)

    def _on_node_finished(self, event: NodeFinished, time: int) -> None:
        node = self._tree.ensure_node(event.path, time)
        node.span.set_attribute("runner.kind", event.kind)
        self._tree.end(node, time, event.status, error=self._filter_error(event.error))

    def _mark_as_agent(self, node: OpenSpan, name: str) -> None:
        node.span.update_name(f"invoke_agent {name}")
        node.span.set_attributes(conventions.describe_agent(name))

    def _on_round_finished(self, event: RoundFinished, time: int) -> None:
        loop = self._tree.ensure_parent(event.path, time)
        loop.span.add_event(event.name, sanitize(conventions.describe_round(event)), time)

    def _on_approval_requested(self, event: ApprovalRequested, time: int) -> None:
        node = self._tree.ensure_node(event.path, time)
        node.span.add_event(event.name, sanitize(conventions.describe_approval(event)), time)

    # Models

    def _ensure_request(self, event: ModelEvent, time: int) -> OpenSpan:
        """Return the span of the node's request. Start it if needed: a request can fail before it is sent."""
        node = self._tree.ensure_node(event.path, time)
        key = f"{event.path}#"  # A node has only one request at a time.
        if request := self._tree.get(key):
            return request
        attributes = conventions.describe_request(event)
        name = f"chat {attributes['gen_ai.request.model']}"
        is_in_process = attributes["gen_ai.provider.name"] in _IN_PROCESS_PROVIDERS
        kind = SpanKind.INTERNAL if is_in_process else SpanKind.CLIENT
        return self._tree.start(key, node, name, time, attributes, kind)

    def _on_model_called(self, event: ModelCalled, time: int) -> None:
        request = self._ensure_request(event, time)
        if self._capture_content:
            self._messages += messages_stored_by(event)
            prompt = expand_messages(event, self._messages)
            request.span.set_attributes(conventions.capture_prompt(prompt))

    def _on_model_replied(self, event: ModelReplied, time: int) -> None:
        if self._capture_content:
            self._messages += messages_stored_by(event)
        node = self._tree.ensure_node(event.path, time)
        calls = event.calls or []
        if calls:  # An agent that a resume continues has no `node.started` in this execution.
            self._mark_as_agent(node, event.node)
        node.call_ids = {f"{event.step}.{position}": call["id"] for position, call in enumerate(calls, start=1)}
        if event.reused:
            return
        request = self._ensure_request(event, time)
        request.span.set_attributes(sanitize(conventions.describe_response(event)))
        if self._capture_content:
            request.span.set_attributes(conventions.capture_reply(event))
        self._tree.end(request, time, "ok")

    def _on_model_failed(self, event: ModelFailed, time: int) -> None:
        request = self._ensure_request(event, time)
        request.span.set_attributes(sanitize(conventions.describe_response(event)))
        self._tree.end(request, time, "failed", error=self._filter_error(event.error))

    # Tools

    def _ensure_tool_call(self, event: ToolEvent, time: int) -> OpenSpan:
        """Return the span of a tool call. Start it if needed: a rejected call has no `tool.called`."""
        node = self._tree.ensure_node(event.path, time)
        if "." in event.call.partition("~")[0]:  # Only an agent's calls are numbered `STEP.POSITION`.
            self._mark_as_agent(node, event.node)
        key = f"{event.path}#{event.call}"  # If the tool is a workflow, this is also that workflow's path.
        if call := self._tree.get(key):
            return call
        attributes = conventions.describe_tool_call(event, node.call_ids.get(event.call))
        if self._capture_content:
            attributes["gen_ai.tool.call.arguments"] = to_json(event.args)
        return self._tree.start(key, node, f"execute_tool {event.tool}", time, attributes)

    def _on_tool_returned(self, event: ToolReturned, time: int) -> None:
        if event.reused or event.settled_by is not None:  # The tool was not executed.
            return
        call = self._ensure_tool_call(event, time)
        if self._capture_content:
            call.span.set_attribute("gen_ai.tool.call.result", to_json(event.result))
        self._tree.end(call, time, "ok")

    def _on_tool_failed(self, event: ToolFailed, time: int) -> None:
        if event.settled_by is not None:
            return
        call = self._ensure_tool_call(event, time)
        self._tree.end(call, time, "failed", error=self._filter_error(event.error), error_type=event.how)


def _to_nanoseconds(timestamp: str) -> int:
    microseconds = round(datetime.fromisoformat(timestamp).timestamp() * 1e6)
    return microseconds * 1000
