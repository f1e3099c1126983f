"""Jinja2, set up for data: nothing changes in place, nothing is random, and all that comes out is JSON."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from jinja2 import ChainableUndefined, StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from runner.errors import suggest
from runner.json_data import abbreviate
from runner.language.filters import check_growth, filters_from, format_values, holding
from runner.language.jinja_ast import INSERT, TURNS
from runner.language.template_output import MOCK_TEXT, as_text, within_limit

MAX_TURNS = 1_000_000
"""Turns of all the `for` loops and calls of one template."""

Escape = Callable[[str, frozenset[str]], str]
"""Given the text of a `{{ ... }}` and the names that it reads, gives the text to insert."""


@dataclass(slots=True)
class Rendering:
    """The state of one rendering, kept in the template's context under a name that no template can spell."""

    KEY = "the rendering"
    escape: Escape | None = None
    turns: int = 0

    def turn(self, times: int) -> None:
        self.turns += times
        if self.turns > MAX_TURNS:
            raise OverflowError(f"its loops and calls turn more often than the limit of {MAX_TURNS:,}")


class Missing(ChainableUndefined, StrictUndefined):
    """An error in any use but a guard, also at the end of `a.b.c`."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        owner, name = self._undefined_obj, self._undefined_name
        if self._undefined_hint:
            return self._undefined_hint
        if isinstance(owner, dict):
            return f"there is no field `{name}`; {suggest(str(name), owner)}"
        if isinstance(owner, list):
            return f"a list of {len(owner)} has no `{name}`"
        if owner is None or isinstance(owner, str | int | float):
            return f"{abbreviate(owner)} has no field `{name}`"
        return f"`{name}` is undefined here; guard it with `| default(...)`"

    def __repr__(self) -> str:
        return str(self)  # raises, so that no "Undefined" slips into a text


@pass_context
def _insert(context: Context, value: Any, names: tuple[str, ...]) -> str:
    escape = context[Rendering.KEY].escape
    return str(escape(as_text(value), frozenset(names))) if escape else as_text(value)


@pass_context
def _counted(context: Context, items: Iterable[Any]) -> list[Any]:
    items = [items] if items == MOCK_TEXT else list(items)
    context[Rendering.KEY].turn(len(items))
    return items


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "+", "%"})

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, Undefined):
            return argument
        if isinstance(obj, str) and obj == MOCK_TEXT:
            return MOCK_TEXT
        if not isinstance(obj, dict | list | str):
            return super().getitem(obj, argument)
        if isinstance(obj, dict) and type(argument) is int and argument not in obj:  # the keys of data are text
            argument = str(argument)
        try:
            return obj[argument]
        except (LookupError, TypeError):
            return self.undefined(obj=obj, name=argument)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        context[Rendering.KEY].turn(1)
        text = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(text, str) and function.__name__ == "format":
            args, kwargs = format_values(text, args), format_values(text, kwargs)
        elif isinstance(text, str):
            check_growth(text, function.__name__, args)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for sized, other in ((left, right), (right, left)):
            if isinstance(sized, str | list | tuple):
                within_limit(len(sized) * (other if operator == "*" and isinstance(other, int) else 1))
        if operator == "%" and isinstance(left, str):
            right = format_values(left, right if isinstance(right, tuple) or "%(" in left else (right,))
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and left.bit_length() * right > 1e4:
            raise OverflowError("the number is too large")
        return super().call_binop(context, operator, left, right)


def _environment() -> _Environment:
    environment = _Environment(undefined=Missing, keep_trailing_newline=True, optimized=False)
    environment.filters = filters_from(environment.filters) | {INSERT: _insert, TURNS: _counted}
    environment.tests |= {"null": environment.tests["none"], "holding": holding}
    environment.globals |= {"zip": lambda *lists: list(zip(*lists, strict=False))}
    del environment.globals["lipsum"]  # a resumed run has to render what the first one did
    return environment


ENVIRONMENT = _environment()
