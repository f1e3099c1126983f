"""Warnings about paths through a block, and results of a block, that its author probably did not intend."""

from collections.abc import Iterator

from runner.language.checks.control_flow import ControlFlow, list_routes
from runner.language.diagnostics import Diagnostic
from runner.language.nodes import Block, Loop


def check_route_warnings(block: Block) -> Iterator[Diagnostic]:
    if any(node.has_errors or not node.kind for node in block.order):
        return  # A node that failed to parse may have routes that are not known.
    flow = ControlFlow(block)
    for position, node in enumerate(block.order):
        if position not in flow.before:
            yield Diagnostic(node.location, f"no path reaches `{node.name}`; route to it, or delete it", warning=True)
        yield from _check_fall_through(flow, position)
    if not block.has("output"):
        yield from _check_stale_result(block)
        if isinstance(block, Loop):
            yield from _check_loop_result(block)


def _check_fall_through(flow: ControlFlow, position: int) -> Iterator[Diagnostic]:
    """Warn where one branch of the node at `position` continues into the branch below it."""
    block = flow.block
    node = block.order[position]
    targets = {block.position[target] for target, _ in list_routes(node) if target in block.position}
    branch_starts = sorted(target for target in targets if target > position)
    for start in branch_starts[1:]:
        node_above = block.order[start - 1]
        if not node_above.next and start in flow.find_successors(start - 1):
            branch = block.order[start]
            message = f"`{node_above.name}` falls through into `{branch.name}`, another branch of `{node.name}`"
            yield Diagnostic(node_above.location, f"{message}; give it a `next`, such as `next: end`", warning=True)


def _check_stale_result(block: Block) -> Iterator[Diagnostic]:
    """Warn if a node routes back to an earlier node that can end the block.

    The later node keeps its result, and a block without `output` returns that of the last node that has one.
    """
    for position, node in enumerate(block.order):
        earliest_target = min((block.position.get(route.to, position) for route in node.next), default=position)
        for earlier in block.order[earliest_target:position]:
            if any(route.to in ("end", "break") for route in earlier.next):
                message = (
                    f"once `{node.name}` has run, it is the block's result, even if `{earlier.name}` ends the block"
                )
                example = 'output: "{{ ' + earlier.name + ' | default(null) }}"'
                hint = f"add an `output`, such as `{example}`"
                yield Diagnostic(node.locate("next", key=True), f"{message}; {hint}", warning=True)
                return


def _check_loop_result(loop: Loop) -> Iterator[Diagnostic]:
    """Warn if a loop without `output` returns the node that judges its work, and not the work itself."""
    if len(loop.order) < 2:
        return
    last = loop.order[-1]
    if any(last.name in criterion.names for criterion in (loop.until, loop.best) if criterion):
        location = loop.locate("until" if loop.until else "best", key=True)
        example = 'output: "{{ ' + loop.order[0].name + ' }}"'
        message = f"this loop returns its verdict `{last.name}`; to return the work instead, add `{example}`"
        yield Diagnostic(location, message, warning=True)
