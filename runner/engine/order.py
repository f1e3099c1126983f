"""Which nodes may overlap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runner.engine.context import Context
from runner.language.nodes import EVERY_NODE, Handler, Node, WorkflowNode
from runner.tools.toolbox import file_needs_order


def is_barrier(node: Node, context: Context) -> bool:
    """A barrier waits for everything above it, and holds everything below it."""
    known, toolbox = context.file.barriers, context.file.toolbox
    if node.name not in known:
        known[node.name] = (
            node.kind == "fail"
            or bool(node.next)
            or isinstance(node.on_error, Handler)
            or EVERY_NODE in node.reads
            or any(
                inner.kind == "ask"
                or any(map(toolbox.needs_order, inner.tool_names))
                or (isinstance(inner, WorkflowNode) and file_needs_order(inner.workflow.workflow, toolbox.policy))
                for inner in node.walk()
            )
        )
    return known[node.name]


def waits_of(nodes: Sequence[Node]) -> Iterator[list[str]]:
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
