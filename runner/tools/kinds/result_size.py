"""Measures a result before it is converted to JSON, which would expand every shared reference."""

import dataclasses
from collections.abc import Iterable
from itertools import chain
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel

from runner.json_data import MAX_NESTING
from runner.tools.output_limits import MAX_BYTES, SIZE_LIMIT_TEXT

MAX_RESULT_DEPTH = MAX_NESTING // 2


class ResultRefused(Exception):
    """A result cannot be stored. The message continues "the result ..."."""


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ResultRefused(f"exceeds {SIZE_LIMIT_TEXT}; return less, or write it to a file and return the path")


def measure_result(result: Any) -> int:
    """Return a lower bound for the length of the result as JSON. Raise `ResultRefused` if it is too large or cyclic."""
    sizes: dict[int, int] = {}
    ancestors: set[int] = set()

    def measure(value: Any, is_in_model: bool) -> int:
        if isinstance(value, str | bytes):
            return len(value) + 1
        if isinstance(value, range):
            return 2 * len(value[:MAX_BYTES])
        if id(value) in sizes:
            return sizes[id(value)]
        if id(value) in ancestors and not is_in_model:  # A model's own serializer may leave the reference out.
            raise ResultRefused("contains itself; leave out the reference back, such as a `parent`")
        parts = _get_parts(value)
        if parts is None or id(value) in ancestors or len(ancestors) > MAX_RESULT_DEPTH:
            return 2
        ancestors.add(id(value))
        is_in_model = is_in_model or isinstance(value, BaseModel)
        size = 2
        for part in parts:
            size += measure(part, is_in_model)
            check_size(size)
        ancestors.remove(id(value))
        sizes[id(value)] = size
        return size

    size = measure(result, is_in_model=False)
    check_size(size - 1)
    return size


def _get_parts(value: Any) -> Iterable[Any] | None:
    if value is None or isinstance(value, int | float):
        return None
    if isinstance(value, dict):
        return chain(value, value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return value
    if isinstance(value, SimpleNamespace):
        return vars(value).values()
    if isinstance(value, BaseModel):
        return [vars(value).get(name) for name, field in type(value).model_fields.items() if not field.exclude]
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return None
