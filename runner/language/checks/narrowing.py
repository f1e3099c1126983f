"""What a condition proves to be there."""

from jinja2 import nodes

from runner.language.jinja_ast import DEFAULT, Chain, chain_of, chains_in, guarded_by
from runner.language.templates import Template

Guards = frozenset[Chain]
NONE: Guards = frozenset()


def whole(chain: Chain) -> Guards:
    """`a.b` is there only if `a` is."""
    return frozenset(chain[: end + 1] for end in range(len(chain)))


def guarding(subject: nodes.Node | None) -> Guards:
    return NONE.union(*map(whole, guarded_by(subject)))


def given(condition: Template | None, outcome: bool) -> Guards:
    return proved(condition.tree, outcome) if condition and condition.tree else NONE


def proved(test: nodes.Node, outcome: bool) -> Guards:
    match test:
        case nodes.Not():
            return proved(test.node, not outcome)
        case nodes.And() | nodes.Or():
            left, right = proved(test.left, outcome), proved(test.right, outcome)
            return left | right if outcome == isinstance(test, nodes.And) else left & right
        case nodes.Test(name="defined" | "undefined", node=nodes.Name(name="previous")):  # null is defined too
            return NONE
        case nodes.Test(name="defined" | "undefined"):
            return guarding(test.node) if outcome == (test.name == "defined") else NONE
        case nodes.Name(name="previous" | "rounds"):
            return whole(("previous",)) if outcome else NONE
        case nodes.Compare(ops=[nodes.Operand(op="eq" | "ne" as op, expr=nodes.Const(value=status))]):
            if chain_of(test.expr)[-1:] == ("status",) and ((status == "ok") == (op == "eq")) != outcome:
                return NONE
    return _mentioned(test)


def _mentioned(test: nodes.Node) -> Guards:
    """Any other test of a node's `meta`, of the round or of a default is taken on trust."""
    guards: set[Chain] = set()
    for chain in chains_in(test):
        if chain[0] in ("previous", "round", "rounds"):
            guards.add(("previous",))
        if "meta" in chain[:-1]:
            at = chain.index("meta")
            guards |= whole((*chain[:at], chain[at + 1]))
    for part in (test, *test.find_all(nodes.Filter)):
        if isinstance(part, nodes.Filter) and part.name in DEFAULT:
            guards |= guarding(part.node)
    return frozenset(guards)
