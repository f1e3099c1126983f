"""How large a count and how long a list can be, by the known inputs and else by the declared types."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, Self

from jinja2 import nodes

from runner.errors import InvalidError, NodeError
from runner.json_data import Json
from runner.language.inputs import with_paths_from
from runner.language.jinja_ast import DEFAULT, Chain
from runner.language.nodes import AskNode, ForEach, ForEachNode, Node, PromptNode, ValueNode
from runner.language.templates import Count, Template
from runner.language.validation import non_null_schema
from runner.language.workflow import Workflow
from runner.plan.bounds import Amount, NoBound, larger, plus, smaller, times
from runner.plan.conditions import Known, UnknownError, inside

Measure = Literal["maximum", "maxItems"]

_ANY = NoBound()
_NO_LONGER = ("list", "map", "reject", "rejectattr", "reverse", "select", "selectattr", "sort", "unique")
"""Filters that never make a list longer."""


@dataclass(frozen=True)
class Sizes:
    workflow: Workflow
    known: Known
    results: Mapping[str, Node]
    """The nodes whose name can mean nothing else."""
    passed: Mapping[tuple[str, Measure], Amount] | None
    """What a caller knows of the inputs whose values it does not know. None in the run's own file."""

    @classmethod
    def of(
        cls, workflow: Workflow, inputs: Mapping[str, Json], passed: Mapping[tuple[str, Measure], Amount] | None = None
    ) -> Self:
        named = {node.name: node for node in workflow.walk()}
        items = {node.for_each.as_ for node in named.values() if isinstance(node, ForEachNode)}
        lent = {"args", "index", "round", "rounds", "previous", *items}
        own = {name: node for name, node in named.items() if name not in lent and "previous" not in {*named, *items}}
        return cls(workflow, Known(inputs), own, passed)

    def in_file(self, file: Workflow, given: Mapping[str, Json], *, complete: bool) -> "Sizes":
        """`given` has templates. Unless it is `complete`, a model or a person may set any other input."""
        values, passed = {}, dict[tuple[str, Measure], Amount]()
        for name, data in given.items():
            try:
                values[name] = self.known.value(data)
            except UnknownError:
                passed[name, "maximum"] = self._of_data(data, (), "maximum")
                passed[name, "maxItems"] = self._of_data(data, (), "maxItems")
        filled = file.inputs.conform(with_paths_from(self.workflow.folder, values, file))[0]
        sure = {name: value for name, value in filled.items() if name in values or (complete and name not in given)}
        return Sizes.of(file, with_paths_from(file.folder, sure, file), passed)

    def exactly(self, count: Count) -> int | None:
        try:
            return count.of(self.known.inputs) if self.known.decides(count) else None
        except NodeError as error:
            if self.passed is None:
                raise InvalidError(str(error)) from None
            return 1  # in a called file, it only fails its node

    def count(self, count: Count, what: str) -> Amount:
        most = self.exactly(count) or self._of_data(count.root, (), "maximum")
        if not isinstance(most, NoBound):
            return max(1, math.floor(most))
        assert isinstance(count.root, Template)
        return NoBound.since(
            f"{what} is `{count.root.text.strip()}`, which has no known bound; give the input, or declare its `maximum`"
        )

    def items(self, each: ForEach, name: str) -> Amount:
        most = self.count(each.max, f"the `max` of `{name}`")
        with suppress(UnknownError):
            items = self.known.value(each.over.root)
            return len(items) if isinstance(items, list) and smaller(len(items), most) == len(items) else 0
        return smaller(most, self._of_data(each.over.root, (), "maxItems"))

    def _of_data(self, data: Json, path: Chain, measure: Measure) -> Amount:
        with suppress(UnknownError):
            return _of_value(inside(self.known.value(data), path), measure)
        if isinstance(data, Template):
            return self._of_part(data.tree, path, measure)
        if isinstance(data, dict) and path and path[0] in data:
            return self._of_data(data[path[0]], path[1:], measure)
        return _ANY if path else _of_value(data, measure)

    def _of_part(self, part: nodes.Node | None, path: Chain, measure: Measure) -> Amount:
        """Of what lies at `path` in the value of `part`."""
        with suppress(UnknownError):
            return _of_value(inside(self.known.part(part), path), measure)
        match part:
            case nodes.Name():
                return self._of_name(part.name, path, measure)
            case nodes.Getitem(arg=nodes.Const(value=step)):
                return self._of_part(part.node, (step, *path), measure)
            case nodes.Filter(args=[other, *_]) if part.name in DEFAULT:
                return larger(self._of_part(part.node, path, measure), self._of_part(other, path, measure))
            case nodes.CondExpr():
                return larger(self._of_part(part.expr1, path, measure), self._of_part(part.expr2, path, measure))
        return _ANY if path else self._of_operation(part, measure)

    def _of_operation(self, part: nodes.Node | None, measure: Measure) -> Amount:
        match part, measure:
            case nodes.Add(left=left, right=right), _:
                return plus(self._of_part(left, (), measure), self._of_part(right, (), measure))
            case nodes.Sub(left=left, right=nodes.Const(value=int(less))), "maximum":
                return plus(self._of_part(left, (), measure), -less)
            case nodes.Mul(left=one, right=nodes.Const(value=int(n))), "maximum":
                return times(self._of_part(one, (), measure), n)
            case nodes.Filter(name="length" | "count", node=inner), "maximum":
                return self._of_part(inner, (), "maxItems")
            case nodes.Filter(name=name, node=inner), "maxItems" if name in _NO_LONGER:
                return self._of_part(inner, (), measure)
            case nodes.Call(node=nodes.Name(name="range"), args=[stop]), "maxItems":
                return larger(0, self._of_part(stop, (), "maximum"))
            case nodes.List(items=items), "maxItems":
                return len(items)
            case nodes.Getitem(node=inner, arg=nodes.Slice(stop=stop, step=None)), "maxItems":
                end = stop.value if isinstance(stop, nodes.Const) and type(stop.value) is int else _ANY
                return smaller(self._of_part(inner, (), measure), end)
        return _ANY

    def _of_name(self, name: str, path: Chain, measure: Measure) -> Amount:
        if name == "inputs" and path:
            passed = _ANY if path[1:] or not self.passed else self.passed.get((str(path[0]), measure), _ANY)
            return smaller(_of_type(self.workflow.inputs.json, path, measure), passed)
        if name == "previous" and path:
            return self._of_name(str(path[0]), path[1:], measure)
        # A node's result may be made from its own earlier one.
        node, others = self.results.get(name), {key: node for key, node in self.results.items() if key != name}
        there = replace(self, results=others)
        match node:
            case PromptNode(returns=returns) | AskNode(returns=returns) if returns:
                return _of_type(returns.json, path, measure)
            case ValueNode():
                return there._of_data(node.value.root, path, measure)
            case ForEachNode() if not path and measure == "maxItems":
                return there.items(node.for_each, name)
        return _ANY


def _of_value(value: Json, measure: Measure) -> Amount:
    if measure == "maxItems":
        return len(value) if isinstance(value, list) else _ANY
    return value if isinstance(value, int | float) else _ANY


def _of_type(schema: Json, path: Chain, measure: Measure) -> Amount:
    schema = non_null_schema(schema)
    if path:
        fields = schema.get("properties") or {} if schema.get("type") == "object" else {}
        return _of_type(fields.get(path[0]), path[1:], measure)
    if (choices := schema.get("enum")) and all(type(choice) is int for choice in choices) and measure == "maximum":
        return int(max(choices))
    if schema.get("type") not in (("array",) if measure == "maxItems" else ("integer", "number")):
        return _ANY
    below = schema.get("exclusiveMaximum") if measure == "maximum" else None
    whole = _ANY if below is None else math.ceil(below) - 1 if schema["type"] == "integer" else below
    return smaller(schema.get(measure, _ANY), whole)
