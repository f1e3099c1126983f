"""A test, rewritten so that it tells whether it checked anything, and what a failed check saw."""

import ast

from pydantic import BaseModel

from runner.tools.sandbox.discovery import Function, missing_calls
from runner.tools.sandbox.source import Source

RECORDER = """
_seen_ = {"checks": 0, "failed": None, "reached": []}
_operands_ = {}

def _shown_(value, repr=repr, len=len):
    try:
        text = repr(value)
    except Exception:
        return "<a value whose repr fails>"
    return text if len(text) <= 1000 else text[:1000] + "…"

def _operand_(check, place, value):
    _operands_[check] = [*_operands_[check][-1:], (place, value)] if place else [(place, value)]
    return value

def _reach_(function):
    if function not in _seen_["reached"]:
        _seen_["reached"].append(function)

def _check_(function, check, outcome):
    _reach_(function)
    operands = _operands_.pop(check, [])
    if outcome:
        _seen_["checks"] += 1
        _seen_["failed"] = None
        return True
    values = [_shown_(value) for place, value in operands]
    _seen_["failed"] = {"check": check, "place": operands[-1][0] if operands else 0, "values": values}
    return False

def _guard_(function, value):
    _reach_(function)
    if not _seen_["failed"]:
        _seen_["checks"] += 1
    return value
"""
"""Runs in the sandbox before the code, in the Python that both sandboxes know."""
SEEN = "_seen_"

_WANTED: dict[type[ast.cmpop], tuple[str, str]] = {
    ast.Eq: ("", ""),
    ast.Is: ("", ""),
    ast.NotEq: ("not ", "not "),
    ast.IsNot: ("not ", "not "),
    ast.Lt: ("< ", "> "),
    ast.LtE: ("<= ", ">= "),
    ast.Gt: ("> ", "< "),
    ast.GtE: (">= ", "<= "),
    ast.In: ("in ", "containing "),
    ast.NotIn: ("not in ", "not containing "),
}
"""What precedes the expected value, where it stands on the right and where on the left."""


class Failed(BaseModel):
    check: int
    place: int
    """Of the last operand that was evaluated, which in a chain ends the link that broke."""
    values: list[str]


class Seen(BaseModel):
    """What `RECORDER` gathered."""

    checks: int
    failed: Failed | None
    reached: list[int]
    """The first lines of the test functions in which a check ran."""


class Checks:
    def __init__(self, test: str) -> None:
        self._source = Source("test", test)
        self._conditions: list[ast.expr] = []
        self._owners = {  # the outermost comes last, and wins
            inner: node
            for node in reversed(list(ast.walk(self._source.tree)))
            if isinstance(node, Function) and node.name.startswith("test")
            for inner in ast.walk(node)
        }
        self._checking: dict[int, str] = {}
        for node in ast.walk(self._source.tree):
            self._watch(node)
        self.text = "\n".join([self._source.text, *missing_calls(self._source.tree)])

    def not_run(self, seen: Seen) -> list[str]:
        """The test functions that have checks, and reached none."""
        return [name for line, name in sorted(self._checking.items()) if line not in seen.reached]

    def expected_and_actual(self, failed: Failed) -> tuple[str | None, str | None]:
        condition = dict(enumerate(self._conditions)).get(failed.check)
        match condition, failed.values:
            case ast.Compare(left, ops, others), [first, second] if 0 < failed.place <= len(ops):
                before, after = [left, *others][failed.place - 1 : failed.place + 1]
                on_right, on_left = _WANTED[type(ops[failed.place - 1])]
                if _is_literal(before) and not _is_literal(after):
                    return on_left + first, second
                return on_right + second, first
            case ast.UnaryOp(ast.Not()), [value]:
                return "a false value", value
            case _, [value]:
                return "a true value", value
        return None, None

    def _watch(self, node: ast.AST) -> None:
        match node:
            case ast.Assert(condition) if not _is_always_true(condition):
                self._watch_condition(condition)
            case ast.Expr(condition) if _is_comparison(condition):
                self._source.prefix(node, "assert ")
                self._watch_condition(condition)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("unittest"), "main"))):  # it would exit, or hide failures
                self._source.prefix(node, "False and ")
            case ast.Expr(call) | ast.withitem(call) if _is_assert_method(call):
                self._guard(call)
            case ast.If(condition, body, otherwise) if any(map(_fails, body + otherwise)):
                self._guard(condition)
            case ast.Try(body, handlers, otherwise) if any(map(_fails, body + otherwise)):
                for caught in filter(None, (handler.type for handler in handlers)):
                    self._guard(caught)
            case ast.Try([*_, last], handlers) if any(_fails(handler.body[-1]) for handler in handlers):
                if isinstance(last, ast.Expr | ast.Assign):
                    self._guard(last.value)

    def _guard(self, node: ast.expr) -> None:
        self._source.pass_through(node, "_guard_", self._owner_of(node))

    def _owner_of(self, check: ast.expr) -> int:
        """Notes that a test function has this check. `assert False` is not meant to be reached."""
        if not (owner := self._owners.get(check)):
            return 0
        if not isinstance(check, ast.Constant):
            self._checking[owner.lineno] = owner.name
        return owner.lineno

    def _watch_condition(self, condition: ast.expr) -> None:
        number = len(self._conditions)
        self._conditions.append(condition)
        self._source.pass_through(condition, "_check_", self._owner_of(condition), number)
        for place, operand in enumerate(_operands(condition)):
            self._source.pass_through(operand, "_operand_", number, place)


def _operands(condition: ast.expr) -> list[ast.expr]:
    match condition:
        case ast.Compare(left, _, others):
            return [left, *others]
        case ast.UnaryOp(ast.Not(), operand):
            return [operand]
    return [] if isinstance(condition, ast.Constant) else [condition]


def _is_always_true(condition: ast.expr) -> bool:
    """`assert True`, and the slip `assert (a == b, "why")`."""
    if isinstance(condition, ast.Tuple):
        return bool(condition.elts)
    return isinstance(condition, ast.Constant) and bool(condition.value)


def _is_comparison(node: ast.expr) -> bool:
    return all(isinstance(part, ast.Compare) for part in (node.values if isinstance(node, ast.BoolOp) else [node]))


def _is_assert_method(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr.startswith("assert")


def _fails(statement: ast.stmt) -> bool:
    """Steering round such a statement is a check too, as in a test that expects an exception."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return isinstance(statement.value.func, ast.Attribute) and statement.value.func.attr == "fail"
    if isinstance(statement, ast.Assert):
        return isinstance(statement.test, ast.Constant) and not statement.test.value
    return isinstance(statement, ast.Raise)


def _is_literal(operand: ast.expr) -> bool:
    """A literal on the left, as in `assert 3 == add(1, 2)`, is the expected value."""
    return not any(isinstance(node, ast.Name) for node in ast.walk(operand))
