"""A Python function's signature: its JSON Schemas, and JSON arguments as the types that it names."""

import inspect
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from runner.json_data import Json, from_json, to_json

_DATE = r"\d{4}-[01]\d-[0-3]\d[Tt ]"
_TIME = r"[0-2]\d:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_OFFSET = r"([Zz]|[+-]\d\d:\d\d)?"
_DURATION = r"-?P(\d+[YMWD])*(T(\d+(\.\d+)?[HMS])+)?"


class Signature:
    def __init__(self, function: Callable[..., Any], *, declared: bool) -> None:
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = "\n\n".join(part for part in (doc.short_description, doc.long_description) if part)
        names = _names_around(function)
        signature = _evaluated(function, names)
        self.returns, parameters = signature.return_annotation, signature.parameters.values()
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.named = {f"field_{index}": parameter for index, parameter in enumerate(named)}
        notes = {param.arg_name: param.description for param in doc.params}
        fields: dict[str, Any] = {field: _field(p, notes.get(p.name)) for field, p in self.named.items()}
        is_open = any(p.kind is p.VAR_KEYWORD for p in parameters)
        config = ConfigDict(extra="allow" if is_open else "forbid", arbitrary_types_allowed=declared)
        self.model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
        self.model.model_rebuild(_types_namespace=names)  # a name that is not defined fails now, not in a call

    def schema(self) -> dict[str, Json]:
        schema = self.model.model_json_schema(schema_generator=_Schemas)
        del schema["title"]
        return {"required": [], **_inlined(schema)}

    def result_schema(self) -> dict[str, Json] | None:
        try:
            return _inlined(TypeAdapter(self.returns).json_schema(mode="serialization", schema_generator=_Schemas))
        except Exception:  # it only makes mock runs more lifelike
            return None

    def arguments(self, args: Json) -> tuple[list[Any], dict[str, Any]]:
        """Those by position and those by name. The function's own defaults are left to it."""
        parsed = self.model.model_validate(from_json(to_json(args)))  # a copy: it may change them
        named = {
            p.name: getattr(parsed, field)
            for field, p in self.named.items()
            if p.name in args or p.default is p.empty or isinstance(p.default, FieldInfo)
        }
        positional = [named.pop(p.name, p.default) for p in self.named.values() if p.kind is p.POSITIONAL_ONLY]
        return positional, named | (parsed.model_extra or {})


class _Schemas(GenerateJsonSchema):
    """JSON Schema's formats refuse much that Python's types hold: a time with no offset, a fraction of a duration."""

    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}  # as `n=UNSET`

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def datetime_schema(self, schema: Any) -> dict[str, Json]:
        return self._local(schema, super().datetime_schema(schema), _DATE + _TIME)

    def time_schema(self, schema: Any) -> dict[str, Json]:
        return self._local(schema, super().time_schema(schema), _TIME)

    def timedelta_schema(self, schema: Any) -> dict[str, Json]:
        return self._widened(super().timedelta_schema(schema), _DURATION)

    def _local(self, schema: Mapping[str, Any], strict: dict[str, Json], pattern: str) -> dict[str, Json]:
        zone = schema.get("tz_constraint")
        return self._widened(strict, pattern + ("" if zone else _OFFSET)) if zone in (None, "naive") else strict

    def _widened(self, strict: dict[str, Json], pattern: str) -> dict[str, Json]:
        """A result keeps the format as well, which mock runs make up values by."""
        if "format" not in strict:
            return strict
        wide = {"type": "string", "pattern": f"^{pattern}$"}
        return wide if self.mode == "validation" else {"anyOf": [strict, wide]}


def _names_around(function: Callable[..., Any]) -> dict[str, Any]:
    inner = inspect.unwrap(getattr(function, "func", function))
    return getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})


def _evaluated(function: Callable[..., Any], names: dict[str, Any]) -> inspect.Signature:
    """With annotations evaluated, at any depth. One that only type checkers can resolve counts as any."""

    def resolved(annotation: Any) -> Any:
        try:
            holder = SimpleNamespace(__annotations__={"it": annotation})
            return get_type_hints(holder, names, {}, include_extras=True)["it"]
        except (NameError, AttributeError):
            return Any

    signature = inspect.signature(function)
    parameters = [p.replace(annotation=resolved(p.annotation)) for p in signature.parameters.values()]
    return signature.replace(parameters=parameters, return_annotation=resolved(signature.return_annotation))


def _field(parameter: inspect.Parameter, note: str | None) -> Any:
    kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    own = Field(alias=parameter.name, description=note) if note else Field(alias=parameter.name)
    if isinstance(parameter.default, FieldInfo):
        return Annotated[kind, own, parameter.default]
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind | None if default is None else kind, own], default


def _inlined(schema: dict[str, Json]) -> dict[str, Json]:
    """Without `$ref`, which some providers refuse. Inside itself, a type counts as any."""
    named = schema.pop("$defs", {})

    def resolved(part: Json, inside: frozenset[str]) -> Json:
        if isinstance(part, list):
            return [resolved(item, inside) for item in part]
        if not isinstance(part, dict):
            return part
        if isinstance(part.get("$ref"), str):
            name, rest = part["$ref"].rpartition("/")[2], {k: v for k, v in part.items() if k != "$ref"}
            return rest if name in inside else resolved(named[name] | rest, inside | {name})
        return {key: resolved(item, inside) for key, item in part.items()}

    return dict(resolved(schema, frozenset()))
