"""Converts the shorthand for types into self-contained JSON Schema."""

import re
from typing import Any

from runner.errors import closest_match, suggest
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.validation import FILE_FORMAT, Schema, find_schema_error, yaml_to_json
from runner.language.yaml_reader import Map, Seq, strip_locations

MAX_TYPE_SIZE = 10_000
"""The number of parts in one type, with the named types in it expanded."""
_MAX_NAME_DEPTH = 32

BASIC_TYPES: dict[str, dict[str, Json]] = {
    "string": {"type": "string"},
    "number": {"type": "number"},
    "integer": {"type": "integer"},
    "boolean": {"type": "boolean"},
    "object": {"type": "object"},
    "any": {},
    "file": {"type": "string", "format": FILE_FORMAT},
}
_COMMON_MISTAKES = {
    "str": "string",
    "text": "string",
    "float": "number",
    "int": "integer",
    "bool": "boolean",
    "dict": "object",
    "list": "any[]",
    "array": "any[]",
    "image": "file",
}

# The keywords of a type, grouped by what their value is.
_BASE_KEYWORDS = ("type", "fields", "extends")
_TYPE_KEYWORDS = ("items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames")
_TYPE_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
_TYPE_MAPPING_KEYWORDS = ("properties", "patternProperties", "dependentSchemas")
_DATA_KEYWORDS = (
    "title", "description", "default", "examples", "enum", "const", "format", "pattern", "required", "deprecated",
    "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
    "minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties",
    "dependentRequired", "$comment",
)  # fmt: skip
KEYWORDS = (*_BASE_KEYWORDS, *_DATA_KEYWORDS, *_TYPE_KEYWORDS, *_TYPE_LIST_KEYWORDS, *_TYPE_MAPPING_KEYWORDS)
_COMMON_KEYWORDS = KEYWORDS[:7]


