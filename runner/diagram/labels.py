"""The words in a picture."""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.language.nodes import AskNode, ForEachNode, Loop, LoopNode, Node, PromptNode, Route, WorkflowNode
from runner.language.risk import RISKS, Risk, riskiest
from runner.language.templates import Count, Template
from runner.language.tools import Tool, WorkflowTool
from runner.tools.toolbox import Toolbox


@dataclass(frozen=True)
class Badge:
    """A tool that a node can call."""

    name: str
    risk: Risk
    about: str
    """Its risk, and what gates it."""


def captions_of(node: Node) -> Iterator[str]:
    yield from _what(node)
    if node.if_:
        yield f"if {_expression(node.if_)}"
    if node.on_error == "continue":
        yield "goes on after an error"


def _what(node: Node) -> list[str]:
    match node:
        case PromptNode():
            model = [] if node.model == "default" else [f"model {node.model}"]
            return [f"agent, {_at_most(node.max_steps, 'step')}" if node.tools else "prompt", *model]
        case LoopNode(loop=loop):
            return [f"loop, {_at_most(loop.max, 'round')}"]
        case ForEachNode(for_each=each):
            items = each.over.root
            return [f"for each of {_expression(items) if isinstance(items, Template) else f'a list of {len(items)}'}"]
        case WorkflowNode():
            return [f"workflow {node.written()['workflow']}"]
        case AskNode():
            return ["asks a person" if node.choices or node.returns else "gate: a person approves"]
    return [node.kind]


def next_round(loop: Loop) -> str:
    return f"again, until {_expression(loop.until)}" if loop.until else "again"


def otherwise(earlier: list[Route]) -> str:
    """For the way that is taken where these routes are not."""
    return "" if not earlier else "otherwise" if earlier[-1].when else "after that"


def route_caption(route: Route, earlier: list[Route]) -> str:
    condition = f"when {_expression(route.when)}" if route.when else otherwise(earlier)
    return ", ".join(filter(None, (condition, _at_most(route.max, "time") if route.max else "")))


def badges_of(node: Node, toolbox: Toolbox) -> Iterator[Badge]:
    for name, tool in toolbox.workflow.tools_of([node]).items():
        role = [] if name in node.tool_names else ["fallback"]
        if isinstance(tool, WorkflowTool):
            files = tool.workflow.workflow.all_workflows()
            inside = (r for f in files for used, spec in f.tools_of(f.walk()).items() for r in spec.risks_of(used))
            risk = riskiest("safe", *inside)
            yield Badge(name, risk, ", ".join([*role, f"workflow, up to {risk}", *_gates(tool, "safe", toolbox)]))
        else:
            for risk in sorted(tool.risks_of(name), key=RISKS.index):
                yield Badge(name, risk, ", ".join([*role, risk, *_gates(tool, risk, toolbox)]))


def _gates(tool: Tool, risk: Risk, toolbox: Toolbox) -> Iterator[str]:
    answer = toolbox.policy.answer(tool, risk)
    if answer == "deny":
        yield "denied"
        return
    if answer == "ask":
        yield "asks"
    elif tool.ask_if:
        yield f"asks if {_expression(tool.ask_if)}"
    if tool.only_if:
        yield f"only if {_expression(tool.only_if)}"


def _at_most(count: Count, noun: str) -> str:
    most = f"{count.root:,}" if isinstance(count.root, int) else f"({_expression(count.root)})"
    return f"at most {most} {noun}{'s' * (count.root != 1)}"


def _expression(template: Template) -> str:
    text = template.text.strip()
    return text[2:-2].strip() if template.is_expression and text.startswith("{{") else text
