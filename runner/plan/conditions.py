"""What a condition gives, where the known inputs and the round decide it."""

from collections.abc import Mapping
from dataclasses import dataclass

from jinja2 import nodes

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.jinja_ast import Chain, chain_of
from runner.language.jinja_env import ENVIRONMENT
from runner.language.templates import Template, Tree, templates_in


class UnknownError(Exception):
    """Only a run can tell."""


@dataclass(frozen=True)
class Known:
    inputs: Mapping[str, Json]
    """Those whose values are certain."""
    round: int | None = None

    @property
    def scope(self) -> dict[str, Json]:
        return {"inputs": self.inputs} | ({"round": self.round} if self.round else {})

    def has(self, chain: Chain) -> bool:
        return bool(chain[1:]) and chain[1] in self.inputs if chain[0] == "inputs" else chain[0] in self.scope

    def decides(self, data: Json) -> bool:
        """Whether its templates read nothing else."""
        return all(
            self.has(chain) or (len(chain) == 1 and chain[0] in template.functions)
            for template in templates_in(data)
            for chain in template.chains
        )

    def value(self, data: Json) -> Json:
        if not self.decides(data):
            raise UnknownError
        try:
            return Tree(data).value(self.scope)
        except NodeError:
            raise UnknownError from None

    def verdict(self, condition: Template | None, *, in_part: bool = True) -> bool | None:
        """None where it can go either way. `in_part`, one side may settle an `and` whose other side could fail."""
        if condition is None:
            return True
        if not self.decides(condition):
            return self._verdict(condition.tree) if in_part else None
        try:
            return condition.holds(self.scope)
        except NodeError:
            return None

    def _verdict(self, part: nodes.Node | None) -> bool | None:
        if isinstance(part, nodes.And | nodes.Or):
            settles, sides = isinstance(part, nodes.Or), {self._verdict(part.left), self._verdict(part.right)}
            return settles if settles in sides else None if None in sides else not settles
        if isinstance(part, nodes.Not):
            return None if (inner := self._verdict(part.node)) is None else not inner
        try:
            return bool(self.part(part))
        except UnknownError:
            return None

    def part(self, part: nodes.Node | None) -> Json:
        """The value of a piece of an expression: a constant, a name with its fields, a sum or a comparison."""
        try:
            if (chain := chain_of(part)) and self.has(chain):
                return inside(self.scope, chain)
            match part:
                case nodes.Const():
                    return part.value
                case nodes.List():
                    return [self.part(item) for item in part.items]
                case nodes.Add():
                    return self.part(part.left) + self.part(part.right)
                case nodes.Sub():
                    return self.part(part.left) - self.part(part.right)
                case nodes.Compare():
                    others = [nodes.Operand(other.op, nodes.Const(self.part(other.expr))) for other in part.ops]
                    comparison = nodes.Compare(nodes.Const(self.part(part.expr)), others)
                    return comparison.as_const(nodes.EvalContext(ENVIRONMENT))
        except (TypeError, nodes.Impossible):
            pass
        raise UnknownError


def inside(value: Json, path: Chain) -> Json:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        raise UnknownError from None
    return value
