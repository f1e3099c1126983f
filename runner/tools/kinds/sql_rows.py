"""A statement's rows as JSON."""

import datetime
import math
from base64 import b64encode
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from runner.json_data import Json, replace_surrogates, to_json
from runner.tools.output_limits import LIMIT, MAX_BYTES
from runner.tools.templating import rejection


def rows_of(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Json]:
    names, found, size = _distinct(columns), [], 0
    for row in rows:
        found.append({name: _plain(value) for name, value in zip(names, row, strict=True)})
        size += len(to_json(found[-1]).encode())
        if size > MAX_BYTES:
            raise rejection(f"the rows pass {LIMIT}, so the statement was undone; ask for fewer, as with `limit`")
    return found


def _distinct(columns: Sequence[str]) -> list[str]:
    """A second `id` becomes `id_2`."""
    names: list[str] = []
    for column in columns:
        name, count = str(column), 1
        while name in names or (count > 1 and name in columns):
            count += 1
            name = f"{column}_{count}"
        names.append(name)
    return names


def _plain(value: Any) -> Json:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {replace_surrogates(str(key)): _plain(item) for key, item in value.items()}
    return replace_surrogates(str(value))


def _number(value: Decimal) -> Json:
    """A number where that keeps every digit, or else text."""
    if not value.is_finite() or abs(value.adjusted()) > 300:
        return str(value)
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else format(value, "f")
