"""Decide whether a tool call is allowed, needs approval, or is denied."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.language.risk import RISKS, Approval, Risk, has_side_effects, strictest_approval
from runner.language.tools import Tool


@dataclass(frozen=True)
class Policy:
    """A workflow's `approvals`. A workflow can be stricter than the one that calls it, but not less strict."""

    approvals: Mapping[Risk, Approval]
    caller: "Policy | None" = None

    def approval_for(self, tool: Tool, risk: Risk) -> Approval:
        if tool.kind == "workflow":  # The tools inside it are checked one by one.
            return tool.approval or "allow"
        if self.approvals.get(risk) == "deny":
            return "deny"
        own = tool.approval or self._own_approval(risk)
        inherited = self._inherited_approval(risk)
        if tool.writes_internally and inherited == "ask":
            inherited = "allow"
        minimum: Approval = "ask" if risk == "critical" else "allow"
        return strictest_approval(own, inherited, minimum)

    def is_sequential(self, tool: Tool, risk: Risk) -> bool:
        """Return whether a call can have side effects or wait for a person, so that it must not run in parallel."""
        return has_side_effects(risk) or tool.ask_if is not None or self.approval_for(tool, risk) == "ask"

    def _own_approval(self, risk: Risk) -> Approval:
        default: Approval = "ask" if has_side_effects(risk) else "allow"
        return self.approvals.get(risk, default)

    def _inherited_approval(self, risk: Risk) -> Approval:
        if self.caller is None:
            return "allow"
        return strictest_approval(self.caller._own_approval(risk), self.caller._inherited_approval(risk))


def covered_by_flag(risk: Risk, approve: Risk | None) -> bool:
    """Return whether `--approve LEVEL` approves calls of this risk."""
    return approve is not None and risk != "critical" and RISKS.index(risk) <= RISKS.index(approve)
