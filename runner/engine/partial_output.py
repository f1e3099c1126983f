"""What a block can still give once a budget is reached."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from runner.control.interrupts import PartialResult
from runner.engine.context import Frame, new_meta
from runner.errors import NodeError
from runner.language.nodes import Node, ValueNode


def salvage(
    frame: Frame, unfinished: Mapping[str, PartialResult | None], is_barrier: Callable[[Node], bool]
) -> PartialResult | None:
    """The block's output, where the finished work and `value` nodes can make it. A barrier holds what is below it."""
    block, missing = frame.block, set(unfinished)
    for name, so_far in unfinished.items():
        frame.results.pop(name, None)
        frame.metas[name] = frame.metas[name] if so_far else new_meta("skipped")
    for name, so_far in unfinished.items():
        node = block.nodes[name]
        if missing.isdisjoint(node.after) and _is_settled(node, so_far, frame, missing):
            missing.remove(name)
        if name in missing and is_barrier(node):
            break
        if name in frame.results and node.next:  # the way on is known only where there is no choice
            missing = set() if (node.next[0].to, node.next[0].when) == ("end", None) else missing
            break
    last = next((name for name in reversed(block.nodes) if name in missing or name in frame.results), None)
    with suppress(NodeError):
        return PartialResult(frame.output()) if block.output or last in frame.results else None
    return None


def _is_settled(node: Node, so_far: PartialResult | None, frame: Frame, missing: set[str]) -> bool:
    """Whether it now has a result, or is skipped whatever the missing nodes would have given."""
    with suppress(NodeError):
        if so_far:
            frame.results[node.name] = so_far.value
        elif node.if_ and not node.if_.holds(frame.scope):
            return isinstance(node, ValueNode) or all(missing.isdisjoint(chain[:2]) for chain in node.if_.chains)
        elif isinstance(node, ValueNode):
            frame.results[node.name], frame.metas[node.name] = node.value.value(frame.scope), new_meta("ok")
    return node.name in frame.results
