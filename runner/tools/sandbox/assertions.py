"""Rewrites a test so that it reports whether it checked anything, and which values a failed check compared."""

import ast

from pydantic import BaseModel

from runner.tools.sandbox.discovery import FunctionNode, generate_test_calls, is_test_function
from runner.tools.sandbox.source import EditableSource

RECORDER_SOURCE = """
_seen_ = {"checks": 0, "failed": None, "reached": []}
_operands_ = {}

def _shown_(value, repr=repr, len=len):
    try:
        text = repr(value)
    except Exception:
        return "<a value whose repr fails>"
    return text if len(text) <= 1000 else text[:1000] + "…"

def _operand_(check, position, value):
    # Keep the last two operands, which are the two sides of the current comparison.
    previous = _operands_[check][-1:] if position > 0 else []
    _operands_[check] = [*previous, (position, value)]
    return value

def _reach_(function_line):
    if function_line not in _seen_["reached"]:
        _seen_["reached"].append(function_line)

def _check_(function_line, check, outcome):
    _reach_(function_line)
    operands = _operands_.pop(check, [])
    if outcome:
        _seen_["checks"] += 1
        _seen_["failed"] = None
        return True
    values = [_shown_(value) for position, value in operands]
    last_position = operands[-1][0] if operands else 0
    _seen_["failed"] = {"check": check, "position": last_position, "values": values}
    return False

def _guard_(function_line, value):
    _reach_(function_line)
    if not _seen_["failed"]:
        _seen_["checks"] += 1
    return value
"""
"""Defines the functions that a rewritten test calls.

`_check_` wraps the condition of an `assert`, `_operand_` wraps each of its operands, and `_guard_` wraps any other
kind of check. This source runs in the sandbox before the code under test, and shares its globals. It must stay within
the subset of Python that the portable sandbox supports.
"""
REPORT_VARIABLE = "_seen_"
"""The variable in the sandbox that holds the fields of a `CheckReport`."""

_EXPECTED_PREFIXES: dict[type[ast.cmpop], tuple[str, str]] = {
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
"""For each operator, the text before the expected value when that is the right operand, and when it is the left."""


class FailedCheck(BaseModel):
    check: int
    """The index of the `assert` among those that were instrumented."""
    position: int
    """The index of the last operand that was evaluated. In `a < b < c`, it tells which comparison failed."""
    values: list[str]
    """The `repr` of the last one or two operands."""


class CheckReport(BaseModel):
    """What the functions in `RECORDER_SOURCE` recorded during a test."""

    checks: int
    """The number of checks that passed."""
    failed: FailedCheck | None
    reached: list[int]
    """The first line numbers of the test functions in which a check ran."""


class InstrumentedTest:
    """A test whose checks call the recorder. `text` is the source to run."""

    def __init__(self, test: str) -> None:
        self._source = EditableSource("test", test)
        tree = self._source.tree
        self._enclosing_functions = _map_nodes_to_test_functions(tree)
        self._conditions: list[ast.expr] = []
        self._functions_with_checks: dict[int, str] = {}
        """Function names, by first line number."""
        for node in ast.walk(tree):
            self._instrument(node)
        self.text = "\n".join([self._source.render(), *generate_test_calls(tree)])

    def find_unreached_functions(self, report: CheckReport) -> list[str]:
        """Return the names of the test functions that contain checks but ran none of them."""
        return [name for line, name in sorted(self._functions_with_checks.items()) if line not in report.reached]

    def describe_failure(self, failed: FailedCheck) -> tuple[str | None, str | None]:
        """Return the expected and the actual value of a failed check, where they are known."""
        # The code under test can change the report, so its indexes may be out of range.
        is_known = 0 <= failed.check < len(self._conditions)
        condition = self._conditions[failed.check] if is_known else None
        match condition, failed.values:
            case ast.Compare() as comparison, [left, right] if 0 < failed.position <= len(comparison.ops):
                return _describe_comparison(comparison, failed.position, left, right)
            case ast.UnaryOp(op=ast.Not()), [value]:
                return "a false value", value
            case _, [value]:
                return "a true value", value
            case _:
                return None, None

    def _instrument(self, node: ast.AST) -> None:
        match node:
            case ast.Assert(test=condition) if not _is_always_true(condition):
                self._instrument_condition(condition)
            case ast.Expr(value=condition) if _is_comparison(condition):
                self._source.insert_before(node, "assert ")
                self._instrument_condition(condition)
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name("unittest"), attr="main"))):
                # Disable `unittest.main()`, which would exit or hide failures.
                self._source.insert_before(node, "False and ")
            case ast.Expr(value=call) | ast.withitem(context_expr=call) if _is_assert_method(call):
                self._count_as_check(call)
            case ast.If() if _contains_failure(node.body + node.orelse):
                self._count_as_check(node.test)
            case ast.Try():
                self._instrument_try(node)
            case _:
                pass

    def _instrument_try(self, node: ast.Try) -> None:
        if _contains_failure(node.body + node.orelse):
            # The test expects an exception, so reaching a handler is the check.
            for handler in node.handlers:
                if handler.type:
                    self._count_as_check(handler.type)
        elif any(_is_failure(handler.body[-1]) for handler in node.handlers):
            # The test expects no exception, so reaching the end of the body is the check.
            last_statement = node.body[-1]
            if isinstance(last_statement, ast.Expr | ast.Assign):
                self._count_as_check(last_statement.value)

    def _instrument_condition(self, condition: ast.expr) -> None:
        """Record the outcome of an `assert`, and the values of its operands."""
        index = len(self._conditions)
        self._conditions.append(condition)
        function_line = self._register_check(condition)
        self._source.wrap_in_call(condition, "_check_", function_line, index)
        for position, operand in enumerate(_list_operands(condition)):
            self._source.wrap_in_call(operand, "_operand_", index, position)

    def _count_as_check(self, expression: ast.expr) -> None:
        """Count each evaluation of an expression as a check that ran."""
        function_line = self._register_check(expression)
        self._source.wrap_in_call(expression, "_guard_", function_line)

    def _register_check(self, check: ast.expr) -> int:
        """Note that the enclosing test function has a check. Return its first line number, or 0 if there is none."""
        function = self._enclosing_functions.get(check)
        if function is None:
            return 0
        if not isinstance(check, ast.Constant):  # `assert False` is not meant to be reached.
            self._functions_with_checks[function.lineno] = function.name
        return function.lineno


