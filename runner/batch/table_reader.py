"""Finds the parts of a table in a CSV file or a sheet: the header, the data rows and a totals row."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from runner.batch.headers import HeaderMatcher, clean_header
from runner.batch.reader_types import Cell, RawRow, RowFileError, TypedCell, is_blank
from runner.json_data import to_text

_MAX_HEADER_SEARCH_ROWS = 50
"""Empty rows do not count."""
_TOTALS_LABEL = re.compile(
    r"\W*((grand |sub)?totals?|sum|summe|gesamt|합\s*계|총\s*계|총\s*합계?|소계|계)\W*", re.IGNORECASE
)

NumberedRow = tuple[int, list[Cell]]
"""The line or row number that the user sees, and the cells of that row."""


@dataclass(frozen=True)
class HeaderRow:
    number: int
    texts: list[str]
    matched_fields: int
    alternative: int | None = None
    """The number of an earlier row that could equally be the header."""

    @property
    def filled_cells(self) -> int:
        return sum(1 for text in self.texts if clean_header(text))

    @property
    def score(self) -> tuple[int, int]:
        return self.matched_fields, self.filled_cells


def find_header(rows: Iterable[NumberedRow], headers: HeaderMatcher, row_number: int | None) -> HeaderRow | None:
    """Return the row with this number, or else the one that names the most input fields, which skips titles."""
    filled_rows = (row for row in rows if _has_content(row))
    if row_number is None:
        return _find_best_header(filled_rows, headers)
    for number, cells in filled_rows:
        if number == row_number:
            return _make_header(number, cells, headers)
        if number > row_number:
            break
    return None


def _find_best_header(rows: Iterable[NumberedRow], headers: HeaderMatcher) -> HeaderRow | None:
    best: HeaderRow | None = None
    candidates: list[HeaderRow] = []
    for number, cells in islice(rows, _MAX_HEADER_SEARCH_ROWS):
        candidate = _make_header(number, cells, headers)
        candidates.append(candidate)
        if best is None or _is_better_header(candidate, best):
            best = candidate
        if best.matched_fields == len(headers.fields) and best.filled_cells > 1:
            break
    if best is None:
        return None
    for candidate in candidates:
        if _is_alternative_header(candidate, best):
            return replace(best, alternative=candidate.number)
    return best


def _is_better_header(candidate: HeaderRow, best: HeaderRow) -> bool:
    """Compare two rows. One that matches no field can only beat a title, which is a row with a single cell."""
    return candidate.score > best.score and (candidate.matched_fields > 0 or best.filled_cells == 1)


def _is_alternative_header(candidate: HeaderRow, best: HeaderRow) -> bool:
    """Return whether `best` may be a data row that happens to contain field names. The rows above it would be lost."""
    if candidate.number >= best.number or not 1 < best.filled_cells <= candidate.filled_cells:
        return False
    is_directly_above = candidate.number == best.number - 1
    return candidate.matched_fields > 0 or (best.matched_fields == 1 and is_directly_above)


def _make_header(number: int, cells: list[Cell], headers: HeaderMatcher) -> HeaderRow:
    texts = [_format_cell(cell) for cell in cells]
    return HeaderRow(number, texts, headers.count_matches(texts))


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, TypedCell) and cell.text:
        return cell.text
    return to_text(cell.value)


def _has_content(row: NumberedRow) -> bool:
    _, cells = row
    return not all(map(is_blank, cells))


def validate_header(
    header: HeaderRow | None, headers: HeaderMatcher, *, row_label: str, row_number: int | None, options_hint: str
) -> HeaderRow:
    """Return the header if it is usable, or raise `RowFileError`.

    `row_label` precedes a row number in messages, such as `line`. `row_number` is the value of `--header-row`.
    """
    if header is None and row_number is not None:
        raise RowFileError(f"`--header-row {row_number}` is not a row with content; count from 1, including empty rows")
    if header is None:
        raise RowFileError("it is empty; write a header that names the columns, and the rows under it")
    location = f"{row_label} {header.number}"
    if header.alternative:
        raise RowFileError(
            f"{location} names an input column, but {row_label} {header.alternative} could be the header too; "
            "choose one with `--header-row`"
        )
    errors = [f"{location}: {error}" for error in headers.find_errors(header.texts)]
    if not errors:
        return header
    if not header.matched_fields:
        errors.append(f"if {location} was not read as you intended, use {options_hint}")
    raise RowFileError("\n".join(errors))


class TableReader:
    """Names the cells of the rows below a valid header."""

    def __init__(self, header: HeaderRow, headers: HeaderMatcher, row_label: str) -> None:
        self.header = header
        self._row_label = row_label
        self._names = [headers.column_name(text) for text in header.texts]
        named_columns = [index for index, name in enumerate(self._names) if name]
        self._has_several_columns = len(named_columns) > 1
        self.width = named_columns[-1] + 1 if named_columns else 0
        """The number of columns up to the last one that has a name."""

    def select_data_rows(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        for row in rows:
            number, _ = row
            if number > self.header.number and _has_content(row):
                yield row

    def make_row(self, number: int, cells: list[Cell], error: str | None = None) -> RawRow:
        padding = [""] * (self.width - len(cells))
        named_cells: dict[str, Cell] = {}
        for index, cell in enumerate([*cells, *padding]):
            if index < self.width and self._names[index]:
                named_cells[self._names[index]] = cell
            elif not is_blank(cell):
                named_cells[self._make_column_name(index)] = cell
        if self._is_repeated_header(cells):
            error = "the header is repeated here; delete this row"
        return RawRow(f"{self._row_label} {number}", named_cells, error)

    def _make_column_name(self, index: int) -> str:
        name = f"column {index + 1}"
        while name in self._names:
            name += "_"
        return name

    def _is_repeated_header(self, cells: list[Cell]) -> bool:
        """Detect files that were concatenated. With a single column, the same word may well be data."""
        if not self._has_several_columns or len(cells) < self.width:
            return False
        pairs = zip(cells, self.header.texts, strict=False)
        return all(clean_header(_format_cell(cell)) == clean_header(text) for cell, text in pairs)


def has_totals_label(row: RawRow) -> bool:
    """Return whether the first non-blank cell is a word such as `Total`."""
    for cell in row.cells.values():
        if not is_blank(cell):
            return isinstance(cell, str) and bool(_TOTALS_LABEL.fullmatch(cell))
    return False


def has_column_sum(row: RawRow, rows_above: Iterable[RawRow]) -> bool:
    """Return whether a number in `row` is the sum of its column. The label alone may just be a word in the data."""
    numbers = {name: _parse_number(cell) for name, cell in row.cells.items()}
    sums = {name: 0.0 for name, number in numbers.items() if number}
    for row_above in rows_above:
        for name in sums:
            sums[name] += _parse_number(row_above.cells.get(name, ""))
    return any(math.isclose(column_sum, numbers[name], rel_tol=1e-6) for name, column_sum in sums.items())


def _parse_number(cell: Cell) -> float:
    """Return the cell as a number, or 0 if it is not one."""
    text = cell if isinstance(cell, str) else str(cell.value)
    try:
        return float(text.replace(",", ""))
    except ValueError:
        return 0.0
