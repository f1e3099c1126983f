"""The JSON Schema of a workflow file, for editors. It is generated from the specs."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from runner.json_data import Json
from runner.language.builtins import BUILTINS
from runner.language.field_docs import notes_of
from runner.language.nodes import NODE_KINDS
from runner.language.spec import Spec
from runner.language.templates import Count
from runner.language.tool_kinds import TOOL_KINDS
from runner.language.type_syntax import BASIC, KEYWORDS
from runner.language.validation import Schema
from runner.language.workflow import Workflow


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        if default is None or isinstance(default, Schema):
            return inner
        return inner | {"default": default.root if isinstance(default, Count) else default}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        for key, note in notes_of(schema["cls"]).items():
            generated["properties"][key] = generated["properties"][key] | {"description": note}
        return (
            generated
            | {"patternProperties": {"^x-": {}}}
            | ({"type": ["object", "string"]} if schema["cls"].short else {})
        )


def _ref(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def _one_of(kinds: Iterable[type[Spec]]) -> Json:
    return {"anyOf": [_ref(kind.__name__) for kind in kinds]}


def _linked(part: Json) -> Json:
    """Resolves the links that the specs leave as `x-use`."""
    if isinstance(part, dict):
        return _ref(part["x-use"]) if "x-use" in part else {key: _linked(item) for key, item in part.items()}
    return [_linked(item) for item in part] if isinstance(part, list) else part


def schema_of(root: type[Spec], *more: type[Spec]) -> dict[str, Json]:
    _, generated = models_json_schema(
        [(kind, "validation") for kind in (root, *more)],
        ref_template="#/definitions/{model}",
        schema_generator=_ForEditors,
    )
    named = _linked(generated["$defs"])
    return {"$schema": "http://json-schema.org/draft-07/schema#", **named.pop(root.__name__), "definitions": named}


def workflow_schema() -> dict[str, Json]:
    tools = [*(kind for key, kind in TOOL_KINDS.items() if key != "builtin"), *BUILTINS.values()]
    schema = schema_of(Workflow, *NODE_KINDS.values(), *tools)
    named = schema["definitions"]
    named |= {"Node": _one_of(NODE_KINDS.values()), "Tool": _one_of(tools)}
    fields = {"type": "object", "additionalProperties": _ref("Type")}
    keywords: Json = {keyword: {} for keyword in KEYWORDS} | {"fields": fields, "properties": fields}
    named["Type"] = {
        "description": "A type's name, that name followed by `[]`, `{fields: ...}`, or a JSON Schema.",
        "anyOf": [
            {"type": "string", "examples": [*BASIC, "string[]"]},
            {"type": "object", "properties": keywords, "additionalProperties": False},
        ],
    }
    return schema
