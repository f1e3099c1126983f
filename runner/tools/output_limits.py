"""Limits and cleans the output of a server or a program, and shortens it for error messages."""

import math
import re

from runner.json_data import Json, replace_surrogates

MAX_BYTES = 20_000_000
"""How much one call may read."""
SIZE_LIMIT_TEXT = f"the limit of {MAX_BYTES // 1_000_000} MB"
"""`MAX_BYTES` as it appears in messages."""
READ_SIZE = 65536
"""How many bytes to ask a pipe or a socket for at a time."""

_MAX_QUOTE_LENGTH = 500
_WORD = re.compile(r"[A-Za-z0-9_.+/=~%-]*")
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def sanitize_json(value: Json) -> Json:
    """Replace what lenient JSON parsers let through: lone surrogates, and NaN and infinity, which become null."""
    if isinstance(value, str):
        return replace_surrogates(value)
    if isinstance(value, list):
        return [sanitize_json(item) for item in value]
    if isinstance(value, dict):
        return {replace_surrogates(key): sanitize_json(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def quote_start(text: str) -> str:
    """Return the start of `text` as one line. It is cut between words, because half a secret would not be masked."""
    line = _to_one_line(text)
    if len(line) <= _MAX_QUOTE_LENGTH:
        return line
    return _drop_last_word(line[:_MAX_QUOTE_LENGTH]) + "…"


def quote_end(text: str) -> str:
    """Return the end of `text` as one line, cut between words for the same reason."""
    line = _to_one_line(text)
    if len(line) <= _MAX_QUOTE_LENGTH:
        return line
    return "…" + _drop_first_word(line[-_MAX_QUOTE_LENGTH:])


def _drop_first_word(text: str) -> str:
    return _WORD.sub("", text, count=1)


def _drop_last_word(text: str) -> str:
    backwards = text[::-1]
    return _drop_first_word(backwards)[::-1]


def _to_one_line(text: str) -> str:
    without_colors = _ANSI_ESCAPE.sub("", replace_surrogates(text))
    return _SPACE_OR_CONTROL.sub(" ", without_colors).strip()
