"""Reads rows from JSON Lines or from a JSON list, one object at a time."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from runner.batch.headers import HeaderMatcher
from runner.batch.reader_types import Cell, RawRow, ReadOptions, RowFileError, RowReader, TypedCell
from runner.batch.text_file import resolve_encoding
from runner.json_data import Json, abbreviate, check_depth
from runner.language.yaml_reader import Float

_CHUNK_SIZE = 1 << 16
_MAX_TOKEN_LENGTH = 16
"""A syntax error this close to the end of the buffer may just be a token that continues in the next chunk."""
_WHITESPACE = re.compile(r"[\s\ufeff]*")
_FORMAT_HINT = 'write one object for each row, such as {"name": "value"}, either one per line or all in one list'


def open_json(path: Path, headers: HeaderMatcher, options: ReadOptions) -> RowReader:
    encoding = resolve_encoding(path, options.encoding)

    @lru_cache(maxsize=256)  # Most rows have the same keys.
    def match_keys(keys: tuple[str, ...]) -> tuple[list[str], str | None]:
        names = [headers.column_name(key) for key in keys]
        error = "; ".join(headers.find_errors(keys))
        return names, error or None

    def read_rows() -> Iterator[RawRow]:
        with path.open(encoding=encoding) as file:
            for location, value in _read_values(_JsonScanner(file)):
                if not isinstance(value, dict):
                    yield RawRow(location, {}, f"{abbreviate(value)} is not an object; {_FORMAT_HINT}")
                    continue
                names, error = match_keys(tuple(value))
                if error and any(_is_list_of_rows(item, headers) for item in value.values()):
                    error = f"the rows seem to be inside another object; {_FORMAT_HINT}"
                cells: dict[str, Cell] = dict(zip(names, map(TypedCell, value.values()), strict=True))
                yield RawRow(location, cells, error)

    return read_rows


def _is_list_of_rows(value: Json, headers: HeaderMatcher) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return isinstance(value[0], dict) and headers.count_matches(value[0]) > 0


def _parse_float(text: str) -> float:
    """Parse a float and keep its spelling, so that a string field gets `1.10` rather than `1.1`."""
    number = Float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a JSON number; write a number, or `null` for none")
    number.written = text
    return number


def _build_object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(duplicate, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key `{duplicate}` appears twice; rename or delete one")
    return value


_DECODER = json.JSONDecoder(parse_float=_parse_float, parse_constant=_parse_float, object_pairs_hook=_build_object)


class _JsonScanner:
    """Reads JSON values from a file, buffering little more than the current one."""

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._buffer = ""
        self._position = 0
        self.line = 1

    def peek(self) -> str:
        """Skip whitespace and return the next character, or an empty string at the end of the file."""
        while True:
            if whitespace := _WHITESPACE.match(self._buffer, self._position):
                self._advance_to(whitespace.end())
            if self._position < len(self._buffer):
                return self._buffer[self._position]
            if not self._read_more():
                return ""

    def consume(self, character: str) -> bool:
        """Skip `character` if it comes next, and return whether it did."""
        if self.peek() != character:
            return False
        self._position += 1
        return True

    def read_value(self) -> Json:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._position)
                self._advance_to(end)
                return check_depth(value)
            except json.JSONDecodeError as error:
                line = self.line + self._buffer.count("\n", self._position, error.pos)
                if self._may_be_incomplete(error) and self._read_more():
                    continue
                reason = error.msg.removesuffix(" at").removesuffix(" starting")
                raise RowFileError(f"line {line}: this is not valid JSON ({reason}); {_FORMAT_HINT}") from error
            except ValueError as error:
                raise RowFileError(f"line {self.line}: {error}") from error
            except RecursionError as error:
                raise RowFileError(f"line {self.line}: it is nested too deeply") from error

    def _may_be_incomplete(self, error: json.JSONDecodeError) -> bool:
        return error.msg.startswith("Unterminated") or error.pos + _MAX_TOKEN_LENGTH > len(self._buffer)

    def _advance_to(self, position: int) -> None:
        self.line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Extend the buffer, and return whether there was more. Doubling it keeps a large value from being slow."""
        unread = self._buffer[self._position :]
        chunk = self._file.read(max(_CHUNK_SIZE, len(unread)))
        self._buffer = unread + chunk
        self._position = 0
        return bool(chunk)


def _read_values(scanner: _JsonScanner) -> Iterator[tuple[str, Json]]:
    """Yield each value with its location. The content decides the format, since people mix up the two extensions."""
    if scanner.consume("["):
        yield from _read_list_items(scanner)
        return
    while scanner.peek():
        location = f"line {scanner.line}"
        yield location, scanner.read_value()


def _read_list_items(scanner: _JsonScanner) -> Iterator[tuple[str, Json]]:
    item_number = 0
    while scanner.peek() not in ("]", ""):
        item_number += 1
        location = f"line {scanner.line}, item {item_number}"
        yield location, scanner.read_value()
        if not scanner.consume(",") and scanner.peek() not in ("]", ""):
            raise RowFileError(f"line {scanner.line}: this is not valid JSON; put a comma after item {item_number}")
    if not scanner.consume("]"):
        raise RowFileError(f"line {scanner.line}: the list is not closed; is the file truncated? End it with `]`")
    if scanner.peek():
        raise RowFileError(f"line {scanner.line}: something follows the end of the list; {_FORMAT_HINT}")
