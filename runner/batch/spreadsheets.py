"""Writing a table so that a spreadsheet shows each cell as it is, and runs none as a formula."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from runner.batch.xlsx_reader import EXACT_BELOW
from runner.errors import InvalidError
from runner.json_data import Json, replace_surrogates, to_text

MAX_CELL = 32_767
"""Excel's limit, in UTF-16 units."""
MAX_ROWS, MAX_COLUMNS = 1_048_576, 16_384
CUT = "… [cut: a .jsonl file holds the whole text]"

_FORMULA = re.compile(r"[\t\r]|\s*[=+@-]")
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_LIKE_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def write_csv(path: Path, table: Iterable[list[Json]]) -> None:
    """With a BOM, without which Excel takes the file for the local code page."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(_csv_cell, row) for row in table)


def _csv_cell(value: Json) -> str:
    text = "" if value is None else _visible(value)
    return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text


def write_xlsx(path: Path, table: Iterable[list[Json]]) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"
    try:
        for number, row in enumerate(table, 1):
            if number > MAX_ROWS or len(row) > MAX_COLUMNS:
                raise InvalidError("the results do not fit on a sheet; write them to a .csv or .jsonl file")
            sheet.append([_xlsx_cell(sheet, value) for value in row])
    finally:
        sheet.close()
    book.save(path)


def _xlsx_cell(sheet: Any, value: Json) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < EXACT_BELOW):
        return value
    cell = WriteOnlyCell(sheet, text := _fitted(_LIKE_ESCAPE.sub("_x005F_", _visible(value))))
    cell.data_type = "s"
    if _FORMULA.match(text):
        cell.quotePrefix = True  # so that it stays text when someone edits it
    return cell


def _visible(value: Json) -> str:
    """As text, with a picture such as ␀ for each character that a sheet cannot hold."""
    return _CONTROL.sub(lambda odd: chr(min(0x2400 + ord(odd[0]), 0xFFFD)), replace_surrogates(to_text(value)))


def _fitted(text: str) -> str:
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL:
        return text
    return units[: 2 * (MAX_CELL - len(CUT))].decode("utf-16-le", "ignore") + CUT
