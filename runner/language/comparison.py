"""Compares values so that the Unicode forms of a text are equal, such as composed and decomposed Hangul.

Each function tries the exact comparison first, and normalizes only what that leaves undecided.
"""

from collections.abc import Iterable
from typing import Any
from unicodedata import normalize


def compose(text: str) -> str:
    return normalize("NFC", text)


def is_equal(left: Any, right: Any) -> bool:
    if left == right:
        return True
    if isinstance(left, str):
        return isinstance(right, str) and compose(left) == compose(right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(is_equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict) and len(left) == len(right):
        keys = [match_spelling(key, right) for key in left]
        return right.keys() == set(keys) and is_equal(list(left.values()), [right[key] for key in keys])
    return False


def is_unequal(left: Any, right: Any) -> bool:
    return not is_equal(left, right)


def is_in(value: Any, seq: Any) -> bool:
    """Implement `value in seq`. Templates can pass the arguments by these names, which are Jinja's."""
    if value in seq:
        return True
    if not isinstance(value, str) or value.isascii():
        return False
    if isinstance(seq, str):
        return compose(value) in compose(seq)
    return match_spelling(value, seq) is not value


def is_not_in(value: Any, seq: Any) -> bool:
    return not is_in(value, seq)


def match_spelling(value: Any, options: Iterable[Any]) -> Any:
    """Return the option that is the same text as `value` in another Unicode form, or else `value` itself."""
    if not isinstance(value, str) or value.isascii() or value in options:
        return value
    composed = compose(value)
    return next((option for option in options if isinstance(option, str) and compose(option) == composed), value)
