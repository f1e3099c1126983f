"""Checking values against a type, with faults that a person or a model can act on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from runner.errors import suggest
from runner.json_data import Json, abbreviate, from_json, replace_surrogates, to_text
from runner.language.yaml_reader import Float, plain

FILE_FORMAT = "file-path"
_MOST_FAULTS = 10
_BARE = {str: {"type": "string"}, int: {"type": "integer"}, bool: {"type": "boolean"}}
_MASK = "<the value>"
"""Stands for the value in the validator's messages, which would quote it however long it is."""


def _validator(schema: Mapping[str, Json]) -> Any:
    import jsonschema_rs

    def refuse(uri: str) -> Any:
        raise ValueError(f"a schema may not load {uri}")

    return jsonschema_rs.validator_for(dict(schema), validate_formats=True, retriever=refuse, mask=_MASK)


def schema_fault(schema: Mapping[str, Json]) -> tuple[str, str] | None:
    """The keyword that makes `schema` unusable, and why."""
    import jsonschema_rs

    try:
        _validator(schema)
    except jsonschema_rs.ValidationError as error:
        keyword = str(error.instance_path[0]) if error.instance_path else "type"
        if keyword == "required":
            return keyword, "`required` lists field names; to make one field optional, give it a `default`"
        return keyword, f"`{keyword}` is not valid here: {error.message.replace(_MASK, abbreviate(error.instance))}"
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return "type", str(error)
    return None


def non_null_schema(schema: Json) -> Mapping[str, Json]:
    """The type of an optional value when it is there."""
    match schema:
        case {"anyOf": [dict() as inner, {"type": "null"}]}:
            return inner
    return schema if isinstance(schema, Mapping) else {}


def map_values(value: Any, schema: Json, change: Callable[[Any, Mapping[str, Json]], Any]) -> Json:
    """`value` with `change` applied to it and then to each part that the schema describes."""
    schema = non_null_schema(schema)
    value = change(value, schema)
    if isinstance(value, dict):
        fields, other = schema.get("properties") or {}, schema.get("additionalProperties")
        if fields or isinstance(other, dict):
            return {key: map_values(item, fields.get(key, other), change) for key, item in value.items()}
    if isinstance(value, list) and schema.get("items"):
        return [map_values(item, schema["items"], change) for item in value]
    return value


def as_written(value: Any, schema: Json) -> Json:
    """Data from a file, where an unquoted `1.10` that has to be a string is those four characters."""

    def spelled(value: Any, schema: Mapping[str, Json]) -> Any:
        if schema.get("type") != "string" or not isinstance(value, int | float):
            return value
        return value.written if isinstance(value, Float) else to_text(value)

    return plain(map_values(value, schema, spelled))


class Schema:
    """A JSON Schema, ready to check values."""

    def __init__(self, json: Mapping[str, Json]) -> None:
        self.json = json

    @property
    def fields(self) -> Mapping[str, Json]:
        return self.json.get("properties") or {}

    @cached_property
    def _validator(self) -> Any:
        return _validator(self.json)

    def without(self, names: Mapping[str, object]) -> "Schema":
        fields = {name: field for name, field in self.fields.items() if name not in names}
        required = [name for name in self.json.get("required", ()) if name not in names]
        return Schema({**self.json, "properties": fields, "required": required})

    def conform(self, value: Json, *, drop_unknown: bool = False, fill: bool = True) -> tuple[Json, list[str]]:
        """`value` with its defaults filled in, unless `fill` is off, and its faults."""

        def completed(value: Json, schema: Mapping[str, Json]) -> Json:
            if isinstance(value, float) and schema.get("type") == "integer" and value.is_integer():
                return int(value)
            if not isinstance(value, dict) or not (fields := schema.get("properties")):
                return value
            if drop_unknown and schema.get("additionalProperties") is False:
                value = {key: item for key, item in value.items() if key in fields}
            absent = ((key, field) for key, field in fields.items() if key not in value and isinstance(field, dict))
            return value | {key: field["default"] for key, field in absent if fill and "default" in field}

        try:
            value = map_values(value, self.json, completed)
            if self._plainly_fits(value) or self._validator.is_valid(value):
                return value, []
            return value, [fault for error in self._validator.iter_errors(value) for fault in self._say(error)][
                :_MOST_FAULTS
            ]
        except ValueError as error:
            return value, [f"it is not JSON data ({error})"]

    def _plainly_fits(self, value: Json) -> bool:
        """True only for fields of bare types, as most inputs are. The validator takes a tenth of a run's memory."""
        return (
            isinstance(value, dict)
            and self.json.keys() <= {"type", "properties", "required", "additionalProperties"}
            and self.json.get("type") == "object"
            and value.keys() >= set(self.json.get("required", ()))
            and all(self.fields.get(key) == _BARE.get(type(item), ()) for key, item in value.items())
            and all(replace_surrogates(item) == item for item in value.values() if isinstance(item, str))
        )

    def _is_optional(self, error: Any) -> bool:
        options = error.kind.context
        return len(options) == 2 and all(getattr(fault.kind, "types", None) == ["null"] for fault in options[1])

    def _say(self, error: Any) -> Iterator[str]:
        import jsonschema_rs

        def named(*more: str) -> str:
            steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in (*error.instance_path, *more))
            return "".join(steps).removeprefix(".")

        kind = error.kind
        if isinstance(kind, jsonschema_rs.ValidationErrorKind.Required):
            yield f"`{named(str(kind.property))}` is missing"
        elif isinstance(kind, jsonschema_rs.ValidationErrorKind.AdditionalProperties):
            owner = self.json
            for step in error.instance_path:
                owner = non_null_schema(
                    owner.get("items") if isinstance(step, int) else owner.get("properties", {}).get(step)
                )
            yield from (
                f"`{named(key)}` is unknown; {suggest(key, owner.get('properties', ()))}" for key in kind.unexpected
            )
        elif isinstance(kind, jsonschema_rs.ValidationErrorKind.AnyOf) and self._is_optional(error):
            yield from (fault for inner in kind.context[0] for fault in self._say(inner))
        else:
            if isinstance(kind, jsonschema_rs.ValidationErrorKind.Enum):
                message = f"{abbreviate(error.instance)} is not one of {abbreviate(kind.options, 400)}"
            else:
                message = error.message.replace(_MASK, abbreviate(error.instance))
            yield f"`{named()}`: {message}" if error.instance_path else message


def parse_as(text: str, schema: Json) -> Json:
    """What a person means by `text`, typed where a value of this type is expected. It may still not fit."""
    optional, schema = schema is not non_null_schema(schema), non_null_schema(schema)
    kinds = schema.get("type")
    if kinds == "string" or text in schema.get("enum", ()):
        return text
    word = text.strip()
    if kinds == "boolean" and word.lower() in ("true", "false"):
        return word.lower() == "true"
    if kinds in ("integer", "number") and word.isascii():
        with suppress(ValueError):
            return int(word) if word.lstrip("+-").isdigit() else from_json(word)
    if optional and kinds and not word:
        return None
    with suppress(ValueError):
        value = from_json(text)
        return text if isinstance(kinds, list) and "string" in kinds and Schema(schema).conform(value)[1] else value
    return text
