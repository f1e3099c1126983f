"""The short way of writing types, turned into self-contained JSON Schema."""

import re
from typing import Any

from runner.errors import suggest
from runner.json_data import Json
from runner.language.diagnostics import Diagnostic, SourceLocation
from runner.language.validation import FILE_FORMAT, Schema, as_written, schema_fault
from runner.language.yaml_reader import Map, Seq, plain

MAX_PARTS = 10_000
"""Of one type, with the types that it names written out."""

BASIC: dict[str, dict[str, Json]] = {
    **{name: {"type": name} for name in ("string", "number", "integer", "boolean", "object")},
    "any": {},
    "file": {"type": "string", "format": FILE_FORMAT},
}
_ALSO_KNOWN_AS = {"str": "string", "text": "string", "float": "number", "int": "integer", "bool": "boolean"}
_ALSO_KNOWN_AS |= {"dict": "object", "list": "any[]", "array": "any[]", "image": "file"}
_ONE = ("items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames")
_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPPING = ("properties", "patternProperties", "dependentSchemas")
_PLAIN = (
    *("title", "description", "default", "examples", "enum", "const", "format", "pattern", "required", "deprecated"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties"),
    *("dependentRequired", "$comment"),
)
KEYWORDS = ("type", "fields", "extends", *_PLAIN, *_ONE, *_LIST, *_MAPPING)


class Types:
    """A file's named types. A faulty type is reported and then counts as `any`."""

    def __init__(self, named: Any, faults: list[Diagnostic]) -> None:
        self.faults = faults
        self.named = named if isinstance(named, Map) else None
        self.done: dict[str, tuple[dict[str, Json], int]] = {}
        self.open: list[str] = []
        self.parts = 0
        for name, place in self.named.key_locations.items() if self.named else ():
            if name in BASIC or not name.isidentifier():
                self.refuse(place, f"`{name}` cannot name a type; choose a word of your own, such as `Answer`")
            self.parts = 0
            self.of_name(name, place)

    def refuse(self, place: SourceLocation, message: str) -> dict[str, Json]:
        self.faults.append(Diagnostic(place, message))
        return {}

    def schema(self, written: Any, place: SourceLocation) -> Schema:
        """For a mapping of field names to types, or for one type's name."""
        self.parts = 0
        if isinstance(written, str):
            return Schema(self.of_name(written, place))
        faults = len(self.faults)
        fields = self.of_fields(written, place)
        if (
            self.faults[faults:]
            and written.keys() <= set(KEYWORDS)
            and written.keys() & {"type", "enum", "fields", "properties"}
        ):
            message = "this lists field names with their types, and is no JSON Schema itself"
            self.faults[faults:] = [Diagnostic(place, f"{message}; make it a field's type, or name it under `types`")]
            return Schema({"required": [], "additionalProperties": True})
        return Schema(fields)

    def of_fields(self, written: Any, place: SourceLocation, base: Json = None) -> dict[str, Json]:
        if not isinstance(written, Map):
            return self.refuse(place, "expected field names with their types, such as `{score: number}`")
        fields = dict(base["properties"]) if base else {}
        fields |= {name: self.of(field, written.locations[name]) for name, field in written.items()}
        required = [name for name, field in fields.items() if "default" not in field]
        return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}

    def of(self, written: Any, place: SourceLocation) -> dict[str, Json]:
        self.parts += 1
        if isinstance(written, str):
            return self.of_name(written, place)
        if isinstance(written, Map):
            return self.of_mapping(written)
        if isinstance(written, Seq):
            return self.refuse(
                place, 'a list is no type; write `"string[]"` for a list, or `{enum: [...]}` for a choice'
            )
        return self.refuse(place, "expected a type, such as `string`; a default is written `{type: ..., default: ...}`")

    def of_name(self, name: str, place: SourceLocation) -> dict[str, Json]:
        if listed := re.fullmatch(r"(.+?)((?:\[\]){1,8})", name):
            schema = self.of_name(listed[1], place)
            for _ in range(len(listed[2]) // 2):
                schema = {"type": "array", "items": schema}
            return schema
        if name in BASIC:
            return BASIC[name]
        if not self.named or name not in self.named:
            mend = suggest(name, [*BASIC, *(self.named or ())])
            mend = f"did you mean `{_ALSO_KNOWN_AS[name]}`?" if name in _ALSO_KNOWN_AS else mend
            return self.refuse(place, f"unknown type `{name}`; {mend}")
        if name in self.open or len(self.open) > 32:
            return self.refuse(place, f"the type `{name}` holds itself or is nested too deeply; use `any` inside it")
        if name not in self.done:
            outer, self.parts = self.parts, 0
            self.open.append(name)
            self.done[name] = (self.of(self.named[name], self.named.locations[name]), self.parts)
            self.open.pop()
            self.parts = outer
        schema, parts = self.done[name]
        if self.parts + parts > MAX_PARTS:
            return self.refuse(place, f"written out, this type grows past the limit of {MAX_PARTS:,} parts")
        self.parts += parts
        return schema

    def of_mapping(self, written: Map) -> dict[str, Json]:
        faults = len(self.faults)
        schema = dict(self.base_of(written))
        for keyword, value in written.items():
            if keyword not in KEYWORDS:
                mend = "name the type under `types`" if keyword.startswith("$") else suggest(keyword, KEYWORDS[:7])
                near = suggest(keyword, KEYWORDS)
                mend = near if near.startswith("did") else f"{mend}; a nested record is written `{{fields: ...}}`"
                self.refuse(written.key_locations[keyword], f"unknown keyword `{keyword}` in a type; {mend}")
            elif keyword not in ("type", "fields", "extends"):
                schema[keyword] = self.of_keyword(keyword, value, written.locations[keyword])
        if isinstance(written.get("properties"), Map) and "required" not in written:
            schema["required"] = [name for name, field in schema["properties"].items() if "default" not in field]
        if "properties" in schema:
            schema.setdefault("type", "object")
        if len(self.faults) > faults:
            return {}
        if fault := schema_fault(schema):
            keyword, message = fault
            return self.refuse(written.locations.get(keyword, written.location), message)
        return self.with_default(schema, written) if "default" in schema else schema

    def base_of(self, written: Map) -> dict[str, Json]:
        """What `type`, `extends` and `fields` say."""
        base: dict[str, Json] = {}
        if "extends" in written:
            base = self.of(written["extends"], written.locations["extends"])
            if base and "properties" not in base:
                return self.refuse(written.locations["extends"], "`extends` has to name a type with fields")
        if "fields" in written:
            return self.of_fields(written["fields"], written.locations["fields"], base)
        if "type" not in written:
            return base
        kind, place = written["type"], written.locations["type"]
        if isinstance(kind, Seq):
            options = [self.of_kind(one, at) for one, at in zip(kind, kind.locations, strict=True)]
            simple = all(list(option) == ["type"] for option in options)
            return {"type": [option["type"] for option in options]} if simple else {"anyOf": options}
        return self.of_kind(kind, place)

    def of_kind(self, kind: Any, place: SourceLocation) -> dict[str, Json]:
        return {"type": str(kind or "null")} if kind in ("array", "null", None) else self.of(kind, place)

    def of_keyword(self, keyword: str, value: Any, place: SourceLocation) -> Json:
        if keyword in _ONE and not isinstance(value, bool):
            return self.of(value, place)
        if keyword in _LIST and isinstance(value, Seq):
            return [self.of_kind(one, at) for one, at in zip(value, value.locations, strict=True)]
        if keyword in _MAPPING and isinstance(value, Map):
            return {name: self.of(one, value.locations[name]) for name, one in value.items()}
        return plain(value)

    def with_default(self, schema: dict[str, Json], written: Map) -> dict[str, Json]:
        if schema["default"] is None:  # the way to say "optional": it may then also be given as null
            notes: dict[str, Json] = {key: schema.pop(key) for key in ("default", "description") if key in schema}
            return {"anyOf": [schema, {"type": "null"}], **notes}
        default, faults = Schema(schema).conform(as_written(written["default"], schema))
        if faults:
            self.refuse(written.locations["default"], f"the default does not fit its type: {faults[0]}")
        return schema | {"default": default}
