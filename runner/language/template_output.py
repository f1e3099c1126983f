"""Converts the values that templates produce to JSON data or text, within a size limit."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from jinja2 import Undefined

from runner.json_data import Json, check_integer, to_text

MAX_RENDERED = 20_000_000
"""The number of characters that one template may produce."""
MOCK_TEXT = "(made up)"
"""A mock result of unknown type. A template that fails on it evaluates to it instead, so that a mock run continues."""

_NON_STRING_SIZE = 10
"""The number of characters that any value other than a string counts as."""


def to_json_data(value: Any) -> Json:
    """Convert a template's value to JSON data. Raises if it is undefined, too large, or has no JSON form."""
    size = 0

    def convert(value: Any) -> Json:
        nonlocal size
        size += len(value) if isinstance(value, str) else _NON_STRING_SIZE
        check_size(size)
        if isinstance(value, int):
            return check_integer(value)
        if value is None or (isinstance(value, float) and math.isfinite(value)):
            return value
        if isinstance(value, str | Undefined):
            return str(value)  # This raises for an undefined value.
        if isinstance(value, Mapping):
            return {to_text(convert(key)): convert(item) for key, item in value.items()}
        if isinstance(value, Iterable) and not isinstance(value, bytes):
            return [convert(item) for item in value]
        if callable(value):
            raise TypeError("this is a function; call it with `()`")
        raise TypeError(f"{value!r} is not JSON data")

    return convert(value)


def check_size(size: int) -> None:
    if size > MAX_RENDERED:
        raise OverflowError(f"the result grows past the limit of {MAX_RENDERED:,} characters")


def to_output_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    text = value if type(value) is str else to_text(to_json_data(value))
    check_size(len(text))
    return text


def contains_mock_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(contains_mock_text(item) for item in value.values())
    if isinstance(value, list):
        return any(contains_mock_text(item) for item in value)
    return isinstance(value, str) and value == MOCK_TEXT
