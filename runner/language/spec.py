"""`Spec`, the base class of every mapping in a workflow file.

A spec reports its own errors and then parses again without the invalid keys, so that one pass finds every error.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError, ValidationInfo, model_validator

from runner.errors import closest_match, format_names, suggest
from runner.json_data import Json, abbreviate
from runner.language.diagnostics import Diagnostic, Source, SourceLocation
from runner.language.field_docs import read_field_docs
from runner.language.templates import Template, find_templates
from runner.language.type_syntax import TypeParser
from runner.language.yaml_reader import Map, Str, locate, strip_locations

if TYPE_CHECKING:
    from runner.language.workflow import Workflow

_EXPECTED_BY_ERROR_TYPE = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "list_type": "a list, such as `[a, b]`",
    "string_type": "text",
    "bool_type": "`true` or `false`",
    "int_type": "a whole number",
    "float_type": "a number",
}
_CONDITION_KEYS = {"if", "when", "until", "best", "only_if", "ask_if"}
_KEY_MARKER = "[key]"
"""Ends the path of a Pydantic error that is about a mapping's key rather than its value."""


@dataclass
class ParseContext:
    """The state that the specs of one file share while they are parsed."""

    location: SourceLocation
    path: Path
    diagnostics: list[Diagnostic]
    types: TypeParser
    read_source: Callable[[str], Source]
    """Reads a file by its path relative to this one."""
    load_workflow: Callable[[str], "Workflow | None"]
    """Loads a workflow by its path relative to this file. Returns None if it is unusable."""

    def report(self, location: SourceLocation, message: str, *, warning: bool = False) -> None:
        self.diagnostics.append(Diagnostic(location, message, warning))


class AlreadyReportedError(ValueError):
    """A value is unusable, and the reason is already among the diagnostics."""


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)
    short: ClassVar[str | None] = None
    """The key that a bare string is shorthand for."""
    placeholders: ClassVar[Mapping[str, Json]] = {}
    """Values to use for required keys that are missing or invalid, so that the rest is still checked."""

    _raw: Map = PrivateAttr()
    _has_errors: bool = PrivateAttr(False)

    @classmethod
    def known_keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="wrap")
    @classmethod
    def _parse(cls, raw: Any, handler: Callable[[Any], Self], info: ValidationInfo) -> Self:
        context = get_context(info)
        mapping = cls._to_mapping(raw)
        data = without_extensions(mapping)
        for key in data.keys() & _CONDITION_KEYS & set(cls.known_keys()):
            if data[key] is None:  # Null would silently mean that there is no condition.
                context.report(mapping.key_locations[key], f"`{key}` is empty; write a condition, or delete it")
        try:
            spec = handler(data)
        except ValidationError as error:
            errors = error.errors()
            context.diagnostics.extend(cls._explain_errors(mapping, errors))
            invalid_keys = {details["loc"][0] for details in errors}
            valid_data = {key: value for key, value in data.items() if key not in invalid_keys}
            try:
                spec = handler({**cls.placeholders, **valid_data})
            except ValidationError:
                raise AlreadyReportedError from None  # Only control flow: the cause was reported above.
            spec._has_errors = True
        spec._raw = mapping
        context.diagnostics.extend(spec.check_rules(context))
        return spec

    @classmethod
    def _to_mapping(cls, raw: Any) -> Map:
        if isinstance(raw, Map):
            return raw
        if cls.short and isinstance(raw, Str):
            mapping = Map(raw.location)
            mapping.add(cls.short, raw, raw.location, raw.location)
            return mapping
        examples = format_names(cls.known_keys()[:3])
        raise ValueError(f"expected a mapping with keys such as {examples}, not {describe_value(raw)}")

    @classmethod
    def _explain_errors(cls, raw: Map, errors: list[Any]) -> Iterator[Diagnostic]:
        """Convert Pydantic's errors to diagnostics."""
        unknown_keys = [str(error["loc"][0]) for error in errors if error["type"] == "extra_forbidden"]
        misspelled_keys = {closest_match(key, cls.known_keys()) for key in unknown_keys}
        for error in errors:
            path = error["loc"]
            cause = error.get("ctx", {}).get("error")
            if isinstance(cause, AlreadyReportedError):
                continue
            if error["type"] == "missing" and path[0] in misspelled_keys:
                continue
            is_about_key = error["type"] == "extra_forbidden" or path[-1] == _KEY_MARKER
            steps = tuple(step for step in path if step != _KEY_MARKER)
            yield Diagnostic(locate(raw, steps, raw.location, key=is_about_key), cls._format_error(error, cause))

    @classmethod
    def _format_error(cls, error: Any, cause: Exception | None) -> str:
        key = error["loc"][0]
        if error["type"] == "extra_forbidden":
            return f"unknown key `{key}`; {cls.hint_for_unknown_key(key)}"
        if error["type"] == "missing":
            description = read_field_docs(cls)[key].rstrip(".")
            return f"`{key}` is missing: {description[0].lower()}{description[1:]}"
        if cause is not None:
            return f"`{key}`: {cause}"
        actual = describe_value(error["input"])
        if error["type"] == "literal_error":
            choices = re.findall(r"\w+", error["ctx"]["expected"].replace(" or ", " "))
            return f"`{key}` cannot be {actual}; {suggest(str(error['input']), choices)}"
        expected = _EXPECTED_BY_ERROR_TYPE.get(error["type"]) or error["msg"].removeprefix("Input should be ")
        return f"`{key}`: expected {expected}, not {actual}"

    @classmethod
    def hint_for_unknown_key(cls, key: str) -> str:
        return suggest(key, cls.known_keys())

    def check_rules(self, context: ParseContext) -> Iterator[Diagnostic]:
        """Check the rules that involve several of this spec's keys. Called once, after parsing."""
        yield from ()

    @property
    def has_errors(self) -> bool:
        """Whether invalid keys were dropped. If so, checks must not conclude anything from a missing key."""
        return self._has_errors

    def has(self, key: str) -> bool:
        """Return whether the file sets `key`, even to an invalid value."""
        return key in self._raw

    def to_raw(self, *, without: tuple[str, ...] = ()) -> Json:
        """Return the mapping as the file has it. Fingerprints are computed from this, so it must not change."""
        return {key: strip_locations(value) for key, value in self._raw.items() if key not in without}

    def locate(self, *path: str | int, key: bool = False) -> SourceLocation:
        """Return the location of the value (or the key) at `path`, or else that of its nearest container."""
        return locate(self._raw, path, self._raw.location, key=key)

    def templates(self) -> Iterator[Template]:
        """Yield this spec's templates, and those of the specs that it contains directly or in lists."""
        for name in type(self).model_fields:
            value = getattr(self, name)
            items = value if isinstance(value, list) else [value]
            for item in items:
                if isinstance(item, Spec):
                    yield from item.templates()
                else:
                    yield from find_templates(item)


