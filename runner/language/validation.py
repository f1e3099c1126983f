"""Validates values against JSON Schema, with error messages that a person or a model can act on.

The messages of `Schema.conform` are sent to models, so rewording one changes request fingerprints.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from runner.errors import suggest
from runner.json_data import Json, abbreviate, from_json, replace_surrogates, to_text
from runner.language.comparison import match_spelling
from runner.language.yaml_reader import Float, strip_locations

FILE_FORMAT = "file-path"

_MAX_ERRORS = 10
_MAX_ENUM_LENGTH = 400
_SIMPLE_SCHEMAS = {str: {"type": "string"}, int: {"type": "integer"}, bool: {"type": "boolean"}}
_SIMPLE_OBJECT_KEYWORDS = {"type", "properties", "required", "additionalProperties"}
_VALUE_PLACEHOLDER = "<the value>"
"""Replaces the value in the validator's messages, which would otherwise quote it in full."""


def _build_validator(schema: Mapping[str, Json]) -> Any:
    import jsonschema_rs

    def reject_remote_reference(uri: str) -> Any:
        raise ValueError(f"a schema may not load {uri}")

    return jsonschema_rs.validator_for(
        _relax_recursive_unions(dict(schema)),
        validate_formats=True,
        retriever=reject_remote_reference,
        mask=_VALUE_PLACEHOLDER,
    )


