"""An HTML table as lines of text, in which each value stays in its column."""

import re

_MAX_SPAN = 50
_SHORT = 500
"""A longer cell is a part of the page's layout, or prose."""
_STRUCTURE = re.compile(r"^#+ |^```|\n.* \| ", re.MULTILINE)


class Table:
    def __init__(self) -> None:
        self.cell_start: int | None = None
        """Where the open cell begins among the page's parts."""
        self.has_lines = False
        self._spans = 1, 1
        self._row: dict[int, str] = {}
        self._from_above: dict[int, tuple[str, int]] = {}
        """By column, a cell's text and the rows that it has yet to fill."""
        self._column = self._cells = 0

    def open_cell(self, start: int, attrs: dict[str, str | None]) -> None:
        self.cell_start, self._spans = start, (_span(attrs.get("colspan")), _span(attrs.get("rowspan")))

    def close_cell(self, text: str) -> None:
        """A short cell is one line, and is repeated in each place that it spans."""
        across, down = self._spans
        short = len(text) <= _SHORT and not _STRUCTURE.search(text)
        again = re.sub(r"\n+", "; ", text) if short else ""
        while self._column in self._row:
            self._column += 1
        for column in range(self._column, self._column + across):
            self._row[column], self._from_above[column] = again, (again, down - 1)
        if not short:
            self._row[self._column] = f"\n{text}\n" if "\n" in text or text.startswith("#") else text
        self.cell_start, self._cells = None, self._cells + 1

    def end_row(self) -> str:
        """Gives nothing for a row without text."""
        if not self._cells:
            return ""
        cells = [self._row.get(column, "") for column in range(max(self._row) + 1)]
        if self._cells == 1 and len(cells) == self._spans[0]:  # one cell across the table
            cells = cells[:1]
        left = {column: cell for column, cell in self._from_above.items() if cell[1]}
        self._row = {column: text for column, (text, _) in left.items()}
        self._from_above = {column: (text, rows - 1) for column, (text, rows) in left.items()}
        self._column = self._cells = 0
        return " | ".join(cells).replace(" \n", "\n").replace("\n | ", "\n| ").strip("\n") if any(cells) else ""


def _span(text: str | None) -> int:
    number = re.match(r"\s*([1-9][0-9]{0,3})", text or "")
    return min(int(number[1]), _MAX_SPAN) if number else 1
