"""Safety checks that span all the files of a run: a missing budget, and side effects after an unfinished loop."""

from collections.abc import Iterable, Iterator

from runner.language.checks.control_flow import ControlFlow
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.nodes import Block, Loop, LoopNode, Node, PromptNode
from runner.language.risk import has_side_effects
from runner.language.workflow import Workflow

NO_BUDGET_WARNING = "this workflow has no budget; add one, such as `budget: {model_calls: 20, time: 5m}`"


def check_run(workflow: Workflow) -> Iterator[Diagnostic]:
    """Yield the errors and warnings that depend on which workflow is the top-level one."""
    yield from _check_loops_before_writes(workflow, workflow, later_write=None, checked=set())
    has_unlimited_model_calls = any(not node.budget and _calls_models(node, workflow) for node in workflow.order)
    if has_unlimited_model_calls and not workflow.has("budget"):
        start = workflow.locate()
        yield Diagnostic(SourceLocation(start.source, start.line), NO_BUDGET_WARNING, warning=True)


def find_first_write_tool(nodes: Iterable[Node], workflow: Workflow) -> str | None:
    """Return the name of the first tool with side effects that `nodes` can call, at any depth."""
    all_nodes = [inner for node in nodes for inner in node.walk()]
    tools = list(workflow.find_callable_tools(all_nodes).items())
    for called in _find_called_workflows(all_nodes, workflow):
        tools += called.find_callable_tools(called.walk()).items()
    for name, tool in tools:
        if tool.kind and any(has_side_effects(risk) for risk in tool.get_risks(name)):
            return name
    return None


def _calls_models(node: Node, workflow: Workflow) -> bool:
    all_nodes = list(node.walk())
    for called in _find_called_workflows(node.walk(), workflow):
        all_nodes += called.walk()
    return any(isinstance(inner, PromptNode) for inner in all_nodes)


def _find_called_workflows(nodes: Iterable[Node], workflow: Workflow) -> Iterator[Workflow]:
    """Yield the workflows that `nodes` call, directly or indirectly."""
    for called in workflow.find_called_workflows(nodes):
        yield from called.all_workflows()


def _check_loops_before_writes(
    block: Block, workflow: Workflow, later_write: str | None, checked: set[tuple[int, str | None]]
) -> Iterator[Diagnostic]:
    """Require `on_limit` on each loop with `until` whose result can reach a tool with side effects.

    `later_write` names such a tool that can run after this block. `checked` avoids checking a file twice.
    """
    flow = None
    for position, node in enumerate(block.order):
        called_workflows = workflow.find_called_workflows([node])
        if not node.block and not called_workflows:
            continue
        flow = flow or ControlFlow(block)
        write = later_write or find_first_write_tool(_find_reachable_nodes(flow, position), workflow)
        if isinstance(node, LoopNode) and write:
            yield from _check_on_limit(node.loop, write)
        if isinstance(node, LoopNode | PromptNode):
            # Loops and agents repeat, so their own writes can also follow whatever is inside them.
            write = write or find_first_write_tool([node], workflow)
        if node.block:
            yield from _check_loops_before_writes(node.block, workflow, write, checked)
        for called in called_workflows:
            if (id(called), write) not in checked:
                checked.add((id(called), write))
                yield from _check_loops_before_writes(called, called, write, checked)


def _check_on_limit(loop: Loop, write: str) -> Iterator[Diagnostic]:
    if loop.until and not loop.has("on_limit"):
        message = f"`{write}` can act on this loop's result even if `until` is never met"
        hint = "add `on_limit: fail`, or `on_limit: keep` to allow it"
        yield Diagnostic(loop.locate("until", key=True), f"{message}; {hint}")


def _find_reachable_nodes(flow: ControlFlow, start: int) -> list[Node]:
    """Return the nodes that can run after the one at `start`, in file order."""
    reached: set[int] = set()
    stack = [start]
    while stack:
        for successor in flow.find_successors(stack.pop()):
            if successor < flow.end_position and successor not in reached:
                reached.add(successor)
                stack.append(successor)
    return [flow.block.order[position] for position in sorted(reached)]
