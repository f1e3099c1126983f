"""Finds the typed value in a reply, as models really write it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from runner.data import DECODER, Json, from_json, to_json
from runner.language.values import Schema, read_as

_FENCE = re.compile(r"```[\w-]*[ \t]*\n?(.*?)```", re.DOTALL)
_OPENING = re.compile(r"[{\[]")


def is_plain_text(schema: Schema) -> bool:
    return schema.json.keys() <= {"type", "description"} and schema.json.get("type") == "string"


def instruction_for(schema: Schema) -> str:
    return f"Give your answer as JSON that fits this JSON Schema, with nothing around it:\n{to_json(schema.json)}"


def typed_value(reply: str, schema: Schema) -> tuple[Json, list[str]]:
    """The first value in `reply` that fits, or else the faults of the likeliest."""
    text = _without_thinking(reply.strip())
    if is_plain_text(schema):
        with suppress(ValueError):
            return (value if isinstance(value := from_json(text), str) else text), []
        return text, []
    first: tuple[Json, list[str]] | None = None
    for candidate in _candidates(text, schema):
        value, faults = schema.conform(candidate, drop_unknown=True)
        if not faults:
            return value, []
        if first is None or (isinstance(candidate, dict) and not isinstance(first[0], dict)):
            first = value, faults
    return first or (None, [_why_no_json(text)])


def _without_thinking(text: str) -> str:
    """Some servers leave the opening tag out. A closing tag inside the JSON itself is just text."""
    _, tag, rest = text.partition("</think>")
    return rest.strip() if tag and not text.startswith(("{", "[", '"', "```")) else text


def _candidates(text: str, schema: Schema) -> Iterator[Json]:
    for part in (text, *_FENCE.findall(text)):
        with suppress(ValueError):
            yield from_json(part)
            if part is text and text[0] in "{[":
                return
    if schema.json.get("type") not in ("object", "array"):
        yield read_as(text, schema.json)
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = DECODER.raw_decode(text, opening.start())
            yield value
        except json.JSONDecodeError as error:
            if opening.start() == 0 and error.pos > 1:  # what lies inside broken JSON is not the answer
                return
            position = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return


def _why_no_json(text: str) -> str:
    fenced, opening = _FENCE.search(text), _OPENING.search(text)
    try:
        from_json(fenced[1] if fenced else text[opening.start() :] if opening else "null")
    except ValueError as error:
        return f"it is not valid JSON ({error})"
    return "it holds no JSON"
