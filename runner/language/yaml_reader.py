"""YAML text to data that remembers its places.

The data is built from the parser's events, so that no tag runs code, limits hold before memory is spent, and only
JSON's booleans, nulls and numbers are anything but text.
"""

import math
import re
from pathlib import Path
from typing import Any

import yaml

from runner.errors import InvalidError
from runner.json_data import Json, decode_text
from runner.language.diagnostics import Diagnostic, FileError, Source, SourceLocation

MAX_BYTES = 5_000_000
MAX_DEPTH = 64
MAX_VALUES = 1_000_000
"""With aliases written out. Every hundred characters of a text count as one more."""

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]*)\.[0-9]+|\.[0-9]+)([eE][-+]?[0-9]+)?|-?(0|[1-9][0-9]*)[eE][-+]?[0-9]+")
_SURROGATE_PAIR = re.compile(r"\\u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH} levels"
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_QUOTE_IT = 'a value that starts with `{{` has to be quoted: "{{ ... }}"'


class Str(str):
    location: SourceLocation


class Float(float):
    written: str
    """`1.10` where a text is expected means these four characters."""


class Seq(list[Any]):
    def __init__(self, place: SourceLocation) -> None:
        self.location = place
        self.locations: list[SourceLocation] = []


class Map(dict[str, Any]):
    def __init__(self, place: SourceLocation) -> None:
        self.location = place
        self.locations: dict[str, SourceLocation] = {}
        self.key_locations: dict[str, SourceLocation] = {}


def plain(value: Any) -> Json:
    """The same data without its places."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Str) else float(value) if isinstance(value, Float) else value


def locate(value: Any, path: tuple[Any, ...], place: SourceLocation, *, key: bool = False) -> SourceLocation:
    """The place of the value (or key) at `path`, or of the nearest thing that holds it."""
    for depth, step in enumerate(path, 1):
        if isinstance(value, Map) and step in value.locations:
            at_key = (key and depth == len(path)) or value[step] is None
            place = value.key_locations[step] if at_key else value.locations[step]
        elif isinstance(value, Seq) and isinstance(step, int) and step < len(value):
            place = value.locations[step]
        else:
            continue
        value = value[step]
    return place


def read_text(path: Path, name: str, most: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except FileNotFoundError:
        raise InvalidError(f"there is no file `{name}`") from None
    except (OSError, ValueError) as error:
        raise InvalidError(f"cannot read `{name}`: {getattr(error, 'strerror', None) or error}") from None
    if len(content) > most:
        raise InvalidError(f"`{name}` is larger than the limit of {most // 1_000_000} MB")
    return decoded(content, name)


def decoded(content: bytes, name: str) -> str:
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        text = content[: error.start].decode("latin-1") + "\0"
    if "\0" in text:
        place = SourceLocation(Source(name, ""), text.count("\n", 0, text.index("\0")))
        raise FileError([Diagnostic(place, "this is not UTF-8 text; save the file as UTF-8")])
    return text


def read_yaml(source: Source, faults: list[Diagnostic]) -> Any:
    """The file's data. Adds to `faults` what it can read past, and raises `FileError` at what it cannot."""
    try:
        return _Reader(source, faults).document()
    except yaml.MarkedYAMLError as error:
        if "Unicode character escape" in (error.problem or "") and (joined := _join_surrogates(source)):
            return read_yaml(joined, faults)
        raise FileError([*faults, _explain(error, source)]) from None
    except yaml.reader.ReaderError as error:
        code = error.character if isinstance(error.character, int) else ord(error.character)
        before = source.text[: max(0, source.text.find(chr(code)))].split("\n")
        place = SourceLocation(source, len(before) - 1, len(before[-1]))
        raise FileError([Diagnostic(place, f"YAML does not allow the character U+{code:04X}; delete it")]) from None


def _join_surrogates(source: Source) -> Source | None:
    """JSON writes an emoji as two escapes, which YAML refuses."""

    def joined(pair: re.Match[str]) -> str:
        return f"\\U{0x10000 + (int(pair[1], 16) - 0xD800 << 10) + int(pair[2], 16) - 0xDC00:08X}"

    text, count = _SURROGATE_PAIR.subn(joined, source.text)
    return Source(source.name, text) if count else None


def _explain(error: yaml.MarkedYAMLError, source: Source) -> Diagnostic:
    problem = error.problem or "unreadable"
    unclosed = "end of stream" in problem or "expected ':'" in problem or "document indicator" in problem
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    place = SourceLocation(source, mark.line, mark.column) if mark else SourceLocation(source)
    if "nesting depth" in problem:
        return Diagnostic(place, _TOO_DEEP)
    line = "".join(source.lines[place.line : place.line + 1])
    if re.search(r"(:|-) +\{[{%]", line):
        mend = _QUOTE_IT
    elif re.match(r" *[\t\u00a0\u3000]", line):
        mend = "indent with plain spaces, not tabs or wide spaces"
    elif "mapping values" in problem:
        mend = "quote a text that holds `: `, or line this key up with its neighbours"
    elif "flow" in (error.context or ""):
        mend = 'close each `{` and `[`, and inside them quote a text that holds `,`, `?` or brackets ("string[]")'
    elif "escape" in problem:
        mend = "a `\\` inside double quotes starts an escape, so use single quotes"
    else:
        mend = "check the indentation and the quotes here, and put a space after each key's `:`"
    return Diagnostic(place, f"this is not valid YAML ({problem}); {mend}")


class _Reader:
    def __init__(self, source: Source, faults: list[Diagnostic]) -> None:
        self.source = source
        self.faults = faults
        self.events = yaml.parse(source.text, _Parser)
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.size = 0
        self.deepest = 0

    def document(self) -> Any:
        next(self.events)
        if isinstance(next(self.events), yaml.StreamEndEvent):
            return None
        value = self.value(next(self.events), 0)
        next(self.events)
        if isinstance(event := next(self.events), yaml.DocumentStartEvent) and self.value(next(self.events), 0):
            self.faults.append(Diagnostic(self.location(event), "a file holds one YAML document; delete this `---`"))
        return value

    def location(self, event: Any) -> SourceLocation:
        start, end = event.start_mark, event.end_mark
        return SourceLocation(self.source, start.line, start.column, end.line - (end.column == 0))

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise FileError([Diagnostic(self.location(event), _TOO_DEEP)])
        if self.size > MAX_VALUES:
            message = f"with its aliases written out, the file grows past the limit of {MAX_VALUES:,} values"
            raise FileError([Diagnostic(self.location(event), message)])

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            self.faults.append(
                Diagnostic(self.location(event), "YAML tags are not read; quote a text that starts with `!`")
            )
        size, deepest, self.deepest = self.size, self.deepest, depth
        self.grow(event, 1 + len(getattr(event, "value", "")) // 100, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        else:
            value = (self.sequence if isinstance(event, yaml.SequenceStartEvent) else self.mapping)(event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size, self.deepest - depth)
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self.anchors:
            message = f"no finished anchor `&{event.anchor}` stands above; quote a text that starts with `*`"
            raise FileError([Diagnostic(self.location(event), message)])
        value, size, height = self.anchors[event.anchor]
        self.grow(event, size, depth + height)
        return value

    def scalar(self, event: Any) -> Any:
        text: str = event.value
        if not event.style and not event.tag:
            if text.lower() in _WORDS:
                return _WORDS[text.lower()]
            if _INTEGER.fullmatch(text):
                return int(text)
            if _DECIMAL.fullmatch(text) and math.isfinite(number := Float(text)):
                number.written = text
                return number
        string = Str(text)
        string.location = self.location(event)
        return string

    def sequence(self, start: Any, depth: int) -> Seq:
        items = Seq(self.location(start))
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.value(event, depth))
            items.locations.append(self.location(event))
        return items

    def mapping(self, start: Any, depth: int) -> Map | Str:
        pairs = Map(self.location(start))
        own: set[str] = set()
        unquoted = False
        while not isinstance(key_event := next(self.events), yaml.MappingEndEvent):
            key, place = self.value(key_event, depth), self.location(key_event)
            value = self.value(event := next(self.events), depth)
            name = key_event.value if isinstance(key_event, yaml.ScalarEvent) else plain(key)
            if not isinstance(name, str):
                unquoted = bool(start.flow_style)
                self.faults.append(
                    Diagnostic(pairs.location, _QUOTE_IT if unquoted else "a key has to be text; quote it")
                )
            elif name == "<<" and not getattr(key_event, "style", None):
                self.merge(pairs, value, place)
            elif name in own:
                first = pairs.key_locations[name].line + 1
                self.faults.append(
                    Diagnostic(place, f"duplicate key `{name}`, first on line {first}; rename or delete one")
                )
            else:
                own.add(name)
                pairs[name], pairs.locations[name], pairs.key_locations[name] = value, self.location(event), place
        if unquoted:  # a stand-in of unknown type, so that the one mistake gives one fault
            stand_in = Str("{{ null }}")
            stand_in.location = pairs.location
            return stand_in
        return pairs

    def merge(self, pairs: Map, value: Any, place: SourceLocation) -> None:
        for other in value if isinstance(value, Seq) else [value]:
            if not isinstance(other, Map):
                self.faults.append(Diagnostic(place, "`<<` merges mappings, as in `<<: *anchor`"))
                continue
            for name in other:
                if name not in pairs:
                    pairs[name], pairs.locations[name] = other[name], other.locations[name]
                    pairs.key_locations[name] = other.key_locations[name]
