"""Reads rows from an xlsx workbook."""

import datetime
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from runner.batch.headers import HeaderMatcher
from runner.batch.reader_types import Cell, RawRow, ReadOptions, RowFileError, RowReader, SuspectCell, TypedCell
from runner.batch.table_reader import HeaderRow, NumberedRow, TableReader, find_header, validate_header
from runner.errors import format_names, suggest

EXACT_NUMBER_LIMIT = 10**15
"""A sheet keeps 15 digits of a number."""

_CHUNK_SIZE = 1 << 16
_MAX_MERGE_TAG_BYTES = 64
_MERGE_TAG = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_ESCAPED_CHARACTER = re.compile("_x(00[01][0-9A-F]|005F)_")

_ZERO_PADDED_FORMAT = re.compile("0[0 -]*0")
_DIGIT_CHANGING_FORMAT = re.compile(r"%|\.0|[0#][)\\ ]*-[0#]")
"""Formats that display different digits than the number has: percentages, fixed decimals, telephone numbers."""
_FORMAT_LITERAL_OR_CONDITION = re.compile(r'"[^"]*"|\[[^]]*]')

_MERGED_CELL = SuspectCell("", "is merged with the cell above it; unmerge them, and fill in each")
_UNCOMPUTED_FORMULA = SuspectCell(
    None, "is a formula with no saved result; open the workbook in a spreadsheet and save it again"
)


def open_xlsx(path: Path, headers: HeaderMatcher, options: ReadOptions) -> RowReader:
    """Return a reader for the sheet that `--sheet` names, or for the only visible one that fits the inputs."""
    sheet_headers: dict[str, HeaderRow] = {}
    with _open_workbook(path) as book:
        all_names = [sheet.title for sheet in book.worksheets]
        if options.sheet is None:
            candidates = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        else:
            candidates = [_find_sheet_name(options.sheet, all_names)]
        for name in candidates:
            if header := find_header(_read_sheet(path, book[name]), headers, options.header_row):
                sheet_headers[name] = header

    sheet_name = _choose_sheet(sheet_headers, headers)
    row_label = f"sheet `{sheet_name}`, row" if len(all_names) > 1 else "row"
    header = validate_header(
        sheet_headers.get(sheet_name),
        headers,
        row_label=row_label,
        row_number=options.header_row,
        options_hint="`--header-row` or `--sheet`",
    )
    table = TableReader(header, headers, row_label)

    def read_rows() -> Iterator[RawRow]:
        with _open_workbook(path) as book:
            for number, cells in table.select_data_rows(_read_sheet(path, book[sheet_name])):
                yield table.make_row(number, cells)

    return read_rows


