"""Inspects and rewrites the syntax trees of Jinja templates."""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

# The rewriter adds these two filters. Their names contain a space, so no template can call them.
INSERT_FILTER = "the insert"
"""Converts the value of a `{{ ... }}` to text, and escapes it."""
COUNT_ITERATIONS_FILTER = "the turns"
"""Counts the iterations of a `for` loop against the limit."""

DEFAULT_FILTERS = ("default", "d")
"""The names of Jinja's `default` filter."""

Chain = tuple[str | int, ...]
"""A variable and the fields that are read from it: `a.b[0]` is `("a", "b", 0)`."""


def to_chain(node: nodes.Node | None) -> Chain:
    """Return the chain that `node` reads, or an empty tuple if it is any other expression."""
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and (parent := to_chain(node.node)):
        return (*parent, node.arg.value)
    return ()


def find_guarded_chains(node: nodes.Node | None) -> list[Chain]:
    """Return the chains that are allowed to be undefined when `node` is followed by `| default` or `is defined`."""
    if chain := to_chain(node):
        return [chain]
    if isinstance(node, nodes.Getitem) and not isinstance(node.arg, nodes.Slice):
        return find_guarded_chains(node.node)
    if isinstance(node, nodes.Filter) and node.name in DEFAULT_FILTERS and node.args:
        return find_guarded_chains(node.args[0])
    return []


def find_chains(node: nodes.Node) -> set[Chain]:
    """Return the chains anywhere in `node`, each at its full length."""
    if chain := to_chain(node):
        return {chain}
    return {chain for child in node.iter_child_nodes() for chain in find_chains(child)}


def find_fields_read(node: nodes.Node | None, variable: str) -> set[str]:
    """Return the fields that are read as `variable.FIELD` or `variable.get("FIELD")`."""
    if node is None:
        return set()
    fields = {field for child in node.iter_child_nodes() for field in find_fields_read(child, variable)}
    match node:
        case (
            nodes.Getitem(node=nodes.Name(name=name), arg=nodes.Const(value=field))
            | nodes.Call(node=nodes.Getattr(node=nodes.Name(name=name)), args=[nodes.Const(value=field), *_])
        ) if name == variable:
            return fields | {str(field)}
        case _:
            return fields


def find_boolean_operands(node: nodes.Node | None) -> list[str]:
    """Return the variables that a condition uses directly as booleans, such as both in `a and not b`."""
    if isinstance(node, nodes.Not | nodes.And | nodes.Or):
        return [name for child in node.iter_child_nodes() for name in find_boolean_operands(child)]
    return [node.name] if isinstance(node, nodes.Name) else []


def find_names(node: nodes.Node) -> frozenset[str]:
    """Return the variables that `node` reads."""
    candidates = (node, *node.find_all(nodes.Name))
    return frozenset(name.name for name in candidates if isinstance(name, nodes.Name) and name.ctx == "load")


class TemplateRewriter(NodeTransformer):
    """Rewrites a parsed template where the workflow language differs from Jinja."""

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        """Make `null` a constant."""
        if node.name == "null" and node.ctx == "load":
            return nodes.Const(None, lineno=node.lineno)
        return node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        """Make `a.items` read a key rather than a method, and make `prompts.NAME` a call."""
        lookup = nodes.Getitem(self.visit(node.node), nodes.Const(node.attr), "load", lineno=node.lineno)
        if _is_shared_prompt(node):
            return nodes.Call(lookup, [], [], None, None, lineno=node.lineno)
        return lookup

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        """Undo `visit_Getattr` for the callee: `a.items()` calls a method, and `prompts.NAME()` is only one call."""
        callee = node.node
        self.generic_visit(node)
        if isinstance(callee, nodes.Getattr):
            lookup = node.node.node if isinstance(node.node, nodes.Call) else node.node
            assert isinstance(lookup, nodes.Getitem)
            node.node = lookup if _is_shared_prompt(callee) else nodes.Getattr(lookup.node, callee.attr, "load")
        return node

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        """Pass each `{{ ... }}` through the `INSERT` filter, along with the variables that it reads."""
        self.generic_visit(node)
        for index, part in enumerate(node.nodes):
            if not isinstance(part, nodes.TemplateData):
                node.nodes[index] = _apply_filter(part, INSERT_FILTER, nodes.Const(tuple(find_names(part))))
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        """Make `~` write data as JSON."""
        node.nodes = [_apply_filter(self.visit(part), "string") for part in node.nodes]
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        """Make a missing `else`, as in `'s' if many`, an empty string rather than undefined."""
        node.expr2 = node.expr2 or nodes.Const("")
        return self.generic_visit(node)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _apply_filter(node.iter, COUNT_ITERATIONS_FILTER)
        return node


def _is_shared_prompt(node: nodes.Getattr) -> bool:
    return isinstance(node.node, nodes.Name) and node.node.name == "prompts"


def _apply_filter(node: nodes.Node, name: str, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(args), [], None, None, lineno=node.lineno)
