"""The tools that can have side effects, and the gates that a call to each must pass."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.control.policy import Policy, covered_by_flag
from runner.language.risk import RISKS, Approval, Risk, has_side_effects
from runner.language.tools import McpTool, Tool


@dataclass(frozen=True)
class Gated:
    """One entry of the plan's `tools` list. The field names are its JSON keys."""

    node: str
    tool: str
    risk: Risk
    approval: Approval
    """The policy's answer, with `--approve` applied."""
    ask_if: str | None
    only_if: str | None
    after: tuple[str, ...]
    """The approval gates that a person has passed on every path to the node."""
    may_rise: bool
    """Whether an MCP server's own hints may raise the risk."""


def find_write_tools(
    node_path: str, name: str, tool: Tool, policy: Policy, approve: Risk | None, passed_gates: tuple[str, ...]
) -> Iterator[Gated]:
    """Yield an entry for each tool behind `name` that has, or may turn out to have, side effects."""
    ask_if = tool.ask_if.text.strip() if tool.ask_if else None
    only_if = tool.only_if.text.strip() if tool.only_if else None
    risks = {full_name: risk for full_name in _expand_name(name, tool) for risk in tool.get_risks(full_name)}
    for full_name, risk in risks.items():
        may_rise = len(_list_possible_risks(tool, risk)) > 1
        if not has_side_effects(risk) and not may_rise:
            continue
        approval = policy.approval_for(tool, risk)
        if approval == "ask" and covered_by_flag(risk, approve):
            approval = "allow"
        yield Gated(node_path, full_name, risk, approval, ask_if, only_if, passed_gates, may_rise)


def can_run(tool: Tool, risk: Risk, policy: Policy) -> bool:
    """Return whether the policy can allow a call, at the declared risk or at one that a server raises it to."""
    return any(policy.approval_for(tool, possible) != "deny" for possible in _list_possible_risks(tool, risk))


def _list_possible_risks(tool: Tool, declared: Risk) -> tuple[Risk, ...]:
    """Return the risks that a tool may have. An MCP server can raise one to `destructive`, but not to `critical`."""
    if isinstance(tool, McpTool) and declared != "critical":
        return RISKS[RISKS.index(declared) : RISKS.index("critical")]
    return (declared,)


def _expand_name(name: str, tool: Tool) -> list[str]:
    """Expand the name of an MCP server into its tools. `SERVER.*` stands for those that the file does not name."""
    if not isinstance(tool, McpTool) or "." in name:
        return [name]
    members = tool.only or [*tool.risks, "*"]
    return [f"{name}.{member}" for member in members]
