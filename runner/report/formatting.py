"""How values, money and time read in a terminal."""

import re
from collections.abc import Mapping

from runner.json_data import Json, to_json, to_text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With what could move the cursor or reorder the text shown as an escape."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def exactly(value: Json) -> str:
    """As JSON, with every invisible character spelled out: a person is about to approve this."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in to_json(value))


def one_line(value: Json, width: int | None = 100) -> str:
    text = to_text(value)
    text = printable(" ".join(text[: width and width * 4].split()))
    return text if width is None or len(text) <= width else text[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def dollars(usd: float | None) -> str:
    return (
        "cost unknown"
        if usd is None
        else "$0"
        if usd == 0
        else f"${usd:.{2 if usd >= 1 else 4 if usd >= 1e-4 else 6}f}"
    )


def duration(seconds: float) -> str:
    return f"{seconds:.1f}s" if seconds < 90 else f"{seconds // 60:.0f}m{int(seconds % 60):02}s"


def spend(usage: Mapping[str, Json]) -> str:
    parts = [counted(usage["model_calls"], "model call")]
    parts += [counted(usage["tool_calls"], "tool call")] if usage["tool_calls"] else []
    parts += [f"{usage['input_tokens']:,} + {usage['output_tokens']:,} tokens", dollars(usage["usd"])]
    return ", ".join([*parts, duration(usage["seconds"])])


def call_of(event: Mapping[str, Json], width: int | None = 100) -> str:
    args = event["args"]
    shown = ", ".join(f"{key}={to_json(value)}" for key, value in args.items()) if isinstance(args, dict) else args
    return f"{one_line(event['tool'])}({one_line(shown, width)})"
