"""The kinds of value that a workflow file's keys hold."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, PlainValidator, ValidationInfo, WithJsonSchema

from runner.errors import InvalidError
from runner.json_data import Json, to_text
from runner.language.diagnostics import Diagnostic, FileError
from runner.language.spec import ParseContext, ReportedError, reading_of, seen
from runner.language.templates import Count, Template, Tree
from runner.language.validation import Schema
from runner.language.yaml_reader import Float, Map, Str, plain

if TYPE_CHECKING:
    from runner.language.workflow import Workflow


def _compiled(text: str, reading: ParseContext, *, expression: bool = False) -> Template:
    place = getattr(text, "location", reading.location)
    try:
        return Template(text, place, expression=expression)
    except FileError as error:
        reading.faults.extend(error.faults)
        return Template("null", place, expression=True)


def _spelled(raw: Any) -> str:
    if not isinstance(raw, str | int | float):
        mend = "; quote a text that holds `: ` or starts with a bracket" if raw is not None else ""
        raise ValueError(f"expected text, not {seen(raw)}{mend}")
    return raw.written if isinstance(raw, Float) else to_text(raw)


def text_of(raw: Any, info: ValidationInfo) -> Template:
    return _compiled(_spelled(raw), reading_of(info))


def _expression(raw: Any, info: ValidationInfo) -> Template:
    template = _compiled(_spelled(raw), reading_of(info), expression=True)
    if not template.is_expression:
        raise ValueError(
            "this gives text, since something stands outside `{{ }}`; write one expression, without braces"
        )
    return template


def _data(raw: Any, info: ValidationInfo) -> Tree:
    def compiled(part: Any) -> Any:
        if isinstance(part, Map):
            for key in (key for key in part if re.search(r"\{\{.*\}\}", key)):
                message = 'a key is no template, and stays as it is; write the mapping as `"{{ {KEY: VALUE} }}"`'
                reading_of(info).faults.append(Diagnostic(part.key_locations[key], message, warning=True))
            return {key: compiled(item) for key, item in part.items()}
        if isinstance(part, list):
            return [compiled(item) for item in part]
        return _compiled(part, reading_of(info)) if isinstance(part, str) else plain(part)

    return Tree(compiled(raw))


def _reply(raw: Any, info: ValidationInfo) -> Tree:
    return _data(raw.written if isinstance(raw, Float) else raw, info)


def _arguments(raw: Any, info: ValidationInfo) -> Tree:
    tree = _data(raw, info)
    if not isinstance(tree.root, dict) and not (isinstance(tree.root, Template) and tree.root.is_expression):
        raise ValueError(f"expected names with their values, such as `{{name: value}}`, not {seen(raw)}")
    return tree


def _items(raw: Any, info: ValidationInfo) -> Tree:
    return _data(raw, info) if isinstance(raw, list) else Tree(_expression(raw, info))


def _count(raw: Any, info: ValidationInfo) -> Count:
    if type(raw) is int and raw >= 1:
        return Count(raw)
    if isinstance(raw, str) and "{{" in raw:
        return Count(_expression(raw, info))
    raise ValueError(f'expected a whole number of at least 1, or "{{{{ inputs.NAME }}}}", not {seen(raw)}')


_UNITS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = r"([0-9]*\.?[0-9]+) ?(ms|s|m|h|d|)"


def seconds_of(raw: Any) -> float:
    if type(raw) is int or isinstance(raw, float):
        if 0 <= raw < 1e10 and math.isfinite(raw):
            return float(raw)
    elif isinstance(raw, str) and (match := re.fullmatch(_DURATION, raw)):
        return seconds_of(float(match[1]) * _UNITS[match[2]])
    raise ValueError(f"expected seconds, or a duration such as `250ms`, `30s`, `2m`, `1h` or `7d`, not {seen(raw)}")


def _fields(raw: Any, info: ValidationInfo) -> Schema:
    if not isinstance(raw, Map):
        raise ValueError(f"expected names with their types, such as `{{topic: string}}`, not {seen(raw)}")
    return reading_of(info).types.schema(raw, raw.location)


def _returns(raw: Any, info: ValidationInfo) -> Schema:
    return reading_of(info).types.schema(raw, raw.location) if isinstance(raw, Str) else _fields(raw, info)


class Included:
    def __init__(self, workflow: "Workflow") -> None:
        self.workflow = workflow


def _included(raw: Any, info: ValidationInfo) -> Included:
    try:
        workflow = reading_of(info).include(str(_spelled(raw)))
    except InvalidError as error:
        raise ValueError(str(error)) from None
    if workflow is None:
        raise ReportedError
    return Included(workflow)


def _read_by(reader: Callable[..., Any], schema: Json) -> tuple[PlainValidator, WithJsonSchema]:
    return PlainValidator(reader), WithJsonSchema(schema)


_SCALAR = {"type": ["string", "number", "boolean"]}
_FIELDS = {"type": "object", "additionalProperties": {"x-use": "Type"}}

Text = Annotated[Template, *_read_by(text_of, _SCALAR)]
Expression = Annotated[Template, *_read_by(_expression, _SCALAR)]
Data = Annotated[Tree, *_read_by(_data, {})]
Reply = Annotated[Tree, *_read_by(_reply, {})]
Arguments = Annotated[Tree, *_read_by(_arguments, {"type": ["object", "string"]})]
Items = Annotated[Tree, *_read_by(_items, {"type": ["array", "string"]})]
Counted = Annotated[Count, *_read_by(_count, {"type": ["integer", "string"], "minimum": 1, "pattern": r"\{\{"})]
Seconds = Annotated[float, *_read_by(seconds_of, {"type": ["number", "string"], "pattern": f"^{_DURATION}$"})]
Fields = Annotated[Schema, *_read_by(_fields, _FIELDS)]
Returns = Annotated[Schema, *_read_by(_returns, {"anyOf": [{"type": "string"}, _FIELDS]})]
OtherFile = Annotated[Included, *_read_by(_included, {"type": "string"})]
Label = Annotated[str, BeforeValidator(_spelled), WithJsonSchema(_SCALAR)]


def _one_or_more(raw: Any) -> Any:
    return raw if isinstance(raw, list) else [raw]


def one_or_more(item: Any) -> BeforeValidator:
    """For a list that may be written as its only item."""
    return BeforeValidator(_one_or_more, json_schema_input_type=item | list[item])


Names = Annotated[list[str], one_or_more(str)]
