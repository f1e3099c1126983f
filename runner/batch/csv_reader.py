"""Reads rows from CSV and TSV files."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from runner.batch.headers import HeaderMatcher
from runner.batch.reader_types import Cell, RawRow, ReadOptions, RowFileError, RowReader, SuspectCell, is_blank
from runner.batch.table_reader import HeaderRow, NumberedRow, TableReader, find_header, validate_header
from runner.batch.text_file import resolve_encoding

_MAX_CELL_LENGTH = 50_000_000
_MAX_SEP_LINE_LENGTH = 1000
_DELIMITERS = (",", ";", "\t", "|")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n?', re.IGNORECASE)
"""Excel's way to declare the delimiter on the first line, such as `sep=;`."""
_POINT_AS_THOUSANDS = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")


@dataclass(frozen=True)
class _CsvFile:
    path: Path
    encoding: str
    delimiter: str
    has_space_after_delimiter: bool = False

    def read_rows(self, strict_after: int | None = None) -> Iterator[NumberedRow]:
        """Yield every row. Check quotes only after line `strict_after`, since a title need not be valid CSV."""
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
        with self.path.open(encoding=self.encoding) as file:
            line_number = 1
            for strict in (False, True):  # The strict reader continues where the lenient one stopped.
                first_line = line_number
                reader = csv.reader(
                    file, delimiter=self.delimiter, skipinitialspace=self.has_space_after_delimiter, strict=strict
                )
                try:
                    for cells in reader:
                        is_sep_line = line_number == 1 and _SEP_LINE.fullmatch(self.delimiter.join(cells))
                        if not is_sep_line:
                            yield line_number, list(cells)
                        line_number = first_line + reader.line_num
                        if not strict and strict_after is not None and line_number > strict_after:
                            break
                except csv.Error as error:
                    raise RowFileError(
                        f"line {line_number}: a cell starts with a quote but does not end with one; "
                        'put the whole cell in quotes, and write each quote inside it twice ("")'
                    ) from error


def open_csv(path: Path, headers: HeaderMatcher, options: ReadOptions) -> RowReader:
    """Return a reader that uses the delimiter which gives the best header."""
    encoding = resolve_encoding(path, options.encoding)
    files = [_CsvFile(path, encoding, delimiter) for delimiter in _list_delimiters(path, encoding, options.delimiter)]
    candidates = {file: _find_csv_header(file, headers, options.header_row) for file in files}
    best_file = max(candidates, key=lambda file: _score_header(candidates[file]))
    header = validate_header(
        candidates[best_file],
        headers,
        row_label="line",
        row_number=options.header_row,
        options_hint="`--header-row`, `--delimiter` or `--encoding`",
    )
    if _has_space_after_delimiter(header):
        best_file = replace(best_file, has_space_after_delimiter=True)
    table = TableReader(header, headers, row_label="line")
    return lambda: _read_data_rows(best_file, table)


def _list_delimiters(path: Path, encoding: str, option: str | None) -> list[str]:
    """Return the delimiters to try, the most likely first."""
    if option is not None:
        delimiter = _DELIMITER_NAMES.get(option.lower(), option)
        if len(delimiter) != 1 or delimiter in '"\r\n':
            raise RowFileError(f"`--delimiter {option}` cannot separate cells; give one character, or `tab`")
        return [delimiter]
    with path.open(encoding=encoding) as file:
        first_line = file.readline(_MAX_SEP_LINE_LENGTH)
    if match := _SEP_LINE.fullmatch(first_line):
        return [match[1]]
    if path.suffix.lower() in (".tsv", ".tab"):
        return ["\t", *_DELIMITERS]
    return list(_DELIMITERS)


def _find_csv_header(file: _CsvFile, headers: HeaderMatcher, row_number: int | None) -> HeaderRow | None:
    try:
        header = find_header(file.read_rows(), headers, row_number)
        if header is None or not any(text.startswith(' "') for text in header.texts):
            return header
        # The csv module only recognises a quote after a space if it skips that space.
        spaced_file = replace(file, has_space_after_delimiter=True)
        header = find_header(spaced_file.read_rows(), headers, header.number)
    except RowFileError:
        return None
    if header is None:
        return None
    first, *rest = header.texts
    # Restore the spaces, so that the data rows are read in the same way.
    return replace(header, texts=[first, *(f" {text}" for text in rest)])


def _score_header(header: HeaderRow | None) -> tuple[int, int, int]:
    if header is None:
        return -1, 0, 0
    return header.matched_fields, header.filled_cells, len(header.texts)


def _has_space_after_delimiter(header: HeaderRow) -> bool:
    first, *rest = header.texts
    return bool(rest) and first == first.strip() and all(text == f" {text.strip()}" for text in rest)


def _read_data_rows(file: _CsvFile, table: TableReader) -> Iterator[RawRow]:
    """Yield the rows. Each must be as long as the first, since an extra delimiter shifts cells to the wrong columns."""
    first_line: int | None = None
    first_length = 0
    for line_number, cells in table.select_data_rows(file.read_rows(strict_after=table.header.number)):
        error = None
        if len(cells) < table.width or not all(map(is_blank, cells[table.width :])):
            error = _describe_wrong_length(len(cells), table.width, "the header names", file.delimiter)
        elif first_line is None:
            first_line = line_number
            first_length = len(cells)
        elif len(cells) != first_length:
            error = _describe_wrong_length(len(cells), first_length, f"line {first_line} has", file.delimiter)
        if file.delimiter == ";":
            cells = [_flag_ambiguous_number(cell) for cell in cells]
        yield table.make_row(line_number, cells, error)


def _describe_wrong_length(length: int, expected: int, expected_by: str, delimiter: str) -> str:
    name = "tab" if delimiter == "\t" else f"`{delimiter}`"
    if length > expected:
        hint = f"put a cell that contains a {name} in double quotes, or give every column a header"
    else:
        hint = f"add a {name} for each empty cell, put a cell with line breaks in double quotes, or delete the line"
    noun = "cell" if length == 1 else "cells"
    return f"it has {length} {noun}, but {expected_by} {expected}; {hint}"


def _flag_ambiguous_number(cell: Cell) -> Cell:
    """Flag a number such as `1.234`. Files with semicolons come from locales where a point separates thousands."""
    if not isinstance(cell, str) or not _POINT_AS_THOUSANDS.fullmatch(cell):
        return cell
    number = cell.strip()
    problem = (
        "may use a point as a thousands separator in a file with semicolons; "
        f"write {number.replace('.', '')} or {number}0"
    )
    return SuspectCell(cell, problem, unsafe_types=("number", "integer"))
