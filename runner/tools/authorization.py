"""What stands between a valid call and its tool: scope, policy, people, and the writes already made."""

from dataclasses import dataclass

from runner.control.approvals import decision_on, denial, request_on
from runner.control.policy import covered_by_flag
from runner.errors import NodeError, format_names
from runner.journal.events import Event
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.risk import Risk, has_side_effects
from runner.language.templates import Template
from runner.tools.calls import PreparedCall, RejectedError
from runner.tools.write_tracker import WriteTracker

_SHOWN = ("call", "tool", "args", "risk", "reason")
_SAME_CALL = ("node", "path", *_SHOWN, "fingerprint", "definition", "attempt", "edited")


@dataclass(frozen=True)
class Authorization:
    args: Json
    by: str
    edited: bool = False
    stated: Event | None = None
    """The decision, where it gives a result in place of the call."""


class ToolAuthorizer:
    def __init__(self, journal: Journal, writes: WriteTracker, approve: Risk | None) -> None:
        self.journal, self.writes, self.approve = journal, writes, approve

    def settle_doubt(self, call: PreparedCall) -> Authorization | None:
        """Has a person decide on a write here that may have happened. A permit says that it is to be repeated."""
        if not call.site.fired:
            return None
        last = call.site.fired[-1]
        same = (last["fingerprint"], last["definition"]) == (call.fingerprint, call.spec.definition)
        moved = call.changed_since(last)
        if same and not moved and call.spec.idempotent:
            return Authorization(last["args"], last["allowed_by"], last.get("edited", False))
        if not call.site.in_doubt or call.mock:
            return None
        item = {"kind": "in_doubt", **{key: last[key] for key in _SHOWN}}
        about = [call.order.call, len(call.site.fired), call.spec.definition]
        decision = decision_on(self.journal, call.order.spot, about, item | self._form(call))
        subject = {key: last[key] for key in _SAME_CALL if key in last} | {"seconds": 0, "settled_by": decision["by"]}
        if decision["decision"] == "denied":
            failure = {"error": f"in doubt, and {denial(decision)}", "how": "error", "final": True}
            self.journal.write("tool.failed", subject | failure)
        elif "value" in decision:
            self.journal.write("tool.returned", subject | {"result": decision["value"]})
        elif last["fingerprint"] == call.fingerprint and not moved:
            return self._permit(call, decision, last["args"])
        return None

    def admit(self, call: PreparedCall, earlier: Authorization | None) -> Authorization:
        """Raises `RefusedError`, or `Paused` where a person has to decide."""
        if call.refusal:
            raise call.refusal
        risk = call.tool.risk
        answer = call.toolbox.policy.answer(call.spec, risk)
        if answer == "deny":
            raise RejectedError(
                f"denied by the workflow's approvals, which allow no call of `{call.order.name}`", call.args
            )
        if call.mock:
            return Authorization(call.args, "mock")
        if earlier is None:
            self._check_scope(call, call.args)
        permit = earlier or self._allowed(call, must_ask=answer == "ask")
        if earlier or permit.edited:
            self._check_scope(call, permit.args)
        if has_side_effects(risk):
            self.writes.passed(call.order.spot.path, call.order.call)
        return permit

    def _allowed(self, call: PreparedCall, *, must_ask: bool) -> Authorization:
        spot, risk = call.order.spot, call.tool.risk
        about = [call.order.call, call.fingerprint, call.spec.definition, risk, len(call.site.fired)]
        warned = request_on(self.journal, spot, "tool", [*about, "warned"])  # a later walk may see no cause any more
        warning = warned["warning"] if warned else self.writes.repeated_by(call)
        about += ["warned"] if warning else []
        needs_person = bool(warning) or bool(call.spec.ask_if and _holds(call.spec.ask_if, call, call.args))
        asked = request_on(self.journal, spot, "tool", about)
        if not (must_ask or needs_person or (asked and asked["id"] in self.journal.record.decisions)):
            return Authorization(call.args, "policy")
        flag = f"--approve {self.approve}" if not needs_person and covered_by_flag(risk, self.approve) else None
        permit = self._asked(call, about, call.args, warning, flag)
        if asked and not permit.stated and (changed := call.changed_since(asked)):
            warning = (
                f"{format_names(changed)} has changed since this call was put to a person, so it may act differently"
            )
            return self._asked(call, [*about, changed], permit.args, warning)
        return permit

    def _asked(
        self, call: PreparedCall, about: Json, args: Json, warning: str | None, flag: str | None = None
    ) -> Authorization:
        item = {"kind": "tool", "call": call.order.call, "tool": call.order.name, "args": args, "risk": call.tool.risk}
        item |= {"reason": call.order.reason, **({"warning": warning} if warning else {}), **self._form(call)}
        item |= {"surroundings": call.surroundings} if call.surroundings else {}
        decision = decision_on(self.journal, call.order.spot, about, item, approved_by=flag)
        if decision["decision"] == "denied":
            raise RejectedError(denial(decision), args)
        if "value" in decision:
            return Authorization(call.args, decision["by"], stated=decision)
        return self._permit(call, decision, args)

    @staticmethod
    def _form(call: PreparedCall) -> Event:
        """What another process needs to check a person's edit or answer."""
        return {"params": call.free_params.json, "bound": list(call.bound), "returns": call.tool.action.returns}

    @staticmethod
    def _permit(call: PreparedCall, decision: Event, asked: Json) -> Authorization:
        """What the person left alone keeps its value, which may be a secret that they saw only masked."""
        args, before = asked, decision["args_before"]
        if decision["args"] != before:
            kept = {key for key, value in decision["args"].items() if key in before and before[key] == value}
            args = call.completed(call.free(decision["args"] | {key: asked[key] for key in kept & asked.keys()}))
        return Authorization(args, decision["by"], edited=args != call.args)

    @staticmethod
    def _check_scope(call: PreparedCall, args: Json) -> None:
        if call.spec.only_if and not _holds(call.spec.only_if, call, args):
            raise RejectedError(f"denied, since this tool may be called only if {call.spec.only_if.text}", args)


def _holds(condition: Template, call: PreparedCall, args: Json) -> bool:
    try:
        return condition.holds(call.scope(args))
    except NodeError as error:
        raise RejectedError(f"denied, since its condition cannot be tested: {error}", args) from None
