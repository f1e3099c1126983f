"""What is known of a value before the run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from runner.json_data import Json
from runner.language.validation import FILE_FORMAT, non_null_schema


@dataclass(frozen=True)
class StaticType:
    kind: Literal["any", "text", "scalar", "list", "record"] = "any"
    fields: Mapping[str, "StaticType"] = field(default_factory=dict)
    """All the fields of a record."""
    item: "StaticType | None" = None
    declared: bool = True
    """Whether a type gave the fields. Where it did not, a guard may ask for one that is not there."""
    absent: str = ""
    """Why the value may be undefined."""
    null: str = ""
    """Why it may be null, so that its fields are undefined."""
    choices: tuple[str, ...] = ()
    """All the texts that it can be, where they are known."""
    hint: str = ""
    """The mend for a field that it does not have."""
    is_sound_path: bool = False
    """Whether it stands in the file, or is a `file` input, which a server can confine."""

    def unless(self, why_absent: str) -> "StaticType":
        return replace(self, absent=why_absent)


ANY, TEXT, SCALAR = StaticType(), StaticType("text"), StaticType("scalar")


def record(fields: Mapping[str, StaticType], hint: str = "") -> StaticType:
    return StaticType("record", fields, hint=hint)


def list_of(item: StaticType) -> StaticType:
    return StaticType("list", item=item)


def shape_of(schema: Json, *, of_inputs: bool = False) -> StaticType:
    inner = non_null_schema(schema)
    if (choices := inner.get("enum")) and all(isinstance(choice, str) for choice in choices):
        return StaticType("text" if inner is schema else "any", choices=tuple(choices))
    match inner.get("type"):
        case "string" if inner is schema:  # an optional text may be null, which a condition can test
            return replace(TEXT, is_sound_path=of_inputs and inner.get("format") == FILE_FORMAT)
        case "number" | "integer" | "boolean":
            return SCALAR
        case "array":
            return list_of(shape_of(inner.get("items"), of_inputs=of_inputs))
        case "object" if "properties" in inner and not inner.get("additionalProperties"):
            return record({name: shape_of(part, of_inputs=of_inputs) for name, part in inner["properties"].items()})
    return ANY


_STEP = record({"reason": ANY, "tool": TEXT, "args": ANY, "result": ANY, "error": ANY})
_STATUS = StaticType("text", choices=("ok", "skipped", "failed"))
_STOPPED = StaticType(choices=("until", "break", "max", "budget", "answer"))
META = record(
    {"status": _STATUS, "error": ANY, "errors": list_of(ANY), "stopped": _STOPPED, "rounds": ANY, "kept": ANY}
    | {"steps": list_of(_STEP)}
)
RUN = record({"id": TEXT, "thread": ANY, "started_at": TEXT})
