"""Upper bounds on counts and list lengths, from the known inputs or else from the declared types."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self, assert_never, cast

from jinja2 import nodes

from runner.errors import InvalidError, NodeError
from runner.json_data import Json
from runner.language.inputs import resolve_input_paths
from runner.language.jinja_ast import DEFAULT_FILTERS, Chain
from runner.language.nodes import (
    AnyNode,
    AskNode,
    FailNode,
    ForEach,
    ForEachNode,
    InvalidNode,
    LoopNode,
    PromptNode,
    ToolNode,
    ValueNode,
    WorkflowNode,
)
from runner.language.templates import Count, Template
from runner.language.validation import non_null_schema
from runner.language.workflow import Workflow
from runner.plan.bounds import Bound, Unbounded, add, max_bound, min_bound, multiply
from runner.plan.conditions import KnownValues, UnknownValueError, follow_path

Measure = Literal["maximum", "maxItems"]
"""What to bound, by its JSON Schema keyword: the value of a number, or the length of a list."""
InputBounds = Mapping[tuple[str, Measure], Bound]

_UNBOUNDED = Unbounded()
_BLOCK_VARIABLES = frozenset({"args", "index", "round", "rounds", "previous"})
_NON_GROWING_FILTERS = ("list", "map", "reject", "rejectattr", "reverse", "select", "selectattr", "sort", "unique")
"""Filters that never make a list longer."""


@dataclass(frozen=True)
class SizeEstimator:
    """Bounds the counts and lists of one file. A `path` argument selects a field inside the value being measured."""

    workflow: Workflow
    known: KnownValues
    nodes_by_name: Mapping[str, AnyNode]
    """The nodes whose name cannot also refer to a variable."""
    caller_bounds: InputBounds | None
    """The caller's bounds on the inputs whose values it does not know. None for the top-level workflow."""

    @classmethod
    def create(cls, workflow: Workflow, inputs: Mapping[str, Json], caller_bounds: InputBounds | None = None) -> Self:
        return cls(workflow, KnownValues(inputs), _find_unambiguous_nodes(workflow), caller_bounds)

    def enter_workflow(self, called: Workflow, arguments: Mapping[str, Json], *, is_complete: bool) -> "SizeEstimator":
        """Return the estimator for a workflow that this one calls with `arguments`, which may contain templates.

        Unless `is_complete`, a model or a person may set any other input, so its default cannot be relied on.
        """
        values = {}
        bounds: dict[tuple[str, Measure], Bound] = {}
        for name, data in arguments.items():
            try:
                values[name] = self.known.evaluate(data)
            except UnknownValueError:
                bounds[name, "maximum"] = self._bound_data(data, (), "maximum")
                bounds[name, "maxItems"] = self._bound_data(data, (), "maxItems")
        with_defaults, _ = called.inputs.conform(resolve_input_paths(self.workflow.folder, values, called))
        certain = {
            name: value
            for name, value in with_defaults.items()
            if name in values or (is_complete and name not in arguments)
        }
        return SizeEstimator.create(called, resolve_input_paths(called.folder, certain, called), bounds)

    def resolve_count(self, count: Count) -> int | None:
        """Return a count's exact value, or None if it depends on an unknown input."""
        if not self.known.can_evaluate(count):
            return None
        try:
            return count.evaluate(self.known.inputs)
        except NodeError as error:
            if self.caller_bounds is None:
                raise InvalidError(str(error)) from error
            return 1  # In a called workflow, an invalid count only fails its node.

    def bound_count(self, count: Count, description: str) -> Bound:
        """Return the highest value of a count. `description` names the count if it has no bound."""
        bound = self.resolve_count(count) or self._bound_data(count.root, (), "maximum")
        if not isinstance(bound, Unbounded):
            return max(1, math.floor(bound))
        assert isinstance(count.root, Template)
        reason = f"{description} is `{count.root.text.strip()}`, which has no known bound"
        return Unbounded.because(f"{reason}; pass the input, or declare its `maximum`")

    def bound_items(self, for_each: ForEach, node_name: str) -> Bound:
        """Return the most items that a `for_each` can process."""
        limit = self.bound_count(for_each.max, f"the `max` of `{node_name}`")
        try:
            items = self.known.evaluate(for_each.over.root)
        except UnknownValueError:
            return min_bound(limit, self._bound_data(for_each.over.root, (), "maxItems"))
        if isinstance(items, list) and (isinstance(limit, Unbounded) or len(items) <= limit):
            return len(items)
        return 0  # The node fails before it processes any item.

    def _bound_data(self, data: Json, path: Chain, measure: Measure) -> Bound:
        """Bound a YAML value that may contain templates."""
        with suppress(UnknownValueError):
            return _measure_value(follow_path(self.known.evaluate(data), path), measure)
        if isinstance(data, Template):
            return self._bound_expression(data.tree, path, measure)
        if not path:
            return _measure_value(data, measure)
        if isinstance(data, dict) and path[0] in data:
            return self._bound_data(data[path[0]], path[1:], measure)
        return _UNBOUNDED

    def _bound_expression(self, expression: nodes.Node | None, path: Chain, measure: Measure) -> Bound:
        with suppress(UnknownValueError):
            return _measure_value(follow_path(self.known.evaluate_expression(expression), path), measure)
        match expression:
            case nodes.Name():
                return self._bound_name(expression.name, path, measure)
            case nodes.Getitem(node=owner, arg=nodes.Const(value=step)):
                return self._bound_expression(owner, (step, *path), measure)
            case nodes.Filter(name=name, node=operand, args=[default, *_]) if name in DEFAULT_FILTERS:
                return self._bound_either(operand, default, path, measure)
            case nodes.CondExpr():
                return self._bound_either(expression.expr1, expression.expr2, path, measure)
            case _ if path:
                return _UNBOUNDED
            case nodes.Add(left=left, right=right):
                return add(self._bound_expression(left, (), measure), self._bound_expression(right, (), measure))
            case _ if measure == "maximum":
                return self._bound_number(expression)
            case _:
                return self._bound_length(expression)

    def _bound_either(
        self, first: nodes.Node | None, second: nodes.Node | None, path: Chain, measure: Measure
    ) -> Bound:
        return max_bound(self._bound_expression(first, path, measure), self._bound_expression(second, path, measure))

    def _bound_number(self, expression: nodes.Node | None) -> Bound:
        match expression:
            case nodes.Sub(left=left, right=nodes.Const(value=int(amount))):
                return add(self._bound_expression(left, (), "maximum"), -amount)
            case nodes.Mul(left=left, right=nodes.Const(value=int(factor))):
                return multiply(self._bound_expression(left, (), "maximum"), factor)
            case nodes.Filter(name="length" | "count", node=operand):
                return self._bound_expression(operand, (), "maxItems")
            case _:
                return _UNBOUNDED

    def _bound_length(self, expression: nodes.Node | None) -> Bound:
        match expression:
            case nodes.Filter(name=name, node=operand) if name in _NON_GROWING_FILTERS:
                return self._bound_expression(operand, (), "maxItems")
            case nodes.Call(node=nodes.Name(name="range"), args=[stop]):
                return max_bound(0, self._bound_expression(stop, (), "maximum"))
            case nodes.List(items=items):
                return len(items)
            case nodes.Getitem(node=operand, arg=nodes.Slice(stop=stop, step=None)):
                length = self._bound_expression(operand, (), "maxItems")
                if isinstance(stop, nodes.Const) and type(stop.value) is int:
                    return min_bound(length, stop.value)
                return length
            case _:
                return _UNBOUNDED

    def _bound_name(self, name: str, path: Chain, measure: Measure) -> Bound:
        if name == "inputs" and path:
            bound = _bound_schema(self.workflow.inputs.json, path, measure)
            if len(path) == 1 and self.caller_bounds:
                return min_bound(bound, self.caller_bounds.get((str(path[0]), measure), _UNBOUNDED))
            return bound
        if name == "previous" and path:
            return self._bound_name(str(path[0]), path[1:], measure)
        if name not in self.nodes_by_name:
            return _UNBOUNDED
        # A node's result may be computed from its own earlier result, so leave the node out to end the recursion.
        other_nodes = {other: node for other, node in self.nodes_by_name.items() if other != name}
        return replace(self, nodes_by_name=other_nodes)._bound_result(self.nodes_by_name[name], path, measure)

    def _bound_result(self, node: AnyNode, path: Chain, measure: Measure) -> Bound:
        match node:
            case PromptNode() | AskNode():
                return _bound_schema(node.returns.json, path, measure) if node.returns else _UNBOUNDED
            case ValueNode():
                return self._bound_data(node.value.root, path, measure)
            case ForEachNode():
                if measure == "maxItems" and not path:
                    return self.bound_items(node.for_each, node.name)
                return _UNBOUNDED
            case ToolNode() | LoopNode() | WorkflowNode() | FailNode() | InvalidNode():
                return _UNBOUNDED
            case _:
                assert_never(node)


