"""Format values, costs and durations for a terminal."""

import re
from collections.abc import Mapping

from runner.json_data import Json, to_json, to_text

DEFAULT_WIDTH = 100

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_SCAN_FACTOR = 4
"""`one_line` reads only this many times its width, so that a huge value is not split into words."""


def escape_control_characters(text: str) -> str:
    """Escape the characters that could move the cursor or reorder the text."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def format_exact(value: Json) -> str:
    """Format as JSON with every invisible character escaped, so that a person sees exactly what they approve."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in to_json(value))


def one_line(value: Json, width: int | None = DEFAULT_WIDTH) -> str:
    """Format a value as one printable line, truncated to `width` unless that is None."""
    text = to_text(value)
    if width is not None:
        text = text[: width * _SCAN_FACTOR]
    text = escape_control_characters(" ".join(text.split()))
    if width is None or len(text) <= width:
        return text
    return text[: width - 1] + "…"


def format_count(number: int, noun: str) -> str:
    """Format a count with its noun, such as `1 row` or `1,200 rows`."""
    suffix = "" if number == 1 else "s"
    return f"{number:,} {noun}{suffix}"


def format_cost(usd: float | None) -> str:
    if usd is None:
        return "cost unknown"
    if usd == 0:
        return "$0"
    if usd >= 1:
        return f"${usd:.2f}"
    if usd >= 0.0001:
        return f"${usd:.4f}"
    return f"${usd:.6f}"


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f}s"
    return f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def format_usage(usage: Mapping[str, Json]) -> str:
    """Format a run's calls, tokens, cost and time."""
    parts = [format_count(usage["model_calls"], "model call")]
    if usage["tool_calls"]:
        parts.append(format_count(usage["tool_calls"], "tool call"))
    parts.append(f"{usage['input_tokens']:,} + {usage['output_tokens']:,} tokens")
    parts.append(format_cost(usage["usd"]))
    parts.append(format_duration(usage["seconds"]))
    return ", ".join(parts)


def format_call(tool: str | None, args: Json, width: int | None = DEFAULT_WIDTH) -> str:
    """Format a tool call as `tool(name=value)`. Arguments from a model are not always an object."""
    if isinstance(args, dict):
        args = ", ".join(f"{name}={to_json(value)}" for name, value in args.items())
    return f"{one_line(tool)}({one_line(args, width)})"


def join_parts(*parts: str | None, separator: str = ", ") -> str:
    """Join the parts that are not empty."""
    return separator.join(part for part in parts if part)
