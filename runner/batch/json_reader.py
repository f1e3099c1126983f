"""Rows from JSON Lines, or from a JSON list, read one object at a time."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from runner.batch.encoding import encoding_of
from runner.batch.headers import Headers
from runner.batch.reader_types import Cell, RawRow, ReadOptions, Records, Typed, UnreadableError
from runner.json_data import Json, abbreviate, check_depth
from runner.language.yaml_reader import Float

_PIECE = 1 << 16
_SPACE = re.compile(r"[\s\ufeff]*")
_LONGEST_WORD = 16
"""An error this near the end of what has been read may only be a word that is cut in two."""
_SHAPE = 'write one object for each row, such as {"name": "value"}, one to a line or all in one list'


def _float(text: str) -> float:
    """Keeps the spelling, so that `1.10` in a string field is those four characters."""
    if not math.isfinite(number := Float(text)):
        raise ValueError(f"{text} is not a JSON number; write a number, or `null` for none")
    number.written = text
    return number


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(value := dict(pairs)) < len(pairs):
        keys = Counter(key for key, _ in pairs)
        raise ValueError(f"the key `{keys.most_common(1)[0][0]}` is there twice; rename or delete one")
    return value


_DECODER = json.JSONDecoder(parse_float=_float, parse_constant=_float, object_pairs_hook=_object)


class _Scanner:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._at += 1
        return found

    def value(self) -> Json:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                self._move(end)
                return check_depth(value)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos + _LONGEST_WORD > len(self._text)
                line = self.line + self._text.count("\n", self._at, error.pos)
                if not (cut and self._more()):
                    cause = error.msg.removesuffix(" at").removesuffix(" starting")
                    raise UnreadableError(f"line {line}: this is not valid JSON ({cause}); {_SHAPE}") from None
            except (ValueError, RecursionError) as error:
                cause = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
                raise UnreadableError(f"line {self.line}: {cause}") from None

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        piece = self._file.read(max(_PIECE, len(self._text) - self._at))
        self._text, self._at = self._text[self._at :] + piece, 0
        return bool(piece)


def _values(scanner: _Scanner) -> Iterator[tuple[str, Json]]:
    """The content tells a list from lines, since people give either kind either ending."""
    if not scanner.take("["):
        while scanner.peek():
            yield f"line {scanner.line}", scanner.value()
        return
    number = 0
    while scanner.peek() not in ("]", ""):
        number += 1
        yield f"line {scanner.line}, item {number}", scanner.value()
        if not scanner.take(",") and scanner.peek() not in ("]", ""):
            raise UnreadableError(f"line {scanner.line}: this is not valid JSON; put a comma after item {number}")
    if not scanner.take("]"):
        raise UnreadableError(f"line {scanner.line}: the list is not closed; is the file cut short? End it with `]`")
    if scanner.peek():
        raise UnreadableError(f"line {scanner.line}: something follows the end of the list; {_SHAPE}")


def objects(path: Path, headers: Headers, layout: ReadOptions) -> Records:
    encoding = encoding_of(path, layout.encoding)

    @lru_cache(maxsize=256)
    def read(keys: tuple[str, ...]) -> tuple[list[str], str | None]:
        return [headers.name(key) for key in keys], "; ".join(headers.faults(keys)) or None

    def records() -> Iterator[RawRow]:
        with path.open(encoding=encoding) as file:
            for place, value in _values(_Scanner(file)):
                if not isinstance(value, dict):
                    yield RawRow(place, {}, f"{abbreviate(value)} is not an object; {_SHAPE}")
                    continue
                names, fault = read(tuple(value))
                cells: dict[str, Cell] = {name: Typed(item) for name, item in zip(names, value.values(), strict=True)}
                if fault and any(_is_rows(item, headers) for item in value.values()):
                    fault = f"the rows seem to be inside another object; {_SHAPE}"
                yield RawRow(place, cells, fault)

    return records


def _is_rows(value: Json, headers: Headers) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) and headers.matches(item) for item in value[:1])
