"""Run one visit of one node, with its `if`, its budget, its `on_error` and its events."""

import asyncio
import time
from typing import assert_never

from runner import log
from runner.control.interrupts import BudgetExceeded, Interrupt
from runner.engine.context import Context, Frame, Meta, new_meta
from runner.engine.error_handling import StepError, locate_errors, run_recording_failure
from runner.engine.nodes.ask import run_ask
from runner.engine.nodes.for_each import run_for_each
from runner.engine.nodes.loop import run_loop
from runner.engine.nodes.prompt import run_prompt
from runner.engine.nodes.simple import fail_error, run_tool, run_value, run_workflow_node
from runner.engine.template_time import find_time_limit
from runner.errors import NodeError
from runner.journal.events import ABSENT, NodeFinished, NodeStarted, NodeStatus
from runner.json_data import Json
from runner.language.nodes import (
    AnyNode,
    AskNode,
    FailNode,
    ForEachNode,
    InvalidNode,
    LoopNode,
    PromptNode,
    ToolNode,
    ValueNode,
    WorkflowNode,
)
from runner.language.settings import get_limits
from runner.language.template_timer import STOPPING, apply_time_limit

_CANCELLATION_WAIT = 1


class Step:
    def __init__(self, node: AnyNode, context: Context, frame: Frame, visit: int) -> None:
        self._node = node
        self._frame = frame
        self._journal = context.journal
        self._path = _step_path(context.path, node.name, visit)
        call_context = context.call_context.at(self._path, node.name)
        self._context = context.at(call_context.with_budget(get_limits(node.budget), self._journal.state))
        self._meta = new_meta("ok")
        self._started_at = time.monotonic()

    async def run(self) -> None:
        with log.bind(node=self._node.name, path=self._path):
            is_replay = self._is_replay()
            if not is_replay:
                await self._record_start()
            try:
                with apply_time_limit(find_time_limit(self._context.call_context.budgets, is_replay=is_replay)):
                    result = await self._run_and_locate_errors()
            except asyncio.CancelledError:
                await _wait_for_signal_cancellation()
                raise
            except StepError as error:
                self._meta["status"] = "failed"
                self._meta["error"] = error.message_for(self._path)
                await self._finish("failed", error=self._meta["error"])
                if self._node.on_error == "fail":
                    raise
            except Interrupt as interrupt:
                await self._finish(interrupt.status)
                raise
            else:
                await self._finish(self._meta["status"], result=result)

    async def _record_start(self) -> None:
        is_agent = isinstance(self._node, PromptNode) and bool(self._node.tools)
        fields = self._context.call_context.event_fields()
        event = NodeStarted(**fields, kind=self._node.kind, agent=is_agent)
        state = self._journal.state
        recorded = state.nodes.get(self._path)
        if isinstance(recorded, NodeFinished) and recorded.status == "paused" and not state.has_new_texts:
            # Many nodes may wait while one is decided. Those that only pause again add nothing to the journal.
            self._journal.defer(event)
        else:
            await self._journal.write(event)

    def _is_replay(self) -> bool:
        """Return whether an earlier execution has completed this visit."""
        state = self._journal.state
        recorded = state.nodes.get(self._path)
        is_complete = isinstance(recorded, NodeFinished) and recorded.status in ("ok", "skipped", "failed")
        return is_complete and self._path not in state.paths_to_retry

    async def _run_and_locate_errors(self) -> Json:
        # A denied `ask` needs no record of its failure, because the decision is recorded.
        if self._node.on_error != "fail" and self._node.kind != "ask":
            return await run_recording_failure(self._node, self._context, self._run_unless_skipped, self._meta)
        with locate_errors(self._path):
            return await self._run_unless_skipped()

    async def _run_unless_skipped(self) -> Json:
        try:
            if self._node.if_ and not self._node.if_.is_true(self._context.scope):
                self._meta["status"] = "skipped"
                return None
            return await _run_node(self._node, self._context, self._meta)
        except BudgetExceeded as exceeded:
            if exceeded.path == self._path:  # Reaching its own budget is a failure of the node.
                raise NodeError(f"{exceeded}; raise that `budget`") from exceeded
            raise

    async def _finish(self, status: NodeStatus, *, result: Json = ABSENT, error: str | None = None) -> None:
        name = self._node.name
        self._frame.metas[name] = self._meta
        self._frame.results.pop(name, None)
        if status == "ok":
            self._frame.results[name] = result
        if status == "paused" and self._journal.discard_deferred(self._path):
            return
        event = NodeFinished(
            **self._context.call_context.event_fields(),
            kind=self._node.kind,
            status=status,
            result=result,
            error=error,
            errors=self._meta["errors"] or None,
            stopped=self._meta["stopped"],
            rounds=self._meta["rounds"] or None,
            kept=self._meta["kept"],
            seconds=round(time.monotonic() - self._started_at, 4),
        )
        recorded = self._journal.state.nodes[self._path]
        is_recorded = isinstance(recorded, NodeFinished) and _outcome(recorded) == _outcome(event)
        if not is_recorded:
            await self._journal.write(event)


async def _wait_for_signal_cancellation() -> None:
    """A signal stops a template before it cancels the task. Wait for that, or it would interrupt the cleanup."""
    task = asyncio.current_task()
    if STOPPING.is_set() and task and not task.cancelling():
        await asyncio.sleep(_CANCELLATION_WAIT)


async def _run_node(node: AnyNode, context: Context, meta: Meta) -> Json:
    match node:
        case PromptNode():
            return await run_prompt(node, context, meta)
        case ToolNode():
            return await run_tool(node, context)
        case ValueNode():
            return run_value(node, context)
        case AskNode():
            return await run_ask(node, context)
        case FailNode():
            raise fail_error(node, context)
        case LoopNode():
            return await run_loop(node, context, meta)
        case ForEachNode():
            return await run_for_each(node, context, meta)
        case WorkflowNode():
            return await run_workflow_node(node, context)
        case InvalidNode():
            raise AssertionError("a workflow with an invalid node does not load")
        case _:
            assert_never(node)


def _step_path(parent: str, name: str, visit: int) -> str:
    path = f"{parent}/{name}" if parent else name
    return f"{path}@{visit}" if visit > 1 else path


def _outcome(event: NodeFinished) -> tuple[object, ...]:
    return event.kind, event.status, event.result, event.error, event.errors, event.stopped, event.rounds, event.kept
