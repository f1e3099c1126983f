"""Jinja2, set up for data: nothing changes in place, nothing is random, and all that comes out is JSON."""

import functools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jinja2 import ChainableUndefined, StrictUndefined, Undefined, pass_context
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from runner.data import Json, brief, to_text
from runner.errors import suggest
from runner.language.filters import FILTERS, TESTS
from runner.language.syntax import INSERT, TURNS

MAX_RENDERED = 20_000_000
"""Characters or items that one template may give."""
MAX_TURNS = 1_000_000
"""Turns of all the `for` loops of one template."""
MADE_UP = "(made up)"
"""A mock's result of unknown type. It has every field, so that a mock run gets past the templates that read it."""

Escape = Callable[[str, frozenset[str]], str]
"""Given the text of a `{{ ... }}` and the names that it reads, gives the text to insert."""


@dataclass(slots=True)
class Rendering:
    """The state of one rendering, kept in the template's context under a name that no template can spell."""

    KEY = "the rendering"
    escape: Escape | None = None
    turns: int = 0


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
            return f"{brief(owner)} has no field `{name}`"
        return f"`{name}` is undefined here; guard it with `| default(...)`"

    def __repr__(self) -> str:
        return str(self)  # raises, so that no "Undefined" slips into a text


def settle(value: Any) -> Json:
    """A template's value as JSON data."""
    left = MAX_RENDERED

    def settled(value: Any) -> Json:
        nonlocal left
        left -= len(value) if isinstance(value, str) else 10
        within_limit(MAX_RENDERED - left)
        if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, str | Undefined):
            return str(value)  # raises where undefined
        if isinstance(value, Mapping):
            return {to_text(settled(key)): settled(item) for key, item in value.items()}
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            return [settled(item) for item in value]
        raise TypeError("this is a function; call it with `()`" if callable(value) else f"{value!r} is not JSON data")

    return settled(value)


def within_limit(size: int) -> None:
    if size > MAX_RENDERED:
        raise OverflowError(f"the result grows past the limit of {MAX_RENDERED:,} characters")


def _text(value: Any) -> str:
    return value if type(value) is str else to_text(settle(value))


@pass_context
def _insert(context: Context, value: Any, names: tuple[str, ...]) -> str:
    escape = context[Rendering.KEY].escape
    return str(escape(_text(value), frozenset(names))) if escape else _text(value)


@pass_context
def _counted(context: Context, items: Iterable[Any]) -> list[Any]:
    rendering, items = context[Rendering.KEY], [items] if items == MADE_UP else list(items)
    rendering.turns += len(items)
    if rendering.turns > MAX_TURNS:
        raise OverflowError(f"its loops turn more often than the limit of {MAX_TURNS:,}")
    return items


def _tojson(value: Any, indent: int | None = None) -> str:
    return json.dumps(settle(value), ensure_ascii=False, indent=indent)


def _eager(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def eager(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        return list(result) if isinstance(result, Iterator) else result

    return eager


def _of_text(function: Callable[..., Any]) -> Callable[..., Any]:
    """A text filter that sees other data as JSON rather than as Python, and pads nothing to a giant width."""
    subject = 1 if hasattr(function, "jinja_pass_arg") else 0

    @functools.wraps(function)
    def of_text(*args: Any, **kwargs: Any) -> Any:
        _check_widths(*args[subject + 1 :], *kwargs.values())
        return function(*args[:subject], _text(args[subject]), *args[subject + 1 :], **kwargs)

    return of_text


def _of_defined(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda value, *args, **kwargs: function(settle(value), *args, **kwargs)


def _check_widths(*args: Any) -> None:
    within_limit(max((arg for arg in args if isinstance(arg, int)), default=0))


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**", "+"})

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(argument, Undefined):
            return argument
        if isinstance(obj, str) and obj == MADE_UP:
            return MADE_UP
        if not isinstance(obj, dict | list | str):
            return super().getitem(obj, argument)
        try:
            return obj[argument]
        except (LookupError, TypeError):
            return self.undefined(obj=obj, name=argument)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(getattr(function, "__self__", None), str):
            _check_widths(*args)
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for sized, other in ((left, right), (right, left)):
            if isinstance(sized, str | list | tuple):
                within_limit(len(sized) * (other if operator == "*" and isinstance(other, int) else 1))
        if operator == "**" and isinstance(left, int) and isinstance(right, int) and left.bit_length() * right > 1e4:
            raise OverflowError("the number is too large")
        return super().call_binop(context, operator, left, right)


def _environment() -> _Environment:
    environment = _Environment(undefined=Missing, keep_trailing_newline=True, optimized=False)
    filters: dict[str, Any] = environment.filters
    join = filters["join"]
    attribute_of = filters["map"]

    @pass_context
    def join_as_text(context: Context, items: Any, d: str = "", attribute: str | None = None) -> Any:
        items = items if attribute is None else attribute_of(context, items, attribute=attribute)
        return join(context.eval_ctx, [_text(item) for item in items], d)

    for name in ("batch", "items", "map", "reject", "rejectattr", "reverse", "select", "selectattr", "slice", "unique"):
        filters[name] = _eager(filters[name])
    for name in ("center", "indent", "lower", "replace", "trim", "truncate", "upper", "wordcount", "wordwrap"):
        filters[name] = _of_text(filters[name])
    del filters["random"], environment.globals["lipsum"]  # a resumed run has to render what the first one did
    filters |= {"string": _text, "tojson": _tojson, "join": join_as_text, INSERT: _insert, TURNS: _counted}
    filters |= {name: _of_defined(function) for name, function in FILTERS.items()}
    environment.tests |= TESTS
    environment.tests["null"] = environment.tests["none"]
    environment.globals |= {"null": None, "zip": _eager(functools.partial(zip, strict=False))}
    return environment


ENVIRONMENT = _environment()
