"""Finds the typed value in a reply, as models really write it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from runner.data import DECODER, Json, from_json, shallow, to_json
from runner.language.values import Schema, read_as

_FENCE = re.compile(r"```[\w-]*[ \t]*\n?(.*?)```", re.DOTALL)
_BRACKET_OR_STRING = re.compile(r'[{}\[\]]|"(?:[^"\\\n]|\\.)*"')
_OPENING = re.compile(r"[{\[]")


def is_plain_text(schema: Schema) -> bool:
    return schema.json.keys() <= {"type", "description"} and schema.json.get("type") == "string"


def instruction_for(schema: Schema) -> str:
    return f"Give your answer as JSON that fits this JSON Schema, with nothing around it:\n{to_json(schema.json)}"


def typed_value(reply: str, schema: Schema) -> tuple[Json, list[str]]:
    """The first value in `reply` that fits, or else the faults of the likeliest."""
    text = _without_thinking(reply.strip().removeprefix("\ufeff"))
    if is_plain_text(schema) and text:
        fenced = _FENCE.fullmatch(text)
        with suppress(ValueError):
            return (value if isinstance(value := from_json(fenced[1] if fenced else text), str) else text), []
        return text, []
    first: tuple[Json, list[str]] | None = None
    for candidate in _candidates(text, schema) if text else ():
        value, faults = schema.conform(candidate, drop_unknown=True)
        if not faults:
            return value, []
        if first is None or (isinstance(candidate, dict) and not isinstance(first[0], dict)):
            first = value, faults
    return first or (None, [_why_no_json(text)])


def _without_thinking(text: str) -> str:
    """Some servers leave the opening tag out. A closing tag inside the JSON itself is just text."""
    if text.startswith("<think>"):
        return text.partition("</think>")[2].strip()
    tag = text.find("</think>")
    if tag < 0 or text.startswith(('"', "```")) or any(start < tag < end for start, end, _ in _json_in(text)):
        return text
    return text[tag + len("</think>") :].strip()


def _candidates(text: str, schema: Schema) -> Iterator[Json]:
    for part in (text, *_FENCE.findall(text)):
        with suppress(ValueError):
            yield from_json(part)
            if part is text and text[0] in "{[":
                return
    if schema.json.get("type") not in ("object", "array"):
        yield read_as(text, schema.json)
    yield from (value for _, _, value in _json_in(text))


def _json_in(text: str) -> Iterator[tuple[int, int, Json]]:
    """The objects and lists amid prose, with their spans. What lies inside broken JSON is not among them."""
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = DECODER.raw_decode(text, opening.start())
            yield opening.start(), position, shallow(value)
        except json.JSONDecodeError as error:
            began = bool(text[opening.end() : error.pos].strip())
            position = _past_partner(text, opening.start()) if began else opening.end()
        except (ValueError, RecursionError):
            return


def _past_partner(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if depth == 0:
            return token.end()
    return len(text)


def _why_no_json(text: str) -> str:
    fenced, opening = _FENCE.search(text), _OPENING.search(text)
    try:
        from_json(fenced[1] if fenced else text[opening.start() :] if opening else "null")
    except ValueError as error:
        return f"it is not valid JSON ({error})"
    return "it holds no JSON"
