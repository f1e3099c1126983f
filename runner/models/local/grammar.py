"""Builds the llguidance grammar that a reply must match. The `termination` module limits the reply's length."""

import json
from collections.abc import Mapping

from llguidance import LLMatcher

from runner.json_data import Json
from runner.models.local.chat_template import ANSWER_PREFIX, CALL_PREFIX
from runner.models.protocol import Request

_TEXT_RULE = r"/\s{0,2}[^\s\x00-\x1F\uFFFD][^\x00-\x08\uFFFD]*/"
"""Free text also has a grammar, which ensures that a reply is not empty and is valid UTF-8."""

_JSON_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_RANGE_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COMPOSITION_KEYWORDS = ("allOf", "anyOf", "oneOf", "$ref", "patternProperties")


def build_grammar(request: Request, max_pattern_length: int) -> str:
    """Return a grammar that matches an answer, or a call of one of the request's tools.

    `max_pattern_length` limits, in characters, the strings that have a `pattern` or `format`. Unlike other strings,
    they cannot be closed at an arbitrary point.
    """
    if request.schema is None:
        answer_rule = _TEXT_RULE
        answer_prefix = ANSWER_PREFIX
    else:
        answer_rule = _build_json_rule(request.schema, max_pattern_length)
        answer_prefix = f"{ANSWER_PREFIX} "
    if not request.tools:
        return f"start: answer\nanswer: {answer_rule}"

    alternatives = [f'"{answer_prefix}" answer']
    rules = [f"answer: {answer_rule}"]
    if request.may_call:
        for index, tool in enumerate(request.tools):
            call_prefix = json.dumps(f"{CALL_PREFIX} {tool.name} ", ensure_ascii=False)
            arguments_rule = _build_json_rule({"type": "object", **tool.parameters}, max_pattern_length)
            alternatives.append(f"{call_prefix} arguments_{index}")
            rules.append(f"arguments_{index}: {arguments_rule}")
    return "\n".join([f"start: {' | '.join(alternatives)}", *rules])


def _build_json_rule(schema: Mapping[str, Json], max_pattern_length: int) -> str:
    """Return a rule for as much of `schema` as llguidance can enforce. The gateway validates the rest afterwards."""
    type_only = {"type": schema["type"]} if "type" in schema else {}
    supported = _first_supported(_adapt_schema(schema, max_pattern_length), type_only, {})
    return _format_rule(supported)


def _adapt_schema(schema: Json, max_pattern_length: int, *, forbid_extra: bool = True) -> Json:
    """Recursively forbid unlisted fields, limit pattern strings, and drop constraints that llguidance rejects."""
    if isinstance(schema, list):
        return [_adapt_schema(part, max_pattern_length, forbid_extra=forbid_extra) for part in schema]
    if not isinstance(schema, Mapping):
        return schema

    adapted = dict(schema)
    for keyword in adapted.keys() & {"properties", "$defs", "definitions"}:
        adapted[keyword] = {
            name: _adapt_schema(part, max_pattern_length, forbid_extra=forbid_extra)
            for name, part in adapted[keyword].items()
        }
    for keyword in adapted.keys() & {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf"}:
        # An alternative that sits next to `properties` lists only some of the object's fields.
        is_partial = keyword in ("anyOf", "oneOf") and "properties" in adapted
        adapted[keyword] = _adapt_schema(
            adapted[keyword], max_pattern_length, forbid_extra=forbid_extra and not is_partial
        )

    if forbid_extra and _lists_all_fields(adapted):
        adapted.setdefault("additionalProperties", False)  # Otherwise a small model invents fields endlessly.
    if "pattern" in adapted or "format" in adapted:
        length_limited = {"maxLength": max_pattern_length} | adapted
        return _first_supported(length_limited, adapted, _without(adapted, "pattern", "format"))
    if adapted.keys() & _RANGE_KEYWORDS:
        return _first_supported(adapted, _without(adapted, "multipleOf"), _without(adapted, *_RANGE_KEYWORDS))
    return adapted


def _lists_all_fields(schema: Mapping[str, Json]) -> bool:
    if "properties" not in schema:
        return False
    lists_required = set(schema.get("required", ())) <= schema["properties"].keys()
    return lists_required and not schema.keys() & _COMPOSITION_KEYWORDS


def _first_supported(*schemas: Mapping[str, Json]) -> Mapping[str, Json]:
    """Return the first schema that llguidance accepts. The last one is the fallback, and is not checked."""
    for schema in schemas[:-1]:
        failed, _ = LLMatcher.validate_grammar_with_warnings(f"start: {_format_rule(schema)}")
        if not failed:
            return schema
    return schemas[-1]


def _format_rule(schema: Mapping[str, Json]) -> str:
    return "%json " + json.dumps({**schema, "x-guidance": _JSON_OPTIONS})


def _without(schema: Mapping[str, Json], *keywords: str) -> dict[str, Json]:
    return {keyword: value for keyword, value in schema.items() if keyword not in keywords}
