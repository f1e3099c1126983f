"""What callers of the public functions pass, checked before any of it can reach the journal."""

import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from numbers import Number

from runner.errors import InvalidError
from runner.json_data import Json, from_json, replace_surrogates, to_json


def _is_text(value: object) -> bool:
    return isinstance(value, str)


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and isinstance(os.fspath(value), str)


def _is_flag(value: object) -> bool:
    return isinstance(value, bool)


def _has_names(value: object) -> bool:
    return isinstance(value, Mapping) and all(map(_is_text, value))


def _is_models(value: object) -> bool:
    return _is_text(value) or _has_names(value)


def _is_budget(value: Json) -> bool:
    return _has_names(value) and all(isinstance(most, Number | str) and not _is_flag(most) for most in value.values())


_REQUIRED = {
    "workflow": (_is_path, "the path of a file, or what `load` gives"),
    "path": (_is_path, "the path of a file"),
    "run": (_is_text, "the id of a run, such as `result.run`"),
    "id": (_is_text, "the id of a pending item, such as `result.pending[0].id`"),
    "mock": (_is_flag, "True or False"),
    "cluster": (_is_flag, "True or False"),
}
_OPTIONAL = {
    "inputs": (_has_names, 'a mapping of names to values, such as {"topic": "rain"}'),
    "args": (_has_names, 'a mapping of names to values, such as {"amount": 20}'),
    "model": (_is_models, 'a name, or names by alias, such as {"judge": "openai/gpt-4o-mini"}'),
    "budget": (_is_budget, 'a mapping to numbers or text, such as {"usd": 0.5, "time": "2m"}'),
    "approve": (_is_text, 'a risk level, "write" or "destructive"'),
    "thread": (_is_text, 'text, such as "support-42"'),
    "reuse": _REQUIRED["run"],
    "note": (_is_text, "text"),
    "by": (_is_text, "text"),
    "on_event": (callable, "a function that takes an event"),
}


def check_arguments(**given: object) -> None:
    """Raises `InvalidError`."""
    for name, value in given.items():
        if value is None and name in _OPTIONAL:
            continue
        fits, wanted = _OPTIONAL.get(name) or _REQUIRED[name]
        if not fits(value):
            raise InvalidError(f"`{name}` has to be {wanted}, not {_described(value)}")
        if fits is _is_text and replace_surrogates(str(value)) != value:
            raise InvalidError(f"`{name}` holds bytes that are not UTF-8; decode them with their own encoding")
        if name == "on_event":
            _check_listener(value)


def as_data(name: str, value: object) -> Json:
    """As the journal will give it back."""
    try:
        return from_json(to_json(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidError(f"`{name}` has to be JSON data: text, numbers, lists and mappings ({error})") from None


def _check_listener(listener: Json) -> None:
    if any(map(inspect.iscoroutinefunction, (listener, type(listener).__call__))):
        raise InvalidError(
            "`on_event` is not awaited; give a plain function, such as an `asyncio.Queue`'s `put_nowait`"
        )
    with suppress(ValueError):  # a built-in may not say what it takes
        try:
            inspect.signature(listener, follow_wrapped=False).bind({})
        except TypeError as error:
            raise InvalidError(f"`on_event` has to take one argument, the event ({error})") from None


def _described(value: object) -> str:
    """By its type, since the value may be large or private."""
    if isinstance(value, Mapping) and value:
        return "a mapping of " + ", ".join(sorted({f"{_kind(key)} to {_kind(item)}" for key, item in value.items()}))
    return _kind(value)


def _kind(value: object) -> str:
    return "None" if value is None else f"`{type(value).__name__}`"
