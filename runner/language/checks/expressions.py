"""Type-checks one template against the names in scope."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace

from jinja2 import nodes

from runner.errors import closest_match, suggest
from runner.language.checks.narrowing import NO_GUARDS, Guards, guard_operand, narrow_expression
from runner.language.checks.static_types import ANY, SCALAR, TEXT, UNTYPED_REPLY, StaticType, list_type, record_type
from runner.language.diagnostics import Diagnostic
from runner.language.jinja_ast import COUNT_ITERATIONS_FILTER, DEFAULT_FILTERS, INSERT_FILTER, to_chain
from runner.language.jinja_env import ENVIRONMENT
from runner.language.templates import Template

_TypeScope = ChainMap[str, StaticType]

_GUARD_PATTERN = r"[\w.\[\]]*\s*(\|\s*default|is\s+(not\s+)?defined)"
"""Matches the source that follows a guarded name, so that an error points at an unguarded use instead."""
_MACRO_NAMES = ("caller", "varargs", "kwargs")
"""The names that Jinja defines inside a macro."""
_FILTERS_TAKING_A_FIELD = ("selectattr", "rejectattr", "groupby")
_FILTERS_KEEPING_ITEMS = (
    "list",
    "sort",
    "reverse",
    "unique",
    "select",
    "reject",
    "selectattr",
    "rejectattr",
    COUNT_ITERATIONS_FILTER,
)
_FILTERS_RETURNING_TEXT = ("string", "trim", "lower", "upper", "join", "tojson", "replace", "truncate", INSERT_FILTER)


class TemplateChecker:
    """Infers the type of a template, and appends each error that it finds to `diagnostics`."""

    def __init__(
        self,
        template: Template,
        diagnostics: list[Diagnostic],
        explain_unknown_name: Callable[[str], str | None] = lambda name: None,
        prompts: Mapping[str, Template] | None = None,
    ) -> None:
        self._template = template
        self._diagnostics = diagnostics
        self._explain_unknown_name = explain_unknown_name
        self._prompts = prompts or {}
        self._local_names = _find_local_names(template)
        self.unguarded: set[str] = set()
        """The references that may be undefined and are read without a guard."""
        self.types: dict[int, StaticType] = {}
        """The type of each syntax node, by `id()`."""

    def check(self, scope: Mapping[str, StaticType], guards: Guards = NO_GUARDS) -> StaticType:
        """Check the template and return the type of its value."""
        if self._template.tree is None:
            return replace(TEXT, is_safe_path=True)
        local_scope: _TypeScope = ChainMap({}, scope)  # type: ignore[arg-type]  # Only the first map is written to.
        result = self._visit(self._template.tree, local_scope, guards)
        if not self._template.is_expression:
            return TEXT
        return replace(result, undefined_reason="", null_reason="")

    def _report(self, node: nodes.Node, word: str, message: str) -> None:
        """Add an error that points at `word` in the template's source."""
        self._diagnostics.append(Diagnostic(self._template.locate_word(word, node.lineno), message))

    def _visit(self, node: nodes.Node, scope: _TypeScope, guards: Guards) -> StaticType:
        """Return a syntax node's type, and report the node if it may be undefined and has no guard."""
        result = self._dispatch(node, scope, guards)
        self.types[id(node)] = result
        if not result.undefined_reason:
            return result
        chain = to_chain(node)
        if chain and chain not in guards:
            name = ".".join(map(str, chain))
            self.unguarded.add(name)
            location = self._template.locate_word(str(chain[-1]), node.lineno, unless_before=_GUARD_PATTERN)
            hint = f"guard it, as in `{name} | default(...)` or `{name} is defined`"
            message = f"`{name}` may have no result here: {result.undefined_reason}; {hint}"
            self._diagnostics.append(Diagnostic(location, message))
        return result

    def _dispatch(self, node: nodes.Node, scope: _TypeScope, guards: Guards) -> StaticType:
        match node:
            case nodes.Name():
                return self._visit_name(node, scope)
            case nodes.Getitem():
                return self._visit_getitem(node, scope, guards)
            case nodes.Filter():
                return self._visit_filter(node, scope, guards)
            case nodes.Test():
                return self._visit_test(node, scope, guards)
            case nodes.Compare():
                return self._visit_compare(node, scope, guards)
            case nodes.Call():
                return self._visit_call(node, scope, guards)
            case nodes.And() | nodes.Or():
                return self._visit_and_or(node, scope, guards)
            case nodes.CondExpr():
                return self._visit_conditional(node, scope, guards)
            case nodes.If():
                return self._visit_if(node, scope, guards)
            case nodes.For():
                return self._visit_for(node, scope, guards)
            case nodes.Assign():
                self._visit(node.node, scope, guards)
                return self._visit(node.target, scope, guards)
            case _:
                return self._visit_children(node, scope, guards)

    def _visit_children(self, node: nodes.Node, scope: _TypeScope, guards: Guards) -> StaticType:
        for child in node.iter_child_nodes():
            self._visit(child, scope, guards)
        if isinstance(node, nodes.Concat) or isinstance(_get_constant(node), str):
            return TEXT
        return SCALAR if isinstance(node, nodes.Not) else ANY

    def _visit_name(self, node: nodes.Name, scope: _TypeScope) -> StaticType:
        name = node.name
        if node.ctx != "load":
            scope[name] = ANY
        if name in scope:
            return scope[name]
        if name in self._local_names or name in ENVIRONMENT.globals:
            return ANY
        if explanation := self._explain_unknown_name(name):
            self._report(node, name, explanation)
        elif name in scope.get("inputs", ANY).fields:
            self._report(node, name, f"unknown name `{name}`; did you mean `inputs.{name}`?")
        else:
            self._report(node, name, f"unknown name `{name}`; {suggest(name, scope)}")
        return ANY

    def _visit_getitem(self, node: nodes.Getitem, scope: _TypeScope, guards: Guards) -> StaticType:
        owner = self._visit(node.node, scope, guards)
        self._visit(node.arg, scope, guards)
        if isinstance(node.arg, nodes.Slice):
            return owner.always_defined()
        key = _get_constant(node.arg)
        if not isinstance(key, str):
            return owner.item or ANY
        owner_name = _format_reference(node.node)
        if owner.null_reason and to_chain(node.node) not in guards:
            hint = f"guard it, as in `{_format_reference(node)} | default(...)` or `... if {owner_name} else ...`"
            self._report(node, key, f"`{owner_name}` {owner.null_reason}; {hint}")
        if not owner.is_declared and to_chain(node) in guards and key not in owner.fields:
            return ANY
        return self._read_field(node, owner, owner_name, key)

    def _read_field(self, node: nodes.Node, owner: StaticType, owner_name: str, key: str) -> StaticType:
        if key in owner.fields:
            return owner.fields[key]
        if owner.kind != "any":
            self._report(node, key, _describe_missing_field(owner, owner_name, key))
        return ANY

    def _visit_filter(self, node: nodes.Filter, scope: _TypeScope, guards: Guards) -> StaticType:
        operand = ANY
        if node.node:  # A `{% filter %}` block has no operand.
            operand_guards = guards | guard_operand(node.node) if node.name in DEFAULT_FILTERS else guards
            operand = self._visit(node.node, scope, operand_guards)
        for argument in node.iter_child_nodes(exclude=("node",)):
            self._visit(argument, scope, guards)

        item = operand.item or ANY
        for key in _find_field_arguments(node):
            field = ANY
            if key.isidentifier() and item.is_declared:
                field = self._read_field(node, item, f"an item of {_format_reference(node.node or node)}", key)
            if node.name == "map":
                return list_type(field.always_defined())
        if operand.kind == "list" and node.name in ("first", "last"):
            return item
        if operand.kind == "list" and node.name in _FILTERS_KEEPING_ITEMS:
            may_drop_nulls = node.name in ("select", "reject")
            return list_type(replace(item, is_nullable=False) if may_drop_nulls else item)
        return TEXT if node.name in _FILTERS_RETURNING_TEXT else ANY

    def _visit_test(self, node: nodes.Test, scope: _TypeScope, guards: Guards) -> StaticType:
        if node.name in ("defined", "undefined"):
            guards |= guard_operand(node.node)
        self._visit_children(node, scope, guards)
        return SCALAR

    def _visit_compare(self, node: nodes.Compare, scope: _TypeScope, guards: Guards) -> StaticType:
        left = self._visit(node.expr, scope, guards)
        for operand in node.ops:
            self._visit(operand.expr, scope, guards)

        name = _format_reference(node.expr)
        value = _get_constant(node.ops[0].expr)
        is_equality = node.ops[0].op in ("eq", "ne")
        if left.kind == "text" and type(value) in (int, float) and not is_equality:
            is_reply = left.hint == UNTYPED_REPLY.hint
            hint = "declare a number in that node's `returns`" if is_reply else "convert it with `| float`"
            last_field = name.rpartition(".")[2]
            self._report(node.expr, last_field, f"`{name}` is text, but is compared with a number; {hint}")
        elif left.choices and isinstance(value, str) and is_equality and value not in left.choices:
            self._report(node.expr, value, f"`{name}` is never `{value}`; {suggest(value, left.choices)}")
        return SCALAR

    def _visit_call(self, node: nodes.Call, scope: _TypeScope, guards: Guards) -> StaticType:
        self._visit_children(node, scope, guards)
        match to_chain(node.node):
            case ("prompts", str(name)) if name in self._prompts and not node.dyn_kwargs:
                self._check_prompt_arguments(node, name)
                return TEXT
            case _:
                return ANY

    def _check_prompt_arguments(self, call: nodes.Call, name: str) -> None:
        prompt = self._prompts[name]
        passed = {keyword.key for keyword in call.kwargs}
        required = _find_required_arguments(prompt)
        if call.args:
            self._report(call, name, f"`prompts.{name}` takes its arguments by name, as in `(step=...)`")
        else:
            for missing in sorted(required - passed):
                self._report(call, name, f"`prompts.{name}` reads `{missing}`; pass it, as in `({missing}=...)`")
        optional_and_omitted = prompt.names - passed - required
        for unused in sorted(passed - prompt.names):
            if intended := closest_match(unused, optional_and_omitted):
                self._report(call, unused, f"`prompts.{name}` does not use `{unused}`; did you mean `{intended}`?")

    def _visit_and_or(self, node: nodes.And | nodes.Or, scope: _TypeScope, guards: Guards) -> StaticType:
        self._visit(node.left, scope, guards)
        left_outcome = isinstance(node, nodes.And)  # With the other outcome, the right side is not evaluated.
        self._visit(node.right, scope, guards | narrow_expression(node.left, left_outcome))
        return ANY

    def _visit_conditional(self, node: nodes.CondExpr, scope: _TypeScope, guards: Guards) -> StaticType:
        self._visit(node.test, scope, guards)
        self._visit(node.expr1, scope, guards | narrow_expression(node.test, True))
        if node.expr2:
            self._visit(node.expr2, scope, guards | narrow_expression(node.test, False))
        return ANY

    def _visit_if(self, node: nodes.If, scope: _TypeScope, guards: Guards) -> StaticType:
        for branch in (node, *node.elif_):
            self._visit(branch.test, scope, guards)
            for statement in branch.body:
                self._visit(statement, scope, guards | narrow_expression(branch.test, True))
            guards |= narrow_expression(branch.test, False)
        for statement in node.else_:
            self._visit(statement, scope, guards)
        return ANY

    def _visit_for(self, node: nodes.For, scope: _TypeScope, guards: Guards) -> StaticType:
        items = self._visit(node.iter, scope, guards)
        body_scope = scope.new_child({"loop": ANY})
        self._visit(node.target, body_scope, guards)
        if isinstance(node.target, nodes.Name):
            body_scope[node.target.name] = items.item or ANY
        if node.test:
            self._visit(node.test, body_scope, guards)
            guards |= narrow_expression(node.test, True)
        for statement in (*node.body, *node.else_):
            self._visit(statement, body_scope, guards)
        return ANY


