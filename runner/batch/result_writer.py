"""Writes the results of a batch as JSON Lines, CSV or xlsx, with each result next to the columns of its input row.

Tables are written so that a spreadsheet shows each cell as it is, and runs none as a formula.
"""

import csv
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

from runner.batch.rows import InputRow
from runner.batch.xlsx_reader import EXACT_NUMBER_LIMIT
from runner.errors import InvalidError
from runner.json_data import Json, replace_surrogates, to_json, to_text
from runner.runtime.results import Result
from runner.secrets import SECRETS

ResultReader = Callable[[], Iterator[tuple[InputRow, Result]]]
"""Each call yields all rows and their results again."""

MAX_CELL_LENGTH = 32_767
"""Excel's limit, in UTF-16 code units."""
TRUNCATION_NOTE = "… [cut: a .jsonl file holds the whole text]"

_MAX_SHEET_ROWS = 1_048_576
_MAX_SHEET_COLUMNS = 16_384
_MAX_OUTPUT_FIELDS = 50
"""If the outputs have more distinct keys, the keys are probably data, so each output goes into one column as JSON."""

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+@-]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_ILLEGAL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_XLSX_ESCAPE_START = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def check_target(path: Path) -> None:
    """Raise `InvalidError` if the results cannot be written to `path`. Call this before anything is spent."""
    if path.suffix.lower() not in _WRITERS:
        raise InvalidError(f"cannot write results to `{path}`: the name must end in .jsonl, .csv or .xlsx")
    with _create_temporary_sibling(path) as (target, _):
        if not target.exists():
            return
        if not target.is_file():
            raise InvalidError(f"cannot write results to `{path}`: it is not a file; choose another name")
        target.open("r+b").close()


def write_results(path: Path, read_results: ResultReader) -> None:
    """Replace `path` atomically. `read_results` may be called twice."""
    check_target(path)
    write = _WRITERS[path.suffix.lower()]
    with _create_temporary_sibling(path) as (target, temporary):
        if target.exists():
            shutil.copymode(target, temporary)
        write(temporary, read_results)
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        temporary.replace(target)


