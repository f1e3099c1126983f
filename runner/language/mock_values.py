"""Generates mock values that match a JSON Schema."""

import math
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from runner.json_data import Json
from runner.language.template_output import MOCK_TEXT

_MOCK_STRING = "made up"
_STRINGS_BY_FORMAT = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "time": "00:00:00Z",
    "duration": "P1D",
    "email": "made.up@example.com",
    "hostname": "example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
_CHARACTERS_BY_CATEGORY = {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": "-"}


def mock_value(schema: Json, variant: int = 0) -> Json:
    """Return a value that matches `schema`. Each `variant` is a different value, if the type allows that."""
    if not isinstance(schema, Mapping):
        return MOCK_TEXT
    if "const" in schema:
        return schema["const"]
    if choices := schema.get("enum"):
        return choices[variant % len(choices)]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return mock_value(_merge_options(schema, options), variant)
    return _mock_by_type(schema, variant)


def _merge_options(schema: Mapping[str, Json], options: list[Json]) -> dict[str, Json]:
    """Merge every option of `allOf`, or the first option of `anyOf` or `oneOf`, into the schema."""
    merged = {key: value for key, value in schema.items() if not key.endswith("Of")}
    chosen = options if "allOf" in schema else options[:1]
    for option in chosen:
        merged |= option
    return merged


def _mock_by_type(schema: Mapping[str, Json], variant: int) -> Json:
    match schema.get("type"):
        case "object" | ["object", *_]:
            return _mock_object(schema, variant)
        case "array" | ["array", *_]:
            return _mock_array(schema)
        case "number" | "integer" | ["number" | "integer", *_]:
            return _mock_number(schema, variant)
        case "string" | ["string", *_]:
            return _mock_string(schema, variant)
        case "boolean":
            return variant % 2 == 0
        case "null":
            return None
        case _:
            return MOCK_TEXT


def _mock_object(schema: Mapping[str, Json], variant: int) -> dict[str, Json]:
    fields = dict(schema.get("properties", {}))
    additional = schema.get("additionalProperties")
    for name in schema.get("required", ()):
        fields.setdefault(name, additional)
    for number in range(len(fields), schema.get("minProperties", 0)):
        fields[f"key{number}"] = additional
    return {name: mock_value(field, variant) for name, field in fields.items()}


def _mock_array(schema: Mapping[str, Json]) -> list[Json]:
    preferred_length = 1 if schema.get("uniqueItems") else 2
    length = max(schema.get("minItems", 0), preferred_length)
    length = min(length, schema.get("maxItems", math.inf))
    item_schemas = list(schema.get("prefixItems", ()))
    item_schemas += [schema.get("items")] * (length - len(item_schemas))
    return [mock_value(item_schema, index) for index, item_schema in enumerate(item_schemas)]


def _mock_number(schema: Mapping[str, Json], variant: int) -> Json:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    is_integer = "number" not in schema["type"]
    if is_integer and low is not None and high is not None and "multipleOf" not in schema:
        first = math.ceil(low) if "minimum" in schema else math.floor(low) + 1
        last = math.floor(high) if "maximum" in schema else math.ceil(high) - 1
        count = max(1, last - first + 1)
        return first + ((last - first) // 2 + variant) % count
    number = _pick_between(low, high, variant)
    step = schema.get("multipleOf", 1 if is_integer else None)
    if not step:
        return float(number)
    steps_below = number // step
    for steps in (steps_below, steps_below + 1):
        multiple = round(steps * step, 10)  # Rounding removes floating-point noise.
        if low is None or multiple > low or multiple == schema.get("minimum"):
            return multiple
    return number


def _pick_between(low: float | None, high: float | None, variant: int) -> float:
    if low is not None and high is not None:
        return low + (high - low) / (2 + variant)
    if low is not None:
        return low + 1 + variant
    if high is not None:
        return high - 1 - variant
    return 1 + variant


def _mock_string(schema: Mapping[str, Json], variant: int) -> str:
    if schema.get("format") in _STRINGS_BY_FORMAT:
        return _STRINGS_BY_FORMAT[schema["format"]]
    min_length = schema.get("minLength", 0)
    if "pattern" in schema:
        return _mock_pattern(schema["pattern"], min_length, variant)
    text = f"{variant + 1}. {_MOCK_STRING}" if variant else _MOCK_STRING
    return text.ljust(min_length, ".")[: schema.get("maxLength")]


def _mock_pattern(pattern: str, min_length: int, variant: int) -> str:
    try:
        parsed_pattern = import_module("re._parser").parse(pattern)
    except re.error:
        parsed_pattern = []
    for repeats in range(1, min_length + 2):
        text = _generate_match(parsed_pattern, repeats + variant)
        if len(text) >= min_length:
            return text
    return _MOCK_STRING


def _generate_match(parsed_pattern: Any, repeats: int) -> str:
    """Return text that matches a parsed regular expression, with each repetition as near to `repeats` as allowed."""
    text = ""
    for operator, argument in parsed_pattern:
        match str(operator), argument:
            case ("LITERAL", code_point) | ("RANGE", [code_point, _]):
                text += chr(code_point)
            case "IN", [first_member, *_]:
                is_negated = str(first_member[0]) == "NEGATE"
                text += "~" if is_negated else _generate_match([first_member], 1)
            case "CATEGORY", category:
                text += _CHARACTERS_BY_CATEGORY.get(str(category), "a")
            case "ANY" | "NOT_LITERAL", _:
                text += "~"
            case "MAX_REPEAT" | "MIN_REPEAT", [min_count, max_count, body]:
                text += _generate_match(body, 1) * max(min_count, min(repeats, max_count))
            case ("SUBPATTERN", [*_, body]) | ("BRANCH", [_, [body, *_]]):
                text += _generate_match(body, repeats)
            case _:
                pass  # Anchors, lookarounds and backreferences add no text.
    return text
