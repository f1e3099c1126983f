"""Decide whether a valid call may run: by its conditions, the policy, people, and the writes already made."""

from dataclasses import dataclass, replace

from runner.control.approvals import denial_message, find_request, in_doubt_request, request_fields, require_decision
from runner.control.policy import covered_by_flag
from runner.errors import NodeError, format_names
from runner.journal.events import (
    ABSENT,
    ApprovalDecided,
    ApprovalRequested,
    EditCondition,
    ToolEvent,
    ToolFailed,
    ToolReturned,
)
from runner.journal.timestamps import now
from runner.journal.writer import Journal
from runner.json_data import Json
from runner.language.risk import Risk
from runner.language.templates import Template, find_templates
from runner.tools.calls import PreparedCall, RejectedError, ToolFields
from runner.tools.write_tracker import WriteTracker


@dataclass(frozen=True)
class Authorization:
    args: Json
    allowed_by: str | None
    edited: bool = False
    stated_result: Json = ABSENT
    """The result that a person gave in place of the call."""


class ToolAuthorizer:
    def __init__(self, journal: Journal, writes: WriteTracker, approve: Risk | None) -> None:
        """`approve` is the level of `--approve`."""
        self._journal = journal
        self._writes = writes
        self._approve = approve

    async def resolve_earlier_write(self, call: PreparedCall) -> Authorization | None:
        """Return an authorization to repeat the last write at this position, if it may be repeated.

        For a write in doubt, raise `Paused` until a person decides. If they state its outcome, record that.
        """
        if not call.state.writes:
            return None
        write = call.state.writes[-1]
        is_same_request = write.fingerprint == call.fingerprint and not call.changed_since(write)
        if is_same_request and write.definition == call.spec.definition and call.spec.idempotent:
            return Authorization(write.args, write.allowed_by, write.edited)
        if not call.state.in_doubt or call.mock:
            return None

        request = in_doubt_request(self._journal.state, write, call.signature, call.spec.definition, time=now())
        request = replace(request, only_if=_build_edit_condition(call))
        decision = await require_decision(self._journal, call.context, request)
        if decision.decision == "denied" or decision.value is not ABSENT:
            await self._journal.write(_stated_outcome(write, decision))
            return None
        return _authorization_from(decision, call, write.args) if is_same_request else None

    async def authorize(self, call: PreparedCall, earlier: Authorization | None = None) -> Authorization:
        """Raise `RejectedError` if the call may not run, or `Paused` if a person must decide."""
        if call.validation_error:
            raise call.validation_error
        approval = call.toolbox.policy.approval_for(call.spec, call.tool.risk)
        if approval == "deny":
            message = f"denied by the workflow's approvals, which allow no call of `{call.request.name}`"
            raise RejectedError(message, call.args)
        if call.mock:
            return Authorization(call.args, "mock")

        if earlier:
            authorization = earlier
        else:
            _check_only_if(call, call.args)
            authorization = await self._pass_gate(call, policy_asks=approval == "ask")
        if earlier:
            _check_only_if(call, authorization.args)
        if call.is_write:
            self._writes.mark_reached(call)
        return authorization

    async def _pass_gate(self, call: PreparedCall, *, policy_asks: bool) -> Authorization:
        state = self._journal.state
        risk = call.tool.risk
        subject = [call.request.position, call.fingerprint, call.spec.definition, risk, len(call.state.writes)]

        # A recorded warning stays, because a later execution may no longer see its cause.
        warned_request = find_request(state, call.context, "tool", [*subject, "warned"])
        warning = warned_request.warning if warned_request else self._writes.repeat_warning(call)
        if warning:
            subject.append("warned")

        needs_person = bool(warning) or _meets_ask_if(call)
        recorded = find_request(state, call.context, "tool", subject)
        is_decided = recorded is not None and recorded.id in state.decisions
        if not (policy_asks or needs_person or is_decided):
            return Authorization(call.args, "policy")

        approved_by = None
        if not needs_person and covered_by_flag(risk, self._approve):
            approved_by = f"--approve {self._approve}"
        authorization = await self._ask(call, subject, call.args, warning, approved_by)

        changed = call.changed_since(recorded) if recorded else []
        if changed and authorization.stated_result is ABSENT:
            warning = (
                f"{format_names(changed)} has changed since approval was requested, so the call may act differently"
            )
            return await self._ask(call, [*subject, changed], authorization.args, warning)
        return authorization

    async def _ask(
        self, call: PreparedCall, subject: Json, args: Json, warning: str | None, approved_by: str | None = None
    ) -> Authorization:
        request = ApprovalRequested(
            **request_fields(self._journal.state, call.context, "tool", subject),
            call=call.request.position,
            tool=call.request.name,
            args=args,
            risk=call.tool.risk,
            reason=call.request.reason,
            warning=warning,
            **call.signature,
            only_if=_build_edit_condition(call),
            surroundings=call.environment_digests or None,
        )
        decision = await require_decision(self._journal, call.context, request, approved_by=approved_by)
        if decision.decision == "denied":
            raise RejectedError(denial_message(decision), args)
        if decision.value is not ABSENT:
            return Authorization(call.args, decision.by, stated_result=decision.value)
        try:
            authorization = _authorization_from(decision, call, args)
            _check_only_if(call, authorization.args)
        except RejectedError as error:  # Only the run can test some conditions, so the decision was accepted.
            warning = f"the edited arguments cannot be used: {error}"
            return await self._ask(call, [subject, decision.id], call.args, warning)
        return authorization


