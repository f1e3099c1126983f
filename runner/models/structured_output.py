"""Extracts the typed answer from a reply, which may wrap it in prose, code fences or reasoning.

The instruction and the error strings here are sent to the model. Changing them changes request fingerprints.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from runner.json_data import DECODER, Json, check_depth, from_json, to_json
from runner.language.validation import Schema, non_null_schema, parse_as

_CODE_FENCE = re.compile(r"```[\w-]*[ \t]*\n?(.*?)```", re.DOTALL)
_BRACKET_OR_STRING = re.compile(r'[{}\[\]]|"(?:[^"\\\n]|\\.)*"')
_OPENING_BRACKET = re.compile(r"[{\[]")
_EMPTY_CHECKBOX = "[ ]"
_THINK_START = "<think>"
_THINK_END = "</think>"
_CITATION_CONTEXT_LENGTH = 80
"""The number of characters examined on each side of a possible citation."""


class EmbeddedJson(NamedTuple):
    """A JSON object or array, and its position in the surrounding text."""

    start: int
    end: int
    value: Json


def is_plain_text(schema: Schema) -> bool:
    """Return whether the schema accepts any string."""
    return schema.json.keys() <= {"type", "description"} and schema.json.get("type") == "string"


def build_schema_instruction(schema: Schema) -> str:
    return f"Give your answer as JSON that fits this JSON Schema, with nothing around it:\n{to_json(schema.json)}"


def parse_reply(reply: str, schema: Schema) -> tuple[Json, list[str]]:
    """Return the answer in `reply` and its validation errors.

    Several different answers are an error, so that the model has to say which one it means.
    """
    text = _strip_thinking(reply.strip().removeprefix("\ufeff"))
    if not text:
        return None, [_explain_missing_json(text)]
    if is_plain_text(schema):
        return _unquote_text(text), []

    unrelated: list[Json] = []
    for candidates in _find_candidates(text, schema):
        answers = [schema.conform(value, drop_unknown=True) for value in candidates if _may_be_answer(value, schema)]
        if any(answer != answers[0] for answer in answers):
            return None, ["it holds several different answers; give only the one that you mean"]
        if answers:
            return answers[0]
        unrelated += candidates
    if not unrelated:
        return None, [_explain_missing_json(text)]

    # Nothing looks like an answer. Report the errors of the first object, or else of the first value.
    objects = [value for value in unrelated if isinstance(value, dict)]
    closest = objects[0] if objects else unrelated[0]
    return schema.conform(closest, drop_unknown=True)


def _strip_thinking(text: str) -> str:
    """Remove a leading `<think>` section. Some servers omit its opening tag."""
    if text.startswith(_THINK_START):
        return text.partition(_THINK_END)[2].strip()
    tag_position = text.find(_THINK_END)
    if tag_position < 0:
        return text
    # A closing tag inside the answer itself is ordinary text.
    if text.startswith(('"', "```")):
        return text
    if any(found.start < tag_position < found.end for found in find_embedded_json(text)):
        return text
    return text[tag_position + len(_THINK_END) :].strip()


def _unquote_text(text: str) -> str:
    """Return the value of `text` if it is a JSON string, fenced or not. Return any other text unchanged."""
    fence = _CODE_FENCE.fullmatch(text)
    try:
        value = from_json(fence[1] if fence else text)
    except ValueError:
        return text
    return value if isinstance(value, str) else text


def _may_be_answer(value: Json, schema: Schema) -> bool:
    """Return whether the model may have meant `value` as its answer, valid or not."""
    match schema.json.get("type"):
        case "object":
            if not isinstance(value, dict):
                return False
            return not schema.fields or any(name in value for name in schema.fields)
        case "array":
            return isinstance(value, list)
        case _:
            _, errors = schema.conform(value, drop_unknown=True)
            return not errors


def _find_candidates(text: str, schema: Schema) -> Iterator[list[Json]]:
    """Yield groups of possible answers, most likely first: the whole text, its code fences, then JSON in its prose."""
    whole_text = _parse_valid([text])
    yield whole_text
    if whole_text and text.startswith(("{", "[")):
        return
    yield _parse_valid(_CODE_FENCE.findall(text))
    if schema.json.get("type") not in ("object", "array"):
        yield [parse_as(text, schema.json)]
    yield _find_values_in_prose(text, schema)


def _parse_valid(texts: list[str]) -> list[Json]:
    """Parse the texts that are valid JSON, and skip the others."""
    values = []
    for text in texts:
        with suppress(ValueError):
            values.append(from_json(text))
    return values


def _find_values_in_prose(text: str, schema: Schema) -> list[Json]:
    """Return the objects and arrays in `text`, unless they are only Markdown checkboxes or citations like `[1]`."""
    item_type = non_null_schema(schema.json.get("items")).get("type")
    allows_numbers = item_type in ("integer", "number", None)
    kept = []
    for found in find_embedded_json(text):
        if text[found.start : found.end] == _EMPTY_CHECKBOX:
            continue
        if _is_integer_list(found.value) and not allows_numbers:
            continue
        kept.append(found)
    if all(_may_be_citation(found, text) for found in kept):
        return []
    return [found.value for found in kept]


def _is_integer_list(value: Json) -> bool:
    """Return whether `value` is a non-empty list of integers, not counting booleans."""
    return isinstance(value, list) and bool(value) and all(type(item) is int for item in value)


def _may_be_citation(found: EmbeddedJson, text: str) -> bool:
    """Return whether a value looks like `[1]`, and is neither alone on its line nor last on it after a colon."""
    if not _is_integer_list(found.value) or len(found.value) > 1:
        return False
    before = text[max(0, found.start - _CITATION_CONTEXT_LENGTH) : found.start].rstrip(" \t")
    after = text[found.end : found.end + _CITATION_CONTEXT_LENGTH].lstrip(" \t.")
    starts_line_or_follows_colon = not before or before.endswith(("\n", ":"))
    ends_line = not after or after.startswith(("\r", "\n"))
    return not (starts_line_or_follows_colon and ends_line)


def find_embedded_json(text: str) -> Iterator[EmbeddedJson]:
    """Yield the outermost JSON objects and arrays in `text`. Values nested in malformed JSON are skipped."""
    position = 0
    while bracket := _OPENING_BRACKET.search(text, position):
        try:
            value, position = DECODER.raw_decode(text, bracket.start())
            yield EmbeddedJson(bracket.start(), position, check_depth(value))
        except json.JSONDecodeError as error:
            # If nothing after the bracket parsed, it is ordinary punctuation, not the start of malformed JSON.
            is_malformed_json = bool(text[bracket.end() : error.pos].strip())
            position = _skip_brackets(text, bracket.start()) if is_malformed_json else bracket.end()
        except (ValueError, RecursionError):
            return


def _skip_brackets(text: str, start: int) -> int:
    """Return the position after the bracket that closes the one at `start`, or the end of the text."""
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        if token[0] in ("{", "["):
            depth += 1
        elif token[0] in ("}", "]"):
            depth -= 1
        if depth == 0:
            return token.end()
    return len(text)


def _explain_missing_json(text: str) -> str:
    """Return the error for a reply in which no JSON value was found."""
    try:
        if fence := _CODE_FENCE.search(text):
            from_json(fence[1])
        elif bracket := _OPENING_BRACKET.search(text):
            from_json(text[bracket.start() :])
    except ValueError as error:
        return f"it is not valid JSON ({error})"
    return "it holds no JSON answer"