def _relax_recursive_unions(schema: Json) -> Json:
    """Turn `oneOf` into `anyOf` in a tagged union that has `{}` as a member, or no other member could be valid.

    A Python tool's schema has `{}` where a type contains itself. That schema is part of request fingerprints, so only
    the validator's copy is changed.
    """
    if isinstance(schema, list):
        return [_relax_recursive_unions(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    relaxed = {key: _relax_recursive_unions(item) for key, item in schema.items()}
    match relaxed:
        case {"discriminator": _, "oneOf": list() as members} if {} in members:
            relaxed["anyOf"] = relaxed.pop("oneOf")
    return relaxed


def _format_validator_message(error: Any) -> str:
    return str(error.message.replace(_VALUE_PLACEHOLDER, abbreviate(error.instance)))


def find_schema_error(schema: Mapping[str, Json]) -> tuple[str, str] | None:
    """Return the keyword that makes `schema` invalid and an error message, or None if it is valid."""
    import jsonschema_rs

    try:
        _build_validator(schema)
    except jsonschema_rs.ValidationError as error:
        keyword = str(error.instance_path[0]) if error.instance_path else "type"
        if keyword == "required":
            return keyword, "`required` must be a list of field names; to make one field optional, give it a `default`"
        return keyword, f"`{keyword}` is not valid here: {_format_validator_message(error)}"
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        return "type", str(error)
    return None


def non_null_schema(schema: Json) -> Mapping[str, Json]:
    """Return the type that an optional value has when it is not null. Any other schema is returned as it is."""
    match schema:
        case {"anyOf": [dict() as inner, {"type": "null"}]}:
            return inner
        case _:
            return schema if isinstance(schema, Mapping) else {}


def map_values(value: Any, schema: Json, transform: Callable[[Any, Mapping[str, Json]], Any]) -> Json:
    """Apply `transform` to `value`, and then to each nested value that the schema describes."""
    schema = non_null_schema(schema)
    value = transform(value, schema)
    if isinstance(value, dict):
        fields = schema.get("properties") or {}
        additional = schema.get("additionalProperties")
        if fields or isinstance(additional, dict):
            return {key: map_values(item, fields.get(key, additional), transform) for key, item in value.items()}
    if isinstance(value, list) and schema.get("items"):
        return [map_values(item, schema["items"], transform) for item in value]
    return value


def yaml_to_json(value: Any, schema: Json) -> Json:
    """Convert YAML data to JSON. Where the schema expects a string, an unquoted `1.10` becomes "1.10"."""

    def restore_spelling(value: Any, schema: Mapping[str, Json]) -> Any:
        if schema.get("type") != "string" or not isinstance(value, int | float):
            return value
        return value.written if isinstance(value, Float) else to_text(value)

    return strip_locations(map_values(value, schema, restore_spelling))


class Schema:
    """A JSON Schema that can validate values."""

    def __init__(self, json: Mapping[str, Json]) -> None:
        self.json = json

    @property
    def fields(self) -> Mapping[str, Json]:
        return self.json.get("properties") or {}

    @cached_property
    def _validator(self) -> Any:
        return _build_validator(self.json)

    def without(self, names: Mapping[str, object]) -> "Schema":
        """Return this schema without the given fields."""
        fields = {name: field for name, field in self.fields.items() if name not in names}
        required = [name for name in self.json.get("required", ()) if name not in names]
        return Schema({**self.json, "properties": fields, "required": required})

    def conform(self, value: Json, *, drop_unknown: bool = False, fill: bool = True) -> tuple[Json, list[str]]:
        """Normalize and validate `value`, and return it with a list of error messages.

        `fill` adds the defaults of missing fields. `drop_unknown` removes the fields that the schema does not allow.
        """

        def normalize(value: Json, schema: Mapping[str, Json]) -> Json:
            if isinstance(value, float) and schema.get("type") == "integer" and value.is_integer():
                return int(value)
            if isinstance(value, str):
                return match_spelling(value, schema.get("enum") or [schema.get("const")])
            fields = schema.get("properties")
            if not isinstance(value, dict) or not fields:
                return value
            if drop_unknown and schema.get("additionalProperties") is False:
                value = {key: item for key, item in value.items() if key in fields}
            return _with_defaults(value, fields) if fill else value

        try:
            value = map_values(value, self.json, normalize)
            if self._is_trivially_valid(value) or self._validator.is_valid(value):
                return value, []
            messages = [message for error in self._validator.iter_errors(value) for message in self._describe(error)]
        except ValueError as error:
            return value, [f"it is not JSON data ({error})"]
        return value, messages[:_MAX_ERRORS]

    def _is_trivially_valid(self, value: Json) -> bool:
        """Accept an object with only simple fields, as most inputs are, without importing the validator.

        The validator takes a tenth of a run's memory. False means only that it has to decide.
        """
        return (
            isinstance(value, dict)
            and self.json.keys() <= _SIMPLE_OBJECT_KEYWORDS
            and self.json.get("type") == "object"
            and value.keys() >= set(self.json.get("required", ()))
            and all(_matches_simple_schema(item, self.fields.get(key)) for key, item in value.items())
        )

    def _describe(self, error: Any) -> Iterator[str]:
        """Yield the messages for one of the validator's errors."""
        from jsonschema_rs import ValidationErrorKind

        kind = error.kind
        path = error.instance_path
        if isinstance(kind, ValidationErrorKind.Required):
            yield f"`{_format_path([*path, str(kind.property)])}` is missing"
        elif isinstance(kind, ValidationErrorKind.AdditionalProperties):
            known_fields = self._schema_at(path).get("properties", ())
            for key in kind.unexpected:
                yield f"`{_format_path([*path, key])}` is unknown; {suggest(key, known_fields)}"
        elif isinstance(kind, ValidationErrorKind.AnyOf) and _is_optional_type(kind.context):
            for inner_error in kind.context[0]:
                yield from self._describe(inner_error)
        else:
            if isinstance(kind, ValidationErrorKind.Enum):
                message = f"{abbreviate(error.instance)} is not one of {abbreviate(kind.options, _MAX_ENUM_LENGTH)}"
            else:
                message = _format_validator_message(error)
            yield f"`{_format_path(path)}`: {message}" if path else message

    def _schema_at(self, path: Iterable[str | int]) -> Mapping[str, Json]:
        schema = self.json
        for step in path:
            child = schema.get("items") if isinstance(step, int) else schema.get("properties", {}).get(step)
            schema = non_null_schema(child)
        return schema


def _with_defaults(value: dict[str, Json], fields: Mapping[str, Json]) -> dict[str, Json]:
    completed = dict(value)
    for key, field in fields.items():
        if key not in value and isinstance(field, dict) and "default" in field:
            completed[key] = field["default"]
    return completed


def _matches_simple_schema(value: Json, schema: Json) -> bool:
    if type(value) not in _SIMPLE_SCHEMAS or schema != _SIMPLE_SCHEMAS[type(value)]:
        return False
    return not isinstance(value, str) or replace_surrogates(value) == value


def _is_optional_type(errors_by_option: list[Any]) -> bool:
    """Return whether a failed `anyOf` has two options, of which the second is null."""
    if len(errors_by_option) != 2:
        return False
    return all(getattr(error.kind, "types", None) == ["null"] for error in errors_by_option[1])


def _format_path(path: Iterable[str | int]) -> str:
    """Format `["a", 0, "b"]` as `a[0].b`."""
    steps = [f"[{step}]" if isinstance(step, int) else f".{step}" for step in path]
    return "".join(steps).removeprefix(".")


def parse_as(text: str, schema: Json) -> Json:
    """Convert text that a person typed to the type that `schema` expects. The result is not validated."""
    value_schema = non_null_schema(schema)
    is_optional = value_schema is not schema
    expected_type = value_schema.get("type")
    if expected_type == "string" or text in value_schema.get("enum", ()):
        return text
    stripped = text.strip()
    if expected_type == "boolean" and stripped.lower() in ("true", "false"):
        return stripped.lower() == "true"
    if expected_type in ("integer", "number") and stripped.isascii():
        with suppress(ValueError):
            return int(stripped) if stripped.lstrip("+-").isdigit() else from_json(stripped)
    if is_optional and expected_type and not stripped:
        return None
    try:
        value = from_json(text)
    except ValueError:
        return text
    if isinstance(expected_type, list) and "string" in expected_type:
        _, errors = Schema(value_schema).conform(value)
        if errors:
            return text
    return value
