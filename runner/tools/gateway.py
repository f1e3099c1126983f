"""The one way to a tool, at every depth: validate, scope, policy, budget, record intent, call, record outcome."""

import asyncio
import time
from dataclasses import dataclass, replace

from runner.control.budget import check_tool_call, in_time
from runner.control.retry import RetryPolicy, TryAgain
from runner.control.stops import Limit
from runner.data import Json
from runner.errors import NodeError
from runner.journal.events import Event
from runner.journal.record import Record
from runner.journal.writer import Journal
from runner.language.risk import Risk, changes_world
from runner.language.samples import sample_of
from runner.language.tools import WorkflowTool
from runner.tools.calls import Call, Order, RefusedError
from runner.tools.gates import Gates, Permit
from runner.tools.protocol import ToolError
from runner.tools.toolbox import RunFile, Toolbox
from runner.tools.writes import RecordedWrites


@dataclass(frozen=True)
class Outcome:
    args: Json
    """Those that the caller sets, after any edit by a person."""
    edited: bool
    result: Json = None
    error: str | None = None


class ToolGateway:
    """For one walk of a run."""

    def __init__(
        self, journal: Journal, approve: Risk | None = None, *, mock: bool = False, reusable: Record | None = None
    ) -> None:
        self.journal, self.mock, self.reusable = journal, mock, reusable
        self.writes = RecordedWrites(journal.record)
        self.gates = Gates(journal, self.writes, approve, mock=mock)

    async def call(self, order: Order, toolbox: Toolbox, run_file: RunFile) -> Outcome:
        tool = toolbox.one(order.name)
        event = await self._last_word(Call(self.journal, order, tool, toolbox, lenient=self.mock), run_file)
        args = event["args"]
        if isinstance(args, dict):
            args = {key: value for key, value in args.items() if key not in tool.spec.bound}
        edited = order.edited or bool(event.get("edited"))
        if event["event"] == "tool.returned":
            return Outcome(args, edited, event["result"])
        if event["how"] == "refused" or not (fallback := tool.spec.fallback):
            return Outcome(args, edited, error=event["error"])
        second = replace(order, name=fallback, call=f"{order.call}~{fallback}", args=args, edited=edited)
        outcome = await self.call(second, toolbox, run_file)
        if outcome.error is None:
            return outcome
        return replace(outcome, error=f"{event['error']}; and then its fallback `{fallback}`: {outcome.error}")

    def refuse(self, order: Order, why: str, risk: Risk | None = None) -> Outcome:
        """For a call that never gets as far as a tool."""
        subject = order.subject(order.args) | {"risk": risk, "attempt": 0}
        if subject["fingerprint"] not in self.journal.record.sites[order.spot.path, order.call].outcomes:
            self.journal.write("tool.failed", subject | {"error": why, "how": "refused", "final": True, "seconds": 0})
        return Outcome(order.args, False, error=why)

    async def _last_word(self, call: Call, run_file: RunFile) -> Event:
        """The `tool.returned` or the final `tool.failed` of this call."""
        try:
            permit = self.gates.settle_doubt(call)
            if event := self._recorded(call) or self._reused(call):
                return event
            permit = self.gates.admit(call, permit)
        except RefusedError as refusal:
            return call.failed(refusal.call_args, str(refusal), "refused", attempt=0, seconds=0)
        retry = RetryPolicy.of(call.spec.retry) if call.spec.retry or call.repeatable else RetryPolicy(attempts=1)
        event = await retry.run(lambda attempt: self._attempt(call, permit, run_file, retry, attempt))
        return await self._last_word(call, run_file) if event.get("how") == "in_doubt" else event

    def _recorded(self, call: Call) -> Event | None:
        event, spot = call.site.outcomes.get(call.fingerprint), call.order.spot
        if event is None:
            return None
        if event["event"] == "tool.failed" and not call.order.by_model and spot.path in self.journal.record.to_retry:
            return None
        has_written = any(write["fingerprint"] == call.fingerprint for write in call.site.fired)
        if not has_written and event.get("definition") != call.spec.definition:
            return None
        if changes_world(event["risk"]):
            self.writes.passed(spot.path, call.order.call)
        if isinstance(call.spec, WorkflowTool):
            self.writes.passed_all_in(call.inner_path)
        return event

    def _reused(self, call: Call) -> Event | None:
        site = self.reusable.sites.get((call.order.spot.path, call.order.call)) if self.reusable else None
        event = site.outcomes.get(call.fingerprint) if site else None
        if not event or event["event"] != "tool.returned" or event["definition"] != call.spec.definition:
            return None
        if isinstance(call.spec, WorkflowTool) or changes_world(call.tool.risk) or event.get("edited"):
            return None
        if self.gates.admit(call, None).edited:  # a decision is never reused, and this one changed the request
            return None
        return call.write("tool.returned", call.args, result=event["result"], attempt=0, seconds=0, reused=event["run"])

    async def _attempt(self, call: Call, permit: Permit, run_file: RunFile, retry: RetryPolicy, attempt: int) -> Event:
        spot, number = call.order.spot, call.site.attempts[call.fingerprint] + 1
        facts: Event = {"attempt": number, "allowed_by": permit.by} | ({"edited": True} if permit.edited else {})
        started = None
        try:
            async with in_time(() if isinstance(call.spec, WorkflowTool) else spot.allowances):
                if not (isinstance(call.spec, WorkflowTool) and number > 1):  # one under way may hold a write in doubt
                    spot.halt.check()
                if number == 1:
                    check_tool_call(spot.allowances)
                call.write("tool.called", permit.args, sync=changes_world(call.tool.risk), **facts)
                started = time.monotonic()
                result = await self._fire(call, permit.args, run_file)
        except Limit as limit:
            if started is None or isinstance(call.spec, WorkflowTool):
                raise
            how = "interrupted" if call.repeatable else "in_doubt"
            event = call.failed(
                permit.args, f"interrupted, since {limit}", how, final=False, **facts, seconds=_since(started)
            )
            if call.repeatable:
                raise
            return event
        except ToolError as error:
            how = (
                "not_started"
                if not error.started
                else "in_doubt"
                if error.in_doubt and not call.repeatable
                else "error"
            )
            again = (
                (call.repeatable or not error.started) and error.transient and retry.allows(attempt, error.retry_after)
            )
            final = not again and how != "in_doubt"
            event = call.failed(permit.args, str(error), how, final=final, **facts, seconds=_since(started))
            if again:
                raise TryAgain(error.retry_after) from None
            return event
        return call.write("tool.returned", permit.args, result=result, **facts, seconds=_since(started))

    async def _fire(self, call: Call, args: Json, run_file: RunFile) -> Json:
        spec = call.spec
        if isinstance(spec, WorkflowTool):
            spot = replace(call.order.spot, path=call.inner_path)
            spot = spot.under({"time": spec.timeout} if spec.has("timeout") else {}, self.journal.record)
            try:
                return await run_file(spec.workflow.workflow, args, spot)
            except (NodeError, Limit) as error:
                if isinstance(error, Limit) and error.path != spot.path:
                    raise
                raise ToolError(str(error), transient=False) from None
        if self.mock:
            return sample_of(call.tool.action.returns)
        try:
            async with asyncio.timeout(spec.timeout):
                return await call.tool.action.call({**call.toolbox.scope, "args": args})
        except TimeoutError:
            raise ToolError(f"no result came within {spec.timeout:g}s, the tool's `timeout`", in_doubt=True) from None


def _since(started: float | None) -> float:
    return round(time.monotonic() - started, 3) if started else 0
