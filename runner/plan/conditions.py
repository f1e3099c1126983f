"""Evaluates conditions and values before a run, where the known inputs and the round number determine them."""

from collections.abc import Mapping
from dataclasses import dataclass
from unicodedata import is_normalized

from jinja2 import nodes

from runner.errors import NodeError
from runner.json_data import Json
from runner.language.jinja_ast import Chain, to_chain
from runner.language.jinja_env import ENVIRONMENT
from runner.language.templates import DataTemplate, Template, find_templates


class UnknownValueError(Exception):
    """The value cannot be determined without running the workflow."""


@dataclass(frozen=True)
class KnownValues:
    inputs: Mapping[str, Json]
    """The inputs whose values are certain."""
    round: int | None = None

    @property
    def scope(self) -> dict[str, Json]:
        if self.round:
            return {"inputs": self.inputs, "round": self.round}
        return {"inputs": self.inputs}

    def has(self, chain: Chain) -> bool:
        if chain[0] == "inputs":
            return len(chain) > 1 and chain[1] in self.inputs
        return chain[0] in self.scope

    def can_evaluate(self, data: Json) -> bool:
        """Return whether the templates in `data` read only known values and built-in functions."""
        for template in find_templates(data):
            for chain in template.chains:
                is_function = len(chain) == 1 and chain[0] in template.functions
                if not self.has(chain) and not is_function:
                    return False
        return True

    def evaluate(self, data: Json) -> Json:
        """Return `data` with its templates evaluated, or raise `UnknownValueError`."""
        if not self.can_evaluate(data):
            raise UnknownValueError
        try:
            return DataTemplate(data).value(self.scope)
        except NodeError as error:
            raise UnknownValueError from error

    def evaluate_condition(self, condition: Template | None, *, allow_partial: bool = True) -> bool | None:
        """Return whether a condition holds, or None if it can go either way.

        With `allow_partial`, one side of an `and` or `or` can decide it, although the other side might raise an error.
        """
        if condition is None:
            return True
        if not self.can_evaluate(condition):
            return self._evaluate_partially(condition.tree) if allow_partial else None
        try:
            return condition.is_true(self.scope)
        except NodeError:
            return None

    def evaluate_expression(self, expression: nodes.Node | None) -> Json:
        """Return the value of a literal, a reference, a sum or a comparison, or raise `UnknownValueError`."""
        try:
            chain = to_chain(expression)
            if chain and self.has(chain):
                return follow_path(self.scope, chain)
            match expression:
                case nodes.Const():
                    return expression.value
                case nodes.List():
                    return [self.evaluate_expression(item) for item in expression.items]
                case nodes.Add():
                    return self.evaluate_expression(expression.left) + self.evaluate_expression(expression.right)
                case nodes.Sub():
                    return self.evaluate_expression(expression.left) - self.evaluate_expression(expression.right)
                case nodes.Compare():
                    return self._evaluate_comparison(expression)
                case _:
                    raise UnknownValueError
        except (TypeError, nodes.Impossible) as error:
            raise UnknownValueError from error

    def _evaluate_comparison(self, comparison: nodes.Compare) -> Json:
        """Replace each operand with its value, and let Jinja fold the result."""
        left = self._fold_operand(comparison.expr)
        operands = [nodes.Operand(operand.op, self._fold_operand(operand.expr)) for operand in comparison.ops]
        return nodes.Compare(left, operands).as_const(nodes.EvalContext(ENVIRONMENT))

    def _fold_operand(self, expression: nodes.Expr) -> nodes.Const:
        value = self.evaluate_expression(expression)
        if not is_normalized("NFC", repr(value)):  # A run compares such text in composed form, and Jinja does not.
            raise UnknownValueError
        return nodes.Const(value)

    def _evaluate_partially(self, expression: nodes.Node | None) -> bool | None:
        """Evaluate a condition in three-valued logic, where None means unknown."""
        match expression:
            case nodes.And() | nodes.Or():
                decisive_value = isinstance(expression, nodes.Or)
                sides = (self._evaluate_partially(expression.left), self._evaluate_partially(expression.right))
                if decisive_value in sides:
                    return decisive_value
                return None if None in sides else not decisive_value
            case nodes.Not():
                operand = self._evaluate_partially(expression.node)
                return None if operand is None else not operand
            case _:
                try:
                    return bool(self.evaluate_expression(expression))
                except UnknownValueError:
                    return None


def follow_path(value: Json, path: Chain) -> Json:
    """Return the part of `value` at `path`, or raise `UnknownValueError`."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError) as error:
        raise UnknownValueError from error
    return value
