"""Rows from CSV and TSV."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runner.batch.encoding import encoding_of
from runner.batch.headers import Headers
from runner.batch.reader_types import Cell, Doubtful, RawRow, ReadOptions, Records, UnreadableError, is_blank
from runner.batch.table_reader import Header, Line, Table, find_header

MAX_CELL = 50_000_000
_DELIMITERS = (",", ";", "\t", "|")
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"}
_DECLARED = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n?', re.IGNORECASE)
_GROUPED = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str
    delimiter: str
    padded: bool = False
    """Whether a space follows each delimiter."""

    def lines(self, strict_after: int | None = None) -> Iterator[Line]:
        """Quotes are checked only below the header, as a title need not be CSV."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL))
        with self.path.open(encoding=self.encoding) as file:
            at = 1
            for strict in (False, True):
                start = at
                reader = csv.reader(file, delimiter=self.delimiter, skipinitialspace=self.padded, strict=strict)
                try:
                    for cells in reader:
                        if at > 1 or not _DECLARED.fullmatch(self.delimiter.join(cells)):
                            yield at, list(cells)
                        at = start + reader.line_num
                        if not strict and strict_after is not None and at > strict_after:
                            break
                except csv.Error:
                    raise UnreadableError(
                        f"line {at}: a cell starts with a quote but does not end with one; "
                        'put the whole cell in quotes, and write each quote inside it twice ("")'
                    ) from None


def delimited(path: Path, headers: Headers, layout: ReadOptions) -> Records:
    encoding = encoding_of(path, layout.encoding)
    files = [_File(path, encoding, delimiter) for delimiter in _delimiters(path, encoding, layout.delimiter)]
    found = [(file, _header(file, headers, layout.header_row)) for file in files]
    file, header = max(found, key=lambda pair: _merit(pair[1]))
    table = Table(header, headers, "line", layout.header_row, "`--header-row`, `--delimiter` or `--encoding`")
    first, *rest = table.header.texts
    if rest and first == first.strip() and all(text == f" {text.strip()}" for text in rest):
        file = replace(file, padded=True)
    return lambda: _records(file, table)


def _delimiters(path: Path, encoding: str, given: str | None) -> list[str]:
    """Those to try, the likeliest first."""
    if given is not None:
        if len(delimiter := _NAMED.get(given.lower(), given)) != 1 or delimiter in '"\r\n':
            raise UnreadableError(f"`--delimiter {given}` cannot separate cells; give one character, or `tab`")
        return [delimiter]
    with path.open(encoding=encoding) as file:
        if declared := _DECLARED.fullmatch(file.readline(1000)):
            return [declared[1]]
    return ["\t", *_DELIMITERS] if path.suffix.lower() in (".tsv", ".tab") else list(_DELIMITERS)


def _header(file: _File, headers: Headers, at: int | None) -> Header | None:
    with suppress(UnreadableError):
        plain = find_header(file.lines(), headers, at)
        if plain and any(text.startswith(' "') for text in plain.texts):
            padded = find_header(replace(file, padded=True).lines(), headers, plain.at)
            return padded and replace(padded, texts=[padded.texts[0], *(f" {text}" for text in padded.texts[1:])])
        return plain
    return None


def _merit(header: Header | None) -> tuple[int, int, int]:
    return (*header.fit, len(header.texts)) if header else (-1, 0, 0)


def _records(file: _File, table: Table) -> Iterator[RawRow]:
    """Every row must be as long as the first, since one stray delimiter shifts cells into the wrong columns."""
    usual: tuple[int, int] | None = None
    for at, cells in table.data(file.lines(table.header.at)):
        fault = None
        if len(cells) < table.width or not all(map(is_blank, cells[table.width :])):
            fault = _ragged(len(cells), table.width, "the header names", file.delimiter)
        elif len(cells) != (usual := usual or (len(cells), at))[0]:
            fault = _ragged(len(cells), usual[0], f"line {usual[1]} has", file.delimiter)
        yield table.record((at, [_doubted(cell) for cell in cells] if file.delimiter == ";" else cells), fault)


def _ragged(count: int, expected: int, other: str, delimiter: str) -> str:
    mark = "tab" if delimiter == "\t" else f"`{delimiter}`"
    if count > expected:
        mend = f"put a cell that holds a {mark} in double quotes, or give every column a header"
    else:
        mend = f"add a {mark} for each empty cell, put a cell with line breaks in double quotes, or delete the line"
    return f"it has {count} cell{'s' * (count != 1)}, but {other} {expected}; {mend}"


def _doubted(cell: Cell) -> Cell:
    """Semicolons come from places where a point groups thousands."""
    if isinstance(cell, str) and _GROUPED.fullmatch(cell):
        word = cell.strip()
        cause = f"may have a point for thousands in a file with semicolons; write {word.replace('.', '')} or {word}0"
        return Doubtful(cell, cause, ("number", "integer"))
    return cell
