"""What a run would have given, had its loop stopped earlier. It is read from the journal, and costs no call."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runner.engine.context import new_meta
from runner.errors import NodeError
from runner.journal.events import EventJson as Event
from runner.journal.events import parse_event
from runner.journal.run_state import RunState
from runner.json_data import Json
from runner.language.nodes import FailNode, LoopNode, ValueNode
from runner.language.workflow import Workflow


@dataclass(frozen=True)
class Earlier:
    failed: bool
    output: Json
    usd: float | None
    model_calls: int


def last_loop(workflow: Workflow) -> LoopNode | None:
    """The loop whose result makes the output with no further call."""
    for node in reversed(workflow.order):
        if isinstance(node, LoopNode) and not node.next:
            return node
        if not isinstance(node, ValueNode | FailNode) or node.next or "prompts" in node.reads:
            break
    return None


def after_each_round(workflow: Workflow, loop: LoopNode, events: Sequence[Event]) -> Iterator[Earlier]:
    record, rounds = RunState(), dict[int, tuple[Event, Json]]()
    for event in events:
        record.apply(parse_event(event))
        if event["event"] == "round.finished" and event["path"] == f"{loop.name}[{event['round']}]":
            rounds[event["round"]] = event, record.usage()
    for event, usage in rounds.values():
        failed, output = loop.loop.on_limit == "fail" and not event["passed"], None
        meta = {"rounds": event["round"], "kept": event["kept"], "stopped": "until" if event["passed"] else "max"}
        try:
            output = _output(workflow, loop, record, rounds[event["kept"]][0]["result"], new_meta("ok") | meta)
        except NodeError:
            failed = True
        yield Earlier(failed, output, usage["usd"], usage["model_calls"])


def _output(workflow: Workflow, loop: LoopNode, record: RunState, kept: Json, meta: Json) -> Json:
    at, start = workflow.position[loop.name], record.start.to_json()
    ended = {e.node: e.to_json() for path, e in record.nodes.items() if "/" not in path and hasattr(e, "status")}
    above = {node.name: ended[node.name] for node in workflow.order[:at] if node.name in ended}
    results = {name: event["result"] for name, event in above.items() if event["status"] == "ok"} | {loop.name: kept}
    metas = {name: new_meta(above[name]["status"] if name in above else "skipped") for name in workflow.nodes}
    run = {"id": start["run"], "thread": start["thread"], "started_at": start["time"]}
    scope: ChainMap[str, Any] = ChainMap(
        results, {"inputs": start["inputs"], "run": run, "meta": metas | {loop.name: meta}}
    )
    for node in workflow.order[at + 1 :]:
        if node.if_ is None or node.if_.holds(scope):
            if not isinstance(node, ValueNode):
                raise NodeError("it would have failed here")
            results[node.name] = node.value.value(scope)
    return workflow.output.value(scope) if workflow.output else next(reversed(results.values()))
