"""A made-up value that fits a type."""

import math
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from runner.json_data import Json
from runner.language.template_output import MOCK_TEXT

_FORMATS = {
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


def mock_value(schema: Json, variant: int = 0) -> Json:
    """Values with different `variant`s differ, where the type allows it."""
    if not isinstance(schema, Mapping):
        return MOCK_TEXT
    if "const" in schema:
        return schema["const"]
    if choices := schema.get("enum"):
        return choices[variant % len(choices)]
    if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        merged = {key: value for key, value in schema.items() if not key.endswith("Of")}
        for option in options if "allOf" in schema else options[:1]:
            merged |= option
        return mock_value(merged, variant)
    kind = schema.get("type")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            fields, other = dict(schema.get("properties", {})), schema.get("additionalProperties")
            fields |= {name: other for name in schema.get("required", ()) if name not in fields}
            fields |= {f"key{number}": other for number in range(len(fields), schema.get("minProperties", 0))}
            return {name: mock_value(field, variant) for name, field in fields.items()}
        case "array":
            wanted = 1 if schema.get("uniqueItems") else 2
            count = min(max(schema.get("minItems", 0), wanted), schema.get("maxItems", math.inf))
            parts = [*schema.get("prefixItems", ()), *[schema.get("items")] * count]
            return [mock_value(part, index) for index, part in enumerate(parts[: max(count, len(parts) - count)])]
        case "number" | "integer":
            return _number(schema, variant)
        case "string":
            return _string(schema, variant)
    return {"boolean": variant % 2 == 0, "null": None}.get(kind, MOCK_TEXT) if isinstance(kind, str) else MOCK_TEXT


def _number(schema: Mapping[str, Json], variant: int) -> Json:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    whole = "number" not in schema["type"]
    if whole and low is not None and high is not None and "multipleOf" not in schema:
        first = math.ceil(low) if "minimum" in schema else math.floor(low) + 1
        last = math.floor(high) if "maximum" in schema else math.ceil(high) - 1
        return first + ((last - first) // 2 + variant) % max(1, last - first + 1)
    if low is not None and high is not None:
        middle = low + (high - low) / (2 + variant)
    else:
        middle = low + 1 + variant if low is not None else high - 1 - variant if high is not None else 1 + variant
    step = schema.get("multipleOf", 1 if whole else None)
    if not step:
        return float(middle)
    nearest = (round((middle // step + shift) * step, 10) for shift in (0, 1))
    return next((n for n in nearest if (low is None or n > low or n == schema.get("minimum"))), middle)


def _string(schema: Mapping[str, Json], variant: int) -> str:
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    if "pattern" in schema:
        try:
            pattern = import_module("re._parser").parse(schema["pattern"])
        except re.error:
            pattern = []
        texts = (_matching(pattern, repeats + variant) for repeats in range(1, schema.get("minLength", 0) + 2))
        return next((text for text in texts if len(text) >= schema.get("minLength", 0)), "made up")
    text = f"{variant + 1}. made up" if variant else "made up"
    return text.ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]


def _matching(pattern: Any, repeats: int) -> str:
    """A text that a parsed regular expression matches."""
    text = ""
    for operator, argument in pattern:
        match str(operator):
            case "LITERAL":
                text += chr(argument)
            case "RANGE":
                text += chr(argument[0])
            case "IN":
                text += "~" if str(argument[0][0]) == "NEGATE" else _matching(argument[:1], 1)
            case "CATEGORY":
                text += {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": "-"}.get(str(argument), "a")
            case "ANY" | "NOT_LITERAL":
                text += "~"
            case "MAX_REPEAT" | "MIN_REPEAT":
                text += _matching(argument[2], 1) * max(argument[0], min(repeats, argument[1]))
            case "SUBPATTERN":
                text += _matching(argument[-1], repeats)
            case "BRANCH":
                text += _matching(argument[1][0], repeats)
    return text
