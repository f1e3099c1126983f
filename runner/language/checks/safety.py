"""Checks of a run as a whole, across all its files."""

from collections.abc import Iterable, Iterator

from runner.language.checks.control_flow import Flow
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.nodes import Block, Loop, Node, PromptNode
from runner.language.risk import has_side_effects
from runner.language.workflow import Workflow

NO_BUDGET = "this workflow has no budget; add one, such as `budget: {model_calls: 20, time: 5m}`"


def check_run(workflow: Workflow) -> Iterator[Diagnostic]:
    yield from _loops_before_writes(workflow, workflow, None, set())
    spenders = [node for node in workflow.order if not node.budget and _calls_models(node, workflow)]
    if spenders and not workflow.has("budget"):
        yield Diagnostic(SourceLocation(workflow.at().source, workflow.at().line), NO_BUDGET, warning=True)


def _calls_models(node: Node, workflow: Workflow) -> bool:
    files = (file for direct in workflow.files_of(node.walk()) for file in direct.all_workflows())
    nodes = (*node.walk(), *(inner for file in files for inner in file.walk()))
    return any(isinstance(inner, PromptNode) for inner in nodes)


def first_write(nodes: Iterable[Node], workflow: Workflow) -> str | None:
    inner = [inner for node in nodes for inner in node.walk()]
    files = (file for direct in workflow.files_of(inner) for file in direct.all_workflows())
    for tools in (workflow.tools_of(inner), *(file.tools_of(file.walk()) for file in files)):
        for name, tool in tools.items():
            if tool.kind and any(map(has_side_effects, tool.risks_of(name))):
                return name
    return None


def _loops_before_writes(
    block: Block, workflow: Workflow, later: str | None, done: set[object]
) -> Iterator[Diagnostic]:
    """`later` is a tool that changes the world and can follow this block."""
    flow = None
    for index, node in enumerate(block.order):
        files = workflow.files_of([node])
        if not node.block and not files:
            continue
        flow = flow or Flow(block)
        write = later or first_write((block.order[at] for at in _reachable(flow, index)), workflow)
        loop = node.block
        if isinstance(loop, Loop) and loop.until and write and not loop.has("on_limit"):
            message = f"`{write}` can act on this loop's result even if `until` is never met"
            yield Diagnostic(
                loop.at("until", key=True), f"{message}; add `on_limit: fail`, or `on_limit: keep` to allow it"
            )
        if isinstance(loop, Loop) or isinstance(node, PromptNode):  # these go round, so their own writes follow too
            write = write or first_write([node], workflow)
        if node.block:
            yield from _loops_before_writes(node.block, workflow, write, done)
        for file in files:
            if (id(file), write) not in done:
                done.add((id(file), write))
                yield from _loops_before_writes(file, file, write, done)


def _reachable(flow: Flow, start: int) -> list[int]:
    found: set[int] = set()
    for index in (queue := [start]):
        fresh = {at for at in flow.successors(index) if at < flow.end} - found
        found |= fresh
        queue += fresh
    return sorted(found)