class TypeParser:
    """Parses the types of one file, given its `types` section. An invalid type is reported and treated as `any`."""

    def __init__(self, definitions: Any, diagnostics: list[Diagnostic]) -> None:
        self._diagnostics = diagnostics
        self._definitions = definitions if isinstance(definitions, Map) else None
        self._resolved: dict[str, tuple[dict[str, Json], int]] = {}
        """The schema and the size of each named type."""
        self._resolving: list[str] = []
        self._size = 0
        """The size so far of the type that is being parsed."""
        if self._definitions:
            self._check_definitions(self._definitions)

    def _check_definitions(self, definitions: Map) -> None:
        for name, location in definitions.key_locations.items():
            if name in BASIC_TYPES or not name.isidentifier():
                self._reject(location, f"`{name}` cannot be the name of a type; choose another word, such as `Answer`")
            self._size = 0
            self._parse_name(name, location)

    def _reject(self, location: SourceLocation, message: str) -> dict[str, Json]:
        """Report an error, and return the schema of `any`."""
        self._diagnostics.append(Diagnostic(location, message))
        return {}

    def parse_schema(self, raw: Any, location: SourceLocation) -> Schema:
        """Parse a mapping of field names to types, or the name of a type."""
        self._size = 0
        if isinstance(raw, str):
            return Schema(self._parse_name(raw, location))
        count_before = len(self._diagnostics)
        schema = self._parse_fields(raw, location)
        if len(self._diagnostics) > count_before and _looks_like_json_schema(raw):
            del self._diagnostics[count_before:]
            self._reject(
                location,
                "expected a mapping of field names to types, not a JSON Schema;"
                " make it the type of a field, or define it under `types`",
            )
            return Schema({"required": [], "additionalProperties": True})
        return Schema(schema)

    def _parse_fields(self, raw: Any, location: SourceLocation, base: Json = None) -> dict[str, Json]:
        if not isinstance(raw, Map):
            return self._reject(location, "expected a mapping of field names to types, such as `{score: number}`")
        fields = dict(base["properties"]) if base else {}
        for name, field in raw.items():
            fields[name] = self._parse_type(field, raw.locations[name])
        return object_schema(fields)

    def _parse_type(self, raw: Any, location: SourceLocation) -> dict[str, Json]:
        self._size += 1
        if isinstance(raw, str):
            return self._parse_name(raw, location)
        if isinstance(raw, Map):
            return self._parse_mapping(raw)
        if isinstance(raw, Seq):
            message = 'expected a type, not a list; write `"string[]"` for a list, or `{enum: [...]}` for a choice'
        else:
            message = "expected a type, such as `string`; to set a default, write `{type: ..., default: ...}`"
        return self._reject(location, message)

    def _parse_name(self, name: str, location: SourceLocation) -> dict[str, Json]:
        if match := re.fullmatch(r"(.+?)((?:\[\]){1,8})", name):
            item_name, brackets = match.groups()
            schema = self._parse_name(item_name, location)
            for _ in range(brackets.count("[]")):
                schema = {"type": "array", "items": schema}
            return schema
        if name in BASIC_TYPES:
            return BASIC_TYPES[name]
        if self._definitions and name in self._definitions:
            return self._resolve(name, self._definitions, location)
        if name in _COMMON_MISTAKES:
            hint = f"did you mean `{_COMMON_MISTAKES[name]}`?"
        else:
            hint = suggest(name, [*BASIC_TYPES, *(self._definitions or ())])
        return self._reject(location, f"unknown type `{name}`; {hint}")

    def _resolve(self, name: str, definitions: Map, location: SourceLocation) -> dict[str, Json]:
        """Return the schema of a type that the file defines."""
        if name in self._resolving or len(self._resolving) > _MAX_NAME_DEPTH:
            message = f"the type `{name}` contains itself or is nested too deeply; use `any` inside it"
            return self._reject(location, message)
        if name not in self._resolved:
            outer_size = self._size
            self._size = 0
            self._resolving.append(name)
            schema = self._parse_type(definitions[name], definitions.locations[name])
            self._resolved[name] = (schema, self._size)
            self._resolving.pop()
            self._size = outer_size
        schema, size = self._resolved[name]
        if self._size + size > MAX_TYPE_SIZE:
            return self._reject(location, f"when expanded, this type exceeds the limit of {MAX_TYPE_SIZE:,} parts")
        self._size += size
        return schema

    def _parse_mapping(self, raw: Map) -> dict[str, Json]:
        count_before = len(self._diagnostics)
        schema = dict(self._parse_base(raw))
        for keyword, value in raw.items():
            if keyword not in KEYWORDS:
                message = f"unknown keyword `{keyword}` in a type; {_hint_for_unknown_keyword(keyword)}"
                self._reject(raw.key_locations[keyword], message)
            elif keyword not in _BASE_KEYWORDS:
                schema[keyword] = self._parse_keyword(keyword, value, raw.locations[keyword])
        if isinstance(raw.get("properties"), Map) and "required" not in raw:
            schema["required"] = _list_required(schema["properties"])
        if "properties" in schema:
            schema.setdefault("type", "object")
        if len(self._diagnostics) > count_before:
            return {}
        if error := find_schema_error(schema):
            keyword, message = error
            return self._reject(raw.locations.get(keyword, raw.location), message)
        return self._apply_default(schema, raw) if "default" in schema else schema

    def _parse_base(self, raw: Map) -> dict[str, Json]:
        """Return the schema that `type`, `extends` and `fields` describe."""
        base: dict[str, Json] = {}
        if "extends" in raw:
            base = self._parse_type(raw["extends"], raw.locations["extends"])
            if base and "properties" not in base:
                return self._reject(raw.locations["extends"], "`extends` must name a type with fields")
        if "fields" in raw:
            return self._parse_fields(raw["fields"], raw.locations["fields"], base)
        if "type" not in raw:
            return base
        if not isinstance(raw["type"], Seq):
            return self._parse_option(raw["type"], raw.locations["type"])
        options = self._parse_options(raw["type"])
        if all(list(option) == ["type"] for option in options):
            return {"type": [option["type"] for option in options]}
        return {"anyOf": options}

    def _parse_options(self, raw: Seq) -> list[dict[str, Json]]:
        return [self._parse_option(item, location) for item, location in zip(raw, raw.locations, strict=True)]

    def _parse_option(self, raw: Any, location: SourceLocation) -> dict[str, Json]:
        """Parse a type in a position where JSON Schema's `array` and `null` are also allowed."""
        if raw in ("array", "null", None):
            return {"type": str(raw or "null")}
        return self._parse_type(raw, location)

    def _parse_keyword(self, keyword: str, value: Any, location: SourceLocation) -> Json:
        if keyword in _TYPE_KEYWORDS and not isinstance(value, bool):
            return self._parse_type(value, location)
        if keyword in _TYPE_LIST_KEYWORDS and isinstance(value, Seq):
            return self._parse_options(value)
        if keyword in _TYPE_MAPPING_KEYWORDS and isinstance(value, Map):
            return {name: self._parse_type(item, value.locations[name]) for name, item in value.items()}
        return strip_locations(value)

    def _apply_default(self, schema: dict[str, Json], raw: Map) -> dict[str, Json]:
        if schema["default"] is None:  # This marks a field as optional, so null is also a valid value.
            annotations: dict[str, Json] = {key: schema.pop(key) for key in ("default", "description") if key in schema}
            return {"anyOf": [schema, {"type": "null"}], **annotations}
        default, errors = Schema(schema).conform(yaml_to_json(raw["default"], schema))
        if errors:
            self._reject(raw.locations["default"], f"the default does not match its type: {errors[0]}")
        return schema | {"default": default}


def object_schema(fields: dict[str, Json]) -> dict[str, Json]:
    """Return the schema of an object with exactly these fields. Those with a default are optional."""
    return {"type": "object", "properties": fields, "required": _list_required(fields), "additionalProperties": False}


def _list_required(fields: dict[str, Json]) -> list[str]:
    return [name for name, field in fields.items() if "default" not in field]


def _looks_like_json_schema(raw: Map) -> bool:
    return raw.keys() <= set(KEYWORDS) and not raw.keys().isdisjoint({"type", "enum", "fields", "properties"})


def _hint_for_unknown_keyword(keyword: str) -> str:
    if intended := closest_match(keyword, KEYWORDS):
        return f"did you mean `{intended}`?"
    hint = "define the type under `types`" if keyword.startswith("$") else suggest(keyword, _COMMON_KEYWORDS)
    return f"{hint}; for a nested object, write `{{fields: ...}}`"
