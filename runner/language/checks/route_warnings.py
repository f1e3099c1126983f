"""Ways through a block, and results of it, that its author is unlikely to mean."""

from collections.abc import Iterator

from runner.language.checks.control_flow import Flow, routes_of
from runner.language.diagnostics import Diagnostic
from runner.language.nodes import Block, Loop


def check_paths(block: Block) -> Iterator[Diagnostic]:
    if any(node.faulty or not node.kind for node in block.order):
        return
    flow = Flow(block)
    for index, node in enumerate(block.order):
        if index not in flow.before:
            yield Diagnostic(node.location, f"no path reaches `{node.name}`; route to it, or delete it", warning=True)
        branches = sorted({at for name, _ in routes_of(node) if (at := block.position.get(name, -1)) > index})
        for branch in branches[1:]:
            last, into = block.order[branch - 1], block.order[branch]
            if not last.next and branch in flow.successors(branch - 1):
                message = f"`{last.name}` falls through into `{into.name}`, another branch of `{node.name}`"
                yield Diagnostic(last.location, f"{message}; give it a `next`, such as `next: end`", warning=True)
    if not block.has("output"):
        yield from _stale_result(block)
    if isinstance(block, Loop) and (block.until or block.best) and not block.has("output") and len(block.order) > 1:
        last = block.order[-1]
        if any(last.name in judge.names for judge in (block.until, block.best) if judge):
            message = f"this loop's result is its verdict `{last.name}`"
            mend = f'add `output: "{{{{ {block.order[0].name} }}}}"` to keep the work instead'
            yield Diagnostic(block.at("until" if block.until else "best", key=True), f"{message}; {mend}", warning=True)


def _stale_result(block: Block) -> Iterator[Diagnostic]:
    """A node that routes back has a result for good, which outranks that of any node above it that ends the block."""
    for index, node in enumerate(block.order):
        back = min((block.position.get(route.to, index) for route in node.next), default=index)
        for other in block.order[back:index]:
            if any(route.to in ("end", "break") for route in other.next):
                message = f"once `{node.name}` has run, it gives this block's result even where `{other.name}` ends it"
                mend = f'add an `output`, such as `output: "{{{{ {other.name} | default(null) }}}}"`'
                yield Diagnostic(node.at("next", key=True), f"{message}; {mend}", warning=True)
                return
