"""Types that the CSV, JSON and xlsx readers share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from runner.json_data import Json


@dataclass(frozen=True)
class ReadOptions:
    """Resolves what a file leaves ambiguous. The command-line options have the same names."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None


@dataclass(frozen=True)
class TypedCell:
    """A cell whose type comes from the file, such as a number in a sheet."""

    value: Json
    text: str | None = None
    """How a sheet displays the value. A string field gets this text."""


@dataclass(frozen=True)
class SuspectCell:
    """A cell that could be misread. It may be copied to the results, but is an error as an input."""

    value: Json
    problem: str
    """The rest of the error message, after the value."""
    unsafe_types: tuple[str, ...] = ()
    """The field types for which it is an error. Empty means all types."""


Cell = str | TypedCell | SuspectCell


@dataclass(frozen=True)
class RawRow:
    """One unparsed row. A column that matches an input field has that field's name."""

    location: str
    cells: dict[str, Cell]
    error: str | None = None


RowReader = Callable[[], Iterator[RawRow]]
"""Each call reads the file again from its first row."""


class RowFileError(Exception):
    """The file cannot be read any further. The caller adds the file name to the message."""


def is_blank(cell: Cell) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return isinstance(cell, TypedCell) and cell.value is None
