"""Rows from an xlsx workbook."""

import datetime
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from runner.batch.headers import Headers
from runner.batch.reader_types import Cell, Doubtful, RawRow, ReadOptions, Records, Typed, UnreadableError
from runner.batch.table_reader import Header, Line, Table, find_header
from runner.errors import format_names, suggest

EXACT_BELOW = 10**15
"""A sheet keeps 15 digits of a number."""

_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F)_")
_RESPELLS = re.compile(r"%|\.0|[0#][)\\ ]*-[0#]")
"""Formats that show other digits than the number has: percent, fixed decimals, telephone numbers."""
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_BELOW_MERGED = Doubtful("", "is merged with the cell above it; unmerge them, and fill in each")
_UNCOMPUTED = Doubtful(None, "is a formula with no saved result; open the workbook in a spreadsheet and save it again")


def sheets(path: Path, headers: Headers, layout: ReadOptions) -> Records:
    with _opened(path) as book:
        names = [sheet.title for sheet in book.worksheets]
        shown = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        found = {
            name: find_header(_lines(path, book[name]), headers, layout.header_row)
            for name in (shown if layout.sheet is None else [_named(layout.sheet, names)])
        }
    name = _chosen({name: header for name, header in found.items() if header}, headers)
    unit = f"sheet `{name}`, row" if len(names) > 1 else "row"
    table = Table(found.get(name), headers, unit, layout.header_row, "`--header-row` or `--sheet`")

    def records() -> Iterator[RawRow]:
        with _opened(path) as book:
            yield from map(table.record, table.data(_lines(path, book[name])))

    return records


def _named(given: str, names: list[str]) -> str:
    for name in names:
        if name.strip().casefold() == given.strip().casefold():
            return name
    raise UnreadableError(f"`--sheet {given}` names no sheet; {suggest(given, names)}")


def _chosen(found: dict[str, Header], headers: Headers) -> str:
    """A sheet with a faulty header is still a candidate: it may be the one that is meant."""
    most = max((header.matches for header in found.values()), default=0)
    enough = min(most, max(len(headers.required), 1))
    fitting = [name for name, header in found.items() if header.matches >= enough]
    if len(fitting) > 1 and (most or not headers.fields):
        raise UnreadableError(f"the sheets {format_names(fitting)} could each hold the rows; choose one with `--sheet`")
    return fitting[0] if fitting else ""


@contextmanager
def _opened(path: Path, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    warnings.filterwarnings("ignore", module=r"openpyxl\.")  # about styles and extensions that it would not save
    with path.open("rb") as file:
        try:
            yield openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
        except UnreadableError:
            raise
        except Exception as error:  # openpyxl lets through whatever a damaged file causes
            raise UnreadableError(f"it is no readable workbook ({error}); save it again as .xlsx or CSV") from None


def _rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # some programs state too small a size, which would drop rows
    return enumerate(sheet.iter_rows(), 1)


def _lines(path: Path, sheet: Any) -> Iterator[Line]:
    """An uncomputed formula looks like an empty cell, so a second reader follows once there is one to look up."""
    with ExitStack() as stack:
        formulas, merged = None, _below_merged(sheet)
        for at, row in _rows(sheet):
            cells = [_cell(cell) for cell in row]
            if unsure := [index for index, cell in enumerate(row) if _may_be_formula(cell)]:
                formulas = formulas or _rows(stack.enter_context(_opened(path, formulas=True))[sheet.title])
                written = next(other for number, other in formulas if number == at)
                for index in unsure:
                    cells[index] = _UNCOMPUTED if written[index].data_type == "f" else ""
            for column in merged.get(at, ()) if any(cells) else ():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = _BELOW_MERGED
            yield at, cells


def _below_merged(sheet: Any) -> dict[int, list[int]]:
    """Columns from 0, by row. openpyxl tells of merged cells only where it holds the whole sheet in memory."""
    from openpyxl.utils import column_index_from_string

    found: dict[int, list[int]] = {}
    with sheet._get_source() as source:
        tail = b""
        while piece := source.read(1 << 16):
            for letters, first, last in _MERGED.findall(tail + piece):
                for row in range(int(first) + 1, int(last) + 1):
                    found.setdefault(row, []).append(column_index_from_string(letters.decode()) - 1)
            tail = piece[-64:]
    return found


def _may_be_formula(cell: Any) -> bool:
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "row")


def _cell(cell: Any) -> Cell:
    match cell.value:
        case None:
            return ""
        case str(text) if cell.data_type == "e":
            return Doubtful(text, "is an error of the spreadsheet; mend the formula, or type the value")
        case str(text):
            return _ESCAPE.sub(lambda code: chr(int(code[1], 16)), text).replace("\r\n", "\n").replace("\r", "\n")
        case bool(flag):
            return Typed(flag, str(flag).upper())
        case int(number) | float(number):
            return _number(number, cell.number_format or "")
        case datetime.datetime() as moment if moment.time() == datetime.time():
            return moment.date().isoformat()
        case datetime.date() | datetime.time() as moment:
            return moment.isoformat()
        case datetime.timedelta() as span:
            minutes, seconds = divmod(round(span.total_seconds()), 60)
            return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case other:
            return str(other)


def _number(number: float, style: str) -> Cell:
    if not -math.inf < number < math.inf:
        return Doubtful(str(number), "is no finite number; type the value")
    if abs(number) >= EXACT_BELOW:
        cause = "has more digits than a sheet keeps; format the column as text, and enter the value again"
        return Doubtful(number, cause, ("string", "integer"))
    number = int(number) if number == int(number) else number
    mask = re.sub(r'[\\"]', "", style.partition(";")[0])
    if isinstance(number, int) and number >= 0 and re.fullmatch("0[0 -]*0", mask):
        return Typed(number, _padded(number, mask))
    if _RESPELLS.search(re.sub(r'"[^"]*"|\[[^]]*]', "", style)):
        cause = f"is shown through the format `{style}`; format the column as text, and enter the value again"
        return Doubtful(number, cause, ("string",))
    return Typed(number, f"{number:.15g}")


def _padded(number: int, mask: str) -> str:
    """A code as formats such as `000` and `000-0000` show it."""
    digits = list(str(number).zfill(mask.count("0")))
    shown = [digits.pop() if mark == "0" else mark for mark in reversed(mask)]
    return "".join([*digits, *reversed(shown)])
