"""Works out which values a condition proves to be defined, much as a type checker narrows an optional type."""

from jinja2 import nodes

from runner.language.jinja_ast import DEFAULT_FILTERS, Chain, find_chains, find_guarded_chains, to_chain
from runner.language.templates import Template

Guards = frozenset[Chain]
"""The references, such as `review.score`, that are safe to read at some point in a workflow."""

NO_GUARDS: Guards = frozenset()
_PREVIOUS_ROUND: Guards = frozenset([("previous",)])


def narrow(condition: Template | None, outcome: bool) -> Guards:
    """Return what is defined when a condition evaluates to `outcome`."""
    if condition is None or condition.tree is None:
        return NO_GUARDS
    return narrow_expression(condition.tree, outcome)


def narrow_expression(test: nodes.Node, outcome: bool) -> Guards:
    """Return what is defined when a Jinja expression evaluates to `outcome`."""
    match test:
        case nodes.Not():
            return narrow_expression(test.node, not outcome)
        case nodes.And() | nodes.Or():
            left = narrow_expression(test.left, outcome)
            right = narrow_expression(test.right, outcome)
            applies_to_both_sides = outcome if isinstance(test, nodes.And) else not outcome
            return left | right if applies_to_both_sides else left & right
        case nodes.Test(name="defined" | "undefined", node=nodes.Name(name="previous")):
            return NO_GUARDS  # In round 1, `previous` is null, which counts as defined.
        case nodes.Test(name="defined" | "undefined"):
            is_defined = outcome if test.name == "defined" else not outcome
            return guard_operand(test.node) if is_defined else NO_GUARDS
        case nodes.Name(name="previous" | "rounds"):
            return _PREVIOUS_ROUND if outcome else NO_GUARDS
        case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne" as operator, expr=nodes.Const(value=status))]) if to_chain(
            test.expr
        )[-1:] == ("status",):
            has_status = outcome if operator == "eq" else not outcome
            suggests_success = has_status if status == "ok" else not has_status
            return _assume_guards(test) if suggests_success else NO_GUARDS
        case _:
            return _assume_guards(test)


def guard_operand(operand: nodes.Node | None) -> Guards:
    """Return the references that `| default` or `is defined` protects in its operand."""
    guards = NO_GUARDS
    for chain in find_guarded_chains(operand):
        guards |= _expand_prefixes(chain)
    return guards


def _assume_guards(test: nodes.Node) -> Guards:
    """Trust any other test that mentions the round, a node's `meta` or a default to guard what it mentions."""
    guards = NO_GUARDS
    for chain in find_chains(test):
        if chain[0] in ("previous", "round", "rounds"):
            guards |= _PREVIOUS_ROUND
        if "meta" in chain[:-1]:  # `previous.meta.draft.status` guards `previous.draft`.
            meta_index = chain.index("meta")
            node_name = chain[meta_index + 1]
            guards |= _expand_prefixes((*chain[:meta_index], node_name))
    for part in (test, *test.find_all(nodes.Filter)):
        if isinstance(part, nodes.Filter) and part.name in DEFAULT_FILTERS:
            guards |= guard_operand(part.node)
    return guards


def _expand_prefixes(chain: Chain) -> Guards:
    """Return a chain with all its prefixes, because `a.b` is defined only if `a` is."""
    return frozenset(chain[:length] for length in range(1, len(chain) + 1))