def _find_unambiguous_nodes(workflow: Workflow) -> dict[str, AnyNode]:
    """Return the nodes whose name refers to them wherever it appears in the file."""
    all_nodes = {node.name: cast("AnyNode", node) for node in workflow.walk()}
    item_names = {node.for_each.as_ for node in all_nodes.values() if isinstance(node, ForEachNode)}
    if "previous" in all_nodes or "previous" in item_names:
        return {}  # `previous.NAME` would not always be the earlier result of the node NAME.
    variables = _BLOCK_VARIABLES | item_names
    return {name: node for name, node in all_nodes.items() if name not in variables}


def _measure_value(value: Json, measure: Measure) -> Bound:
    if measure == "maxItems":
        return len(value) if isinstance(value, list) else _UNBOUNDED
    return value if isinstance(value, int | float) else _UNBOUNDED


def _bound_schema(schema: Json, path: Chain, measure: Measure) -> Bound:
    schema = non_null_schema(schema)
    if path:
        if schema.get("type") != "object":
            return _UNBOUNDED
        properties = schema.get("properties") or {}
        return _bound_schema(properties.get(path[0]), path[1:], measure)
    if measure == "maximum":
        return _bound_number_schema(schema)
    max_items: Bound = schema.get("maxItems", _UNBOUNDED)
    return max_items if schema.get("type") == "array" else _UNBOUNDED


def _bound_number_schema(schema: Json) -> Bound:
    choices = schema.get("enum")
    if choices and all(type(choice) is int for choice in choices):
        return int(max(choices))
    if schema.get("type") not in ("integer", "number"):
        return _UNBOUNDED
    maximum: Bound = schema.get("maximum", _UNBOUNDED)
    exclusive_maximum = schema.get("exclusiveMaximum")
    if exclusive_maximum is None:
        return maximum
    if schema["type"] == "integer":
        return min_bound(maximum, math.ceil(exclusive_maximum) - 1)
    return min_bound(maximum, exclusive_maximum)
