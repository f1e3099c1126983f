"""Whether a tool may run, must ask, or is denied."""

from collections.abc import Mapping
from dataclasses import dataclass

from runner.language.risk import RISKS, Approval, Risk, has_side_effects, strictest
from runner.language.tools import Tool


@dataclass(frozen=True)
class Policy:
    approvals: Mapping[Risk, Approval]
    caller: "Policy | None" = None

    def own_level(self, risk: Risk) -> Approval:
        return self.approvals.get(risk) or ("ask" if has_side_effects(risk) else "allow")

    def level(self, risk: Risk) -> Approval:
        """This file's answer for a risk level, or its caller's where that is stricter."""
        return strictest(self.own_level(risk), self.caller.level(risk) if self.caller else "allow")

    def answer(self, tool: Tool, risk: Risk) -> Approval:
        if tool.kind == "workflow":
            return tool.approval or "allow"
        if self.approvals.get(risk) == "deny":
            return "deny"
        callers = self.caller.level(risk) if self.caller else "allow"
        return strictest(
            tool.approval or self.own_level(risk),
            "allow" if tool.writes_internally and callers == "ask" else callers,  # it stays in the runner's home
            "ask" if risk == "critical" else "allow",
        )

    def needs_order(self, tool: Tool, risk: Risk) -> bool:
        """Whether a call can change the world or wait for a person, so that it may not overlap with others."""
        return has_side_effects(risk) or tool.ask_if is not None or self.answer(tool, risk) == "ask"


def covered_by_flag(risk: Risk, approve: Risk | None) -> bool:
    return approve is not None and risk != "critical" and RISKS.index(risk) <= RISKS.index(approve)
