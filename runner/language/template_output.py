"""What leaves a template: JSON data or its text, of a bounded size."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from jinja2 import Undefined

from runner.json_data import Json, to_text

MAX_RENDERED = 20_000_000
"""Characters that one template may give."""
MOCK_TEXT = "(made up)"
"""A mock's result of unknown type. Whatever a template does with it, it gives the same, so that a mock run goes on."""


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


def as_text(value: Any) -> str:
    text = value if type(value) is str else to_text(settle(value))
    within_limit(len(text))
    return text


def holds_made_up(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(holds_made_up, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str) and value == MOCK_TEXT
