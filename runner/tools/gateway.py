"""The one way to a tool, at every depth: validate, scope, policy, budget, record intent, call, record outcome."""

from dataclasses import dataclass, replace

from runner.journal.events import Event
from runner.journal.run_state import RunState
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.risk import Risk, has_side_effects
from runner.language.tools import WorkflowTool
from runner.tools.authorization import ToolAuthorizer
from runner.tools.calls import PreparedCall, RejectedError, ToolRequest
from runner.tools.executor import ToolExecutor
from runner.tools.toolbox import RunSubworkflow, Toolbox
from runner.tools.write_tracker import WriteTracker

_REFUSED: Event = {"how": "refused", "final": True, "attempt": 0, "seconds": 0}


@dataclass(frozen=True)
class ToolOutcome:
    args: Json
    """Those that the caller sets, after any edit by a person."""
    edited: bool
    result: Json = None
    error: str | None = None
    refused: bool = False


class ToolGateway:
    """For one walk of a run."""

    def __init__(
        self, journal: Journal, approve: Risk | None = None, *, mock: bool = False, reusable: RunState | None = None
    ) -> None:
        self.journal, self.mock, self.reusable = journal, mock, reusable
        self.writes = WriteTracker(journal.record)
        self.gates = ToolAuthorizer(journal, self.writes, approve)

    async def call(self, order: ToolRequest, toolbox: Toolbox, run_file: RunSubworkflow) -> ToolOutcome:
        call = PreparedCall(self.journal, order, toolbox, mock=self.mock)
        event = await self._last_word(call, run_file)
        args, edited = call.free(event["args"]), order.edited or bool(event.get("edited"))
        if event["event"] == "tool.returned":
            return ToolOutcome(args, edited, event["result"])
        if event["how"] == "refused" or not (fallback := call.spec.fallback):
            return ToolOutcome(args, edited, error=event["error"], refused=event["how"] == "refused")
        fixed = {key: value for key, value in event["args"].items() if key not in args}
        second = replace(order, name=fallback, call=f"{order.call}~{fallback}", args=args, edited=edited, fixed=fixed)
        outcome = await self.call(second, toolbox, run_file)
        if outcome.error is None:
            return outcome
        return replace(outcome, error=f"{event['error']}; and then its fallback `{fallback}`: {outcome.error}")

    def refuse(self, order: ToolRequest, why: str, risk: Risk | None = None) -> ToolOutcome:
        """For a call that never gets as far as a tool."""
        subject = order.subject(order.args) | {"risk": risk}
        if subject["fingerprint"] not in self.journal.record.sites[order.spot.path, order.call].outcomes:
            self.journal.write("tool.failed", subject | {"error": why} | _REFUSED)
        return ToolOutcome(order.args, False, error=why)

    async def _last_word(self, call: PreparedCall, run_file: RunSubworkflow) -> Event:
        """The `tool.returned` or the final `tool.failed` of this call."""
        try:
            permit = self.gates.settle_doubt(call)
            if event := self._recorded(call) or self._reused(call):
                return event
            permit = self.gates.admit(call, permit)
        except RejectedError as refusal:
            return call.write("tool.failed", refusal.call_args, error=str(refusal), **_REFUSED)
        if decision := permit.stated:
            stated = {"result": decision["value"], "settled_by": permit.by, "allowed_by": permit.by}
            return call.write("tool.returned", call.args, **stated, attempt=0, seconds=0)
        event = await ToolExecutor(call, permit, run_file).last_word()
        return await self._last_word(call, run_file) if event.get("how") == "in_doubt" else event

    def _recorded(self, call: PreparedCall) -> Event | None:
        event, spot = call.site.outcomes.get(call.fingerprint), call.order.spot
        if event is None:
            return None
        if event["event"] == "tool.failed" and not call.order.by_model and spot.path in self.journal.record.to_retry:
            return None
        has_written = any(write["fingerprint"] == call.fingerprint for write in call.site.fired)
        if not has_written and event.get("definition") != call.spec.definition:
            return None
        if not self.writes.were_made and call.tool.modules.keys() & call.changed_since(event):
            return None  # a mended module. After a write, the run itself may have changed it
        if has_side_effects(event["risk"]):
            self.writes.passed(spot.path, call.order.call)
        if isinstance(call.spec, WorkflowTool):
            self.writes.passed_all_in(call.inner_path)
        return event

    def _reused(self, call: PreparedCall) -> Event | None:
        site = self.reusable.sites.get((call.order.spot.path, call.order.call)) if self.reusable else None
        event = site.outcomes.get(call.fingerprint) if site else None
        if not event or event["event"] != "tool.returned" or event["definition"] != call.spec.definition:
            return None
        is_changed = event.get("edited") or call.changed_since(event)
        if isinstance(call.spec, WorkflowTool) or has_side_effects(call.tool.risk) or is_changed:
            return None
        if (permit := self.gates.admit(call, None)).edited or permit.stated:  # this run's own decision counts
            return None
        return call.write("tool.returned", call.args, result=event["result"], attempt=0, seconds=0, reused=event["run"])
