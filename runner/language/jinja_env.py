"""The sandboxed Jinja environment: data is immutable, nothing is random, and all output is JSON."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jinja2 import ChainableUndefined, StrictUndefined, Undefined, nodes, pass_context
from jinja2.compiler import CodeGenerator, Frame
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from runner.errors import suggest
from runner.json_data import abbreviate
from runner.language.comparison import is_equal, is_in, is_not_in, is_unequal, match_spelling
from runner.language.filters import build_filters, check_result_size, holding, prepare_format_args
from runner.language.jinja_ast import COUNT_ITERATIONS_FILTER, INSERT_FILTER
from runner.language.template_output import MOCK_TEXT, check_size, to_output_text

MAX_ITERATIONS = 1_000_000
"""The number of loop iterations and function calls in one rendering of a template."""
_MAX_POWER_BITS = 10_000
_COMPARISONS = {"eq": is_equal, "ne": is_unequal, "in": is_in, "notin": is_not_in}
"""By Jinja's name for the operator."""

Escape = Callable[[str, frozenset[str]], str]
"""Takes the text of a `{{ ... }}` and the variables that it reads, and returns the text to insert."""


@dataclass(slots=True)
class RenderState:
    """The state of one rendering. It is kept in the Jinja context, under a key that no template can refer to."""

    KEY = "the rendering"
    escape: Escape | None = None
    iterations: int = 0

    def count_iterations(self, count: int) -> None:
        self.iterations += count
        if self.iterations > MAX_ITERATIONS:
            raise OverflowError(f"its loops and calls run more often than the limit of {MAX_ITERATIONS:,}")


class _UndefinedValue(ChainableUndefined, StrictUndefined):
    """Raises on any use except `| default` and `is defined`, which also work at the end of `a.b.c`."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        if self._undefined_hint:
            return self._undefined_hint
        parent = self._undefined_obj
        name = self._undefined_name
        if isinstance(parent, dict):
            return f"there is no field `{name}`; {suggest(str(name), parent)}"
        if isinstance(parent, list):
            return f"a list of {len(parent)} has no `{name}`"
        if parent is None or isinstance(parent, str | int | float):
            return f"{abbreviate(parent)} has no field `{name}`"
        return f"`{name}` is undefined here; guard it with `| default(...)`"

    def __repr__(self) -> str:
        return str(self)  # This raises, so that the word "Undefined" never ends up in the output.


@pass_context
def _insert_value(context: Context, value: Any, names: tuple[str, ...]) -> str:
    text = to_output_text(value)
    escape = context[RenderState.KEY].escape
    return str(escape(text, frozenset(names))) if escape else text


@pass_context
def _count_loop_items(context: Context, items: Iterable[Any]) -> list[Any]:
    items = [items] if items == MOCK_TEXT else list(items)
    context[RenderState.KEY].count_iterations(len(items))
    return items


class _ComparingCodeGenerator(CodeGenerator):
    """Compiles `==`, `!=`, `in` and `not in` to calls, because Jinja's sandbox cannot intercept comparisons."""

    def visit_Compare(self, node: nodes.Compare, frame: Frame) -> None:
        operand = node.ops[0]
        if len(node.ops) > 1 or operand.op not in _COMPARISONS:
            super().visit_Compare(node, frame)
            return
        self.write(f"environment.comparisons[{operand.op!r}](")
        self.visit(node.expr, frame)
        self.write(", ")
        self.visit(operand.expr, frame)
        self.write(")")


class _WorkflowEnvironment(ImmutableSandboxedEnvironment):
    code_generator_class = _ComparingCodeGenerator
    comparisons = _COMPARISONS
    intercepted_binops = frozenset({"*", "**", "+", "%"})

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, Undefined):
            return argument
        if isinstance(obj, str) and obj == MOCK_TEXT:
            return MOCK_TEXT
        if not isinstance(obj, dict | list | str):
            return super().getitem(obj, argument)
        if isinstance(obj, dict) and type(argument) is int and argument not in obj:
            argument = str(argument)  # The keys of JSON data are strings.
        elif isinstance(obj, dict):
            argument = match_spelling(argument, obj)
        try:
            return obj[argument]
        except (LookupError, TypeError):
            return self.undefined(obj=obj, name=argument)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        context[RenderState.KEY].count_iterations(1)
        unwrapped = getattr(function, "__wrapped__", function)  # The sandbox wraps `str.format`.
        receiver = getattr(unwrapped, "__self__", None)
        if isinstance(receiver, str) and function.__name__ == "format":
            args = prepare_format_args(receiver, args)
            kwargs = prepare_format_args(receiver, kwargs)
        elif isinstance(receiver, str):
            check_result_size(receiver, function.__name__, args)
        elif isinstance(receiver, dict) and function.__name__ == "get" and args:
            args = (match_spelling(args[0], receiver), *args[1:])
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for operand, other in ((left, right), (right, left)):
            if isinstance(operand, str | list | tuple):
                repeats = other if operator == "*" and isinstance(other, int) else 1
                check_size(len(operand) * repeats)
        if operator == "%" and isinstance(left, str):
            is_single_value = not isinstance(right, tuple) and "%(" not in left
            right = prepare_format_args(left, (right,) if is_single_value else right)
        is_integer_power = operator == "**" and isinstance(left, int) and isinstance(right, int)
        if is_integer_power and left.bit_length() * right > _MAX_POWER_BITS:
            raise OverflowError("the number is too large")
        return super().call_binop(context, operator, left, right)


def _build_environment() -> _WorkflowEnvironment:
    environment = _WorkflowEnvironment(undefined=_UndefinedValue, keep_trailing_newline=True, optimized=False)
    environment.filters = build_filters(environment.filters) | {
        INSERT_FILTER: _insert_value,
        COUNT_ITERATIONS_FILTER: _count_loop_items,
    }
    environment.tests |= {"null": environment.tests["none"], "holding": holding, "in": is_in}
    environment.tests |= dict.fromkeys(("==", "eq", "equalto"), is_equal)
    environment.tests |= dict.fromkeys(("!=", "ne"), is_unequal)
    environment.globals |= {"zip": lambda *lists: list(zip(*lists, strict=False))}
    del environment.globals["lipsum"]  # It is random, and a resumed run must render the same text as before.
    return environment


ENVIRONMENT = _build_environment()
