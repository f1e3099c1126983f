"""Finds the values that can be null where a template turns them into text."""

from collections.abc import Iterator, Mapping

from jinja2 import nodes

from runner.language.checks.narrowing import NO_GUARDS, Guards
from runner.language.checks.static_types import ANY, StaticType
from runner.language.jinja_ast import DEFAULT_FILTERS, INSERT_FILTER, find_chains, to_chain

_FILTERS_TAKING_TEXT = (INSERT_FILTER, "string", "trim", "lower", "upper", "title", "capitalize", "replace")


def narrow_nulls(test: nodes.Node | None, outcome: bool) -> Guards:
    """Return the references that are not null when a condition evaluates to `outcome`."""
    match test:
        case None | nodes.Test(name="defined" | "undefined"):  # A null counts as defined.
            return NO_GUARDS
        case nodes.Not():
            return narrow_nulls(test.node, not outcome)
        case nodes.And() | nodes.Or():
            left = narrow_nulls(test.left, outcome)
            right = narrow_nulls(test.right, outcome)
            applies_to_both_sides = outcome == isinstance(test, nodes.And)
            return left | right if applies_to_both_sides else left & right
        case nodes.Test(name="none") | nodes.Compare(ops=[nodes.Operand(op="eq", expr=nodes.Const(value=None))]):
            return NO_GUARDS if outcome else frozenset(find_chains(test))
        case nodes.Name() | nodes.Getitem():
            return frozenset(find_chains(test)) if outcome else NO_GUARDS
        case _:
            return frozenset(find_chains(test))  # Trust any other test to guard what it mentions.


class NullFinder:
    def __init__(self, types: Mapping[int, StaticType]) -> None:
        """`types` has the type of each syntax node of a template, by `id()`."""
        self._types = types

    def find_in_value(self, node: nodes.Node, non_null: Guards) -> Iterator[nodes.Node]:
        """Yield the parts of an expression that can make its value null."""
        match node:
            case nodes.Const(value=None):
                yield node
            case nodes.Or():
                yield from self.find_in_value(node.right, non_null)
            case nodes.And() | nodes.CondExpr():
                results = (node.left, node.right) if isinstance(node, nodes.And) else (node.expr1, node.expr2)
                for child, guards in _guard_children(node, non_null):
                    if any(child is result for result in results):
                        yield from self.find_in_value(child, guards)
            case nodes.Filter(node=nodes.Node() as operand) if node.name in DEFAULT_FILTERS:
                yield from self._find_in_default(node, operand, non_null)
            case _:
                if self._types.get(id(node), ANY).is_nullable and to_chain(node) not in non_null:
                    yield node

    def find_in_text(self, node: nodes.Node, non_null: Guards) -> Iterator[nodes.Node]:
        """Yield the parts, at any depth, that can be null and are converted to text."""
        for operand in _get_text_operands(node):
            yield from self.find_in_value(operand, non_null)
        for child, guards in _guard_children(node, non_null):
            yield from self.find_in_text(child, guards)

    def _find_in_default(self, node: nodes.Filter, operand: nodes.Node, non_null: Guards) -> Iterator[nodes.Node]:
        replaces_null = len(node.args) > 1 or any(keyword.key == "boolean" for keyword in node.kwargs)
        if not replaces_null:
            yield from self.find_in_value(operand, non_null)
        for fallback in node.args[:1]:
            yield from self.find_in_value(fallback, non_null)


def _get_text_operands(node: nodes.Node) -> list[nodes.Expr]:
    """Return the expressions that `node` converts to text."""
    match node:
        case nodes.Filter(node=nodes.Expr() as operand) if node.name in _FILTERS_TAKING_TEXT:
            return [operand]
        case nodes.Filter(name="join", node=nodes.List(items=items)):
            return items
        case nodes.Filter(name="format") | nodes.Call(node=nodes.Getattr(attr="format")):
            return [*node.args, *(keyword.value for keyword in node.kwargs)]
        case nodes.Mod(left=nodes.Const(value=str())):
            return node.right.items if isinstance(node.right, nodes.Tuple) else [node.right]
        case _:
            return []


def _guard_children(node: nodes.Node, non_null: Guards) -> Iterator[tuple[nodes.Node, Guards]]:
    """Yield each child of `node` with the references that are not null when it is evaluated."""
    match node:
        case nodes.And() | nodes.Or():
            yield node.left, non_null
            yield node.right, non_null | narrow_nulls(node.left, isinstance(node, nodes.And))
        case nodes.CondExpr():
            yield node.test, non_null
            yield node.expr1, non_null | narrow_nulls(node.test, True)
            if node.expr2:
                yield node.expr2, non_null | narrow_nulls(node.test, False)
        case nodes.If():
            for branch in (node, *node.elif_):
                for statement in branch.body:
                    yield statement, non_null | narrow_nulls(branch.test, True)
                non_null |= narrow_nulls(branch.test, False)
            for statement in node.else_:
                yield statement, non_null
        case _:
            if isinstance(node, nodes.For):
                non_null |= narrow_nulls(node.test, True)
            for child in node.iter_child_nodes():
                yield child, non_null
