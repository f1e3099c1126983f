"""What comes back from a server or a program: bounded, made plain, and quoted in messages."""

import math
import re

from runner.json_data import Json, replace_surrogates

MAX_BYTES = 20_000_000
"""What one call may read."""
LIMIT = f"the limit of {MAX_BYTES // 1_000_000} MB"

_QUOTED = 500
_TOKEN = re.compile(r"[A-Za-z0-9_.+/=~%-]*")


def plain(value: Json) -> Json:
    """Parsed JSON without what lenient parsers let through: lone surrogates, and NaN, which becomes null."""
    if isinstance(value, str):
        return replace_surrogates(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {replace_surrogates(key): plain(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def start_of(text: str) -> str:
    """One line to quote. It is cut between words, since half a secret would escape masking."""
    line = _one_line(text)
    return line if len(line) <= _QUOTED else _without_first_word(line[:_QUOTED][::-1])[::-1] + "…"


def end_of(text: str) -> str:
    line = _one_line(text)
    return line if len(line) <= _QUOTED else "…" + _without_first_word(line[-_QUOTED:])


def _without_first_word(text: str) -> str:
    return _TOKEN.sub("", text, count=1)


def _one_line(text: str) -> str:
    colourless = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", replace_surrogates(text))
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", colourless).strip()
