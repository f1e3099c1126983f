"""Generates the JSON Schemas in `schemas/`, which editors use for completion and help, from the specs."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from runner.json_data import Json
from runner.language.builtins import BUILTINS
from runner.language.field_docs import read_field_docs
from runner.language.nodes import NODE_KINDS
from runner.language.spec import Spec
from runner.language.templates import Count
from runner.language.tool_kinds import TOOL_KINDS
from runner.language.type_syntax import BASIC_TYPES, KEYWORDS
from runner.language.validation import Schema
from runner.language.workflow import Workflow


class _EditorSchemaGenerator(GenerateJsonSchema):
    """Omits titles and nulls, and adds field docstrings, `x-` keys and string shorthands."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        generated = self.generate_inner(schema["schema"])
        default = schema.get("default")
        if default is None or isinstance(default, Schema):
            return generated
        return generated | {"default": default.root if isinstance(default, Count) else default}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        spec_type = schema["cls"]
        generated: JsonSchemaValue = super().model_schema(schema) | {"patternProperties": {"^x-": {}}}
        properties = generated["properties"]
        for key, description in read_field_docs(spec_type).items():
            properties[key] = properties[key] | {"description": description}
        if spec_type.short:
            generated["type"] = ["object", "string"]
        return generated


def _ref(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def _any_of(spec_types: Iterable[type[Spec]]) -> Json:
    return {"anyOf": [_ref(spec_type.__name__) for spec_type in spec_types]}


def _resolve_links(schema: Json) -> Json:
    """Replace each `{"x-use": NAME}`, which specs write to refer to a definition, with a `$ref`."""
    if isinstance(schema, list):
        return [_resolve_links(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "x-use" in schema:
        return _ref(schema["x-use"])
    return {key: _resolve_links(item) for key, item in schema.items()}


def build_editor_schema(root: type[Spec], *extra_definitions: type[Spec]) -> dict[str, Json]:
    """Return the JSON Schema of a file whose top level is `root`."""
    _, generated = models_json_schema(
        [(spec_type, "validation") for spec_type in (root, *extra_definitions)],
        ref_template="#/definitions/{model}",
        schema_generator=_EditorSchemaGenerator,
    )
    definitions = _resolve_links(generated["$defs"])
    root_schema = definitions.pop(root.__name__)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root_schema, "definitions": definitions}


def build_workflow_schema() -> dict[str, Json]:
    tool_types = [tool_type for kind, tool_type in TOOL_KINDS.items() if kind != "builtin"]
    tool_types += BUILTINS.values()
    schema = build_editor_schema(Workflow, *NODE_KINDS.values(), *tool_types)
    schema["definitions"] |= {"Node": _any_of(NODE_KINDS.values()), "Tool": _any_of(tool_types), "Type": _type_schema()}
    return schema


def _type_schema() -> Json:
    fields = {"type": "object", "additionalProperties": _ref("Type")}
    keywords: Json = {keyword: {} for keyword in KEYWORDS} | {"fields": fields, "properties": fields}
    return {
        "description": "The name of a type, that name followed by `[]` for a list, `{fields: ...}`, or a JSON Schema.",
        "anyOf": [
            {"type": "string", "examples": [*BASIC_TYPES, "string[]"]},
            {"type": "object", "properties": keywords, "additionalProperties": False},
        ],
    }
