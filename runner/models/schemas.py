"""Adapts JSON Schemas to what providers accept. Replies are always validated against the original schema."""

from collections.abc import Mapping

from runner.json_data import Json
from runner.models.protocol import Request

# The part of JSON Schema that OpenAI's strict mode supports.
_STRICT_KEYWORDS = {
    "type",
    "enum",
    "const",
    "anyOf",
    "title",
    "description",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "pattern",
    "format",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
}
_STRICT_FORMATS = (None, "date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_CLAUDE_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_MAX_STRICT_DEPTH = 10
_MAX_STRICT_ENUM_VALUES = 250

_SCALARS = [{"type": "string"}, {"type": "number"}, {"type": "boolean"}, {"type": "null"}]
_ANY_ITEM = {"anyOf": [*_SCALARS, {"type": "object"}]}
_ANY_VALUE = {"anyOf": [*_SCALARS, {"type": "object"}, {"type": "array", "items": _ANY_ITEM}]}
"""Some providers reject a schema without a type, and read an empty one as an object."""
_TYPE_KEYWORDS = {"type", "anyOf", "oneOf", "allOf", "$ref", "enum", "const", "properties"}
_COMBINATORS = ("anyOf", "oneOf", "allOf")
_NOT_AT_ROOT = (*_COMBINATORS, "$ref", "enum", "not")
_JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}


def enforceable_schema(request: Request) -> Mapping[str, Json] | None:
    """Return the answer's schema if the server may enforce it on this reply."""
    if request.schema is None or request.schema.get("type") != "object":
        return None
    if request.tools and request.may_call:
        return None  # Enforcing it would make tool calls impossible.
    return request.schema


def make_types_explicit(schema: Json) -> Json:
    """Return a schema that gives every value a type and every array `items`, as several providers require."""
    if schema is True:
        return _ANY_VALUE
    if not isinstance(schema, Mapping):
        return schema
    result = dict(schema)
    for key in ("properties", "patternProperties", "$defs", "definitions"):
        if isinstance(result.get(key), Mapping):
            result[key] = {name: make_types_explicit(value) for name, value in result[key].items()}
    for key in (*_COMBINATORS, "prefixItems"):
        if isinstance(result.get(key), list):
            result[key] = [make_types_explicit(value) for value in result[key]]
    if isinstance(result.get("additionalProperties"), Mapping) and result["additionalProperties"]:
        result["additionalProperties"] = make_types_explicit(result["additionalProperties"])

    if result.keys().isdisjoint(_TYPE_KEYWORDS) and "required" not in result:
        return {**result, **_ANY_VALUE}
    if "type" not in result and (enum_type := _find_enum_type(result)):
        result["type"] = enum_type
    if "array" in result.get("type", ()):
        result["items"] = _find_item_schema(result)
    return result


def _find_enum_type(schema: Mapping[str, Json]) -> str | None:
    types = {_JSON_TYPES.get(type(value)) for value in schema.get("enum", ())}
    return types.pop() if len(types) == 1 else None


def _find_item_schema(array: Mapping[str, Json]) -> Json:
    """Return one schema for all items. For a tuple, that is the union of its positions."""
    items = array.get("items")
    if isinstance(items, Mapping):
        return make_types_explicit(items)
    positions = (
        [make_types_explicit(item) for item in items] if isinstance(items, list) else array.get("prefixItems", [])
    )
    distinct = [item for index, item in enumerate(positions) if item not in positions[:index]]
    if not distinct:
        return _ANY_VALUE
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def to_parameters_schema(schema: Mapping[str, Json]) -> dict[str, Json]:
    """Return a tool's parameters as one object with `properties`. OpenAI and Anthropic reject alternatives at the root.

    Those are merged into a looser schema.
    """
    schema = {**schema, **_resolve_reference(schema, schema)} if "$ref" in schema else schema
    if schema.keys().isdisjoint(_NOT_AT_ROOT):
        return {**schema, "type": "object", "properties": schema.get("properties") or {}}
    result = {key: value for key, value in schema.items() if key not in _NOT_AT_ROOT}
    variants: dict[str, list[Json]] = {}
    required = list(schema.get("required") or ())
    for keyword in _COMBINATORS:
        for branch in schema.get(keyword) or ():
            resolved = _resolve_reference(branch, schema)
            for name, variant in resolved.get("properties", {}).items():
                if variant not in variants.setdefault(name, []):
                    variants[name].append(variant)
            if keyword == "allOf":
                required += resolved.get("required", ())
    properties = {name: options[0] if len(options) == 1 else {"anyOf": options} for name, options in variants.items()}
    if required:
        result["required"] = list(dict.fromkeys(required))
    return result | {"type": "object", "properties": properties | dict(schema.get("properties") or {})}