def _find_sheet_name(option: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == option.strip().casefold():
            return name
    raise RowFileError(f"`--sheet {option}` matches no sheet; {suggest(option, names)}")


def _choose_sheet(sheet_headers: dict[str, HeaderRow], headers: HeaderMatcher) -> str:
    """Return the name of the sheet to read, or an empty string if no sheet has a header.

    A sheet whose header has errors is still a candidate, because it may be the one that the user means.
    """
    if not sheet_headers:
        return ""
    most_matches = max(header.matched_fields for header in sheet_headers.values())
    min_matches = min(most_matches, max(len(headers.required), 1))
    names = [name for name, header in sheet_headers.items() if header.matched_fields >= min_matches]
    if len(names) > 1 and (most_matches or not headers.fields):
        raise RowFileError(f"the sheets {format_names(names)} could each hold the rows; choose one with `--sheet`")
    return names[0]


@contextmanager
def _open_workbook(path: Path, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module=r"openpyxl\.")  # It warns of styles and extensions that it would not save.
    with path.open("rb") as file:
        try:
            yield openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
        except RowFileError:
            raise
        except Exception as error:  # A damaged file can make openpyxl raise anything.
            raise RowFileError(f"it is not a readable workbook ({error}); save it again as .xlsx or CSV") from error


def _enumerate_rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs save too small a size, which would drop rows.
    return enumerate(sheet.iter_rows(), 1)


def _read_sheet(path: Path, sheet: Any) -> Iterator[NumberedRow]:
    """Yield every row. An uncomputed formula looks like an empty cell, so those are looked up in a second reader."""
    merged_columns = _find_merged_cells(sheet)
    formula_rows: Iterator[tuple[int, Any]] | None = None
    with ExitStack() as stack:
        for number, row in _enumerate_rows(sheet):
            cells = [_convert_cell(cell) for cell in row]
            possible_formulas = [index for index, cell in enumerate(row) if _may_be_formula(cell)]
            if possible_formulas:
                if formula_rows is None:
                    formula_book = stack.enter_context(_open_workbook(path, formulas=True))
                    formula_rows = _enumerate_rows(formula_book[sheet.title])
                formula_row = next(other for other_number, other in formula_rows if other_number == number)
                for index in possible_formulas:
                    if formula_row[index].data_type == "f":
                        cells[index] = _UNCOMPUTED_FORMULA
            if any(cells):
                for column in merged_columns.get(number, ()):
                    cells += [""] * (column + 1 - len(cells))
                    cells[column] = _MERGED_CELL
            yield number, cells


def _find_merged_cells(sheet: Any) -> dict[int, list[int]]:
    """Map each row number to the zero-based columns that are merged with the cell above.

    This scans the XML, because openpyxl reports merged cells only if it loads the whole sheet into memory.
    """
    from openpyxl.utils import column_index_from_string

    merged_columns: dict[int, list[int]] = {}
    with sheet._get_source() as source:
        overlap = b""
        while chunk := source.read(_CHUNK_SIZE):
            for column_letters, first_row, last_row in _MERGE_TAG.findall(overlap + chunk):
                for row in range(int(first_row) + 1, int(last_row) + 1):
                    column = column_index_from_string(column_letters.decode()) - 1
                    merged_columns.setdefault(row, []).append(column)
            overlap = chunk[-_MAX_MERGE_TAG_BYTES:]
    return merged_columns


def _may_be_formula(cell: Any) -> bool:
    is_in_file = hasattr(cell, "row")  # openpyxl fills gaps with placeholders that have no position.
    return is_in_file and cell.value is None and cell.data_type == "n"


def _convert_cell(cell: Any) -> Cell:
    match cell.value:
        case None:
            return ""
        case str(text) if cell.data_type == "e":
            return SuspectCell(text, "is an error value in the spreadsheet; fix the formula, or type the value")
        case str(text):
            unescaped = _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text)
            return unescaped.replace("\r\n", "\n").replace("\r", "\n")
        case bool(flag):
            return TypedCell(flag, str(flag).upper())
        case int(number) | float(number):
            return _convert_number(number, cell.number_format or "")
        case datetime.datetime() as moment if moment.time() == datetime.time():
            return moment.date().isoformat()
        case datetime.date() | datetime.time() as moment:
            return moment.isoformat()
        case datetime.timedelta() as duration:
            total_minutes, seconds = divmod(round(duration.total_seconds()), 60)
            hours, minutes = divmod(total_minutes, 60)
            return f"{hours}:{minutes:02}:{seconds:02}"
        case _:
            return str(cell.value)


def _convert_number(number: float, number_format: str) -> Cell:
    if not -math.inf < number < math.inf:  # `math.isfinite` overflows on a huge integer.
        return SuspectCell(str(number), "is not a finite number; type the value")
    if abs(number) >= EXACT_NUMBER_LIMIT:
        problem = "has more digits than a sheet keeps; format the column as text, and enter the value again"
        return SuspectCell(number, problem, unsafe_types=("string", "integer"))
    if number == int(number):
        number = int(number)
    positive_format = re.sub(r'[\\"]', "", number_format.partition(";")[0])
    if isinstance(number, int) and number >= 0 and _ZERO_PADDED_FORMAT.fullmatch(positive_format):
        return TypedCell(number, _format_zero_padded(number, positive_format))
    if _DIGIT_CHANGING_FORMAT.search(_FORMAT_LITERAL_OR_CONDITION.sub("", number_format)):
        problem = f"is shown with the format `{number_format}`; format the column as text, and enter the value again"
        return SuspectCell(number, problem, unsafe_types=("string",))
    return TypedCell(number, f"{number:.15g}")


def _format_zero_padded(number: int, number_format: str) -> str:
    """Return the number as a format such as `000` or `000-0000` displays it."""
    digits = list(str(number).zfill(number_format.count("0")))
    right_to_left = [digits.pop() if symbol == "0" else symbol for symbol in reversed(number_format)]
    return "".join([*digits, *reversed(right_to_left)])
