"""Follows a template through the shapes in scope, and reports what it would trip over."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from jinja2 import nodes

from runner.errors import closest_match, suggest
from runner.language.checks.narrowing import NONE, Guards, guarding, proved
from runner.language.checks.static_types import ANY, SCALAR, TEXT, StaticType, list_of
from runner.language.diagnostics import Diagnostic
from runner.language.jinja_ast import DEFAULT, INSERT, TURNS, chain_of
from runner.language.jinja_env import ENVIRONMENT
from runner.language.templates import Template

_GUARD = r"[\w.\[\]]*\s*(\|\s*default|is\s+(not\s+)?defined)"
_BY_FIELD = ("selectattr", "rejectattr", "groupby")
_SAME_ITEMS = ("list", "sort", "reverse", "unique", "select", "reject", "selectattr", "rejectattr")
_GIVE_TEXT = ("string", "trim", "lower", "upper", "join", "tojson", "replace", "truncate", INSERT)


class Inspection:
    def __init__(
        self,
        template: Template,
        faults: list[Diagnostic],
        unknown: Callable[[str], str | None] = lambda name: None,
        prompts: Mapping[str, Template] | None = None,
    ) -> None:
        """`unknown` may explain a name that is not in scope."""
        self.template, self.faults, self.unknown, self.prompts = template, faults, unknown, prompts or {}
        found = template.tree.find_all((nodes.Name, nodes.Macro)) if template.tree else ()
        self.unguarded: set[str] = set()
        self.own = {"caller", "varargs", "kwargs"} if not template.is_expression else set()
        self.own |= {node.name for node in found if getattr(node, "ctx", None) != "load"}  # type: ignore[attr-defined]

    def shape(self, scope: Mapping[str, StaticType], guards: Guards = NONE) -> StaticType:
        if self.template.tree is None:
            return replace(TEXT, is_sound_path=True)
        shape = self.visit(self.template.tree, ChainMap({}, scope), guards)  # type: ignore[arg-type]
        return replace(shape, absent="", null="") if self.template.is_expression else TEXT

    def report(self, node: nodes.Node, word: object, message: str) -> StaticType:
        self.faults.append(Diagnostic(self.template.place_of(str(word), node.lineno), message))
        return ANY

    def visit(self, node: nodes.Node, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        method: Any = getattr(self, f"on_{type(node).__name__.lower()}", self.on_any)
        shape: StaticType = method(node, scope, guards)
        if shape.absent and (chain := chain_of(node)) and chain not in guards:
            name = ".".join(map(str, chain))
            mend = f"guard it, as in `{name} | default(...)` or `{name} is defined`"
            self.unguarded.add(name)
            place = self.template.place_of(str(chain[-1]), node.lineno, unless_before=_GUARD)
            self.faults.append(Diagnostic(place, f"`{name}` may have no result here: {shape.absent}; {mend}"))
        return shape

    def on_any(self, node: nodes.Node, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        for child in node.iter_child_nodes():
            self.visit(child, scope, guards)
        if isinstance(node, nodes.Concat) or (isinstance(node, nodes.Const) and isinstance(node.value, str)):
            return TEXT
        return SCALAR if isinstance(node, nodes.Not) else ANY

    def on_compare(self, node: nodes.Compare, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        left, name = self.visit(node.expr, scope, guards), self.name_of(node.expr)
        for operand in node.ops:
            self.visit(operand.expr, scope, guards)
        operator, value = node.ops[0].op, getattr(node.ops[0].expr, "value", None)
        if left.kind == "text" and type(value) in (int, float) and operator not in ("eq", "ne"):
            mend = left.hint.replace("this field", "a number") or "convert it with `| float`"
            self.report(node.expr, name.rpartition(".")[2], f"`{name}` is text, and is compared with a number; {mend}")
        elif left.choices and isinstance(value, str) and operator in ("eq", "ne") and value not in left.choices:
            self.report(node.expr, value, f"`{name}` is never `{value}`; {suggest(value, left.choices)}")
        return SCALAR

    def on_name(self, node: nodes.Name, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        name = node.name
        if node.ctx != "load":
            scope[name] = ANY
        if name in scope:
            return scope[name]
        if name in self.own or name in ENVIRONMENT.globals:
            return ANY
        if why := self.unknown(name):
            return self.report(node, name, why)
        if name in scope.get("inputs", ANY).fields:
            return self.report(node, name, f"unknown name `{name}`; did you mean `inputs.{name}`?")
        return self.report(node, name, f"unknown name `{name}`; {suggest(name, scope)}")

    def on_getitem(self, node: nodes.Getitem, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        owner = self.visit(node.node, scope, guards)
        self.visit(node.arg, scope, guards)
        if isinstance(node.arg, nodes.Slice):
            return replace(owner, absent="")
        key = node.arg.value if isinstance(node.arg, nodes.Const) else None
        if not isinstance(key, str):
            return owner.item or ANY
        if owner.null and chain_of(node.node) not in guards:
            mend = (
                f"guard it, as in `{self.name_of(node)} | default(...)` or `... if {self.name_of(node.node)} else ...`"
            )
            self.report(node, key, f"`{self.name_of(node.node)}` {owner.null}; {mend}")
        if not owner.declared and chain_of(node) in guards and key not in owner.fields:
            return ANY
        return self.field(node, owner, key, self.name_of(node.node))

    def field(self, node: nodes.Node, owner: StaticType, key: str, name: str) -> StaticType:
        if owner.kind == "any" or key in owner.fields:
            return owner.fields.get(key, ANY)
        if owner.kind == "record":
            mend = owner.hint if owner.hint and not closest_match(key, owner.fields) else suggest(key, owner.fields)
            return self.report(node, key, f"`{name}` has no field `{key}`; {mend}")
        what = {"text": "text", "scalar": "a number or a boolean", "list": "a list"}[owner.kind]
        mend = "take one item with `[0]`, or all with `| map(attribute=...)`" if owner.kind == "list" else owner.hint
        mend = "count with `| length`" if key in ("length", "size", "count") else mend
        return self.report(node, key, f"`{name}` is {what} and has no field `{key}`" + (f"; {mend}" if mend else ""))

    @staticmethod
    def name_of(node: nodes.Node) -> str:
        steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in chain_of(node))
        return "".join(steps).removeprefix(".") or "this value"

    def on_filter(self, node: nodes.Filter, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        guarded = guarding(node.node) if node.name in DEFAULT else NONE
        subject = self.visit(node.node, scope, guards | guarded) if node.node else ANY
        for argument in node.iter_child_nodes(exclude=("node",)):
            self.visit(argument, scope, guards)
        item = subject.item or ANY
        named = [keyword.value for keyword in node.kwargs if keyword.key == "attribute"]
        for argument in named or node.args[: node.name in _BY_FIELD]:
            if isinstance(key := getattr(argument, "value", None), str):
                known = key.isidentifier() and item.declared
                read = self.field(node, item, key, f"an item of {self.name_of(node.node or node)}") if known else ANY
                if node.name == "map":
                    return list_of(read.unless(""))
        if subject.kind == "list" and node.name in (*_SAME_ITEMS, TURNS, "first", "last"):
            return item if node.name in ("first", "last") else list_of(item)
        return TEXT if node.name in _GIVE_TEXT else ANY

    def on_test(self, node: nodes.Test, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        guarded = guarding(node.node) if node.name in ("defined", "undefined") else NONE
        self.on_any(node, scope, guards | guarded)
        return SCALAR

    def on_and(self, node: nodes.And | nodes.Or, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        self.visit(node.left, scope, guards)
        self.visit(node.right, scope, guards | proved(node.left, isinstance(node, nodes.And)))
        return ANY

    on_or = on_and

    def on_condexpr(self, node: nodes.CondExpr, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        self.visit(node.test, scope, guards)
        for branch, outcome in ((node.expr1, True), (node.expr2, False)):
            if branch:
                self.visit(branch, scope, guards | proved(node.test, outcome))
        return ANY

    def on_if(self, node: nodes.If, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        for branch in (node, *node.elif_):
            self.visit(branch.test, scope, guards)
            for part in branch.body:
                self.visit(part, scope, guards | proved(branch.test, True))
            guards |= proved(branch.test, False)
        for part in node.else_:
            self.visit(part, scope, guards)
        return ANY

    def on_for(self, node: nodes.For, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        items, inner = self.visit(node.iter, scope, guards), scope.new_child({"loop": ANY})
        self.visit(node.target, inner, guards)
        if isinstance(node.target, nodes.Name):
            inner[node.target.name] = items.item or ANY
        if node.test:
            self.visit(node.test, inner, guards)
            guards |= proved(node.test, True)
        for part in (*node.body, *node.else_):
            self.visit(part, inner, guards)
        return ANY

    def on_assign(self, node: nodes.Assign, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        self.visit(node.node, scope, guards)
        return self.visit(node.target, scope, guards)

    def on_call(self, node: nodes.Call, scope: ChainMap[str, StaticType], guards: Guards) -> StaticType:
        self.on_any(node, scope, guards)
        match chain_of(node.node):
            case ("prompts", str(name)) if name in self.prompts and not node.dyn_kwargs:
                passed = {keyword.key for keyword in node.kwargs}
                if node.args:
                    self.report(node, name, f"`prompts.{name}` takes its arguments by name, as in `(step=...)`")
                for missing in sorted(arguments_of(self.prompts[name]) - passed) if not node.args else ():
                    self.report(node, name, f"`prompts.{name}` reads `{missing}`; pass it, as in `({missing}=...)`")
                for unread in sorted(passed - (read := self.prompts[name].names)):
                    if near := closest_match(unread, read - passed - arguments_of(self.prompts[name])):
                        self.report(node, unread, f"`prompts.{name}` reads no `{unread}`; did you mean `{near}`?")
                return TEXT
        return ANY


def _unguarded(template: Template, scope: Mapping[str, StaticType]) -> set[str]:
    """Which of the shapes that `scope` marks as absent are read with no guard."""
    inspection = Inspection(template, [])
    inspection.shape(dict.fromkeys(template.names, ANY) | dict(scope))
    return inspection.unguarded


def arguments_of(prompt: Template) -> set[str]:
    """What a shared prompt cannot do without."""
    free = prompt.free_names - Inspection(prompt, []).own - {"inputs", "run", "prompts"}
    return _unguarded(prompt, dict.fromkeys(free, ANY.unless("it is not passed")))


def variables_of(template: Template) -> set[str]:
    """The environment variables that a template cannot do without."""
    names = {str(chain[1]) for chain in template.chains if chain[0] == "env" and len(chain) > 1}
    scope = {"env": StaticType("record", dict.fromkeys(names, ANY.unless("it is not set")))}
    return {name.removeprefix("env.") for name in _unguarded(template, scope)}
