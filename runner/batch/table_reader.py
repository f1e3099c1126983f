"""Rows under a header, as text files and sheets have them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from runner.batch.headers import Headers, trimmed
from runner.batch.reader_types import Cell, RawRow, UnreadableError, is_blank
from runner.json_data import to_text

SEARCHED = 50
"""How many rows with content are looked at for the header."""

Line = tuple[int, list[Cell]]
"""The cells of one row, and the number that the user sees beside it."""


@dataclass(frozen=True)
class Header:
    at: int
    texts: list[str]
    matches: int
    rival: int | None = None
    """A row above that could be the header just as well."""

    @property
    def fit(self) -> tuple[int, int]:
        return self.matches, sum(map(bool, map(trimmed, self.texts)))


def find_header(lines: Iterable[Line], headers: Headers, at: int | None) -> Header | None:
    """The row that names the most wanted fields, so that titles above it are passed over."""
    filled = (line for line in lines if not all(map(is_blank, line[1])))
    if at is not None:
        line = next((line for line in filled if line[0] >= at), None)
        return _header(line, headers) if line and line[0] == at else None
    best, seen = None, list[Header]()
    for line in islice(filled, SEARCHED):
        seen.append(header := _header(line, headers))
        if best is None or (header.fit > best.fit and (header.matches or best.fit[1] == 1)):
            best = header
        if best.matches == len(headers.fields) and best.fit[1] > 1:
            break
    return best and replace(best, rival=next((other.at for other in seen if _rivals(other, best)), None))


def _rivals(above: Header, best: Header) -> bool:
    """Words in a data row may happen to be names of fields, and the rows above it must not be lost for that."""
    if above.at >= best.at or not 1 < best.fit[1] <= above.fit[1]:
        return False
    return above.matches > 0 or (best.matches == 1 and above.at == best.at - 1)


def _header(line: Line, headers: Headers) -> Header:
    texts = [_text(cell) for cell in line[1]]
    return Header(line[0], texts, headers.matches(texts))


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else getattr(cell, "text", None) or to_text(cell.value)


class Table:
    """`unit` is what a row's number follows in a message, such as `line`."""

    def __init__(self, header: Header | None, headers: Headers, unit: str, at: int | None, options: str) -> None:
        if header is None and at is not None:
            raise UnreadableError(f"`--header-row {at}` names no row with content; count from 1, empty rows included")
        if header is None:
            raise UnreadableError("it is empty; write a header that names the columns, and the rows under it")
        if header.rival:
            raise UnreadableError(
                f"{unit} {header.at} names a wanted column, but {unit} {header.rival} could be the header too; "
                "say which it is with `--header-row`"
            )
        if faults := headers.faults(header.texts):
            hint = [] if header.matches else [f"if {unit} {header.at} is not read as you meant it, give {options}"]
            raise UnreadableError("\n".join([*(f"{unit} {header.at}: {fault}" for fault in faults), *hint]))
        self.header, self._headers, self._unit = header, headers, unit
        self._names = [headers.name(text) for text in header.texts]
        self.width = max((index + 1 for index, name in enumerate(self._names) if name), default=0)
        """Up to the last column with a name."""
        self._first = next((index for index, name in enumerate(self._names) if name), 0)

    def data(self, lines: Iterable[Line]) -> Iterator[Line]:
        return (line for line in lines if line[0] > self.header.at and not all(map(is_blank, line[1])))

    def record(self, line: Line, fault: str | None = None) -> RawRow:
        at, cells = line
        named: dict[str, Cell] = {}
        for index, cell in enumerate([*cells, *[""] * (self.width - len(cells))]):
            if index < self.width and (name := self._names[index]):
                named[name] = cell
            elif not is_blank(cell):
                named[self._unnamed(index)] = cell
        if self._is_header(cells):
            fault = "the header is repeated here; delete this row"
        return RawRow(f"{self._unit} {at}", named, fault)

    def _unnamed(self, index: int) -> str:
        name = f"column {index + 1}"
        while name in self._names:
            name += "_"
        return name

    def _is_header(self, cells: list[Cell]) -> bool:
        """Files that were joined end to end. With one column, the word may well be data."""
        if not self._first + 1 < self.width <= len(cells):
            return False
        pairs = zip(cells, self.header.texts, strict=False)
        return all(trimmed(_text(cell)) == trimmed(text) for cell, text in pairs)
