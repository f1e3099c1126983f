"""Derives JSON Schemas from a Python function's signature, and converts JSON arguments to its annotated types."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from runner.json_data import Json, from_json, to_json

_DATE_PATTERN = r"\d{4}-[01]\d-[0-3]\d[Tt ]"
_TIME_PATTERN = r"[0-2]\d:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_OFFSET_PATTERN = r"([Zz]|[+-]\d\d:\d\d)?"
_DURATION_PATTERN = r"-?P(\d+[YMWD])*(T(\d+(\.\d+)?[HMS])+)?"


class ToolSignature:
    def __init__(self, function: Callable[..., Any], *, has_declared_params: bool) -> None:
        """Inspect `function`. If the workflow declares its `params`, annotations do not have to be JSON types."""
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        paragraphs = [docstring.short_description, docstring.long_description]
        self.description = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)

        namespace = _get_globals(function)
        signature = _resolve_signature(function, namespace)
        self._return_type = signature.return_annotation
        parameters = signature.parameters.values()
        named = [each for each in parameters if each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)]
        # Fields are numbered and aliased, because pydantic reserves names such as `model_config` and `_private`.
        self._parameters = {f"field_{index}": parameter for index, parameter in enumerate(named)}

        descriptions = {param.arg_name: param.description for param in docstring.params}
        fields: dict[str, Any] = {
            field_name: _define_field(parameter, descriptions.get(parameter.name))
            for field_name, parameter in self._parameters.items()
        }
        takes_kwargs = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        config = ConfigDict(extra="allow" if takes_kwargs else "forbid", arbitrary_types_allowed=has_declared_params)
        self._model: type[BaseModel] = create_model("Arguments", __config__=config, **fields)
        self._model.model_rebuild(_types_namespace=namespace)  # An undefined name fails here, not during a call.

    def params_schema(self) -> dict[str, Json]:
        schema = self._model.model_json_schema(schema_generator=_ToolSchemaGenerator)
        del schema["title"]
        return {"required": [], **_inline_refs(schema)}

    def result_schema(self) -> dict[str, Json] | None:
        try:
            adapter = TypeAdapter(self._return_type)
            return _inline_refs(adapter.json_schema(mode="serialization", schema_generator=_ToolSchemaGenerator))
        except Exception:  # The schema is optional: it only makes mock runs more realistic.
            return None

    def bind(self, arguments: Json) -> tuple[list[Any], dict[str, Any]]:
        """Validate `arguments`, and return them as `args` and `kwargs`. The function applies its own defaults."""
        validated = self._validate(to_json(arguments))  # A copy, because the function may mutate its arguments.
        args = []
        kwargs = {}
        for field_name, parameter in self._parameters.items():
            has_own_default = parameter.default is not Parameter.empty and not isinstance(parameter.default, FieldInfo)
            uses_own_default = has_own_default and parameter.name not in arguments
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                args.append(parameter.default if uses_own_default else getattr(validated, field_name))
            elif not uses_own_default:
                kwargs[parameter.name] = getattr(validated, field_name)
        kwargs.update(validated.model_extra or {})
        return args, kwargs

    def _validate(self, arguments: str) -> BaseModel:
        try:
            return self._model.model_validate(from_json(arguments))
        except ValidationError as error:
            if all(detail["type"] != "tuple_type" for detail in error.errors()):
                raise
        return self._model.model_validate_json(arguments)  # A strict model takes a list for a tuple only from JSON.


class _ToolSchemaGenerator(GenerateJsonSchema):
    """Omits field titles, and describes times with patterns.

    JSON Schema's formats reject values that Python's types accept: a time without an offset, or a fractional duration.
    """

    # A sentinel default, as in `n=UNSET`, needs no warning.
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def datetime_schema(self, schema: Any) -> dict[str, Json]:
        return self._allow_local_time(schema, super().datetime_schema(schema), _DATE_PATTERN + _TIME_PATTERN)

    def time_schema(self, schema: Any) -> dict[str, Json]:
        return self._allow_local_time(schema, super().time_schema(schema), _TIME_PATTERN)

    def timedelta_schema(self, schema: Any) -> dict[str, Json]:
        return self._allow_pattern(super().timedelta_schema(schema), _DURATION_PATTERN)

    def _allow_local_time(self, schema: Mapping[str, Any], strict: dict[str, Json], pattern: str) -> dict[str, Json]:
        constraint = schema.get("tz_constraint")
        if constraint is None:
            return self._allow_pattern(strict, pattern + _OFFSET_PATTERN)
        if constraint == "naive":
            return self._allow_pattern(strict, pattern)
        return strict

    def _allow_pattern(self, strict: dict[str, Json], pattern: str) -> dict[str, Json]:
        if "format" not in strict:
            return strict
        lenient = {"type": "string", "pattern": f"^{pattern}$"}
        if self.mode == "validation":
            return lenient
        return {"anyOf": [strict, lenient]}  # A result keeps the format too, because mock values are based on it.


def _get_globals(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the globals of the module that defines `function`, looking through `partial` and decorators."""
    inner = inspect.unwrap(getattr(function, "func", function))
    return getattr(inner, "__globals__", None) or getattr(inspect.getmodule(inner), "__dict__", {})


def _resolve_signature(function: Callable[..., Any], namespace: dict[str, Any]) -> inspect.Signature:
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=_resolve_annotation(parameter.annotation, namespace))
        for parameter in signature.parameters.values()
    ]
    return_type = _resolve_annotation(signature.return_annotation, namespace)
    return signature.replace(parameters=parameters, return_annotation=return_type)


def _resolve_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Evaluate string annotations, at any depth. One that only a type checker can resolve becomes `Any`."""
    holder = SimpleNamespace(__annotations__={"value": annotation})
    try:
        return get_type_hints(holder, namespace, {}, include_extras=True)["value"]
    except (NameError, AttributeError):
        return Any


def _define_field(parameter: Parameter, description: str | None) -> Any:
    """Return the parameter as a field definition for `create_model`."""
    annotation: Any = Any if parameter.annotation is Parameter.empty else parameter.annotation
    field = Field(alias=parameter.name, description=description) if description else Field(alias=parameter.name)
    if isinstance(parameter.default, FieldInfo):
        return Annotated[annotation, field, parameter.default]
    if parameter.default is None:  # `n: int = None` accepts null.
        annotation = annotation | None
    default = ... if parameter.default is Parameter.empty else parameter.default
    return Annotated[annotation, field], default


def _inline_refs(schema: dict[str, Json]) -> dict[str, Json]:
    """Replace each `$ref`, which some providers reject, with its definition. A recursive one accepts any value."""
    definitions = schema.pop("$defs", {})

    def inline(part: Json, enclosing_names: frozenset[str]) -> Json:
        if isinstance(part, list):
            return [inline(item, enclosing_names) for item in part]
        if not isinstance(part, dict):
            return part
        if not isinstance(part.get("$ref"), str):
            return {key: inline(item, enclosing_names) for key, item in part.items()}
        name = part["$ref"].rpartition("/")[2]
        other_keywords = {key: item for key, item in part.items() if key != "$ref"}
        if name in enclosing_names:
            return other_keywords
        return inline(definitions[name] | other_keywords, enclosing_names | {name})

    return dict(inline(schema, frozenset()))
