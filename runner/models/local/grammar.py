"""What a reply may be, as a grammar for llguidance. `ending` bounds its length."""

import json
from collections.abc import Mapping

from llguidance import LLMatcher

from runner.json_data import Json
from runner.models.local.chat_template import ANSWER, CALL
from runner.models.protocol import Request

_TEXT = r"/\s{0,2}[^\s\x00-\x1F\uFFFD][^\x00-\x08\uFFFD]*/"
"""Free text has a grammar too: it keeps a reply from being empty, and its bytes valid UTF-8."""

_OPTIONS = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_RANGE = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_COMPOSED = ("allOf", "anyOf", "oneOf", "$ref", "patternProperties")


def grammar(request: Request, longest: int) -> str:
    """`longest` bounds, in characters, the strings that have a pattern: those cannot be closed just anywhere."""
    answer = _TEXT if request.schema is None else _json(request.schema, longest)
    if not request.tools:
        return f"start: answer\nanswer: {answer}"
    lead = ANSWER if request.schema is None else f"{ANSWER} "
    choices = [f'"{lead}" answer']
    rules = [f"answer: {answer}"]
    for index, tool in enumerate(request.tools if request.may_call else ()):
        choices.append(f"{json.dumps(f'{CALL} {tool.name} ', ensure_ascii=False)} arguments_{index}")
        rules.append(f"arguments_{index}: {_json({'type': 'object', **tool.parameters}, longest)}")
    return "\n".join([f"start: {' | '.join(choices)}", *rules])


def _json(schema: Mapping[str, Json], longest: int) -> str:
    """As much of `schema` as llguidance can enforce. The gateway checks the rest afterwards."""
    return _rule(_first_usable(_fitted(schema, longest), _only_type(schema), {}))


def _fitted(schema: Json, longest: int, closed: bool = True) -> Json:
    if isinstance(schema, list):
        return [_fitted(part, longest, closed) for part in schema]
    if not isinstance(schema, Mapping):
        return schema
    fitted = dict(schema)
    for key in fitted.keys() & {"properties", "$defs", "definitions"}:
        fitted[key] = {name: _fitted(part, longest, closed) for name, part in fitted[key].items()}
    for key in fitted.keys() & {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf"}:
        fitted[key] = _fitted(fitted[key], longest, closed and not (key.endswith("Of") and "properties" in fitted))
    if closed and _names_its_fields(fitted):
        fitted.setdefault("additionalProperties", False)  # else a tiny model invents fields without end
    if "pattern" in fitted or "format" in fitted:
        return _first_usable({"maxLength": longest} | fitted, fitted, _without(fitted, "pattern", "format"))
    if fitted.keys() & _RANGE:
        return _first_usable(fitted, _without(fitted, "multipleOf"), _without(fitted, *_RANGE))
    return fitted


def _names_its_fields(schema: Mapping[str, Json]) -> bool:
    named = "properties" in schema and set(schema.get("required", ())) <= schema["properties"].keys()
    return named and not schema.keys() & _COMPOSED


def _first_usable(*schemas: Mapping[str, Json]) -> Mapping[str, Json]:
    def usable(schema: Mapping[str, Json]) -> bool:
        failed, _ = LLMatcher.validate_grammar_with_warnings(f"start: {_rule(schema)}")
        return not failed

    return next(filter(usable, schemas[:-1]), schemas[-1])


def _rule(schema: Mapping[str, Json]) -> str:
    return f"%json {json.dumps({**schema, 'x-guidance': _OPTIONS})}"


def _without(schema: Mapping[str, Json], *keys: str) -> dict[str, Json]:
    return {key: value for key, value in schema.items() if key not in keys}


def _only_type(schema: Mapping[str, Json]) -> dict[str, Json]:
    return {"type": schema["type"]} if "type" in schema else {}
