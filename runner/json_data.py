"""Values as they travel through a run: plain JSON data, and its one text form."""

import codecs
import hashlib
import json
import math
import re
from typing import Any

Json = Any
"""Null, a boolean, a finite number, text, or a list or text-keyed mapping of those."""

MAX_NESTING = 100
_TOO_DEEP = f"it is nested too deeply: the limit is {MAX_NESTING} levels"
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")


def to_json(value: Json) -> str:
    return replace_surrogates(_ENCODER.encode(value))


def to_text(value: Json) -> str:
    """Text as it is, anything else as JSON."""
    return value if isinstance(value, str) else to_json(value)


def replace_surrogates(text: str) -> str:
    """`text` with lone surrogates, which UTF-8 cannot hold, replaced."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number")
    return number


DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, strict=False)


def from_json(text: str) -> Json:
    """Parses JSON, or raises `ValueError`. Line breaks inside strings pass, since models write them."""
    try:
        return check_depth(DECODER.decode(text))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def check_depth(value: Json) -> Json:
    """`value`, or a `ValueError` where it is too deep for the code that walks it."""
    level = [value]
    for _ in range(MAX_NESTING):
        holders = (part for part in level if isinstance(part, dict | list))
        if not (level := [item for part in holders for item in (part.values() if isinstance(part, dict) else part)]):
            return value
    raise ValueError(_TOO_DEEP)


def digest(*values: Json) -> str:
    """A short fingerprint. Journals hold these, so the method must never change."""
    text = json.dumps(values, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(replace_surrogates(text).encode()).hexdigest()[:24]


def abbreviate(value: Json, width: int = 60) -> str:
    """A value as JSON, short enough to quote in a message. No word is cut, since half a secret would escape masking."""
    text = to_json(value)
    return text if len(text) <= width else re.sub(r"[A-Za-z0-9_.+/=~%-]*$", "", text[: width - 1], count=1) + "…"


def decode_text(content: bytes) -> str:
    """The text of a file saved as UTF-8, or as UTF-16 with a BOM, with any line ends. Raises `UnicodeDecodeError`."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
