"""What is known about a value before the workflow runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from runner.json_data import Json
from runner.language.validation import FILE_FORMAT, non_null_schema


@dataclass(frozen=True)
class StaticType:
    kind: Literal["any", "text", "scalar", "list", "record"] = "any"
    """A scalar is a number or a boolean."""
    fields: Mapping[str, "StaticType"] = field(default_factory=dict)
    """All the fields of a record."""
    item: "StaticType | None" = None
    """The type of a list's items."""
    is_declared: bool = True
    """Whether the fields come from a declared type. If they do not, a guard may test for a field that is missing."""
    undefined_reason: str = ""
    """Why the value may be undefined. Empty if it is always defined."""
    null_reason: str = ""
    """Why the value may be null, which makes its fields undefined."""
    is_nullable: bool = False
    """Whether the value is known to be null in some runs."""
    choices: tuple[str, ...] = ()
    """All the strings that the value can be, if they are known."""
    hint: str = ""
    """The fix to suggest when a template reads a field that the value does not have."""
    is_safe_path: bool = False
    """Whether the value is a literal in the workflow, or a `file` input, which a server can restrict to a folder."""

    def maybe_undefined(self, reason: str) -> "StaticType":
        return replace(self, undefined_reason=reason)

    def always_defined(self) -> "StaticType":
        return replace(self, undefined_reason="")


ANY = StaticType()
TEXT = StaticType("text")
SCALAR = StaticType("scalar")
UNTYPED_REPLY = StaticType("text", hint="declare this field in that node's `returns`")
"""The result of a `prompt` node that has no `returns`."""


def record_type(fields: Mapping[str, StaticType], hint: str = "") -> StaticType:
    return StaticType("record", fields, hint=hint)


def list_type(item: StaticType) -> StaticType:
    return StaticType("list", item=item)


def convert_schema(schema: Json, *, is_input: bool = False) -> StaticType:
    """Return the static type of the values that a JSON Schema allows."""
    return replace(_convert_non_null(schema, is_input), is_nullable=_allows_null(schema))


def _allows_null(schema: Json) -> bool:
    match schema:
        case {"anyOf": list() as options}:
            return any(map(_allows_null, options))
        case {"type": list() as names}:
            return "null" in names
        case {"enum": list() as choices}:
            return None in choices
        case _:
            return bool(schema == {"type": "null"})


def _convert_non_null(schema: Json, is_input: bool) -> StaticType:
    inner = non_null_schema(schema)
    # An optional string is not typed as text, because a condition may use it to test for null.
    is_optional = inner is not schema
    choices = inner.get("enum")
    if choices and all(isinstance(choice, str) for choice in choices):
        return StaticType("any" if is_optional else "text", choices=tuple(choices))
    match inner.get("type"):
        case "string" if not is_optional:
            return replace(TEXT, is_safe_path=is_input and inner.get("format") == FILE_FORMAT)
        case "number" | "integer" | "boolean":
            return SCALAR
        case "array":
            return list_type(convert_schema(inner.get("items"), is_input=is_input))
        case "object" if "properties" in inner and not inner.get("additionalProperties"):
            properties = inner["properties"].items()
            return record_type({name: convert_schema(part, is_input=is_input) for name, part in properties})
        case _:
            return ANY


_AGENT_STEP = record_type({"reason": ANY, "tool": TEXT, "args": ANY, "result": ANY, "error": ANY})
META = record_type(
    {
        "status": StaticType("text", choices=("ok", "skipped", "failed")),
        "error": ANY,
        "errors": list_type(ANY),
        "stopped": StaticType(choices=("until", "break", "max", "budget", "answer")),
        "rounds": ANY,
        "kept": ANY,
        "steps": list_type(_AGENT_STEP),
    }
)
"""The type of `meta.NODE`."""
RUN = record_type({"id": TEXT, "thread": ANY, "started_at": TEXT})
"""The type of `run`."""
