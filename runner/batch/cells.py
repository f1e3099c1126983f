"""One cell, read as the type that its field declares."""

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.batch.reader_types import Cell, Doubtful, Typed
from runner.json_data import Json, abbreviate
from runner.language.inputs import is_file
from runner.language.validation import FILE_FORMAT, Schema, as_written, map_values, non_null_schema, parse_as
from runner.language.yaml_reader import Float, plain

_FLAGS = {"yes": True, "no": False, "1": True, "0": False}
_DECIMAL = re.compile(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+)")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_EXPONENT = re.compile(r"[+-]?[0-9.]+[eE][+-]?[0-9]+")
_AS_ASCII = {0x2212: "-"} | {ord(mark) + 0xFEE0: mark for mark in "0123456789+-."}
"""The typographic minus, and the full-width digits of East Asian keyboards."""
_MENDS = {
    "number": "is not a plain number; write it like 1234.5, with a point for decimals and no separator or unit",
    "integer": "is not a whole number; write it like 1234, with no separator or unit",
    "boolean": "is not a boolean; write `true` or `false`",
    "array": 'is not a list; write it as JSON, such as ["a", "b"]',
    "object": 'is not an object; write it as JSON, such as {"key": "value"}',
}


class CellError(Exception):
    """The value, the cause and the mend."""


def untyped(cell: Cell) -> Json:
    """The cell of a column that passes through. A code such as `007` keeps its zeros."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Doubtful) and cell.value is None:
        raise CellError(f"the cell {cell.cause}")
    if isinstance(cell, Typed) and cell.text and re.match("0[0-9]|[0-9]+[ -]", cell.text):
        return cell.text
    return plain(cell.value)


class Field:
    def __init__(self, schema: Mapping[str, Json], folder: Path) -> None:
        self._schema, self._folder = Schema(schema), folder
        self._kind = non_null_schema(schema).get("type")
        self._choices = non_null_schema(schema).get("enum", ())
        self._has_files = FILE_FORMAT in str(schema)

    def read(self, cell: Cell) -> Json:
        """Raises `CellError`."""
        meant = self._meant(cell)
        value, faults = self._schema.conform(meant)
        if not faults:
            return value
        if isinstance(self._kind, str) and self._kind in _MENDS and Schema({"type": self._kind}).conform(meant)[1]:
            raise CellError(f"{abbreviate(meant)} {_MENDS[self._kind]}")
        raise CellError(f"{'; '.join(faults[:3])}; change the cell, or the declared type")

    def located(self, value: Json) -> Json:
        """`value` with the paths of its files made absolute. Raises `CellError`."""

        def absolute(value: Json, schema: Mapping[str, Json]) -> Json:
            if not is_file(value, schema):
                return value
            for written in (value, value.strip().replace("\\", "/")):
                with suppress(OSError, ValueError):
                    if (path := self._folder / os.path.expanduser(written)).is_file():
                        return str(path)
            raise CellError(f"there is no file {abbreviate(value, 200)}; give its path from `{self._folder}`")

        return map_values(value, self._schema.json, absolute) if self._has_files else value

    def _meant(self, cell: Cell) -> Json:
        if isinstance(cell, Doubtful):
            if not cell.kinds or self._kind in cell.kinds:
                raise CellError(f"{'the cell' if cell.value is None else abbreviate(cell.value)} {cell.cause}")
            return self._from_text(cell.value) if isinstance(cell.value, str) else cell.value
        if isinstance(cell, str):
            return self._from_text(cell)
        if cell.text is not None and (self._kind in ("string", "boolean") or cell.text in self._choices):
            return self._from_text(cell.text)
        if isinstance(cell.value, str) and (self._choices or isinstance(self._kind, str)):
            return self._from_text(cell.value)
        if isinstance(cell.value, Float):
            self._refuse_rounded(cell.value.written)
        return as_written(cell.value, self._schema.json)

    def _from_text(self, text: str) -> Json:
        text = text.translate(_AS_ASCII) if self._kind in ("number", "integer") else text
        word = text.strip()
        self._refuse_rounded(word)
        if self._choices and text not in self._choices:
            alike = [one for one in self._choices if isinstance(one, str) and _folded(one) == _folded(word)]
            if len(alike) == 1:
                return alike[0]
        if self._kind == "boolean" and word.lower() in _FLAGS:
            return _FLAGS[word.lower()]
        if self._kind == "integer" and _GROUPED.fullmatch(word):  # 1.000 may be one or a thousand
            return text
        if self._kind == "number" and len(word) < 300 and _DECIMAL.fullmatch(word):
            return float(word)
        return parse_as(text, self._schema.json)

    def _refuse_rounded(self, word: str) -> None:
        """A spreadsheet saves 123456789012 as `1.23457E+11`, and a float keeps only some 15 digits."""
        kinds = self._kind if isinstance(self._kind, list) else [self._kind]
        if "integer" not in kinds or "number" in kinds:
            return
        if _EXPONENT.fullmatch(word) or (_DECIMAL.fullmatch(word) and abs(float(word)) >= 2**53):
            raise CellError(
                f"{abbreviate(word)} may have lost digits; write them all, like 1234, "
                "and in a spreadsheet format the column as text"
            )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
