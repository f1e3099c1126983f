"""The text in a diagram: captions for nodes and arrows, tool badges, and line wrapping."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import assert_never

from runner.language.nodes import (
    AnyNode,
    AskNode,
    FailNode,
    ForEachNode,
    InvalidNode,
    Loop,
    LoopNode,
    Node,
    PromptNode,
    Route,
    ToolNode,
    ValueNode,
    WorkflowNode,
)
from runner.language.risk import RISKS, Risk, highest_risk
from runner.language.templates import Count, Template
from runner.language.tools import Tool, WorkflowTool
from runner.language.workflow import Workflow
from runner.secrets import SECRETS
from runner.tools.toolbox import Toolbox

MAX_LINES = 4


@dataclass(frozen=True)
class Badge:
    """A tool that a node can call."""

    name: str
    risk: Risk
    details: str
    """The tool's risk and the gates that apply to it."""

    @property
    def text(self) -> str:
        return f"{self.name}: {self.details}"


def describe_node(node: AnyNode) -> list[str]:
    """Return the captions that appear under a node's name."""
    captions = _describe_kind(node)
    if node.if_:
        captions.append(f"if {_format_expression(node.if_)}")
    if node.on_error == "continue":
        captions.append("continues after an error")
    return captions


def _describe_kind(node: AnyNode) -> list[str]:
    match node:
        case PromptNode():
            captions = [f"agent, {_format_limit(node.max_steps, 'step')}" if node.tools else "prompt"]
            if node.model != "default":
                captions.append(f"model {node.model}")
            return captions
        case LoopNode():
            return [f"loop, {_format_limit(node.loop.max, 'round')}"]
        case ForEachNode():
            items = node.for_each.over.root
            if isinstance(items, Template):
                return [f"for each of {_format_expression(items)}"]
            return [f"for each of a list of {len(items)}"]
        case WorkflowNode():
            return [f"workflow {node.to_raw()['workflow']}"]
        case AskNode():
            return ["asks a person" if node.choices or node.returns else "gate: a person approves"]
        case ToolNode() | ValueNode() | FailNode() | InvalidNode():
            return [node.kind]
        case _:
            assert_never(node)


def describe_next_round(loop: Loop) -> str:
    return f"again, until {_format_expression(loop.until)}" if loop.until else "again"


def describe_default_route(earlier_routes: list[Route]) -> str:
    """Return the caption of the arrow that is followed when none of `earlier_routes` is taken."""
    if not earlier_routes:
        return ""
    return "otherwise" if earlier_routes[-1].when else "after that"


def describe_route(route: Route, earlier_routes: list[Route]) -> str:
    parts = []
    if route.when:
        parts.append(f"when {_format_expression(route.when)}")
    elif earlier_routes:
        parts.append(describe_default_route(earlier_routes))
    if route.max:
        parts.append(_format_limit(route.max, "time"))
    return ", ".join(parts)


def build_badges(node: Node, toolbox: Toolbox) -> Iterator[Badge]:
    """Yield a badge for each risk level of each tool that the node can call, including fallbacks."""
    for name, tool in toolbox.workflow.find_callable_tools([node]).items():
        role = [] if name in node.tool_names else ["fallback"]
        if isinstance(tool, WorkflowTool):
            risk = _find_highest_risk(tool.workflow.workflow)
            details = [*role, f"workflow, up to {risk}", *_describe_gates(tool, "safe", toolbox)]
            yield Badge(name, risk, ", ".join(details))
        else:
            for risk in sorted(tool.get_risks(name), key=RISKS.index):
                details = [*role, risk, *_describe_gates(tool, risk, toolbox)]
                yield Badge(name, risk, ", ".join(details))


def _find_highest_risk(workflow: Workflow) -> Risk:
    """Return the highest risk among the tools of a workflow and of the workflows that it calls."""
    risks: list[Risk] = ["safe"]
    for file in workflow.all_workflows():
        for name, tool in file.find_callable_tools(file.walk()).items():
            risks.extend(tool.get_risks(name))
    return highest_risk(*risks)


def _describe_gates(tool: Tool, risk: Risk, toolbox: Toolbox) -> list[str]:
    approval = toolbox.policy.approval_for(tool, risk)
    if approval == "deny":
        return ["denied"]
    gates = []
    if approval == "ask":
        gates.append("asks")
    elif tool.ask_if:
        gates.append(f"asks if {_format_expression(tool.ask_if)}")
    if tool.only_if:
        gates.append(f"only if {_format_expression(tool.only_if)}")
    return gates


def _format_limit(count: Count, noun: str) -> str:
    if isinstance(count.root, Template):
        return f"at most ({_format_expression(count.root)}) {noun}s"
    if count.root == 1:
        return f"at most 1 {noun}"
    return f"at most {count.root:,} {noun}s"


def _format_expression(template: Template) -> str:
    """Return a template's source, without the braces around a single expression."""
    text = template.text.strip()
    if template.is_expression and text.startswith("{{"):
        return text[2:-2].strip()
    return text


def sanitize(text: str) -> str:
    """Put text on one line, redact secrets, and escape characters that are invisible or that XML forbids."""
    text = " ".join(SECRETS.redact(text).split())
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def measure_width(text: str) -> int:
    """Return the number of columns that text takes in a monospaced font. A Korean letter, for example, takes two."""
    width = 0
    for char in text:
        if not unicodedata.combining(char):
            width += 2 if unicodedata.east_asian_width(char) in ("W", "F") else 1
    return width


def wrap_text(text: str, width: int) -> list[str]:
    """Sanitize text and wrap it to `width` columns. Text beyond `MAX_LINES` is replaced by an ellipsis.

    `textwrap` cannot do this, because it counts characters and not their width.
    """
    remaining = sanitize(text)
    lines: list[str] = []
    while remaining and len(lines) < MAX_LINES:
        end = _find_line_end(remaining, width)
        lines.append(remaining[:end])
        remaining = remaining[end:].lstrip()
    if remaining:
        lines[-1] = lines[-1][:-1] + "…"
    return lines


def _find_line_end(text: str, width: int) -> int:
    """Return where the first line ends: after a comma or at a space, unless that leaves the line very short."""
    limit = 1
    while limit < len(text) and measure_width(text[: limit + 1]) <= width:
        limit += 1
    if limit == len(text):
        return limit
    after_comma = text.rfind(", ", 0, limit + 1) + 1
    at_space = text.rfind(" ", 0, limit + 1)
    for end in (after_comma, at_space):
        if end > limit // 3:
            return end
    return limit
