"""What the readers of every kind of rows file have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from runner.json_data import Json


@dataclass(frozen=True)
class ReadOptions:
    """Settles what a file leaves open. The command-line options have the same names."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header_row: int | None = None


@dataclass(frozen=True)
class Typed:
    """A cell to which the file gives a type, such as a number in a sheet."""

    value: Json
    text: str | None = None
    """How a sheet shows it, which is what a string field gets."""


@dataclass(frozen=True)
class Doubtful:
    """A cell that may pass through, but that no field of these types may take. No types means all."""

    value: Json
    cause: str
    kinds: tuple[str, ...] = ()


Cell = str | Typed | Doubtful


@dataclass(frozen=True)
class RawRow:
    """One row as the file has it, with the wanted columns already under their declared names."""

    location: str
    cells: dict[str, Cell]
    fault: str | None = None


Records = Callable[[], Iterator[RawRow]]


class UnreadableError(Exception):
    """Reading cannot go on. The message leaves the file to be named by whoever catches it."""


def is_blank(cell: Cell) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell.value is None and isinstance(cell, Typed)
