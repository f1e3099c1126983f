"""What a Python tool returns, as JSON."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, Sized, ValuesView
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from runner.json_data import MAX_NESTING, Json, replace_surrogates, to_text
from runner.tools.output_limits import plain


def as_json(value: Any, unreadable: Callable[[type], None]) -> Json:
    """A part that is neither data nor has a text of its own becomes null, and `unreadable` is told."""

    def read(value: Any, depth: int) -> Json:
        if depth > MAX_NESTING // 2:
            return "…"
        if type(value) is str:
            return replace_surrogates(value)
        if isinstance(value, Mapping):
            return {to_text(read(key, depth + 1)): read(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | range | Set | ValuesView | Iterator):
            return [read(item, depth + 1) for item in value]

        def unknown(part: Any) -> Json:
            if (content := _content(part)) is NotImplemented:
                return unreadable(type(part))
            return read(content, depth + 1)

        try:
            return plain(to_jsonable_python(value, fallback=unknown))
        except (UnicodeError, PydanticSerializationError):  # such as bytes that are no text, somewhere in it
            return unknown(value)

    return read(value, 0)


def _content(value: Any) -> Any:
    """What an object holds, in plainer types, or `NotImplemented`."""
    kind: Any = type(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, BaseModel):
        return value.model_dump()
    if dataclasses.is_dataclass(kind):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if hasattr(kind, "tolist"):
        return value.tolist()
    if hasattr(kind, "_asdict"):
        return value._asdict()
    if all(hasattr(kind, name) for name in ("keys", "__getitem__", "__iter__")):
        return dict(value)
    if kind.__str__ is not object.__str__:
        return str(value)
    return list(value) if isinstance(value, Sized) and isinstance(value, Iterable) else NotImplemented
