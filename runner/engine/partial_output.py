"""Compute the output that a block can still give after a budget is reached."""

from collections.abc import Callable, Mapping

from runner.control.interrupts import PartialResult
from runner.engine.context import Frame, new_meta
from runner.errors import NodeError
from runner.language.nodes import Node, ValueNode


def partial_output(
    frame: Frame, unfinished: Mapping[str, PartialResult | None], is_barrier: Callable[[Node], bool]
) -> PartialResult | None:
    """Return the block's output if the finished work, partial results and `value` nodes are enough for it."""
    for name, partial in unfinished.items():
        frame.results.pop(name, None)
        if partial is None:
            frame.metas[name] = new_meta("skipped")
    missing = _resolve_nodes(frame, unfinished, is_barrier)
    if not frame.block.output and not _has_last_result(frame, missing):
        return None
    try:
        return PartialResult(frame.output())
    except NodeError:
        return None


def _resolve_nodes(
    frame: Frame, unfinished: Mapping[str, PartialResult | None], is_barrier: Callable[[Node], bool]
) -> set[str]:
    """Give a result to each unfinished node that needs no call. Return the names of those that are still missing."""
    missing = set(unfinished)
    for name, partial in unfinished.items():
        node = frame.block.nodes[name]
        if missing.isdisjoint(node.after) and _resolve_node(node, partial, frame, missing):
            missing.remove(name)
        if name in missing and is_barrier(node):
            break
        if name in frame.results and node.next:
            # Routes are not followed here. Only an unconditional `end` shows that no more nodes would have run.
            route = node.next[0]
            if route.to == "end" and route.when is None:
                missing.clear()
            break
    return missing


def _resolve_node(node: Node, partial: PartialResult | None, frame: Frame, missing: set[str]) -> bool:
    """Return whether the node now has a result, or is skipped whatever the missing nodes would have returned."""
    if partial:
        frame.results[node.name] = partial.value
        return True
    try:
        if node.if_ and not node.if_.is_true(frame.scope):
            # A chain starts with `NODE` or with `meta.NODE`.
            reads_missing = any(not missing.isdisjoint(chain[:2]) for chain in node.if_.chains)
            return isinstance(node, ValueNode) or not reads_missing
        if isinstance(node, ValueNode):
            frame.results[node.name] = node.value.value(frame.scope)
            frame.metas[node.name] = new_meta("ok")
            return True
    except NodeError:
        return False
    return False


def _has_last_result(frame: Frame, missing: set[str]) -> bool:
    """Return whether the last node that is not skipped has a result. That result is the block's default output."""
    for name in reversed(frame.block.nodes):
        if name in frame.results:
            return True
        if name in missing:
            return False
    return False
