"""Fires a call that is allowed: each attempt within the budget, with its intent before it and its outcome after."""

import asyncio
import time
from contextlib import AbstractAsyncContextManager

from runner.control.budget import time_limit
from runner.control.interrupts import BudgetExceeded
from runner.control.retry import RetryPolicy, TryAgain
from runner.errors import NodeError
from runner.journal.events import Event
from runner.json_data import Json
from runner.language.mock_values import mock_value
from runner.language.risk import has_side_effects
from runner.language.tools import WorkflowTool
from runner.tools.authorization import Authorization
from runner.tools.calls import PreparedCall
from runner.tools.protocol import ToolError
from runner.tools.toolbox import RunSubworkflow


class ToolExecutor:
    def __init__(self, call: PreparedCall, permit: Authorization, run_file: RunSubworkflow) -> None:
        self.call, self.permit, self.run_file = call, permit, run_file
        self.retry = RetryPolicy.of(call.spec.retry) if call.spec.retry or call.repeatable else RetryPolicy(attempts=1)
        self.facts: Event = {"allowed_by": permit.by} | ({"edited": True} if permit.edited else {})
        self.started = 0.0

    async def last_word(self) -> Event:
        """A `tool.returned`, or a `tool.failed` that is final or in doubt."""
        if isinstance(self.call.spec, WorkflowTool):
            return await self._run_workflow(self.call.spec)
        return await self.retry.run(self._attempt, self._pause)

    def _in_time(self) -> AbstractAsyncContextManager[None]:
        return time_limit(self.call.order.spot.allowances)

    async def _pause(self, seconds: float) -> None:
        async with self._in_time():
            await asyncio.sleep(seconds)

    def _begin(self) -> None:
        call = self.call
        self.facts["attempt"] = call.site.attempts[call.fingerprint] + 1
        if self.facts["attempt"] == 1:
            for allowance in reversed(call.order.spot.allowances):
                allowance.admit_tool_call()
        call.write("tool.called", self.permit.args, sync=has_side_effects(call.tool.risk), **self.facts)
        self.started = time.monotonic()

    def _end(self, kind: str, **outcome: Json) -> Event:
        seconds = round(time.monotonic() - self.started, 3)
        return self.call.write(kind, self.permit.args, **outcome, **self.facts, seconds=seconds)

    async def _attempt(self, number: int) -> Event:
        call, self.started = self.call, 0.0
        try:
            async with self._in_time():
                call.order.spot.halt.check()
                self._begin()
                result = await self._fire()
        except BudgetExceeded as limit:
            if not self.started:
                raise
            how = "interrupted" if call.repeatable else "in_doubt"
            event = self._end("tool.failed", error=f"interrupted, since {limit}", how=how, final=False)
            if call.repeatable:
                raise
            return event
        except ToolError as error:
            return self._failed(error, number)
        return self._end("tool.returned", result=result)

    def _failed(self, error: ToolError, number: int) -> Event:
        harmless = self.call.repeatable or not error.started
        in_doubt = error.in_doubt and not harmless
        again = harmless and error.transient and self.retry.allows(number, error.retry_after)
        how = "in_doubt" if in_doubt else "error" if error.started else "not_started"
        event = self._end("tool.failed", error=str(error), how=how, final=not (again or in_doubt))
        if again:
            raise TryAgain(error.retry_after) from None
        return event

    async def _fire(self) -> Json:
        call, timeout = self.call, self.call.spec.timeout
        if call.mock:
            return mock_value(call.tool.action.returns)
        try:
            async with asyncio.timeout(timeout):
                return await call.tool.action.call({**call.toolbox.scope, "args": self.permit.args})
        except ToolError:
            raise
        except TimeoutError:
            raise ToolError(f"no result came within {timeout:g}s, the tool's `timeout`", in_doubt=True) from None
        except Exception as error:  # of a driver, and not foreseen: nobody knows how far the call got
            raise ToolError(f"{type(error).__name__}: {error}", in_doubt=True) from None

    async def _run_workflow(self, spec: WorkflowTool) -> Event:
        """The calls inside it watch the clock themselves, so that an interrupted write is recorded as in doubt."""
        call = self.call
        if not call.site.attempts[call.fingerprint]:  # one that is under way may hold a write in doubt
            call.order.spot.halt.check()
        self._begin()
        spot = call.order.spot.at(call.inner_path)
        spot = spot.under({"time": spec.timeout} if spec.has("timeout") else {}, call.journal.record)
        try:
            result = await self.run_file(spec.workflow.workflow, self.permit.args, spot)
        except (NodeError, BudgetExceeded) as error:
            if isinstance(error, BudgetExceeded) and error.path != spot.path:
                raise
            how = "refused" if isinstance(error, NodeError) and error.refused else "error"
            return self._end("tool.failed", error=str(error), how=how, final=True)
        return self._end("tool.returned", result=result)
