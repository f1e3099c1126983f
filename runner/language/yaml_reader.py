"""Parses YAML into data that records the source location of each key and value.

The data is built from the parser's events. That way no tag can run code, limits apply before memory is allocated,
and every scalar is a string unless JSON would read it as a boolean, a null or a number.
"""

import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from runner.errors import InvalidError
from runner.json_data import Json, decode_text
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation
from runner.language.paste_errors import YamlParser, find_code_fence, find_special_space
from runner.language.yaml_errors import (
    UNQUOTED_TEMPLATE,
    explain_forbidden_character,
    explain_syntax_error,
    locate_syntax_error,
)

MAX_BYTES = 5_000_000
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
"""Counted with aliases expanded. A long string counts as several values."""

_CHARACTERS_PER_VALUE = 100
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)\.[0-9]+|\.[0-9]+)([eE][-+]?[0-9]+)?|-?(0|[1-9][0-9]*)[eE][-+]?[0-9]+")
_SURROGATE_PAIR = re.compile(r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_CONSTANTS = {"true": True, "false": False, "null": None, "~": None, "": None}
_ALLOWED_TAGS = (None, "!", "tag:yaml.org,2002:str")
_TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels"
_NOT_A_MAPPING = "the file is a single string"


class Str(str):
    location: SourceLocation


class Float(float):
    written: str
    """The original spelling. Where a string is expected, `1.10` means those four characters."""


class Seq(list[Any]):
    def __init__(self, location: SourceLocation) -> None:
        self.location = location
        self.locations: list[SourceLocation] = []


class Map(dict[str, Any]):
    def __init__(self, location: SourceLocation) -> None:
        self.location = location
        self.locations: dict[str, SourceLocation] = {}
        self.key_locations: dict[str, SourceLocation] = {}

    def add(self, key: str, value: Any, key_location: SourceLocation, value_location: SourceLocation) -> None:
        self[key] = value
        self.key_locations[key] = key_location
        self.locations[key] = value_location


def strip_locations(value: Any) -> Json:
    """Return the same data in built-in types, without locations."""
    if isinstance(value, dict):
        return {str(key): strip_locations(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strip_locations(item) for item in value]
    if isinstance(value, Str):
        return str(value)
    if isinstance(value, Float):
        return float(value)
    return value


def locate(value: Any, path: tuple[Any, ...], location: SourceLocation, *, key: bool = False) -> SourceLocation:
    """Return the location of the value (or the key) at `path`, or else that of its nearest container."""
    for depth, step in enumerate(path, 1):
        if isinstance(value, Map) and step in value.locations:
            use_key = (key and depth == len(path)) or value[step] is None
            location = value.key_locations[step] if use_key else value.locations[step]
            value = value[step]
        elif isinstance(value, Seq) and isinstance(step, int) and step < len(value):
            location = value.locations[step]
            value = value[step]
    return location


def read_text(path: Path, name: str, max_bytes: int = MAX_BYTES) -> str:
    """Read a text file, which error messages call `name`. Raises `InvalidError`."""
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except FileNotFoundError as error:
        raise InvalidError(f"there is no file `{name}`") from error
    except (OSError, ValueError) as error:
        raise InvalidError(f"cannot read `{name}`: {getattr(error, 'strerror', None) or error}") from error
    if len(content) > max_bytes:
        raise InvalidError(f"`{name}` is larger than the limit of {max_bytes // 1_000_000} MB")
    return decode_file(content, name)


def decode_file(content: bytes, name: str) -> str:
    """Decode a text file, or raise `FileError` at the first line that is not valid text."""
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        text = content[: error.start].decode("latin-1") + "\0"  # The NUL marks the first invalid byte.
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0"))
        location = SourceLocation(Source(name, ""), line)
        raise FileError([Diagnostic(location, "this is not UTF-8 text; save the file as UTF-8")])
    return text


def read_yaml(source: Source, diagnostics: list[Diagnostic]) -> Any:
    """Parse a file. Append recoverable errors to its `diagnostics`, and raise `FileError` for any other."""
    try:
        data = _DocumentBuilder(source, diagnostics).build()
    except yaml.MarkedYAMLError as error:
        problem = error.problem or ""
        if "Unicode character escape" in problem and (joined := _join_surrogate_pairs(source)):
            return read_yaml(joined, diagnostics)
        if "nesting depth" in problem:
            raise FileError([*diagnostics, Diagnostic(locate_syntax_error(error, source), _TOO_DEEP)]) from error
        syntax_error = explain_syntax_error(error, source)
        if paste_error := _find_paste_error(syntax_error):
            diagnostics.clear()  # They may be effects of the same mistake.
        raise FileError([*diagnostics, paste_error or syntax_error]) from error
    except yaml.reader.ReaderError as error:
        raise FileError([explain_forbidden_character(error, source)]) from error
    # A paste error can also turn the whole file into one valid string.
    if isinstance(data, Str) and (paste_error := _find_paste_error(Diagnostic(data.location, _NOT_A_MAPPING))):
        raise FileError([paste_error])
    return data


def _find_paste_error(error: Diagnostic) -> Diagnostic | None:
    return find_code_fence(error) or find_special_space([error], _check_not_a_string)


def _check_not_a_string(source: Source) -> list[str]:
    for event in yaml.parse(source.text, YamlParser):
        if isinstance(event, yaml.NodeEvent):
            return [] if isinstance(event, yaml.CollectionStartEvent) else [_NOT_A_MAPPING]
    return []


def _join_surrogate_pairs(source: Source) -> Source | None:
    """Rewrite each pair of `\\u` escapes as one `\\U` escape. JSON writes an emoji as a pair, which YAML rejects."""

    def join(pair: re.Match[str]) -> str:
        high = int(pair[1], 16) - 0xD800
        low = int(pair[2], 16) - 0xDC00
        return f"\\U{0x10000 + (high << 10) + low:08X}"

    text, count = _SURROGATE_PAIR.subn(join, source.text)
    return Source(source.name, text) if count else None


class _Anchor(NamedTuple):
    value: Any
    size: int
    height: int
    """The levels of nesting inside the value."""


class _DocumentBuilder:
    """Builds the data of one YAML document from the parser's events."""

    def __init__(self, source: Source, diagnostics: list[Diagnostic]) -> None:
        self.source = source
        self.diagnostics = diagnostics
        self.events = yaml.parse(source.text, YamlParser)
        self.anchors: dict[str, _Anchor] = {}
        self.size = 0
        self.max_depth = 0
        """The deepest level reached inside the value that is being read."""

    def build(self) -> Any:
        next(self.events)  # The start of the stream.
        if isinstance(next(self.events), yaml.StreamEndEvent):
            return None
        value = self._read_value(next(self.events), 0)
        next(self.events)  # The end of the document.
        event = next(self.events)
        if isinstance(event, yaml.DocumentStartEvent) and self._read_value(next(self.events), 0):
            self._report(self._locate(event), "a file can contain only one YAML document; delete this `---`")
        return value

    def _report(self, location: SourceLocation, message: str) -> None:
        self.diagnostics.append(Diagnostic(location, message))

    def _locate(self, event: Any) -> SourceLocation:
        start = event.start_mark
        end = event.end_mark
        last_line = end.line - 1 if end.column == 0 else end.line
        return SourceLocation(self.source, start.line, start.column, last_line)

    def _count_against_limits(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        self.max_depth = max(self.max_depth, depth)
        if depth > MAX_DEPTH:
            raise FileError([Diagnostic(self._locate(event), _TOO_DEEP)])
        if self.size > MAX_VALUES:
            message = f"with its aliases expanded, the file exceeds the limit of {MAX_VALUES:,} values"
            raise FileError([Diagnostic(self._locate(event), message)])

    def _read_value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._read_alias(event, depth)
        if event.tag not in _ALLOWED_TAGS:
            self._report(self._locate(event), "YAML tags are not supported; quote text that starts with `!`")
        size_before = self.size
        outer_max_depth = self.max_depth
        self.max_depth = depth
        self._count_against_limits(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self._read_scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._read_sequence(event, depth + 1)
        else:
            value = self._read_mapping(event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(value, self.size - size_before, self.max_depth - depth)
        self.max_depth = max(outer_max_depth, self.max_depth)
        return value

    def _read_alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            message = f"no anchor `&{event.anchor}` is fully defined above this alias; quote text that starts with `*`"
            error = Diagnostic(self._locate(event), message)
            raise FileError([find_code_fence(error) or error])  # Markdown's *emphasis* reads as an alias.
        anchor = self.anchors[event.anchor]
        self._count_against_limits(event, anchor.size, depth + anchor.height)
        return anchor.value

    def _read_scalar(self, event: Any) -> Any:
        text: str = event.value
        if not event.style and not event.tag:
            if text.lower() in _CONSTANTS:
                return _CONSTANTS[text.lower()]
            if _INTEGER.fullmatch(text):
                return int(text)
            if _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
                number = Float(text)
                number.written = text
                return number
        string = Str(text)
        string.location = self._locate(event)
        return string

    def _read_sequence(self, start: Any, depth: int) -> Seq:
        items = Seq(self._locate(start))
        for event in self.events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            items.append(self._read_value(event, depth))
            items.locations.append(self._locate(event))
        return items

    def _read_mapping(self, start: Any, depth: int) -> Map | Str:
        mapping = Map(self._locate(start))
        own_keys: set[str] = set()  # A merged key may be overridden, but these may not.
        is_unquoted_template = False
        for key_event in self.events:
            if isinstance(key_event, yaml.MappingEndEvent):
                break
            key_data = self._read_value(key_event, depth)
            key = key_event.value if isinstance(key_event, yaml.ScalarEvent) else strip_locations(key_data)
            key_location = self._locate(key_event)
            value_event = next(self.events)
            value = self._read_value(value_event, depth)
            if not isinstance(key, str):
                is_unquoted_template = bool(start.flow_style)  # `{{ x }}` parses as a mapping with a mapping as key.
                message = UNQUOTED_TEMPLATE if is_unquoted_template else "a key must be text; quote it"
                self._report(mapping.location, message)
            elif key == "<<" and not getattr(key_event, "style", None):
                self._merge(mapping, value, key_location)
            elif key in own_keys:
                first_line = mapping.key_locations[key].line + 1
                self._report(key_location, f"duplicate key `{key}`, first on line {first_line}; rename or delete one")
            else:
                own_keys.add(key)
                mapping.add(key, value, key_location, self._locate(value_event))
        if is_unquoted_template:
            placeholder = Str("{{ null }}")  # Its type is unknown, so that one mistake causes only one error.
            placeholder.location = mapping.location
            return placeholder
        return mapping

    def _merge(self, mapping: Map, value: Any, location: SourceLocation) -> None:
        others = value if isinstance(value, Seq) else [value]
        for other in others:
            if not isinstance(other, Map):
                self._report(location, "`<<` can only merge mappings, as in `<<: *anchor`")
                continue
            for key in other:
                if key not in mapping:
                    mapping.add(key, other[key], other.key_locations[key], other.locations[key])
