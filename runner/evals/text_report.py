"""An evaluation as plain text for a terminal."""

from collections.abc import Iterable
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size

from runner.evals import report_format
from runner.evals.summary import Summary
from runner.report.formatting import one_line

WIDTH = 100


def lines(summary: Summary) -> list[str]:
    blocks = [_prose([f"{summary.name}: {report_format.extent(summary)}"])]
    for scorer in summary.scorers:
        blocks.append(_titled(f"Scores on {scorer}", report_format.scores_table(summary, scorer)))
        compared = report_format.comparisons(summary, scorer)
        blocks.append(_prose(report_format.sentence(summary, variant, scorer, found) for variant, found in compared))
    blocks.append(_titled("Cost and time", report_format.costs_table(summary)))
    blocks += [
        _titled(
            f"{variant.name} on {scorer}, had the loop's `max` been each round",
            report_format.rounds_table(variant, scorer),
        )
        for variant in summary.variants
        for scorer in summary.scorers
        if variant.rounds
    ]
    blocks.append(_prose(f"Note: {note}" for note in [*report_format.troubles(summary), *summary.notes]))
    return [line for block in blocks if block for line in ["", *block]][1:]


def _prose(paragraphs: Iterable[str]) -> list[str]:
    return [line for paragraph in paragraphs for line in _wrapped(one_line(paragraph, None), WIDTH)]


def _titled(title: str, table: report_format.Table) -> list[str]:
    """A cell that is too wide wraps: if cut, two long names of models could read the same."""
    table = [[one_line(cell, None) for cell in row] for row in table]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    return _prose([title]) + [
        "  ".join(map(set_cell_size, line, widths)).rstrip()
        for row in table
        for line in zip_longest(*map(_wrapped, row, widths), fillvalue="")
    ]


def _wrapped(text: str, width: int) -> list[str]:
    """By cells, since `textwrap` takes a Korean letter for one column."""
    wrapped: list[str] = []
    for word in (piece for whole in text.split() for piece in chop_cells(whole, width)):
        if wrapped and cell_len(joined := f"{wrapped[-1]} {word}") <= width:
            wrapped[-1] = joined
        else:
            wrapped.append(word)
    return wrapped
