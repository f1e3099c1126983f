"""The row of totals under a table, which is no data even where it fits the types."""

import math
import re
from collections.abc import Iterable

from runner.batch.reader_types import Cell, RawRow, is_blank

_LABEL = re.compile(r"\W*((grand |sub)?totals?|sum|summe|gesamt|합\s*계|총\s*계|총\s*합계?|소계|계)\W*", re.IGNORECASE)


def is_labelled_total(record: RawRow) -> bool:
    first = next((cell for cell in record.cells.values() if not is_blank(cell)), None)
    return isinstance(first, str) and bool(_LABEL.fullmatch(first))


def adds_up(last: RawRow, above: Iterable[RawRow]) -> bool:
    """Whether a number in `last` is the sum of those above it, as `total` may also be just a word in the data."""
    totals = {name: number for name, cell in last.cells.items() if (number := _number(cell))}
    sums = dict.fromkeys(totals, 0.0)
    for record in above:
        for name in sums:
            sums[name] += _number(record.cells.get(name, ""))
    return any(math.isclose(sums[name], total, rel_tol=1e-6) for name, total in totals.items())


def _number(cell: Cell) -> float:
    try:
        return float(str(cell if isinstance(cell, str) else cell.value).replace(",", ""))
    except ValueError:
        return 0.0
