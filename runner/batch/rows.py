"""Reads and validates the input rows of a batch. Anything that could be misread is an error that names the fix."""

import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from runner.batch.cells import CellError, CellParser, read_extra_cell
from runner.batch.csv_reader import open_csv
from runner.batch.headers import HeaderMatcher
from runner.batch.json_reader import open_json
from runner.batch.reader_types import Cell, RawRow, ReadOptions, RowFileError, RowReader, TypedCell, is_blank
from runner.batch.table_reader import has_column_sum, has_totals_label
from runner.batch.xlsx_reader import open_xlsx
from runner.errors import InvalidError, format_names
from runner.json_data import Json, replace_surrogates
from runner.language.validation import Schema, non_null_schema

__all__ = ["InputRow", "ReadOptions", "Rows", "snapshot_file"]

_MAX_ERRORS = 10
_MAX_COLUMNS = 16_384
_MIN_SUMMED_ROWS = 2
_ZIP_SIGNATURE = b"PK\x03\x04"
_LEGACY_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class _FileFormat:
    open: Callable[[Path, HeaderMatcher, ReadOptions], RowReader]
    supported_options: tuple[str, ...]


_CSV = _FileFormat(open_csv, ("encoding", "delimiter", "header_row"))
_JSON = _FileFormat(open_json, ("encoding",))
_XLSX = _FileFormat(open_xlsx, ("sheet", "header_row"))
_FORMATS = {
    ".csv": _CSV,
    ".tsv": _CSV,
    ".tab": _CSV,
    ".txt": _CSV,
    ".jsonl": _JSON,
    ".ndjson": _JSON,
    ".json": _JSON,
    ".xlsx": _XLSX,
    ".xlsm": _XLSX,
}


@dataclass(frozen=True)
class InputRow:
    number: int
    """The position among the data rows, starting at 1."""
    values: dict[str, Json]
    """The input fields, as their declared types. A field that takes its default is omitted."""
    cells: dict[str, Json]
    """Every column in file order. Input fields are typed, and other columns are unchanged."""


class _ParsedRow(NamedTuple):
    values: dict[str, Json]
    cells: dict[str, Json]
    errors: list[str]


