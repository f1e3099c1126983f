"""The field types of specs. Each pairs a parser with the JSON Schema that editors see."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, PlainValidator, ValidationInfo, WithJsonSchema

from runner.errors import InvalidError
from runner.json_data import Json, to_text
from runner.language.diagnostics import FileError
from runner.language.spec import AlreadyReportedError, ParseContext, describe_value, get_context
from runner.language.templates import Count, DataTemplate, Template
from runner.language.validation import Schema
from runner.language.yaml_reader import Float, Map, Str, strip_locations

if TYPE_CHECKING:
    from runner.language.workflow import Workflow

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = r"([0-9]*\.?[0-9]+) ?(ms|s|m|h|d|)"
_MAX_SECONDS = 1e10


def _compile_template(text: str, context: ParseContext, *, expression: bool = False) -> Template:
    """Compile `text`. If it is invalid, report that and return a placeholder of unknown type."""
    location = getattr(text, "location", context.location)
    try:
        return Template(text, location, expression=expression)
    except FileError as error:
        context.diagnostics.extend(error.diagnostics)
        return Template("null", location, expression=True)


def _scalar_to_text(raw: Any) -> str:
    """Return a string, a number or a boolean as text. A decimal keeps its spelling."""
    if isinstance(raw, Float):
        return raw.written
    if isinstance(raw, str | int | float):
        return to_text(raw)
    hint = "" if raw is None else "; quote text that contains `: ` or starts with a bracket"
    raise ValueError(f"expected text, not {describe_value(raw)}{hint}")


def parse_text(raw: Any, info: ValidationInfo) -> Template:
    return _compile_template(_scalar_to_text(raw), get_context(info))


def _parse_expression(raw: Any, info: ValidationInfo) -> Template:
    template = _compile_template(_scalar_to_text(raw), get_context(info), expression=True)
    if not template.is_expression:
        raise ValueError(
            "this evaluates to text, because part of it is outside `{{ }}`; write one expression, without braces"
        )
    return template


def _compile_data(raw: Any, context: ParseContext) -> Any:
    """Replace every string in `raw`, except keys, with a template."""
    if isinstance(raw, Map):
        for key in raw:
            if re.search(r"\{\{.*\}\}", key):
                message = 'templates in keys are not evaluated; write the mapping as `"{{ {KEY: VALUE} }}"`'
                context.report(raw.key_locations[key], message, warning=True)
        return {key: _compile_data(item, context) for key, item in raw.items()}
    if isinstance(raw, list):
        return [_compile_data(item, context) for item in raw]
    if isinstance(raw, str):
        return _compile_template(raw, context)
    return strip_locations(raw)


def _parse_data(raw: Any, info: ValidationInfo) -> DataTemplate:
    return DataTemplate(_compile_data(raw, get_context(info)))


def _parse_reply(raw: Any, info: ValidationInfo) -> DataTemplate:
    return _parse_data(raw.written if isinstance(raw, Float) else raw, info)


def _parse_arguments(raw: Any, info: ValidationInfo) -> DataTemplate:
    tree = _parse_data(raw, info)
    is_expression = isinstance(tree.root, Template) and tree.root.is_expression
    if not isinstance(tree.root, dict) and not is_expression:
        raise ValueError(f"expected a mapping of names to values, such as `{{name: value}}`, not {describe_value(raw)}")
    return tree


def _parse_items(raw: Any, info: ValidationInfo) -> DataTemplate:
    if isinstance(raw, list):
        return _parse_data(raw, info)
    return DataTemplate(_parse_expression(raw, info))


def _parse_count(raw: Any, info: ValidationInfo) -> Count:
    if type(raw) is int and raw >= 1:
        return Count(raw)
    if isinstance(raw, str) and "{{" in raw:
        return Count(_parse_expression(raw, info))
    raise ValueError(f'expected a whole number of at least 1, or "{{{{ inputs.NAME }}}}", not {describe_value(raw)}')


def parse_duration(raw: Any) -> float:
    """Convert a number of seconds, or a duration such as `2m`, to seconds. Raises `ValueError`."""
    if type(raw) is int or isinstance(raw, float):
        if 0 <= raw < _MAX_SECONDS and math.isfinite(raw):
            return float(raw)
    elif isinstance(raw, str) and (match := re.fullmatch(_DURATION, raw)):
        amount, unit = match.groups()
        return parse_duration(float(amount) * _SECONDS_PER_UNIT[unit])
    raise ValueError(
        f"expected seconds, or a duration such as `250ms`, `30s`, `2m`, `1h` or `7d`, not {describe_value(raw)}"
    )


def _parse_fields(raw: Any, info: ValidationInfo) -> Schema:
    if not isinstance(raw, Map):
        raise ValueError(
            f"expected a mapping of names to types, such as `{{topic: string}}`, not {describe_value(raw)}"
        )
    return get_context(info).types.parse_schema(raw, raw.location)


def _parse_returns(raw: Any, info: ValidationInfo) -> Schema:
    if isinstance(raw, Str):
        return get_context(info).types.parse_schema(raw, raw.location)
    return _parse_fields(raw, info)


class IncludedWorkflow:
    """Another workflow file. It is wrapped so that `Spec.templates` does not descend into it."""

    def __init__(self, workflow: "Workflow") -> None:
        self.workflow = workflow


def _load_included_workflow(raw: Any, info: ValidationInfo) -> IncludedWorkflow:
    try:
        workflow = get_context(info).load_workflow(str(_scalar_to_text(raw)))
    except InvalidError as error:
        raise ValueError(str(error)) from error
    if workflow is None:
        raise AlreadyReportedError
    return IncludedWorkflow(workflow)


def _to_list(raw: Any) -> Any:
    return raw if isinstance(raw, list) else [raw]


def one_or_more(item_type: Any) -> BeforeValidator:
    """Return a validator that accepts a single item in place of a list."""
    return BeforeValidator(_to_list, json_schema_input_type=item_type | list[item_type])


def _parsed_by(parser: Callable[..., Any], editor_schema: Json) -> tuple[PlainValidator, WithJsonSchema]:
    return PlainValidator(parser), WithJsonSchema(editor_schema)


_SCALAR_SCHEMA = {"type": ["string", "number", "boolean"]}
_COUNT_SCHEMA = {"type": ["integer", "string"], "minimum": 1, "pattern": r"\{\{"}
TYPES_BY_NAME_SCHEMA = {"type": "object", "additionalProperties": {"x-use": "Type"}}

Text = Annotated[Template, *_parsed_by(parse_text, _SCALAR_SCHEMA)]
"""A template."""
Expression = Annotated[Template, *_parsed_by(_parse_expression, _SCALAR_SCHEMA)]
"""One expression, with or without braces."""
Data = Annotated[DataTemplate, *_parsed_by(_parse_data, {})]
"""Any data, with templates at any depth."""
ExampleReply = Annotated[DataTemplate, *_parsed_by(_parse_reply, {})]
"""Like `Data`, but a bare decimal keeps its spelling."""
Arguments = Annotated[DataTemplate, *_parsed_by(_parse_arguments, {"type": ["object", "string"]})]
"""A mapping with templates, or an expression that evaluates to a mapping."""
Items = Annotated[DataTemplate, *_parsed_by(_parse_items, {"type": ["array", "string"]})]
"""A list with templates, or an expression that evaluates to a list."""
CountField = Annotated[Count, *_parsed_by(_parse_count, _COUNT_SCHEMA)]
Seconds = Annotated[float, *_parsed_by(parse_duration, {"type": ["number", "string"], "pattern": f"^{_DURATION}$"})]
Fields = Annotated[Schema, *_parsed_by(_parse_fields, TYPES_BY_NAME_SCHEMA)]
"""A mapping of field names to types."""
Returns = Annotated[Schema, *_parsed_by(_parse_returns, {"anyOf": [{"type": "string"}, TYPES_BY_NAME_SCHEMA]})]
"""Like `Fields`, or the name of a type."""
WorkflowFile = Annotated[IncludedWorkflow, *_parsed_by(_load_included_workflow, {"type": "string"})]
"""The path of another workflow, which is loaded along with this one."""
Label = Annotated[str, BeforeValidator(_scalar_to_text), WithJsonSchema(_SCALAR_SCHEMA)]
"""Literal text, which is not a template."""
Names = Annotated[list[str], one_or_more(str)]
