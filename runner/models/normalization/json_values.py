"""Normalize the JSON that a model writes for a typed answer or for the arguments of a tool call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from runner.json_data import Json, from_json, to_json
from runner.language.validation import Schema, map_values
from runner.messages import ToolCall
from runner.models.normalization.backslashes import restore_backslashes
from runner.models.normalization.errors import UnusableReplyError
from runner.models.protocol import ToolDefinition
from runner.models.structured_output import find_embedded_json

_JSON_TYPES: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("integer", "number"),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
_MAX_SCHEMA_DEPTH = 8
"""Ends the search for a type in a schema that refers to itself."""


def normalize_answer(text: str, schema: Mapping[str, Json], *, strict: bool) -> str:
    """Return the text of a typed answer. What is invalid in it is left for the node's own repairs."""
    if schema.get("type") not in ("object", "array"):
        return text
    embedded = list(find_embedded_json(text))
    values = []
    for found in embedded:
        value = _unwrap_answer(found.value, schema)
        if "\\" in text:
            value = restore_backslashes(value, strict=strict)
        values.append(value)
    candidates = [value for value in values if schema["type"] in _JSON_TYPES[type(value)]]
    _reject_unknown_fields(candidates, schema)
    for found, value in reversed(list(zip(embedded, values, strict=True))):
        if value != found.value:
            text = text[: found.start] + to_json(value) + text[found.end :]
    return text


def normalize_call(call: ToolCall, tools: Sequence[ToolDefinition], *, strict: bool) -> ToolCall:
    """Read a call's arguments by its tool's schema. What is still invalid is reported in the call's result."""
    schemas = [tool.parameters for tool in tools if tool.name == call.name]
    if not schemas:
        return call
    schema = schemas[0]
    try:
        given = from_json(call.arguments)
    except ValueError:
        return call
    arguments = _decode_strings(given, schema, root=schema)
    if _is_wrapped(arguments, schema) and not schema.get("additionalProperties"):
        (arguments,) = arguments.values()
        arguments = _decode_strings(arguments, schema, root=schema)
    if "\\" in call.arguments:
        arguments = restore_backslashes(arguments, strict=strict)
    return call if arguments == given else replace(call, arguments=to_json(arguments))


def _unwrap_answer(value: Json, schema: Mapping[str, Json]) -> Json:
    if not _is_wrapped(value, schema):
        return value
    (inner,) = value.values()
    _, errors = Schema(schema).conform(inner, drop_unknown=True)
    return value if errors else inner


def _is_wrapped(value: Json, schema: Mapping[str, Json]) -> bool:
    """Return whether `value` has the expected object or array under one key that the schema does not know."""
    if not isinstance(value, dict) or len(value) != 1:
        return False
    ((key, inner),) = value.items()
    if schema.get("type") == "array":
        return isinstance(inner, list)
    fields = schema.get("properties", {})
    return key not in fields and isinstance(inner, dict) and bool(inner.keys() & fields.keys())


def _reject_unknown_fields(candidates: Sequence[Json], schema: Mapping[str, Json]) -> None:
    """Unknown fields are dropped from an answer. If an object has no others, it would silently become all defaults."""
    problems = [_find_unknown_fields(candidate, schema) for candidate in candidates]
    if not problems or not all(problems):
        return
    names = ", ".join(f"`{name}`" for name in problems[0])
    raise UnusableReplyError(
        f"its answer has only fields that `returns` does not list ({names}); name the fields in the prompt",
        feedback=f"That reply cannot be used: the schema has no field {names}. Reply again with the schema's fields.",
    )


def _find_unknown_fields(answer: Json, answer_schema: Mapping[str, Json]) -> list[str]:
    unknown: list[str] = []

    def inspect(value: Json, schema: Mapping[str, Json]) -> Json:
        fields = schema.get("properties")
        drops_silently = schema.get("additionalProperties") is False and not schema.get("required")
        if isinstance(value, dict) and fields and drops_silently and not value.keys() & fields.keys():
            unknown.extend(value)
        return value

    map_values(answer, answer_schema, inspect)
    return unknown


def _decode_strings(value: Json, schema: Json, root: Mapping[str, Json]) -> Json:
    """Parse each string that holds JSON of the expected type, where the schema does not allow a string."""
    options = _list_options(schema, root)
    if isinstance(value, str):
        value = _decode_string(value, options)
    if isinstance(value, list):
        item_schemas = [option["items"] for option in options if "items" in option]
        return [_decode_strings(item, {"anyOf": item_schemas}, root) for item in value]
    if isinstance(value, dict):
        return {key: _decode_strings(item, _field_schema(key, options), root) for key, item in value.items()}
    return value


def _decode_string(text: str, options: Sequence[Mapping[str, Json]]) -> Json:
    allowed_types = {name for option in options for name in _list_types(option)}
    if not allowed_types or "string" in allowed_types:
        return text
    try:
        value = from_json(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
    return value if allowed_types.intersection(_JSON_TYPES.get(type(value), ())) else text


def _list_types(schema: Mapping[str, Json]) -> Sequence[str]:
    match schema:
        case {"type": str(name)}:
            return [name]
        case {"type": list(names)}:
            return names
        case {"enum": list(choices)}:
            return [name for choice in choices for name in _JSON_TYPES.get(type(choice), ("string",))]
        case _:
            return ["string"]  # It allows anything.


def _field_schema(key: str, options: Sequence[Mapping[str, Json]]) -> Json:
    objects = [option for option in options if option.get("type") != "null"]
    return {"anyOf": [option.get("properties", {}).get(key, option.get("additionalProperties")) for option in objects]}


def _list_options(schema: Json, root: Mapping[str, Json], depth: int = 0) -> list[Mapping[str, Json]]:
    """Return the alternatives that a schema allows, with references resolved."""
    if not isinstance(schema, Mapping) or depth > _MAX_SCHEMA_DEPTH:
        return [{}]
    match schema:
        case {"$ref": str(reference)}:
            target: Json = root
            for key in reference.split("/")[1:]:
                target = target.get(key) if isinstance(target, Mapping) else None
            return _list_options(target, root, depth + 1)
        case {"anyOf": list(alternatives)} | {"oneOf": list(alternatives)} if "type" not in schema:
            return [option for alternative in alternatives for option in _list_options(alternative, root, depth + 1)]
        case _:
            return [schema]
