"""Decide which nodes may run in parallel."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from runner.engine.context import Context
from runner.language.nodes import EVERY_NODE, AnyNode, Block, Handler, Node, WorkflowNode
from runner.tools.toolbox import Toolbox, workflow_is_sequential


def is_barrier(node: Node, context: Context) -> bool:
    """Return the result of `must_run_alone`, cached for this run of the workflow."""
    cache = context.workflow_run.barriers
    if node.name not in cache:
        cache[node.name] = must_run_alone(node, context.workflow_run.toolbox)
    return cache[node.name]


def must_run_alone(node: Node, toolbox: Toolbox) -> bool:
    """Return whether a node is a barrier: it waits for all nodes above it, and all nodes below it wait for it."""
    changes_route = node.kind == "fail" or bool(node.next) or isinstance(node.on_error, Handler)
    if changes_route or EVERY_NODE in node.reads:
        return True
    return any(_writes_or_asks(inner, toolbox) for inner in node.walk())


def _writes_or_asks(node: Node, toolbox: Toolbox) -> bool:
    if isinstance(node, WorkflowNode):
        return workflow_is_sequential(node.workflow.workflow, toolbox.policy)
    return node.kind == "ask" or any(toolbox.is_sequential(name) for name in node.tool_names)


def parallel_group_at(block: Block, index: int, runs_alone: Callable[[Node], bool]) -> Sequence[AnyNode]:
    """Return the nodes that start together at this position: one barrier, or all nodes up to the next barrier."""
    nodes = block.order
    end = index
    while end < len(nodes) and not runs_alone(nodes[end]):
        end += 1
    return nodes[index : max(end, index + 1)]


def dependencies_of(nodes: Sequence[Node]) -> Iterator[list[str]]:
    """For each node of a parallel group, yield the names of the earlier nodes that it must wait for."""
    earlier: set[str] = set()
    readers_of: defaultdict[str, list[str]] = defaultdict(list)
    last_user_of_history: dict[str, str] = {}
    for node in nodes:
        dependencies = list(node.reads & earlier)
        # An earlier node that reads this one must see its previous result, so this one waits for that reader.
        dependencies += readers_of[node.name]
        dependencies += [last_user_of_history[name] for name in node.histories if name in last_user_of_history]
        yield dependencies
        earlier.add(node.name)
        for name in node.histories:
            last_user_of_history[name] = node.name
        for name in node.reads:
            readers_of[name].append(node.name)