def _map_nodes_to_test_functions(tree: ast.Module) -> dict[ast.AST, FunctionNode]:
    """Map each node to the outermost test function that contains it."""
    functions: dict[ast.AST, FunctionNode] = {}
    for node in ast.walk(tree):  # This visits outer functions before inner ones.
        if is_test_function(node):
            for descendant in ast.walk(node):
                functions.setdefault(descendant, node)
    return functions


def _describe_comparison(comparison: ast.Compare, position: int, left_value: str, right_value: str) -> tuple[str, str]:
    """Return the expected and the actual value of the comparison whose right operand is at `position`."""
    operands = _list_operands(comparison)
    operator = comparison.ops[position - 1]
    right_prefix, left_prefix = _EXPECTED_PREFIXES[type(operator)]
    # The expected value is on the right, unless only the left one is a literal, as in `assert 3 == add(1, 2)`.
    if _is_literal(operands[position - 1]) and not _is_literal(operands[position]):
        return left_prefix + left_value, right_value
    return right_prefix + right_value, left_value


def _list_operands(condition: ast.expr) -> list[ast.expr]:
    """Return the parts of a condition whose values explain a failure."""
    match condition:
        case ast.Compare():
            return [condition.left, *condition.comparators]
        case ast.UnaryOp(op=ast.Not()):
            return [condition.operand]
        case ast.Constant():
            return []
        case _:
            return [condition]


def _is_always_true(condition: ast.expr) -> bool:
    """Detect `assert True`, and the common mistake `assert (a == b, "why")`."""
    if isinstance(condition, ast.Tuple):
        return bool(condition.elts)
    return isinstance(condition, ast.Constant) and bool(condition.value)


def _is_comparison(node: ast.expr) -> bool:
    """Return whether an expression is a comparison, or several joined by `and` or `or`."""
    if isinstance(node, ast.BoolOp):
        return all(isinstance(value, ast.Compare) for value in node.values)
    return isinstance(node, ast.Compare)


def _is_assert_method(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr.startswith("assert")


def _contains_failure(statements: list[ast.stmt]) -> bool:
    return any(_is_failure(statement) for statement in statements)


def _is_failure(statement: ast.stmt) -> bool:
    """Return whether a statement always fails the test. Control flow that avoids such a statement is a check too."""
    match statement:
        case ast.Raise() | ast.Expr(value=ast.Call(func=ast.Attribute(attr="fail"))):
            return True
        case ast.Assert(test=ast.Constant(value=value)):
            return not value
        case _:
            return False


def _is_literal(operand: ast.expr) -> bool:
    return not any(isinstance(node, ast.Name) for node in ast.walk(operand))