def find_required_env_vars(template: Template) -> set[str]:
    """Return the environment variables that a template reads without a guard."""
    names = {str(chain[1]) for chain in template.chains if chain[0] == "env" and len(chain) > 1}
    env = record_type(dict.fromkeys(names, ANY.maybe_undefined("it is not set")))
    return {reference.removeprefix("env.") for reference in _find_unguarded(template, {"env": env})}


def _find_required_arguments(prompt: Template) -> set[str]:
    """Return the arguments that a shared prompt reads without a guard."""
    arguments = prompt.free_names - _find_local_names(prompt) - {"inputs", "run", "prompts"}
    return _find_unguarded(prompt, dict.fromkeys(arguments, ANY.maybe_undefined("it is not passed")))


def _find_unguarded(template: Template, scope: dict[str, StaticType]) -> set[str]:
    """Return the references that `scope` marks as possibly undefined and that the template reads without a guard."""
    checker = TemplateChecker(template, diagnostics=[])
    checker.check(dict.fromkeys(template.names, ANY) | scope)
    return checker.unguarded


def _find_local_names(template: Template) -> set[str]:
    """Return the names that a template defines itself: variables, macros and their parameters."""
    names = set() if template.is_expression else set(_MACRO_NAMES)
    if template.tree:
        names.update(name.name for name in template.tree.find_all(nodes.Name) if name.ctx != "load")
        names.update(macro.name for macro in template.tree.find_all(nodes.Macro))
    return names


