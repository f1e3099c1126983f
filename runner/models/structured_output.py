"""Finds the typed value in a reply, as models really write it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from runner.json_data import DECODER, Json, check_depth, from_json, to_json
from runner.language.validation import Schema, non_null_schema, parse_as

_FENCE = re.compile(r"```[\w-]*[ \t]*\n?(.*?)```", re.DOTALL)
_BRACKET_OR_STRING = re.compile(r'[{}\[\]]|"(?:[^"\\\n]|\\.)*"')
_OPENING = re.compile(r"[{\[]")


def is_plain_text(schema: Schema) -> bool:
    return schema.json.keys() <= {"type", "description"} and schema.json.get("type") == "string"


def schema_instruction(schema: Schema) -> str:
    return f"Give your answer as JSON that fits this JSON Schema, with nothing around it:\n{to_json(schema.json)}"


def parse_reply(reply: str, schema: Schema) -> tuple[Json, list[str]]:
    """The answer in `reply`, with its faults. Where it is not clear which one is meant, the model has to say."""
    text = _without_thinking(reply.strip().removeprefix("\ufeff"))
    if is_plain_text(schema) and text:
        fenced = _FENCE.fullmatch(text)
        with suppress(ValueError):
            return (value if isinstance(value := from_json(fenced[1] if fenced else text), str) else text), []
        return text, []
    stray: list[Json] = []
    for values in _candidates(text, schema) if text else ():
        answers = [schema.conform(value, drop_unknown=True) for value in values if _resembles(value, schema)]
        if any(answer != answers[0] for answer in answers):
            return None, ["it holds several different answers; give only the one that you mean"]
        if answers:
            return answers[0]
        stray += values
    if not stray:
        return None, [_why_no_json(text)]
    return schema.conform(max(stray, key=lambda value: isinstance(value, dict)), drop_unknown=True)


def _resembles(value: Json, schema: Schema) -> bool:
    """Whether it can be meant as the answer, right or wrong."""
    match schema.json.get("type"):
        case "object":
            return isinstance(value, dict) and not (schema.fields and schema.fields.keys().isdisjoint(value))
        case "array":
            return isinstance(value, list)
    return not schema.conform(value, drop_unknown=True)[1]


def _without_thinking(text: str) -> str:
    """Some servers leave the opening tag out. A closing tag inside the JSON itself is just text."""
    if text.startswith("<think>"):
        return text.partition("</think>")[2].strip()
    tag = text.find("</think>")
    if tag < 0 or text.startswith(('"', "```")) or any(start < tag < end for start, end, _ in _json_in(text)):
        return text
    return text[tag + len("</think>") :].strip()


def _candidates(text: str, schema: Schema) -> Iterator[list[Json]]:
    """The whole text, then its fences, then its prose."""
    yield (whole := _parsed([text]))
    if whole and text[0] in "{[":
        return
    yield _parsed(_FENCE.findall(text))
    if schema.json.get("type") not in ("object", "array"):
        yield [parse_as(text, schema.json)]
    wants_numbers = non_null_schema(schema.json.get("items")).get("type") in ("integer", "number", None)
    found = [
        (value, _is_citation(value, text, start, end))
        for start, end, value in _json_in(text)
        if text[start:end] != "[ ]" and (wants_numbers or not _are_whole_numbers(value))
    ]
    if not all(is_citation for _, is_citation in found):
        yield [value for value, _ in found]


def _parsed(texts: list[str]) -> list[Json]:
    values = []
    for text in texts:
        with suppress(ValueError):
            values.append(from_json(text))
    return values


def _are_whole_numbers(value: Json) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def _is_citation(value: Json, text: str, start: int, end: int) -> bool:
    """Whether `[1]` may be one: it neither has a line to itself nor ends one after a colon."""
    if not _are_whole_numbers(value) or len(value) > 1:
        return False
    before, after = text[max(0, start - 80) : start].rstrip(" \t"), text[end : end + 80].lstrip(" \t.")
    return before[-1:] not in ("", "\n", ":") or after[:1] not in ("", "\r", "\n")


def _json_in(text: str) -> Iterator[tuple[int, int, Json]]:
    """The objects and lists amid prose, with their spans. What lies inside broken JSON is not among them."""
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = DECODER.raw_decode(text, opening.start())
            yield opening.start(), position, check_depth(value)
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
    return "it holds no JSON answer"