def _resolve_reference(schema: Json, root: Mapping[str, Json]) -> Mapping[str, Json]:
    """Return the definition that a `$ref` names, or else the schema itself."""
    if not isinstance(schema, Mapping):
        return {}
    section, _, name = schema.get("$ref", "").removeprefix("#/").partition("/")
    definition = root.get(section, {}).get(name)
    return definition if isinstance(definition, Mapping) else schema


def to_claude_schema(schema: Json) -> dict[str, Json]:
    """Remove the constraints that Claude rejects, such as `minimum`. Raise `ValueError` if there is no valid form."""
    if not isinstance(schema, Mapping) or schema.keys().isdisjoint(("type", "anyOf", "enum", "const")):
        raise ValueError("a value of any type")
    result = {key: schema[key] for key in ("type", "description", "enum", "const", "required") if key in schema}
    if any(isinstance(value, dict | list) for value in [*schema.get("enum", ()), schema.get("const")]):
        raise ValueError("a choice that is not a scalar")
    if "enum" in schema or "const" in schema:
        result.pop("type", None)  # Claude rejects choices beside a list of types.
        return result
    if schema.get("format") in _CLAUDE_FORMATS:
        result["format"] = schema["format"]
    if "anyOf" in schema:
        result["anyOf"] = [to_claude_schema(option) for option in schema["anyOf"]]
    if "array" in schema.get("type", ()):
        result["items"] = to_claude_schema(schema.get("items"))
    if "object" in schema.get("type", ()):
        if schema.get("additionalProperties") is not False:
            raise ValueError("an object with free keys")
        properties = schema.get("properties", {})
        result["properties"] = {name: to_claude_schema(value) for name, value in properties.items()}
        result["additionalProperties"] = False
    return result


def supports_strict_mode(schema: Mapping[str, Json]) -> bool:
    """Return whether OpenAI's strict mode accepts the schema unchanged.

    A false positive fails the request, so any doubtful schema gives False.
    """
    return "anyOf" not in schema and _is_strict(schema)


def _is_strict(schema: Json, depth: int = 1) -> bool:
    if not isinstance(schema, Mapping) or depth > _MAX_STRICT_DEPTH or not schema.keys() <= _STRICT_KEYWORDS:
        return False
    types = schema.get("type", [])  # One name, or a list of names.
    if not types and "anyOf" not in schema:
        return False
    if "object" in types and not _is_closed_object(schema):
        return False
    if schema.get("format") not in _STRICT_FORMATS or len(schema.get("enum", ())) > _MAX_STRICT_ENUM_VALUES:
        return False
    subschemas = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    if "array" in types:
        subschemas.append(schema.get("items"))
    return all(_is_strict(subschema, depth + 1) for subschema in subschemas)


def _is_closed_object(schema: Mapping[str, Json]) -> bool:
    """Return whether the schema lists its properties, requires all of them and allows no others."""
    if "properties" not in schema or schema.get("additionalProperties") is not False:
        return False
    return set(schema.get("required", ())) == set(schema["properties"])