SpecT = TypeVar("SpecT", bound=Spec)


def parse_spec(spec_type: type[SpecT], raw: Any, context: ParseContext) -> SpecT | None:
    """Parse `raw`, or return None if it is unusable. The reason is then among the context's diagnostics."""
    try:
        return spec_type.model_validate(raw, context=context)
    except ValidationError:
        return None


def parse_or_placeholder(
    spec_type: type[SpecT] | None, raw: Any, placeholder: type[SpecT], location: SourceLocation, context: ParseContext
) -> SpecT:
    """Parse a node or a tool. If that fails, return an empty `placeholder`, so that its name is still defined."""
    spec = parse_spec(spec_type, raw, context) if spec_type else None
    if spec is None:
        spec = placeholder.model_validate(Map(location), context=context)
    return spec


def detect_kind(
    raw: Any, location: SourceLocation, kinds: Mapping[str, type[SpecT]], subject: str, context: ParseContext
) -> type[SpecT] | None:
    """Return the class of a node or a tool, which exactly one of its keys must name. Otherwise report an error."""
    keys = list(raw) if isinstance(raw, Map) else []
    kind_keys = [key for key in keys if key in kinds]
    if len(kind_keys) == 1:
        return kinds[kind_keys[0]]
    if kind_keys:
        first, second = kind_keys[:2]
        context.report(raw.key_locations[second], f"{subject} has both `{first}` and `{second}`; split it in two")
        return None
    known_keys = {key for kind in kinds.values() for key in kind.known_keys()}
    for key in reversed(keys):
        if key not in known_keys and (intended := closest_match(key, kinds)):
            context.report(raw.key_locations[key], f"unknown key `{key}`; did you mean `{intended}`?")
            return None
    context.report(location, f"{subject} needs one of the keys {format_names(kinds)}")
    return None


def without_extensions(raw: Any) -> Any:
    """Drop the keys that start with `x-`. They are free for the user, for example to hold YAML anchors."""
    if not isinstance(raw, Map):
        return raw
    return {key: value for key, value in raw.items() if not key.startswith("x-")}


def get_context(info: ValidationInfo) -> ParseContext:
    assert isinstance(info.context, ParseContext)
    return info.context


def describe_value(raw: Any) -> str:
    """Format a value for an error message."""
    return "nothing" if raw is None else abbreviate(strip_locations(raw))