class Rows:
    """The rows of a file. Each iteration reads the file again, so memory use does not grow with its size."""

    def __init__(self, path: Path, schema: Schema, options: ReadOptions, origin: Path | None = None) -> None:
        """If `path` is a copy, `origin` is the original. Messages name it, and file inputs are relative to it."""
        self._path = path
        self._schema = schema
        self._options = options
        self._origin = origin or path
        self._headers = HeaderMatcher(schema)
        folder = self._origin.absolute().parent
        self._parsers = {name: CellParser(field, folder) for name, field in schema.fields.items()}
        self._reader: RowReader | None = None
        self.columns: list[str] = []
        """The keys of each row's `cells`. Set by `check`."""

    def check(self) -> int:
        """Validate every row and return how many there are. Raise `InvalidError` with the first errors."""
        self._reader = None
        errors: list[str] = []
        columns: dict[str, None] = {}
        count = 0
        last_row: RawRow | None = None
        try:
            for row in self._read_raw_rows():
                count += 1
                last_row = row
                errors += self._parse_row(row).errors
                columns |= dict.fromkeys(row.cells)
                if len(errors) > _MAX_ERRORS:
                    raise self._make_error([*errors[:_MAX_ERRORS], "there are more errors after these"])
                if len(columns) > _MAX_COLUMNS:
                    raise RowFileError(f"it has more than {_MAX_COLUMNS:,} columns; use the same ones in each row")
            if last_row is None:
                errors.append("it has no rows; add at least one")
            elif self._is_totals_row(last_row, rows_above=count - 1):
                errors.append(f"{last_row.location} looks like a row of totals; delete it, or move it up if it is data")
        except RowFileError as error:
            raise self._make_error([*errors, *str(error).split("\n")]) from error
        if errors:
            raise self._make_error(errors)
        if no_inputs_error := self._headers.find_no_inputs_error(list(columns)):
            raise self._make_error([no_inputs_error])
        self.columns = list(columns)
        return count

    def __iter__(self) -> Iterator[InputRow]:
        if not self.columns:
            self.check()
        empty_cells = dict.fromkeys(self.columns)
        try:
            for number, row in enumerate(self._read_raw_rows(), 1):
                parsed = self._parse_row(row)
                if parsed.errors:
                    raise self._make_error(parsed.errors)
                yield InputRow(number, parsed.values, empty_cells | parsed.cells)
        except RowFileError as error:
            raise self._make_error([str(error)]) from error

    def _read_raw_rows(self) -> Iterator[RawRow]:
        try:
            if self._reader is None:
                self._reader = _open_reader(self._path, self._headers, self._options)
            yield from self._reader()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise RowFileError(f"cannot read it: {reason}") from error

    def _parse_row(self, row: RawRow) -> _ParsedRow:
        if row.error:
            return _ParsedRow({}, {}, [f"{row.location}: {row.error}"])
        values: dict[str, Json] = {}
        cells: dict[str, Json] = {}
        errors: list[str] = []
        for name, cell in row.cells.items():
            parser = self._parsers.get(name)
            try:
                if parser is None:
                    cells[name] = read_extra_cell(cell)
                elif not self._is_empty(name, cell):
                    cells[name] = parser.parse(cell)
                    values[name] = parser.resolve_paths(cells[name])
                elif name in self._headers.required:
                    raise CellError(f"it is empty; fill it in, or if `{name}` is an input, give it a `default`")
                else:
                    cells[name] = None
            except CellError as error:
                errors.append(f"{row.location}, column `{name}`: {error}")
        return _ParsedRow(values, cells, errors)

    def _is_empty(self, name: str, cell: Cell) -> bool:
        if not isinstance(cell, TypedCell) or cell.value != "":
            return is_blank(cell)
        # In JSON, "" is a real value for a text field. For any other field, it is how a converter wrote an empty cell.
        field = non_null_schema(self._schema.fields[name])
        _, errors = Schema(field).conform("")
        return bool(errors) or "format" in field

    def _is_totals_row(self, row: RawRow, rows_above: int) -> bool:
        """Return whether the last row holds totals, which are not data even if they fit the field types."""
        if not has_totals_label(row):
            return False
        if self._parse_row(row).errors:
            return True
        return rows_above >= _MIN_SUMMED_ROWS and has_column_sum(row, islice(self._read_raw_rows(), rows_above))

    def _make_error(self, errors: list[str]) -> InvalidError:
        message = "\n".join(f"{self._origin}: {error}" for error in errors)
        return InvalidError(replace_surrogates(message))


@contextmanager
def snapshot_file(path: Path) -> Iterator[Path]:
    """Yield a temporary copy, so that saving the file during a batch changes nothing.

    An unreadable path is yielded as it is, and `Rows` reports what is wrong with it.
    """
    with TemporaryDirectory() as folder:
        copy = path
        try:
            if os.access(path, os.R_OK) and path.is_file():
                copy = shutil.copyfile(path, Path(folder, path.name))
        except (OSError, ValueError) as error:
            raise InvalidError(f"cannot copy `{path}` to {folder} ({error}); free some space, or set TMPDIR") from error
        yield copy


def _open_reader(path: Path, headers: HeaderMatcher, options: ReadOptions) -> RowReader:
    file_format = _identify_format(path)
    for option, value in vars(options).items():
        if value is not None and option not in file_format.supported_options:
            raise RowFileError(f"`--{option.replace('_', '-')}` does not apply to this kind of file; leave it out")
    return file_format.open(path, headers, options)


def _identify_format(path: Path) -> _FileFormat:
    if not stat.S_ISREG(path.stat().st_mode):
        raise RowFileError("it is a folder or a pipe; the rows are read more than once, so give a file")
    with path.open("rb") as file:
        signature = file.read(len(_ZIP_SIGNATURE))
    if signature == _LEGACY_OFFICE_SIGNATURE:
        raise RowFileError("it is an old .xls workbook, or has a password; save it as .xlsx without one")
    extension = path.suffix.lower()
    if extension not in _FORMATS:
        raise RowFileError(f"its extension is not supported; save it as one of {format_names(_FORMATS)}")
    return _XLSX if signature == _ZIP_SIGNATURE else _FORMATS[extension]