def _find_field_arguments(node: nodes.Filter) -> list[str]:
    """Return the fields that a filter reads from each item, as in `map(attribute="score")`."""
    arguments = [keyword.value for keyword in node.kwargs if keyword.key == "attribute"]
    if not arguments and node.name in _FILTERS_TAKING_A_FIELD:
        arguments = node.args[:1]
    values = [_get_constant(argument) for argument in arguments]
    return [value for value in values if isinstance(value, str)]


def _get_constant(node: nodes.Node) -> object:
    """Return the value of a literal, or None for any other expression."""
    return node.value if isinstance(node, nodes.Const) else None


def _format_reference(node: nodes.Node) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in to_chain(node))
    return "".join(steps).removeprefix(".") or "this value"


def _describe_missing_field(owner: StaticType, owner_name: str, key: str) -> str:
    if owner.kind == "record":
        is_misspelt = closest_match(key, owner.fields)
        hint = owner.hint if owner.hint and not is_misspelt else suggest(key, owner.fields)
        return f"`{owner_name}` has no field `{key}`; {hint}"

    if key in ("length", "size", "count"):
        hint = "count with `| length`"
    elif owner.kind == "list":
        hint = "take one item with `[0]`, or the field of every item with `| map(attribute=...)`"
    else:
        hint = owner.hint
    kind = {"text": "text", "scalar": "a number or a boolean", "list": "a list"}[owner.kind]
    message = f"`{owner_name}` is {kind} and has no field `{key}`"
    return f"{message}; {hint}" if hint else message
