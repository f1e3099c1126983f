"""The tools that can change the world, and what stands before each."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.control.policy import Policy, covered_by_flag
from runner.language.risk import RISKS, Approval, Risk, has_side_effects
from runner.language.tools import McpTool, Tool


@dataclass(frozen=True)
class Gated:
    node: str
    tool: str
    risk: Risk
    approval: Approval
    """With `--approve` applied."""
    ask_if: str | None
    only_if: str | None
    after: tuple[str, ...]
    """The plain `ask` nodes that a person has approved on every way here."""
    may_rise: bool
    """Whether an MCP server's own hints may raise the risk."""


def gated(
    node: str, name: str, tool: Tool, policy: Policy, approve: Risk | None, after: tuple[str, ...]
) -> Iterator[Gated]:
    ask_if, only_if = (condition.text.strip() if condition else None for condition in (tool.ask_if, tool.only_if))
    for part, risk in _parts(name, tool).items():
        answer, may_rise = policy.answer(tool, risk), len(_risks(tool, risk)) > 1
        if has_side_effects(risk) or may_rise:
            approval = "allow" if answer == "ask" and covered_by_flag(risk, approve) else answer
            yield Gated(node, part, risk, approval, ask_if, only_if, after, may_rise)


def can_run(tool: Tool, risk: Risk, policy: Policy) -> bool:
    return any(policy.answer(tool, one) != "deny" for one in _risks(tool, risk))


def _risks(tool: Tool, risk: Risk) -> set[Risk]:
    """A server can call its tool `destructive`, but not `critical`."""
    return {risk, *(RISKS[RISKS.index(risk) : -1] if isinstance(tool, McpTool) else ())}


def _parts(name: str, tool: Tool) -> dict[str, Risk]:
    """`SERVER.*` stands for the tools of a server that the file does not name."""
    whole = isinstance(tool, McpTool) and "." not in name
    parts = (
        [f"{name}.{part}" for part in tool.only or [*tool.risks, "*"]]
        if isinstance(tool, McpTool) and whole
        else [name]
    )
    return {part: risk for part in parts for risk in tool.risks_of(part)}
