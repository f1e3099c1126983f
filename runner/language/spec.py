"""The base of every mapping in a workflow file.

A spec reports its own faults and then reads on without the faulty keys, so that one pass finds them all.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from runner.errors import closest_match, format_names, suggest
from runner.json_data import Json, abbreviate
from runner.language.diagnostics import Diagnostic, Source, SourceLocation
from runner.language.field_docs import notes_of
from runner.language.templates import Template, templates_in
from runner.language.type_syntax import Types
from runner.language.yaml_reader import Map, Str, locate, plain

if TYPE_CHECKING:
    from runner.language.workflow import Workflow


@dataclass
class ParseContext:
    """What the specs of one file share while they are read."""

    location: SourceLocation
    path: Path
    faults: list[Diagnostic]
    types: Types
    read: Callable[[str], Source]
    include: Callable[[str], "Workflow | None"]


class ReportedError(ValueError):
    """A value is unusable, and its fault is already listed."""


_EXPECTED = {
    **dict.fromkeys(("dict_type", "model_type"), "a mapping of keys to values"),
    "list_type": "a list, such as `[a, b]`",
    "string_type": "text",
    "bool_type": "`true` or `false`",
    "int_type": "a whole number",
    "float_type": "a number",
}


_CONDITIONS = {"if", "when", "until", "best", "only_if", "ask_if"}


def without_extensions(raw: Any) -> Any:
    """Keys that start with `x-` are a place for anchors."""
    return {key: value for key, value in raw.items() if not key.startswith("x-")} if isinstance(raw, Map) else raw


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)
    short: ClassVar[str | None] = None
    """The key that a bare value stands for."""
    stand_ins: ClassVar[Mapping[str, Json]] = {}
    """Values for faulty required keys, so that what lies inside is still checked."""

    _raw: Map = PrivateAttr()
    _faulty: bool = PrivateAttr(False)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, raw: Any, handler: Callable[[Any], Self], info: ValidationInfo) -> Self:
        reading = reading_of(info)
        if cls.short and isinstance(raw, Str):
            text, raw = raw, Map(raw.location)
            raw[cls.short], raw.locations[cls.short], raw.key_locations[cls.short] = text, text.location, text.location
        if not isinstance(raw, Map):
            raise ValueError(
                f"expected a mapping with keys such as {format_names(cls.known_keys()[:3])}, not {seen(raw)}"
            )
        data = without_extensions(raw)
        for key in data.keys() & _CONDITIONS & set(cls.known_keys()):
            if data[key] is None:  # which would pass for no condition at all
                reading.faults.append(
                    Diagnostic(raw.key_locations[key], f"`{key}` is empty; write a condition, or delete it")
                )
        spec, faulty = None, False
        try:
            spec = handler(data)
        except ValidationError as error:
            faulty, errors = True, error.errors()
            reading.faults.extend(cls._faults(raw, errors))
            sound = {key: value for key, value in data.items() if key not in {e["loc"][0] for e in errors}}
            try:
                spec = handler({**cls.stand_ins, **sound})
            except ValidationError:
                raise ReportedError from None
        spec._raw, spec._faulty = raw, faulty
        reading.faults.extend(spec.check_itself(reading))
        return spec

    @classmethod
    def _faults(cls, raw: Map, errors: list[Any]) -> Iterator[Diagnostic]:
        meant = {closest_match(str(e["loc"][0]), cls.known_keys()) for e in errors if e["type"] == "extra_forbidden"}
        for error in errors:
            kind, path, cause = error["type"], error["loc"], error.get("ctx", {}).get("error")
            at_key = kind == "extra_forbidden" or path[-1] == "[key]"
            key, place = path[0], locate(raw, tuple(step for step in path if step != "[key]"), raw.location, key=at_key)
            if isinstance(cause, ReportedError) or (kind == "missing" and key in meant):
                continue
            if kind == "extra_forbidden":
                yield Diagnostic(place, f"unknown key `{key}`; {cls.mend_for(key)}")
            elif kind == "missing":
                about = notes_of(cls)[key].rstrip(".")
                yield Diagnostic(place, f"`{key}` is missing: {about[0].lower()}{about[1:]}")
            elif cause is not None:
                yield Diagnostic(place, f"`{key}`: {cause}")
            elif kind == "literal_error":
                choices = re.findall(r"\w+", error["ctx"]["expected"].replace(" or ", " "))
                yield Diagnostic(
                    place, f"`{key}` cannot be {seen(error['input'])}; {suggest(str(error['input']), choices)}"
                )
            else:
                wanted = _EXPECTED.get(kind) or error["msg"].removeprefix("Input should be ")
                yield Diagnostic(place, f"`{key}`: expected {wanted}, not {seen(error['input'])}")

    @classmethod
    def mend_for(cls, unknown_key: str) -> str:
        return suggest(unknown_key, cls.known_keys())

    def check_itself(self, reading: ParseContext) -> Iterator[Diagnostic]:
        """Faults that lie between this spec's own keys."""
        yield from ()

    @property
    def faulty(self) -> bool:
        """Whether keys were left out, so that nothing should be concluded from their absence."""
        return self._faulty

    def has(self, key: str) -> bool:
        return key in self._raw

    def written(self, *, without: tuple[str, ...] = ()) -> Json:
        return {key: plain(value) for key, value in self._raw.items() if key not in without}

    def at(self, *path: str | int, key: bool = False) -> SourceLocation:
        return locate(self._raw, path, self._raw.location, key=key)

    def templates(self) -> Iterator[Template]:
        """Its own, and those of the specs that it holds directly or in lists."""
        for name in type(self).model_fields:
            value = getattr(self, name)
            for part in value if isinstance(value, list) else [value]:
                yield from part.templates() if isinstance(part, Spec) else templates_in(part)


S = TypeVar("S", bound=Spec)


def read_spec(kind: type[S], raw: Any, reading: ParseContext) -> S | None:
    """None where it is unusable, for a reason that is listed."""
    try:
        return kind.model_validate(raw, context=reading)
    except ValidationError:
        return None


def kind_of(
    raw: Any, place: SourceLocation, kinds: Mapping[str, type[S]], what: str, reading: ParseContext
) -> type[S] | None:
    """Which of `kinds` a node or a tool is, by the one key that tells."""
    found = [key for key in raw if key in kinds] if isinstance(raw, Map) else []
    if len(found) == 1:
        return kinds[found[0]]
    message = f"{what} needs one of the keys {format_names(kinds)}"
    if found:
        place, message = raw.key_locations[found[1]], f"{what} has both `{found[0]}` and `{found[1]}`; split it in two"
    elif isinstance(raw, Map):
        known = {key for kind in kinds.values() for key in kind.known_keys()}
        for key in raw:
            if key not in known and (near := closest_match(key, kinds)):
                place, message = raw.key_locations[key], f"unknown key `{key}`; did you mean `{near}`?"
    reading.faults.append(Diagnostic(place, message))
    return None


def reading_of(info: ValidationInfo) -> ParseContext:
    assert isinstance(info.context, ParseContext)
    return info.context


def seen(raw: Any) -> str:
    return "nothing" if raw is None else abbreviate(plain(raw))
