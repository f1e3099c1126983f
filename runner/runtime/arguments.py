"""Check the arguments of the public functions, before any of them can reach the journal."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any

from runner.errors import InvalidError
from runner.json_data import Json, from_json, replace_surrogates, to_json


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and isinstance(os.fspath(value), str)


def _is_bool(value: object) -> bool:
    return isinstance(value, bool)


def _has_text_keys(value: object) -> bool:
    return isinstance(value, Mapping) and all(_is_text(key) for key in value)


def _is_models(value: object) -> bool:
    return _is_text(value) or _has_text_keys(value)


def _is_budget(value: Any) -> bool:
    if not _has_text_keys(value):
        return False
    return all(isinstance(limit, Number | str) and not _is_bool(limit) for limit in value.values())


@dataclass(frozen=True)
class _Rule:
    accepts: Callable[[object], bool]
    expected: str
    optional: bool = True


_RUN_ID = "the id of a run, such as `result.run`"
_RULES = {
    "workflow": _Rule(_is_path, "the path of a file, or the result of `load`", optional=False),
    "path": _Rule(_is_path, "the path of a file", optional=False),
    "run": _Rule(_is_text, _RUN_ID, optional=False),
    "id": _Rule(_is_text, "the id of a pending item, such as `result.pending[0].id`", optional=False),
    "mock": _Rule(_is_bool, "True or False", optional=False),
    "cluster": _Rule(_is_bool, "True or False", optional=False),
    "inputs": _Rule(_has_text_keys, 'a mapping of names to values, such as {"topic": "rain"}'),
    "args": _Rule(_has_text_keys, 'a mapping of names to values, such as {"amount": 20}'),
    "model": _Rule(_is_models, 'a name, or names by alias, such as {"judge": "openai/gpt-6-luna"}'),
    "budget": _Rule(_is_budget, 'a mapping to numbers or text, such as {"usd": 0.5, "time": "2m"}'),
    "approve": _Rule(_is_text, 'a risk level, "write" or "destructive"'),
    "thread": _Rule(_is_text, 'text, such as "support-42"'),
    "reuse": _Rule(_is_text, _RUN_ID),
    "note": _Rule(_is_text, "text"),
    "by": _Rule(_is_text, "text"),
    "on_event": _Rule(callable, "a function that takes an event"),
}


def check_arguments(**arguments: Any) -> None:
    """Raise `InvalidError` for the first argument that is invalid."""
    for name, value in arguments.items():
        rule = _RULES[name]
        if value is None and rule.optional:
            continue
        if not rule.accepts(value):
            raise InvalidError(f"`{name}` must be {rule.expected}, not {_describe(value)}")
        if rule.accepts is _is_text and replace_surrogates(value) != value:
            raise InvalidError(f"`{name}` contains bytes that are not UTF-8; decode them with their own encoding")
        if name == "on_event":
            _check_listener(value)


def as_json_data(name: str, value: object) -> Json:
    """Return an argument as the journal will return it."""
    try:
        return from_json(to_json(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"`{name}` must be JSON data: text, numbers, lists and mappings ({error})") from error


def _check_listener(listener: Callable[..., object]) -> None:
    if inspect.iscoroutinefunction(listener) or inspect.iscoroutinefunction(type(listener).__call__):
        raise InvalidError(
            "`on_event` is not awaited; pass a plain function, such as an `asyncio.Queue`'s `put_nowait`"
        )
    try:
        inspect.signature(listener, follow_wrapped=False).bind({})
    except ValueError:  # Some built-in functions have no signature.
        return
    except TypeError as error:
        raise InvalidError(f"`on_event` must take one argument, the event ({error})") from error


def _describe(value: object) -> str:
    """Describe a value by its type, because it may be large or private."""
    if isinstance(value, Mapping) and value:
        pairs = {f"{_type_name(key)} to {_type_name(item)}" for key, item in value.items()}
        return "a mapping of " + ", ".join(sorted(pairs))
    return _type_name(value)


def _type_name(value: object) -> str:
    return "None" if value is None else f"`{type(value).__name__}`"
