"""Risk levels and approval policies, each in ascending order of severity."""

from typing import Literal, get_args

Risk = Literal["safe", "read", "write", "destructive", "critical"]
Approval = Literal["allow", "ask", "deny"]

RISKS: tuple[Risk, ...] = get_args(Risk)
APPROVALS: tuple[Approval, ...] = get_args(Approval)


def has_side_effects(risk: Risk) -> bool:
    return risk not in ("safe", "read")


def highest_risk(*risks: Risk) -> Risk:
    return max(risks, key=RISKS.index)


def strictest_approval(*approvals: Approval) -> Approval:
    return max(approvals, key=APPROVALS.index)
