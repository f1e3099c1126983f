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
from runner.language.template_timer import TIMER_KEY, TimedList

MAX_ITERATIONS = 1_000_000
"""The number of loop iterations and function calls in one rendering of a template."""
_MAX_POWER_BITS = 10_000
_MAX_PRODUCT_BITS = 100_000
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
    growth: int = 0

    def count_growth(self, length: int, original: Any) -> None:
        """Count the characters that a filter inside `map` has added to a text."""
        self.growth += max(length - len(original), 0) if isinstance(original, str) else 0
        check_size(self.growth)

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
    escape = context.parent[RenderState.KEY].escape
    return str(escape(text, frozenset(names))) if escape else text


@pass_context
def _count_loop_items(context: Context, items: Iterable[Any]) -> list[Any]:
    items = [items] if items == MOCK_TEXT else items
    timed_items = TimedList(items, context.parent[TIMER_KEY])
    context.parent[RenderState.KEY].count_iterations(len(timed_items))
    return timed_items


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
        context[TIMER_KEY].check()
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

    def call_filter(self, *args: Any, **kwargs: Any) -> Any:
        """`map` calls this for each item."""
        result = super().call_filter(*args, **kwargs)
        context = kwargs["context"]
        context[TIMER_KEY].check()
        if isinstance(result, str):
            context[RenderState.KEY].count_growth(len(result), args[1])
        return result

    def call_test(
        self, name: str, value: Any, args: Any = None, kwargs: Any = None, context: Any = None, eval_ctx: Any = None
    ) -> Any:
        """`select` and its relatives call this for each item."""
        if context is not None:
            context[TIMER_KEY].check()
        return super().call_test(name, value, args, kwargs, context, eval_ctx)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        context[TIMER_KEY].check()
        for operand, other in ((left, right), (right, left)):
            if isinstance(operand, str | list | tuple):
                repeats = other if operator == "*" and isinstance(other, int) else 1
                check_size(len(operand) * repeats)
        if operator == "%" and isinstance(left, str):
            is_single_value = not isinstance(right, tuple) and "%(" not in left
            right = prepare_format_args(left, (right,) if is_single_value else right)
        if isinstance(left, int) and isinstance(right, int) and _is_too_large(operator, left, right):
            raise OverflowError("the number is too large")
        try:
            return super().call_binop(context, operator, left, right)
        except OverflowError:  # Python's message for a float is an error code.
            raise OverflowError("the number is too large") from None


def _is_too_large(operator: str, left: int, right: int) -> bool:
    if operator == "**":
        return left.bit_length() * right > _MAX_POWER_BITS
    return operator == "*" and left.bit_length() + right.bit_length() > _MAX_PRODUCT_BITS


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
