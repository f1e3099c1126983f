"""Helpers for JSON data, the form of every value in a run."""

import codecs
import hashlib
import json
import math
import re
from typing import Any

Json = Any
"""Null, a boolean, a finite number, a string, or a list or string-keyed mapping of those."""

MAX_NESTING = 100
_TOO_DEEP = f"it is nested too deeply: the limit is {MAX_NESTING} levels"
_MAX_DIGITS = 4300
"""Python refuses to write or read a longer integer."""
_TOO_LARGE_INTEGER = 10**_MAX_DIGITS
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_json(value: Json) -> str:
    return replace_surrogates(_ENCODER.encode(value))


def to_text(value: Json) -> str:
    """Return a string unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else to_json(value)


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot encode."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _parse_finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number")
    return number


DECODER = json.JSONDecoder(parse_float=_parse_finite, parse_constant=_parse_finite, strict=False)


def from_json(text: str) -> Json:
    """Parse JSON, or raise `ValueError`. Line breaks inside strings are accepted, because models write them."""
    try:
        return check_depth(DECODER.decode(text))
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error


def check_depth(value: Json) -> Json:
    """Return `value`, or raise `ValueError` if it is nested too deeply for recursive code."""
    level = [value]
    for _ in range(MAX_NESTING):
        children: list[Json] = []
        for item in level:
            if isinstance(item, dict):
                children.extend(item.values())
            elif isinstance(item, list):
                children.extend(item)
        if not children:
            return value
        level = children
    raise ValueError(_TOO_DEEP)


def check_integer(number: int) -> int:
    """Return `number`, or raise `OverflowError` if it cannot be written as JSON."""
    if abs(number) >= _TOO_LARGE_INTEGER:
        raise OverflowError(f"the number is too large: the limit is {_MAX_DIGITS:,} digits")
    return number


def digest(*values: Json) -> str:
    """Return a short fingerprint. Journals store these, so the algorithm must never change."""
    text = json.dumps(values, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(replace_surrogates(text).encode()).hexdigest()[:24]


def abbreviate(value: Json, width: int = 60) -> str:
    """Return a value as JSON that is short enough to quote in a message."""
    text = to_json(value)
    if len(text) <= width:
        return text
    # Drop the last, partial word: half a secret would not be masked.
    return re.sub(r"[A-Za-z0-9_.+/=~%-]*$", "", text[: width - 1], count=1) + "…"


def decode_text(content: bytes) -> str:
    """Decode UTF-8, or UTF-16 with a BOM, and normalize line ends. Raise `UnicodeDecodeError` for anything else."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    return text.replace("\r\n", "\n").replace("\r", "\n")
