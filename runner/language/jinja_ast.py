"""Reading and rewriting a parsed template."""

from jinja2 import nodes
from jinja2.visitor import NodeTransformer

INSERT, TURNS = "the insert", "the turns"
"""Filters that the rewriter adds, under names that no template can spell."""

DEFAULT = ("default", "d")

Chain = tuple[str | int, ...]
"""`a.b[0]` as `("a", "b", 0)`."""


def chain_of(node: nodes.Node | None) -> Chain:
    """What a plain chain of names and fields reads. Empty for any other expression."""
    if isinstance(node, nodes.Name):
        return (node.name,)
    if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Const) and (owner := chain_of(node.node)):
        return (*owner, node.arg.value)
    return ()


def guarded_by(node: nodes.Node | None) -> list[Chain]:
    """The chains that may be undefined where `node` stands before `| default` or `is defined`."""
    if chain := chain_of(node):
        return [chain]
    if isinstance(node, nodes.Getitem) and not isinstance(node.arg, nodes.Slice):
        return guarded_by(node.node)
    if isinstance(node, nodes.Filter) and node.name in DEFAULT and node.args:
        return guarded_by(node.args[0])
    return []


def chains_in(node: nodes.Node) -> set[Chain]:
    """The longest such chains anywhere in `node`."""
    if chain := chain_of(node):
        return {chain}
    return {chain for child in node.iter_child_nodes() for chain in chains_in(child)}


def fields_read(node: nodes.Node | None, name: str) -> set[str]:
    """The fields of `name` that are read as `name.FIELD` or `name.get("FIELD")`."""
    found = {field for child in (node.iter_child_nodes() if node else ()) for field in fields_read(child, name)}
    match node:
        case (
            nodes.Getitem(node=nodes.Name(name=owner), arg=nodes.Const(value=field))
            | nodes.Call(node=nodes.Getattr(node=nodes.Name(name=owner)), args=[nodes.Const(value=field), *_])
        ) if owner == name:
            found.add(str(field))
    return found


def operands_of(node: nodes.Node | None) -> list[str]:
    """The bare names whose truth decides a condition."""
    if isinstance(node, nodes.Not | nodes.And | nodes.Or):
        return [name for child in node.iter_child_nodes() for name in operands_of(child)]
    return [node.name] if isinstance(node, nodes.Name) else []


def names_in(node: nodes.Node) -> frozenset[str]:
    found = (node, *node.find_all(nodes.Name))
    return frozenset(name.name for name in found if isinstance(name, nodes.Name) and name.ctx == "load")


class Rewriter(NodeTransformer):
    """Turns a parsed template into one that follows this language's rules."""

    def visit_Name(self, node: nodes.Name) -> nodes.Node:
        return nodes.Const(None, lineno=node.lineno) if node.name == "null" and node.ctx == "load" else node

    def visit_Getattr(self, node: nodes.Getattr) -> nodes.Node:
        """`a.items` reads a key. Only `a.items()` calls a method, and `prompts.NAME` is always a call."""
        read = nodes.Getitem(self.visit(node.node), nodes.Const(node.attr), "load", lineno=node.lineno)
        return nodes.Call(read, [], [], None, None, lineno=node.lineno) if _is_prompt(node) else read

    def visit_Call(self, node: nodes.Call) -> nodes.Node:
        callee = node.node
        self.generic_visit(node)
        if isinstance(callee, nodes.Getattr):
            read = node.node.node if isinstance(node.node, nodes.Call) else node.node
            assert isinstance(read, nodes.Getitem)
            node.node = read if _is_prompt(callee) else nodes.Getattr(read.node, callee.attr, "load")
        return node

    def visit_Output(self, node: nodes.Output) -> nodes.Node:
        self.generic_visit(node)
        node.nodes = [
            part
            if isinstance(part, nodes.TemplateData)
            else _filtered(part, INSERT, nodes.Const(tuple(names_in(part))))
            for part in node.nodes
        ]
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        node.nodes = [_filtered(self.visit(part), "string") for part in node.nodes]
        return node

    def visit_CondExpr(self, node: nodes.CondExpr) -> nodes.Node:
        node.expr2 = node.expr2 or nodes.Const("")  # `'s' if many` gives nothing otherwise
        return self.generic_visit(node)

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = _filtered(node.iter, TURNS)
        return node


def _is_prompt(node: nodes.Getattr) -> bool:
    return isinstance(node.node, nodes.Name) and node.node.name == "prompts"


def _filtered(node: nodes.Node, name: str, *args: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(args), [], None, None, lineno=node.lineno)
