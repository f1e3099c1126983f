"""Render an evaluation as plain text for a terminal."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from rich.cells import cell_len, chop_cells, set_cell_size

from runner.evals import report_format
from runner.evals.summary import Summary
from runner.report.formatting import one_line

MAX_WIDTH = 100
_COLUMN_GAP = "  "


def render_lines(summary: Summary) -> list[str]:
    report: list[str] = []
    for section in _render_sections(summary):
        if report and section:
            report.append("")
        report += section
    return report


def _render_sections(summary: Summary) -> Iterator[list[str]]:
    yield _render_paragraphs([f"{summary.name}: {report_format.describe_size(summary)}"])
    for scorer in summary.scorers:
        yield _render_table(f"Scores on {scorer}", report_format.build_scores_table(summary, scorer))
        yield _render_paragraphs(
            report_format.describe_verdict(summary, variant, scorer, comparison)
            for variant, comparison in report_format.list_comparisons(summary, scorer)
        )
    yield _render_table("Cost and time", report_format.build_costs_table(summary))
    for variant in summary.variants:
        if not variant.rounds:
            continue
        for scorer in summary.scorers:
            title = f"{variant.name} on {scorer}, if the loop's `max` had been each round"
            yield _render_table(title, report_format.build_rounds_table(variant, scorer))
    yield _render_paragraphs(f"Note: {note}" for note in report_format.list_notes(summary))


def _render_paragraphs(paragraphs: Iterable[str]) -> list[str]:
    return [line for paragraph in paragraphs for line in _wrap(one_line(paragraph, None), MAX_WIDTH)]


def _render_table(title: str, table: report_format.Table) -> list[str]:
    """Wrap cells that are too wide. If they were truncated, two long model names could look the same."""
    table = [[one_line(cell, None) for cell in row] for row in table]
    widths = _fit_column_widths(table)
    rendered = _render_paragraphs([title])
    for row in table:
        wrapped_cells = [_wrap(cell, width) for cell, width in zip(row, widths, strict=True)]
        for parts in zip_longest(*wrapped_cells, fillvalue=""):
            padded = [set_cell_size(part, width) for part, width in zip(parts, widths, strict=True)]
            rendered.append(_COLUMN_GAP.join(padded).rstrip())
    return rendered


def _fit_column_widths(table: report_format.Table) -> list[int]:
    """Narrow the widest column until the table fits."""
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    available = MAX_WIDTH - len(_COLUMN_GAP) * (len(widths) - 1)
    while sum(widths) > available:
        widest = widths.index(max(widths))
        widths[widest] -= 1
    return widths


def _wrap(text: str, width: int) -> list[str]:
    """Wrap by display width. `textwrap` would count a wide character, such as a Korean one, as one column."""
    pieces = [piece for word in text.split() for piece in chop_cells(word, width)]
    wrapped: list[str] = []
    for piece in pieces:
        if wrapped and cell_len(f"{wrapped[-1]} {piece}") <= width:
            wrapped[-1] += f" {piece}"
        else:
            wrapped.append(piece)
    return wrapped
