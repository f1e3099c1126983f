"""Converts a cell to the type that its input field declares."""

import os
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from runner.batch.reader_types import Cell, SuspectCell, TypedCell
from runner.json_data import Json, abbreviate
from runner.language.inputs import is_file
from runner.language.validation import FILE_FORMAT, Schema, map_values, non_null_schema, parse_as, yaml_to_json
from runner.language.yaml_reader import Float, strip_locations

_MAX_ERRORS_PER_CELL = 3
_MAX_DECIMAL_LENGTH = 300
"""A longer decimal could overflow a float."""
_EXACT_FLOAT_LIMIT = 2**53

_BOOLEAN_WORDS = {"yes": True, "no": False, "1": True, "0": False}
_DECIMAL = re.compile(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+)")
_POINT_AS_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}")
_SCIENTIFIC = re.compile(r"[+-]?[0-9.]+[eE][+-]?[0-9]+")
_FORMATTED_CODE = re.compile("0[0-9]|[0-9]+[ -]")

_FULL_WIDTH_OFFSET = 0xFEE0
_TO_ASCII_NUMBER = {ord("\N{MINUS SIGN}"): "-"} | {ord(char) + _FULL_WIDTH_OFFSET: char for char in "0123456789+-."}
"""Translates the typographic minus, and the full-width digits of East Asian keyboards."""

_TYPE_ERRORS = {
    "number": "is not a plain number; write it like 1234.5, with a point for decimals and no separator or unit",
    "integer": "is not a whole number; write it like 1234, with no separator or unit",
    "boolean": "is not a boolean; write `true` or `false`",
    "array": 'is not a list; write it as JSON, such as ["a", "b"]',
    "object": 'is not an object; write it as JSON, such as {"key": "value"}',
}


class CellError(Exception):
    """A cell is invalid. The message gives the value, the cause and the fix."""


def read_extra_cell(cell: Cell) -> Json:
    """Return the value of a cell whose column is not an input. A code such as `007` keeps its zeros."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, SuspectCell) and cell.value is None:
        raise CellError(f"the cell {cell.problem}")
    if isinstance(cell, TypedCell) and cell.text and _FORMATTED_CODE.match(cell.text):
        return cell.text
    return strip_locations(cell.value)


class CellParser:
    """Parses the cells of one input field. File paths are relative to `folder`."""

    def __init__(self, schema: Mapping[str, Json], folder: Path) -> None:
        self._schema = Schema(schema)
        self._folder = folder
        self._type = non_null_schema(schema).get("type")
        self._choices = non_null_schema(schema).get("enum", ())
        self._has_files = FILE_FORMAT in str(schema)

    def parse(self, cell: Cell) -> Json:
        """Return the cell as a valid value of the field, or raise `CellError`."""
        converted = self._convert(cell)
        value, errors = self._schema.conform(converted)
        if not errors:
            return value
        if isinstance(self._type, str) and self._type in _TYPE_ERRORS:
            _, type_errors = Schema({"type": self._type}).conform(converted)
            if type_errors:
                raise CellError(f"{abbreviate(converted)} {_TYPE_ERRORS[self._type]}")
        raise CellError(f"{'; '.join(errors[:_MAX_ERRORS_PER_CELL])}; change the cell, or the declared type")

    def resolve_paths(self, value: Json) -> Json:
        """Return `value` with its file paths made absolute. Raise `CellError` if a file is missing."""
        if not self._has_files:
            return value
        return map_values(value, self._schema.json, self._resolve_path)

    def _resolve_path(self, value: Json, schema: Mapping[str, Json]) -> Json:
        if not is_file(value, schema):
            return value
        normalized = value.strip().replace("\\", "/")
        for spelling in (value, normalized):
            with suppress(OSError, ValueError):
                path = self._folder / os.path.expanduser(spelling)
                if path.is_file():
                    return str(path)
        raise CellError(f"there is no file {abbreviate(value, 200)}; give its path relative to `{self._folder}`")

    def _convert(self, cell: Cell) -> Json:
        if isinstance(cell, str):
            return self._convert_text(cell)
        if isinstance(cell, SuspectCell):
            return self._convert_suspect(cell)
        return self._convert_typed(cell)

    def _convert_suspect(self, cell: SuspectCell) -> Json:
        if not cell.unsafe_types or self._type in cell.unsafe_types:
            subject = "the cell" if cell.value is None else abbreviate(cell.value)
            raise CellError(f"{subject} {cell.problem}")
        if isinstance(cell.value, str):
            return self._convert_text(cell.value)
        return cell.value

    def _convert_typed(self, cell: TypedCell) -> Json:
        if cell.text is not None and (self._type in ("string", "boolean") or cell.text in self._choices):
            return self._convert_text(cell.text)
        if isinstance(cell.value, str) and (self._choices or isinstance(self._type, str)):
            return self._convert_text(cell.value)
        if isinstance(cell.value, Float):
            self._reject_rounded_integer(cell.value.written)
        return yaml_to_json(cell.value, self._schema.json)

    def _convert_text(self, text: str) -> Json:
        if self._type in ("number", "integer"):
            text = text.translate(_TO_ASCII_NUMBER)
        word = text.strip()
        self._reject_rounded_integer(word)
        if self._choices and text not in self._choices:
            matches = [choice for choice in self._choices if isinstance(choice, str) and _fold(choice) == _fold(word)]
            if len(matches) == 1:
                return matches[0]
        if self._type == "boolean" and word.lower() in _BOOLEAN_WORDS:
            return _BOOLEAN_WORDS[word.lower()]
        if self._type == "integer" and _POINT_AS_THOUSANDS.fullmatch(word):
            return text  # 1.000 may be one or a thousand, so let validation reject it.
        if self._type == "number" and len(word) < _MAX_DECIMAL_LENGTH and _DECIMAL.fullmatch(word):
            return float(word)
        return parse_as(text, self._schema.json)

    def _reject_rounded_integer(self, word: str) -> None:
        """Raise if digits may be lost. Spreadsheets save 123456789012 as `1.23457E+11`, and floats keep about 15."""
        types = self._type if isinstance(self._type, list) else [self._type]
        if "integer" not in types or "number" in types:
            return
        is_inexact_float = _DECIMAL.fullmatch(word) and abs(float(word)) >= _EXACT_FLOAT_LIMIT
        if is_inexact_float or _SCIENTIFIC.fullmatch(word):
            raise CellError(
                f"{abbreviate(word)} may have lost digits; write them all, like 1234, "
                "and in a spreadsheet format the column as text"
            )


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()
