"""The rows of a batch, from a file as people save it. What could be misread is refused, with the mend."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.batch.cells import CellError, Field, untyped
from runner.batch.csv_reader import delimited
from runner.batch.headers import Headers
from runner.batch.json_reader import objects
from runner.batch.reader_types import RawRow, ReadOptions, Records, Typed, UnreadableError, is_blank
from runner.batch.totals import adds_up, is_labelled_total
from runner.batch.xlsx_reader import sheets
from runner.errors import InvalidError, format_names
from runner.json_data import Json, replace_surrogates
from runner.language.validation import Schema, non_null_schema

__all__ = ["InputRow", "ReadOptions", "Rows", "steady_copy"]

_MOST_FAULTS = 10
_MOST_COLUMNS = 16_384
_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), objects),
    **dict.fromkeys((".xlsx", ".xlsm"), sheets),
}
_OPTIONS = {delimited: ("encoding", "delimiter", "header_row"), objects: ("encoding",), sheets: ("sheet", "header_row")}
_ZIP, _OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class InputRow:
    number: int
    """From 1, among the data rows."""
    values: dict[str, Json]
    """The wanted fields as their declared types. One that is left to its default is left out."""
    cells: dict[str, Json]
    """Every column in the file's order: the wanted ones typed, the others as they are."""


class Rows:
    """Reads the file anew each time, so that memory does not grow with it."""

    def __init__(self, path: Path, wanted: Schema, layout: ReadOptions, origin: Path | None = None) -> None:
        """`origin` is what `path` is a copy of. Messages name it, and the paths of files start from it."""
        self._path, self._wanted, self._layout, self._origin = path, wanted, layout, origin or path
        self._headers = Headers(wanted)
        self._fields = {name: Field(field, self._origin.absolute().parent) for name, field in wanted.fields.items()}
        self._reader: Records | None = None
        self.columns: list[str] = []
        """The keys of each row's `cells`, known after `check`."""

    def check(self) -> int:
        """The number of rows. Raises `InvalidError` with the first faults."""
        faults, columns, count, last = list[str](), dict[str, None](), 0, None
        self._reader = None
        try:
            for last in self._records():
                count += 1
                faults += self._read(last)[2]
                columns |= dict.fromkeys(last.cells)
                if len(faults) > _MOST_FAULTS:
                    raise self._refusal([*faults[:_MOST_FAULTS], "there are more faults after these"])
                if len(columns) > _MOST_COLUMNS:
                    raise UnreadableError(f"it has more than {_MOST_COLUMNS:,} columns; use the same ones in each row")
            faults += self._total(last, count) if last else ["it has no rows; add at least one"]
        except UnreadableError as error:
            faults += str(error).split("\n")
        if faults := faults or list(filter(None, [self._headers.unused(list(columns))])):
            raise self._refusal(faults)
        self.columns = list(columns)
        return count

    def __iter__(self) -> Iterator[InputRow]:
        if not self.columns:
            self.check()
        absent = dict.fromkeys(self.columns)
        try:
            for number, record in enumerate(self._records(), 1):
                values, cells, faults = self._read(record)
                if faults:
                    raise self._refusal(faults)
                yield InputRow(number, values, absent | cells)
        except UnreadableError as error:
            raise self._refusal([str(error)]) from None

    def _records(self) -> Iterator[RawRow]:
        try:
            self._reader = self._reader or _reader_of(self._path, self._headers, self._layout)
            yield from self._reader()
        except (OSError, ValueError) as error:
            raise UnreadableError(f"cannot read it: {getattr(error, 'strerror', None) or error}") from None

    def _read(self, record: RawRow) -> tuple[dict[str, Json], dict[str, Json], list[str]]:
        """The values, the cells and the faults."""
        if record.fault:
            return {}, {}, [f"{record.location}: {record.fault}"]
        values, cells, faults = dict[str, Json](), dict[str, Json](), list[str]()
        for name, cell in record.cells.items():
            try:
                if (field := self._fields.get(name)) is None:
                    cells[name] = untyped(cell)
                elif not is_blank(cell) and not self._is_empty_text(name, cell):
                    cells[name] = field.read(cell)
                    values[name] = field.located(cells[name])
                elif name in self._headers.required:
                    raise CellError(f"it is empty; fill it in, or if `{name}` is an input, give that a `default`")
                else:
                    cells[name] = None
            except CellError as error:
                faults.append(f"{record.location}, column `{name}`: {error}")
        return values, cells, faults

    def _is_empty_text(self, name: str, cell: object) -> bool:
        """In JSON, `""` is a value where text is wanted, and else what a converter made of an empty cell."""
        if not isinstance(cell, Typed) or cell.value != "":
            return False
        field = non_null_schema(self._wanted.fields[name])
        return bool(Schema(field).conform("")[1]) or "format" in field

    def _total(self, last: RawRow, count: int) -> list[str]:
        if not is_labelled_total(last):
            return []
        if self._read(last)[2] or (count > 2 and adds_up(last, islice(self._records(), count - 1))):
            return [f"{last.location} looks like a row of totals; delete it, or move it up if it is data"]
        return []

    def _refusal(self, faults: list[str]) -> InvalidError:
        return InvalidError(replace_surrogates("\n".join(f"{self._origin}: {fault}" for fault in faults)))


@contextmanager
def steady_copy(path: Path) -> Iterator[Path]:
    """So that saving the file meanwhile changes nothing. What cannot be read is left for `Rows` to explain."""
    with TemporaryDirectory() as folder:
        try:
            is_readable = os.access(path, os.R_OK) and path.is_file()
            copy = Path(shutil.copyfile(path, Path(folder, path.name))) if is_readable else path
        except (OSError, ValueError) as error:
            raise InvalidError(f"cannot copy `{path}` to {folder} ({error}); free some space, or set TMPDIR") from None
        yield copy


def _reader_of(path: Path, headers: Headers, layout: ReadOptions) -> Records:
    if not stat.S_ISREG(path.stat().st_mode):
        raise UnreadableError("it is a folder or a pipe; the rows are read more than once, so give a file")
    with path.open("rb") as file:
        start = file.read(4)
    if start == _OLD_OFFICE:
        raise UnreadableError("it is an old .xls workbook, or has a password; save it as .xlsx without one")
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise UnreadableError(f"its ending names no kind of rows file; save it as one of {format_names(_READERS)}")
    reader = sheets if start == _ZIP else reader
    for option, value in vars(layout).items():
        if value is not None and option not in _OPTIONS[reader]:
            raise UnreadableError(f"`--{option.replace('_', '-')}` does not apply to this kind of file; leave it out")
    return reader(path, headers, layout)
