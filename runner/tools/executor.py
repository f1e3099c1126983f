"""Execute an authorized call. Each attempt stays within the budget, and is recorded before it starts and after it."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from runner import log
from runner.control.budget import admit_tool_call, time_limit
from runner.control.call_context import CallContext
from runner.control.interrupts import BudgetExceeded
from runner.control.retry import RetryPolicy, TryAgain
from runner.errors import NodeError
from runner.journal.events import ToolCalled, ToolFailed, ToolFailure, ToolReturned
from runner.json_data import Json
from runner.language.mock_values import mock_value
from runner.language.template_timer import is_template_over_budget
from runner.language.tools import WorkflowTool
from runner.language.workflow import Workflow
from runner.tools.authorization import Authorization
from runner.tools.calls import PreparedCall, ToolFields
from runner.tools.kinds.result_size import ResultRefused, measure_result
from runner.tools.protocol import ToolError, ToolResult

RunSubworkflow = Callable[[Workflow, Json, CallContext], Awaitable[Json]]
"""Runs another workflow with the given inputs, and returns its output."""


class _AttemptFields(ToolFields):
    allowed_by: str | None
    edited: bool
    attempt: int


class ToolExecutor:
    def __init__(self, call: PreparedCall, authorization: Authorization, run_subworkflow: RunSubworkflow) -> None:
        self._call = call
        self._context = call.context
        self._authorization = authorization
        self._run_subworkflow = run_subworkflow
        may_retry = call.spec.retry is not None or call.is_repeatable
        self._retry = RetryPolicy.from_spec(call.spec.retry) if may_retry else RetryPolicy(attempts=1)
        self._attempt_number = 0
        """Counts the attempts of earlier executions too."""
        self._started_at: float | None = None

    async def execute(self) -> ToolReturned | ToolFailed:
        """Return the result, or a failure that is final or in doubt."""
        if isinstance(self._call.spec, WorkflowTool):
            return await self._run_workflow(self._call.spec)
        return await self._retry.run(self._attempt, self._sleep)

    async def _attempt(self, number: int) -> ToolReturned | ToolFailed:
        self._started_at = None
        try:
            async with time_limit(self._context.budgets):
                self._context.cancel_flag.raise_if_set()
                await self._record_intent()
                result = await self._call_tool()
        except BudgetExceeded as exceeded:
            if self._started_at is None:
                raise
            message = f"interrupted, since {exceeded}"
            if is_template_over_budget(exceeded):  # Templates are rendered before anything is sent.
                await self._record_failure(message, "not_started", final=False, cause=exceeded)
                raise
            if not self._call.is_repeatable:
                return await self._record_failure(message, "in_doubt", final=False, cause=exceeded)
            await self._record_failure(message, "interrupted", final=False, cause=exceeded)
            raise
        except ToolError as error:
            return await self._handle_error(error, number)
        return await self._record_result(result)

    async def _call_tool(self) -> Json | ToolResult:
        action = self._call.tool.action
        if self._call.mock:
            return mock_value(action.returns)
        timeout = self._call.spec.timeout
        try:
            async with asyncio.timeout(timeout):
                with log.bind(tool=action.name, attempt=self._attempt_number):
                    return await action.call({**self._call.toolbox.scope, "args": self._authorization.args})
        except (ToolError, BudgetExceeded):
            raise
        except TimeoutError as error:
            raise ToolError(f"no result came within {timeout:g}s, the tool's `timeout`", in_doubt=True) from error
        except Exception as error:  # An unexpected error of a driver: it is unknown how far the call got.
            raise ToolError(f"{type(error).__name__}: {error}", in_doubt=True) from error

    async def _handle_error(self, error: ToolError, number: int) -> ToolFailed:
        """Record a failed attempt, and raise `TryAgain` if it should be retried."""
        is_safe_to_repeat = self._call.is_repeatable or not error.started
        if error.in_doubt and not is_safe_to_repeat:
            return await self._record_failure(str(error), "in_doubt", final=False, cause=error)
        will_retry = is_safe_to_repeat and error.transient and self._retry.allows_retry(number, error.retry_after)
        how: ToolFailure = "error" if error.started else "not_started"
        event = await self._record_failure(str(error), how, final=not will_retry, cause=error)
        if will_retry:
            raise TryAgain(error.retry_after) from error
        return event

    async def _sleep(self, seconds: float) -> None:
        async with time_limit(self._context.budgets):
            await asyncio.sleep(seconds)

    async def _run_workflow(self, spec: WorkflowTool) -> ToolReturned | ToolFailed:
        """Run a workflow tool. The calls inside it enforce time budgets, so an interrupted write is put in doubt."""
        call = self._call
        if not call.state.attempts[call.fingerprint]:  # One that has started is replayed: it may have a write in doubt.
            self._context.cancel_flag.raise_if_set()
        await self._record_intent()
        context = self._context.at(call.inner_path)
        if spec.has("timeout"):
            context = context.with_budget({"time": spec.timeout}, call.journal.state)
        try:
            result = await self._run_subworkflow(spec.workflow.workflow, self._authorization.args, context)
            measure_result(result)
        except ResultRefused as error:
            return await self._record_failure(f"it ran, but its result {error}", "error", final=True, cause=error)
        except BudgetExceeded as exceeded:
            if exceeded.path != context.path:
                raise
            return await self._record_failure(str(exceeded), "error", final=True, cause=exceeded)
        except NodeError as error:
            how: ToolFailure = "refused" if error.refused else "error"
            return await self._record_failure(str(error), how, final=True, cause=error)
        return await self._record_result(result)

    async def _record_intent(self) -> None:
        call = self._call
        self._attempt_number = call.state.attempts[call.fingerprint] + 1
        if self._attempt_number == 1:
            await admit_tool_call(self._context.budgets)
        event = ToolCalled(**self._event_fields(), signature=None if call.is_repeatable else call.signature)
        try:
            await call.journal.write(event, sync=call.is_write)
        except asyncio.CancelledError:
            # The intent is stored anyway. Without this record, a write that never started would be in doubt.
            await self._record_failure("interrupted before it started", "not_started", final=False)
            raise
        log.debug("tool call", tool=event.tool, attempt=event.attempt, risk=event.risk, allowed_by=event.allowed_by)
        self._started_at = time.monotonic()

    async def _record_result(self, result: Json | ToolResult) -> ToolReturned:
        if not isinstance(result, ToolResult):
            result = ToolResult(result)
        elif not self._call.request.by_model:
            result = ToolResult(result.value)
        event = ToolReturned(
            **self._event_fields(),
            result=result.value,
            text=result.text,
            files=[{"path": file.path, "media_type": file.media_type, "digest": file.digest} for file in result.files]
            or None,
            seconds=self._seconds(),
        )
        log.debug("tool returned", tool=event.tool, attempt=event.attempt, seconds=event.seconds)
        await self._call.journal.write(event, files=result.files)
        return event

    async def _record_failure(
        self, message: str, how: ToolFailure, *, final: bool, cause: Exception | None = None
    ) -> ToolFailed:
        event = ToolFailed(**self._event_fields(), error=message, how=how, final=final, seconds=self._seconds())
        log.debug("tool failed", tool=event.tool, attempt=event.attempt, how=how, error=message, exception=cause)
        await self._call.journal.write(event)
        return event

    def _event_fields(self) -> _AttemptFields:
        return {
            **self._call.event_fields(self._authorization.args),
            "allowed_by": self._authorization.allowed_by,
            "edited": self._authorization.edited,
            "attempt": self._attempt_number,
        }

    def _seconds(self) -> float:
        if self._started_at is None:
            return 0
        return round(time.monotonic() - self._started_at, 3)