@contextmanager
def _create_temporary_sibling(path: Path) -> Iterator[tuple[Path, Path]]:
    """Yield `path` with links resolved, and an empty file in the same folder that is deleted afterwards."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".results-{uuid4().hex[:12]}.tmp")
    try:
        temporary.touch(exist_ok=False)
        yield target, temporary
    except OSError as error:
        if isinstance(error, FileNotFoundError):
            hint = "create its folder first"
        else:
            hint = "close it if it is open, or choose another location"
        raise InvalidError(f"cannot write results to `{path}`: {error.strerror or error}; {hint}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _write_jsonl(path: Path, read_results: ResultReader) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for row, result in read_results():
            line = result.to_dict() | {"row": row.cells, "number": row.number}
            file.write(to_json(SECRETS.redact(line)) + "\n")


def _write_csv(path: Path, read_results: ResultReader) -> None:
    # Without the byte-order mark, Excel would assume the local code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        for row in _build_table(read_results):
            writer.writerow(map(_make_csv_cell, row))


def _write_xlsx(path: Path, read_results: ResultReader) -> None:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("results")
    sheet.freeze_panes = "A2"
    try:
        for number, row in enumerate(_build_table(read_results), 1):
            if number > _MAX_SHEET_ROWS or len(row) > _MAX_SHEET_COLUMNS:
                raise InvalidError("the results do not fit on a sheet; write them to a .csv or .jsonl file")
            sheet.append([_make_xlsx_cell(sheet, value) for value in row])
    finally:
        sheet.close()
    book.save(path)


_WRITERS = {".jsonl": _write_jsonl, ".csv": _write_csv, ".xlsx": _write_xlsx}


@dataclass(frozen=True)
class _ResultColumns:
    inputs: list[str]
    output_fields: list[str]
    has_whole_output: bool
    """Whether there is an `output` column, for outputs that are not split into fields."""

    def make_header(self) -> list[Json]:
        names = ["status"]
        if self.has_whole_output:
            names.append("output")
        names += [f"output.{field}" for field in self.output_fields]
        names += ["error", "run", "model_calls", "usd", "seconds"]
        taken = {column.casefold() for column in self.inputs}
        return [*self.inputs, *(_avoid_name_clash(name, taken) for name in names)]

    def make_row(self, row: InputRow, result: Result) -> list[Json]:
        fields = result.output if self.output_fields and isinstance(result.output, dict) else {}
        cells = [row.cells.get(column) for column in self.inputs]
        cells.append(f"{result.status} (mock)" if result.mock else result.status)
        if self.has_whole_output:
            cells.append(None if fields else result.output)
        cells += [fields.get(field) for field in self.output_fields]
        cells += [result.error, result.run, result.usage.model_calls, result.usage.usd, result.usage.seconds]
        return cells


def _build_table(read_results: ResultReader) -> Iterator[list[Json]]:
    """Yield the header and then the rows, with secrets redacted."""
    columns = _find_columns(read_results())
    yield SECRETS.redact(columns.make_header())
    for row, result in read_results():
        yield SECRETS.redact(columns.make_row(row, result))


def _find_columns(results: Iterable[tuple[InputRow, Result]]) -> _ResultColumns:
    inputs: dict[str, None] = {}
    output_fields: dict[str, None] = {}
    has_whole_output = False
    for row, result in results:
        inputs |= dict.fromkeys(row.cells)
        if isinstance(result.output, dict):
            if len(output_fields) <= _MAX_OUTPUT_FIELDS:
                output_fields |= dict.fromkeys(result.output)
        elif result.output is not None:
            has_whole_output = True
    if not output_fields or len(output_fields) > _MAX_OUTPUT_FIELDS:
        return _ResultColumns(list(inputs), [], has_whole_output=True)
    return _ResultColumns(list(inputs), list(output_fields), has_whole_output)


def _avoid_name_clash(name: str, taken: set[str]) -> str:
    """Prefix the name of a result column, so that the user's column keeps its name."""
    while name.casefold() in taken:
        name = f"result.{name}"
    return name


def _make_csv_cell(value: Json) -> str:
    if value is None:
        return ""
    text = _to_cell_text(value)
    if isinstance(value, str) and _FORMULA_START.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def _make_xlsx_cell(sheet: Any, value: Json) -> Any:
    from openpyxl.cell import WriteOnlyCell

    is_exact_integer = isinstance(value, int) and abs(value) < EXACT_NUMBER_LIMIT
    if value is None or isinstance(value, float) or is_exact_integer:
        return value
    escaped = _XLSX_ESCAPE_START.sub("_x005F_", _to_cell_text(value))
    text = _truncate(escaped)
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    if _FORMULA_START.match(text):
        cell.quotePrefix = True  # It must stay text when someone edits the cell.
    return cell


def _to_cell_text(value: Json) -> str:
    """Return the value as text, with a symbol such as ␀ for each character that a sheet cannot hold."""
    return _ILLEGAL_CHARACTER.sub(_replace_illegal_character, replace_surrogates(to_text(value)))


def _replace_illegal_character(match: re.Match[str]) -> str:
    code_point = ord(match[0])
    if code_point < ord(" "):
        return chr(ord("\N{SYMBOL FOR NULL}") + code_point)
    return "\N{REPLACEMENT CHARACTER}"


def _truncate(text: str) -> str:
    encoded = text.encode("utf-16-le")  # Two bytes per code unit.
    if len(encoded) <= 2 * MAX_CELL_LENGTH:
        return text
    kept_bytes = 2 * (MAX_CELL_LENGTH - len(TRUNCATION_NOTE))
    return encoded[:kept_bytes].decode("utf-16-le", "ignore") + TRUNCATION_NOTE
