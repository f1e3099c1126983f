"""Work out what a run would have returned if its loop had stopped earlier. This reads the journal and makes no call."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from runner import log
from runner.engine.context import new_meta
from runner.engine.workflows import run_variables
from runner.errors import NodeError
from runner.journal.events import Event, NodeFinished, RoundFinished, UsageTotals
from runner.journal.run_state import RunState
from runner.json_data import Json
from runner.language.nodes import FailNode, LoopNode, ValueNode
from runner.language.workflow import Workflow


@dataclass(frozen=True)
class RoundOutcome:
    """How a run would have ended if its loop's `max` had been this round."""

    failed: bool
    output: Json
    usd: float | None
    model_calls: int


def find_final_loop(workflow: Workflow) -> LoopNode | None:
    """Return the loop whose result determines the output with no further call or route, if there is one."""
    for node in reversed(workflow.order):
        if node.next:
            return None
        if isinstance(node, LoopNode):
            return node
        if not isinstance(node, ValueNode | FailNode) or "prompts" in node.reads:
            return None
    return None


def replay_rounds(workflow: Workflow, loop: LoopNode, events: Sequence[Event]) -> Iterator[RoundOutcome]:
    """Yield an outcome for each round of `loop` that finished."""
    state = RunState()
    rounds: dict[int, RoundFinished] = {}
    usage_after: dict[int, UsageTotals] = {}
    for event in events:
        state.apply(event)
        if isinstance(event, RoundFinished) and event.path == f"{loop.name}[{event.round}]":
            rounds[event.round] = event
            usage_after[event.round] = state.usage()

    for number, last_round in rounds.items():
        failed = loop.loop.on_limit == "fail" and not last_round.passed
        loop_result = rounds[last_round.kept].result
        try:
            output = _compute_output(workflow, loop, state, loop_result, _build_loop_meta(last_round))
        except NodeError as error:
            log.debug("run would have failed after this round", run=last_round.run, round=number, exception=error)
            failed = True
            output = None
        usage = usage_after[number]
        yield RoundOutcome(failed, output, usage["usd"], usage["model_calls"])


def _build_loop_meta(last_round: RoundFinished) -> Json:
    meta = new_meta("ok")
    meta["rounds"] = last_round.round
    meta["kept"] = last_round.kept
    meta["stopped"] = "until" if last_round.passed else "max"
    return meta


def _compute_output(workflow: Workflow, loop: LoopNode, state: RunState, loop_result: Json, loop_meta: Json) -> Json:
    """Evaluate the nodes after the loop, and then the output. Raise `NodeError` if the run would have failed."""
    loop_position = workflow.position[loop.name]
    finished = _find_finished_top_level_nodes(state)
    results: dict[str, Json] = {}
    metas: dict[str, Json] = {name: new_meta("skipped") for name in workflow.nodes}
    for node in workflow.order[:loop_position]:
        event = finished.get(node.name)
        if event is None:
            continue
        metas[node.name] = new_meta(event.status)
        if event.status == "ok":
            results[node.name] = event.result
    results[loop.name] = loop_result
    metas[loop.name] = loop_meta

    variables = {"inputs": state.start.inputs, "run": run_variables(state.start), "meta": metas}
    scope: ChainMap[str, Any] = ChainMap(results, variables)
    for node in workflow.order[loop_position + 1 :]:
        if node.if_ is not None and not node.if_.is_true(scope):
            continue
        if not isinstance(node, ValueNode):  # The only other kind after a final loop is `fail`.
            raise NodeError(f"node `{node.name}` would have failed the run")
        results[node.name] = node.value.value(scope)

    if workflow.output:
        return workflow.output.value(scope)
    return list(results.values())[-1]


def _find_finished_top_level_nodes(state: RunState) -> dict[str, NodeFinished]:
    return {
        event.node: event for path, event in state.nodes.items() if "/" not in path and isinstance(event, NodeFinished)
    }