def _stated_outcome(write: ToolEvent, decision: ApprovalDecided) -> ToolReturned | ToolFailed:
    """Build the outcome of a write in doubt from a person's decision."""
    fields = ToolFields(
        run=write.run,
        node=write.node,
        path=write.path,
        call=write.call,
        tool=write.tool,
        args=write.args,
        reason=write.reason,
        fingerprint=write.fingerprint,
        risk=write.risk,
        definition=write.definition,
        surroundings=None,
        items=write.items,
    )
    if decision.decision == "approved":
        return ToolReturned(
            **fields,
            edited=write.edited,
            attempt=write.attempt,
            result=decision.value,
            seconds=0,
            settled_by=decision.by,
        )
    return ToolFailed(
        **fields,
        edited=write.edited,
        attempt=write.attempt,
        error=f"in doubt, and {denial_message(decision)}",
        how="error",
        final=True,
        seconds=0,
        settled_by=decision.by,
    )


def _authorization_from(decision: ApprovalDecided, call: PreparedCall, requested_args: Json) -> Authorization:
    args = requested_args
    if decision.args != decision.args_before:
        edited = dict(decision.args)
        # An argument that the person left alone keeps its value, which may be a secret that they only saw masked.
        for key, value in decision.args_before.items():
            if key in edited and edited[key] == value and key in requested_args:
                edited[key] = requested_args[key]
        args = call.complete_args(call.without_bound(edited))
    return Authorization(args, decision.by, edited=args != call.args)


def _build_edit_condition(call: PreparedCall) -> EditCondition | None:
    """Return None if `only_if` depends on the run's environment, or on bound arguments that an edit can change."""
    condition = call.spec.only_if
    if condition is None or not condition.free_names <= {"args", "inputs"}:
        return None
    if any("args" in template.names for template in find_templates(call.bound)):
        return None
    inputs = call.toolbox.scope["inputs"]
    reads = {chain[1:2] for chain in condition.chains if chain[0] == "inputs"}
    inputs_read = {name: value for name, value in inputs.items() if (name,) in reads or () in reads}
    return {"text": condition.text, "inputs": inputs_read}


def _meets_ask_if(call: PreparedCall) -> bool:
    return call.spec.ask_if is not None and _evaluate(call.spec.ask_if, call, call.args)


def _check_only_if(call: PreparedCall, args: Json) -> None:
    condition = call.spec.only_if
    if condition and not _evaluate(condition, call, args):
        raise RejectedError(f"denied, since this tool may be called only if {condition.text}", args)


def _evaluate(condition: Template, call: PreparedCall, args: Json) -> bool:
    try:
        return condition.is_true(call.condition_scope(args))
    except NodeError as error:
        raise RejectedError(f"denied, since its condition cannot be tested: {error}", args) from error
