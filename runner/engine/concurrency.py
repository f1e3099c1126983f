"""Which nodes may overlap."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from runner.engine.context import Context
from runner.language.nodes import EVERY_NODE, AnyNode, Block, Handler, Node, WorkflowNode
from runner.tools.toolbox import Toolbox, workflow_is_sequential


def is_barrier(node: Node, context: Context) -> bool:
    known = context.file.barriers
    if node.name not in known:
        known[node.name] = must_run_alone(node, context.file.toolbox)
    return known[node.name]


def must_run_alone(node: Node, toolbox: Toolbox) -> bool:
    """A barrier waits for everything above it, and holds everything below it."""
    return (
        node.kind == "fail"
        or bool(node.next)
        or isinstance(node.on_error, Handler)
        or EVERY_NODE in node.reads
        or any(
            inner.kind == "ask"
            or any(map(toolbox.needs_order, inner.tool_names))
            or (isinstance(inner, WorkflowNode) and workflow_is_sequential(inner.workflow.workflow, toolbox.policy))
            for inner in node.walk()
        )
    )


def parallel_group_at(block: Block, index: int, is_alone: Callable[[Node], bool]) -> Sequence[AnyNode]:
    """What a run that comes to this position starts together: one barrier, or all up to the next."""
    order, stop = block.order, index
    while stop < len(order) and not is_alone(order[stop]):
        stop += 1
    return order[index : max(stop, index + 1)]


def dependencies_of(nodes: Sequence[Node]) -> Iterator[list[str]]:
    """For each node of a stretch between barriers, the earlier ones that it has to wait for."""
    above: set[str] = set()
    readers: defaultdict[str, list[str]] = defaultdict(list)
    speaker: dict[str, str] = {}
    for node in nodes:
        # A node above that reads this one has to find it as it was, so this one waits for that too.
        yield [*(node.reads & above), *readers[node.name], *(speaker[h] for h in node.histories if h in speaker)]
        above.add(node.name)
        speaker |= dict.fromkeys(node.histories, node.name)
        for name in node.reads:
            readers[name].append(node.name)
